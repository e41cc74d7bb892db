"""The loop over sweeps."""

from typing import Any

import jax
import jax.numpy as jnp

from xyjax.mcmc.kernel import Kernel, State, join_colours
from xyjax.mcmc.metropolis import tune_width
from xyjax.models.base import Components, Couplings, Model


def observe(
    model: Model, components: Components, couplings: Couplings, keep_fields: bool
) -> dict[str, jax.Array]:
    """The model's measurements, with the `configurations` if they are to be kept."""
    kept = {"configurations": model.to_fields(components)} if keep_fields else {}
    return model.measure(components, couplings) | kept


def advance(
    kernel: Kernel,
    key: jax.Array,
    state: State,
    couplings: Couplings,
    first: jax.Array | int,
    sweeps: jax.Array | int,
    tuning: bool = False,
) -> State:
    """Runs the sweeps numbered from `first`, each on a stream derived from its number.

    `tuning` adapts the proposal's width, which breaks detailed balance: use it in warm-up only.
    """

    def sweep(offset: jax.Array, state: State) -> State:
        number = jnp.uint32(first) + jnp.uint32(offset)
        state, info = kernel.step(jax.random.fold_in(key, number), state, couplings)
        gain = 1 / (0.5 + number.astype(state.width.dtype) / 16)
        return tune_width(kernel.model, state, info, gain) if tuning else state

    return jax.lax.fori_loop(0, sweeps, sweep, state)


def run_chain(
    kernel: Kernel,
    key: jax.Array,
    state: State,
    couplings: Couplings,
    steps: int,
    *,
    thin: jax.Array | int = 1,
    first: jax.Array | int = 0,
    stop: jax.Array | None = None,
    tuning: bool = False,
    keep_fields: bool = False,
) -> tuple[State, dict[str, jax.Array]]:
    """Measures after every `thin` sweeps, giving arrays `(steps, batch, ...)`.

    Steps from a traced `stop` onwards are skipped and left zero, so that one compiled program
    serves runs of any length.
    """
    model = kernel.model.by_colour

    @jax.jit
    def measured(state: State) -> dict[str, jax.Array]:
        return observe(model, join_colours(state.colours), couplings, keep_fields)

    def step(index: jax.Array, carry: tuple[State, Any]) -> tuple[State, Any]:
        start = jnp.uint32(first) + jnp.uint32(index) * jnp.uint32(thin)
        state = advance(kernel, key, carry[0], couplings, start, thin, tuning)
        return state, jax.tree.map(
            lambda series, value: jax.lax.dynamic_update_index_in_dim(series, value, index, 0),
            carry[1],
            measured(state),
        )

    empty = jax.tree.map(
        lambda leaf: jnp.zeros((steps, *leaf.shape), leaf.dtype), jax.eval_shape(measured, state)
    )
    return jax.lax.fori_loop(0, steps if stop is None else stop, step, (state, empty))
