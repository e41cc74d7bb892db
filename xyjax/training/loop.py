"""The one training loop: compiled steps of any loss, with the batch shared among devices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from xyjax import devices
from xyjax.devices import SHARED, SPLIT
from xyjax.flows.base import Params
from xyjax.training import soap
from xyjax.training.batches import Feed
from xyjax.training.losses import Batch, LossValue

Loss = Callable[[Params, jax.Array, Batch], LossValue]
# Each call runs at most this many steps.
CHUNK_STEPS = 50
METRICS = ("loss", "log_weight_variance")


class TrainState(NamedTuple):
    params: Params
    optimizer: optax.OptState
    slots: Any  # The feed's state for each micro-batch, along the first axis.


Trainer = Callable[[TrainState, np.ndarray, int, int], tuple[TrainState, dict[str, np.ndarray]]]


def _objective(evaluate: Callable[[Params], Any]) -> Callable[[Params], jax.Array]:
    """The step's loss over all devices, for an optimizer that searches along a line."""

    @jax.custom_jvp
    def loss(params: Params) -> jax.Array:
        return evaluate(params)[2]["loss"]

    @loss.defjvp
    def with_slope(params: Any, change: Any) -> Any:
        _, gradient, metrics = evaluate(*params)
        return metrics["loss"], optax.tree.vdot(gradient, *change)

    return loss


def make_trainer(loss: Loss, feed: Feed, optimizer: Any, slots: int, shared: Any) -> Trainer:
    """A function of `(state, key data, first step, steps)` to a new state and the steps' metrics.

    Parameters and the optimizer stay on the devices. Each slot's stream depends on its number and
    the step alone, so any number of devices gives the same gradient.
    """

    def slot_gradient(
        params: Params, shared: Any, key: jax.Array, step: jax.Array, slot: Any
    ) -> Any:
        number, state = slot
        feed_key, loss_key = jax.random.split(jax.random.fold_in(key, number))
        state, batch = feed.draw(shared, state, feed_key, step)
        (value, metrics), gradient = jax.value_and_grad(loss, has_aux=True)(params, loss_key, batch)
        return state, (
            gradient,
            {name: metrics.get(name, np.nan * value) for name in METRICS} | {"loss": value},
        )

    def on_device(
        learner: Any, shared: Any, key_data: jax.Array, span: jax.Array, dealt: Any, real: jax.Array
    ) -> Any:
        numbers, key = dealt[0], jax.random.wrap_key_data(key_data, impl="threefry2x32")

        def mean_over_slots(leaf: jax.Array) -> jax.Array:
            counted = jnp.where(real.reshape(-1, *(1,) * (leaf.ndim - 1)), leaf, 0)
            return counted.sum(axis=0) / slots

        def train_step(index: jax.Array, carry: Any) -> Any:
            (params, optimizer_state), states, history = carry
            step = span[0] + index
            step_key = jax.random.fold_in(key, step)

            def evaluate(params: Params) -> Any:
                moved, results = devices.each_block(
                    lambda slot: slot_gradient(params, shared, step_key, step, slot),
                    (numbers, states),
                    real,
                )
                # One flat array makes one exchange between devices.
                flat, unflatten = ravel_pytree(jax.tree.map(mean_over_slots, results))
                return moved, *unflatten(jax.lax.psum(flat, devices.AXIS))

            moved, gradient, metrics = evaluate(params)
            extra = {"value": metrics["loss"], "grad": gradient, "value_fn": _objective(evaluate)}
            updates, optimizer_state = optimizer.update(gradient, optimizer_state, params, **extra)
            history = {name: history[name].at[index].set(metrics[name]) for name in history}
            return (optax.apply_updates(params, updates), optimizer_state), moved, history

        history = {name: jnp.zeros(CHUNK_STEPS) for name in METRICS}
        start = (learner[0], soap.own_state(learner[1])), dealt[1], history
        (params, moved), states, history = jax.lax.fori_loop(0, span[1], train_step, start)
        return (params, soap.gather_state(moved, learner[1])), states, history

    program = devices.sharded(on_device, (*(SHARED,) * 4, SPLIT, SPLIT), (SHARED, SPLIT, SHARED))
    shared = devices.place(shared, SHARED)

    def run(
        state: TrainState, key_data: np.ndarray, first: int, steps: int
    ) -> tuple[TrainState, dict[str, np.ndarray]]:
        dealt, real = devices.deal(
            (np.arange(slots), state.slots), -(-slots // devices.mesh().size)
        )
        learner, key, span = devices.place((state[:2], key_data, np.array([first, steps])), SHARED)
        learner, *rest = program(learner, shared, key, span, *devices.place((dealt, real), SPLIT))
        states, history = devices.fetch(rest)
        state = TrainState(learner[0], learner[1], devices.undeal(states, real))
        return state, {name: values[:steps] for name, values in history.items()}

    return run
