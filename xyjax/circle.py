"""Arithmetic on the unit circle.

XLA's CPU trigonometry is 4 to 10 times slower than a short series, so float32 takes the series.
"""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

__all__ = ["arctan2", "cos_sin", "wrap"]

Vector = tuple[jax.Array, jax.Array]

_SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(7)]
_COSINE = [(-1) ** n / math.factorial(2 * n) for n in range(7)]
_ARCTANGENT = [(-1) ** n / (2 * n + 1) for n in range(9)]


def polynomial(coefficients: Sequence[float], x: jax.Array) -> jax.Array:
    """Horner's rule, lowest order first."""
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _into_range(angle: jax.Array) -> jax.Array:
    """Moves what rounding left on or past ±π inside, by a step that gradients do not see."""
    edge = np.nextafter(angle.dtype.type(np.pi), angle.dtype.type(0))
    return angle + jax.lax.stop_gradient(jnp.clip(angle, -edge, edge) - angle)


def wrap(angle: jax.Array) -> jax.Array:
    """The same angle in [-π, π).

    Args:
        angle: In radians.
    """
    return _into_range(angle - 2 * np.pi * jnp.floor(angle / (2 * np.pi) + 0.5))


@jax.jit
def cos_sin(angle: jax.Array) -> Vector:
    """The unit vector at an angle, faster than XLA's own cosine and sine.

    Args:
        angle: In radians.
    """
    if angle.dtype != jnp.float32:
        return jnp.cos(angle), jnp.sin(angle)
    half = angle / 2 - np.pi * jnp.floor(angle / (2 * np.pi) + 0.5)
    sine = half * polynomial(_SINE, half * half)
    return 1 - 2 * sine * sine, 2 * sine * polynomial(_COSINE, half * half)


@jax.jit
def arctan2(y: jax.Array, x: jax.Array) -> jax.Array:
    """The angle in [-π, π) of a vector that is not zero.

    Args:
        y: Its second component.
        x: Its first.
    """
    if x.dtype != jnp.float32:
        return _into_range(jnp.arctan2(y, x))
    # Halving the angle twice leaves a tangent below 0.42, where the series converges quickly.
    half = y / (jnp.sqrt(x * x + y * y) + jnp.where(x < 0, -x, x))
    quarter = half / (1 + jnp.sqrt(1 + half * half))
    angle = 4 * quarter * polynomial(_ARCTANGENT, quarter * quarter)
    return _into_range(jnp.where(x < 0, jnp.where(y < 0, -np.pi, np.pi) - angle, angle))


def direction(x: jax.Array, y: jax.Array) -> tuple[Vector, jax.Array]:
    """The unit vector along (x, y), and the length. A zero vector points along +x."""
    x = x + 1e-15
    length = jnp.sqrt(x * x + y * y)
    inverse = 1 / length
    return (x * inverse, y * inverse), length


def turn(vector: Vector, tangent: jax.Array) -> Vector:
    """`vector` rotated by the angle whose half has this `tangent`, with no trigonometry."""
    x, y = vector
    sine = 2 * tangent / (1 + tangent * tangent)
    return x - sine * (tangent * x + y), y + sine * (x - tangent * y)


def relative_to(reference: Vector, vector: Vector) -> Vector:
    """The components of `vector` along and across a unit `reference`."""
    (cosine, sine), (x, y) = reference, vector
    return cosine * x + sine * y, cosine * y - sine * x
