"""The optimizers that a name suffices for, and any of Optax's."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from xyjax.training import soap

NAMES = ("soap", "adam")
_WEIGHT_DECAY = 0.02


def make_optimizer(name: str, learning_rate: float, steps: int) -> optax.GradientTransformation:
    """An optimizer with its schedule, and with gradients clipped at a norm of 10.

    Args:
        name: "adam" has a cosine decay, as in the thesis. "soap" has a warm-up and a linear decay,
            and runs only in the training loop, whose devices share its work.
        learning_rate: The peak of the schedule.
        steps: Its length.
    """
    if name == "adam":
        schedule, scale = optax.cosine_decay_schedule(learning_rate, steps), optax.scale_by_adam()
    else:
        warm = min(30, steps // 2)
        rise = optax.linear_schedule(0, learning_rate, warm)
        fall = optax.linear_schedule(learning_rate, 0, steps - warm)
        schedule = optax.join_schedules([rise, fall], [warm])
        scale = optax.chain(
            soap.scale_by_soap(shared=True), optax.add_decayed_weights(_WEIGHT_DECAY)
        )
    return optax.chain(
        optax.clip_by_global_norm(10.0), scale, optax.scale_by_learning_rate(schedule)
    )


def storable(optimizer: optax.GradientTransformation) -> optax.GradientTransformationExtraArgs:
    """`optimizer`, with any random keys in its state held as their words, which files can store."""
    optimizer = optax.with_extra_args_support(optimizer)

    def is_key(leaf: Any) -> bool:
        return jnp.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)

    def unwrap(state: Any) -> Any:
        return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, state)

    def update(gradients: Any, state: Any, params: Any, **extra: Any) -> tuple[Any, Any]:
        like = jax.eval_shape(optimizer.init, params)
        state = jax.tree.map(
            lambda v, old: jax.random.wrap_key_data(v) if is_key(old) else v, state, like
        )
        updates, state = optimizer.update(gradients, state, params, **extra)
        return updates, unwrap(state)

    return optax.GradientTransformationExtraArgs(lambda p: unwrap(optimizer.init(p)), update)  # type: ignore[arg-type]
