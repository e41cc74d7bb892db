"""The independence sampler: a Markov chain whose proposals are a weighted sampler's draws."""

import jax
import jax.numpy as jnp


@jax.jit
def choose(log_weights: jax.Array, log_uniforms: jax.Array) -> jax.Array:
    """The proposal at which each chain stands after each step.

    `log_weights` is `(1 + steps, chains)`, with the chains' present states first, and
    `log_uniforms` is `(steps, chains)`. The result indexes the first axis of `log_weights`.
    """

    def step(
        carry: tuple[jax.Array, jax.Array], draw: tuple[jax.Array, ...]
    ) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
        (index, current), (number, proposed, log_uniform) = carry, draw
        accepted = log_uniform < proposed - current
        index = jnp.where(accepted, number, index)
        return (index, jnp.where(accepted, proposed, current)), index

    numbers = jnp.arange(1, len(log_weights))
    start = jnp.zeros(log_weights.shape[1:], numbers.dtype), log_weights[0]
    return jax.lax.scan(step, start, (numbers, log_weights[1:], log_uniforms))[1]
