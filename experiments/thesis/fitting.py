"""A resumable training loop for the models that are not the library's: baselines and toys."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

from experiments.thesis.workspace import timed
from xyjax.flows.base import Params
from xyjax.storage import folders, trees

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

    checkpoint = folders.Checkpoint(folder / folders.TRAINING_STATE)
    if saved := checkpoint.load():
        step = saved[0]["step"]
        state = trees.restore("state", jax.eval_shape(first_state), saved[1])
    else:
        step, state = 0, jax.jit(first_state)()

    def contents() -> tuple[dict[str, int], dict[str, np.ndarray]]:
        return {"step": step}, trees.flatten("state", state)

    if step < steps:
        data = jax.device_put(load_data())
        with timed(folder):
            while step < steps:
                for _ in range(min(_CHUNK_STEPS, steps - step)):
                    state, step = update(state, step, data), step + 1
                if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state[0])):
                    raise ValueError(f"Training diverged by step {step}: lower its learning_rate.")
                checkpoint.save(contents, force=step == steps)
    return state[2]
