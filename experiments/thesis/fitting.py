"""A resumable training loop for the models that are not the library's: baselines and toys."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from experiments.thesis.workspace import timed
from xyjax import storage
from xyjax.flows import Params

# From parameters, a key and the data to a scalar.
Loss = Callable[[Params, jax.Array, Any], jax.Array]
_CHUNK_STEPS = 20
_AVERAGED_SHARE = 0.03


def fit(
    folder: Path,
    init: Callable[[jax.Array], Params],
    loss: Loss,
    optimizer: optax.GradientTransformation,
    steps: int,
    load_data: Callable[[], Any] = tuple,
) -> Params:
    """The parameters, averaged over the last few percent of the steps to calm a GAN's cycles."""
    init_key, key = jax.random.split(jax.random.key(0))
    rate = min(1.0, 1 / (_AVERAGED_SHARE * max(steps, 1)))

    def first_state() -> Any:
        params = init(init_key)
        return params, optimizer.init(params), params

    # One step a call: inside a compiled loop, XLA's CPU convolutions are ten times slower.
    @jax.jit
    def update(state: Any, step: int, data: Any) -> Any:
        params, moments, average = state
        gradient = jax.grad(loss)(params, jax.random.fold_in(key, step), data)
        updates, moments = optimizer.update(gradient, moments, params)
        params = optax.apply_updates(params, updates)
        return params, moments, optax.incremental_update(params, average, rate)

    # A finished fit needs no data, and making it is slow.
    data = functools.cache(lambda: jax.device_put(load_data()))

    def advance(state: Any, step: int) -> tuple[Any, int]:
        given, stop = data(), min(step + _CHUNK_STEPS, steps)
        with timed(folder):
            for number in range(step, stop):
                state = update(state, number, given)
            if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state[0])):
                raise ValueError(f"Training diverged by step {stop}: lower its learning_rate.")
        return state, stop

    path = folder / "training_state.npz"
    return storage.run_resumably(path, steps, jax.jit(first_state), advance, keep_last=True)[2]
