"""The loop over sweeps."""

from typing import Any

import jax
import jax.numpy as jnp

from xyjax.mcmc.kernel import Kernel, State, join_colours, state_fields
from xyjax.models import Couplings
from xyjax.observables import Measurements


def observe(
    measurements: Measurements, state: State, couplings: Couplings, keep_fields: bool
) -> dict[str, jax.Array]:
    """The chains' measurements, with their `configurations` if those are to be kept."""
    kept = {"configurations": state_fields(measurements.model, state)} if keep_fields else {}
    return measurements.measure(join_colours(state.colours), couplings, by_colour=True) | kept


def advance(
    kernel: Kernel,
    key: jax.Array,
    state: State,
    couplings: Couplings,
    first: jax.Array | int,
    sweeps: jax.Array | int,
    tuning: bool = False,
) -> State:
    """Runs some sweeps, each on a random stream that follows from `key` and its number.

    Args:
        kernel: Whose step is a sweep.
        key: The same for every part of a run.
        state: The chains.
        couplings: With leaves `(batch,)`.
        first: The number of the first sweep.
        sweeps: How many.
        tuning: Whether the kernel adapts, which breaks detailed balance: use it in warm-up only.
    """
    couplings = kernel.model.with_tables(couplings)

    def sweep(offset: jax.Array, state: State) -> State:
        number = jnp.uint32(first) + jnp.uint32(offset)
        state, info = kernel.step(jax.random.fold_in(key, number), state, couplings)
        gain = 1 / (0.5 + number.astype(state.zeros.dtype) / 16)
        return state._replace(own=kernel.adapt(state.own, info, gain)) if tuning else state

    return jax.lax.fori_loop(0, sweeps, sweep, kernel.ready(state, couplings))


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
    measurements: Measurements | None = None,
) -> tuple[State, dict[str, jax.Array]]:
    """A `lax.scan` over sweeps. Gives the last state, and measurements `(steps, batch, ...)`.

    Args:
        kernel: As for `advance`.
        key: As for `advance`.
        state: The chains.
        couplings: With leaves `(batch,)`.
        steps: How many times to measure.
        thin: The sweeps before each measurement.
        first: The number of the first sweep.
        stop: Steps from this traced one onwards are skipped and left zero, so that one compiled
            program serves runs of any length. The scan is then a loop.
        tuning: As for `advance`.
        keep_fields: Whether to give the `configurations` too.
        measurements: By default, those that every job makes.
    """
    probes = measurements or Measurements(kernel.model)
    state, couplings = kernel.ready(state, couplings), kernel.model.with_tables(couplings)

    @jax.jit
    def measured(state: State) -> dict[str, jax.Array]:
        return observe(probes, state, couplings, keep_fields)

    def step(state: State, index: jax.Array) -> tuple[State, dict[str, jax.Array]]:
        start = jnp.uint32(first) + jnp.uint32(index) * jnp.uint32(thin)
        state = advance(kernel, key, state, couplings, start, thin, tuning)
        return state, measured(state)

    if stop is None:
        return jax.lax.scan(step, state, jnp.arange(steps))

    def record(index: jax.Array, carry: tuple[State, Any]) -> tuple[State, Any]:
        state, values = step(carry[0], index)
        put = jax.lax.dynamic_update_index_in_dim
        return state, {
            name: put(series, values[name], index, 0) for name, series in carry[1].items()
        }

    shapes = jax.eval_shape(measured, state)
    empty = {name: jnp.zeros((steps, *leaf.shape), leaf.dtype) for name, leaf in shapes.items()}
    return jax.lax.fori_loop(0, stop, record, (state, empty))
