"""Von Mises densities, exp(η·s) on unit vectors s, and their mixtures."""

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle, noise
from xyjax.circle import Vector
from xyjax.fusion import once

_PENDING = 1e18
# Each try succeeds with probability 0.65 or more; the bound only ends the loop on NaN input.
_MOST_TRIES = 64


def _log_kernel(natural: Vector, spin: Vector) -> tuple[jax.Array, jax.Array]:
    """η·s - |η|, as a squared chord so that it stays precise at large |η|, and the normalizer."""
    concentration = jnp.sqrt(natural[0] ** 2 + natural[1] ** 2 + 1e-12)
    chord = sum((concentration * s - n) ** 2 for s, n in zip(spin, natural, strict=True))
    return -chord / (2 * concentration), 2 * np.pi * jax.scipy.special.i0e(concentration)


def log_prob(natural: Vector, spin: Vector) -> jax.Array:
    """The log-density per unit angle, elementwise."""
    exponent, normalizer = _log_kernel(natural, spin)
    return exponent - jnp.log(normalizer)


def mixture_log_prob(logits: jax.Array, natural: Vector, spin: Vector) -> jax.Array:
    """As `log_prob`, with components along the first axis of `logits` and `natural`."""
    return _log_sum_exp(logits + log_prob(natural, spin)) - _log_sum_exp(logits)


def _log_sum_exp(terms: jax.Array) -> jax.Array:
    # Spelled out over the few components, this fuses where a reduction would not.
    largest = terms[0]
    for term in terms[1:]:
        largest = jnp.maximum(largest, term)
    largest = jax.lax.stop_gradient(largest)
    return largest + jnp.log(sum(jnp.exp(term - largest) for term in terms))


def sample(key: jax.Array, natural: Vector) -> Vector:
    """Exact draws, by Best and Fisher's rejection from a wrapped Cauchy, in t = tan(δ/2)."""
    axis, concentration = circle.direction(*natural)
    gap = 0.5 + 0.5 / (jnp.sqrt(1 + 4 * concentration**2) + 2 * concentration)
    scale = jnp.sqrt(gap / (gap + 2 * concentration))

    def attempt(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        tries, tangent = carry
        first, second = noise.uniform_pair(key, scale.shape, scale.dtype, tries)
        cosine, sine = circle.cos_sin(np.pi * (first - 0.5))
        sine *= scale
        height = gap + 2 * concentration * sine**2 / (sine**2 + cosine**2)
        taken = (tangent == _PENDING) & (second < height * jnp.exp(1 - height))
        return tries + 1, jnp.where(taken, sine / jnp.maximum(cosine, 1e-9), tangent)

    _, tangent = jax.lax.while_loop(
        lambda carry: (carry[1].max() == _PENDING) & (carry[0] <= _MOST_TRIES),
        attempt,
        (jnp.uint32(1), jnp.full_like(scale, _PENDING)),
    )
    return circle.turn(axis, tangent)


def sample_mixture(key: jax.Array, logits: jax.Array, natural: Vector) -> Vector:
    """Exact draws, with components along the first axis of `logits` and `natural`."""
    # `sample` leaves the key's stream 0 free.
    uniform, _ = noise.uniform_pair(key, logits.shape[1:], logits.dtype)
    remaining = once(uniform)
    probabilities = jnp.exp(logits - _log_sum_exp(logits))
    x, y = natural[0][0], natural[1][0]
    for component in range(1, len(logits)):
        remaining -= probabilities[component - 1]
        x = jnp.where(remaining > 0, natural[0][component], x)
        y = jnp.where(remaining > 0, natural[1][component], y)
    return sample(key, once((x, y)))
