"""Heisenberg spins."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle
from xyjax.fusion import once
from xyjax.spaces.base import Components, Draw, LocalField, Space, dot


def _cross(a: Components, b: Components) -> Components:
    return tuple(a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3))


def _uniform(first: jax.Array, second: jax.Array) -> Components:
    height = 2 * first - 1
    radius = jnp.sqrt(1 - height * height)
    return (*(radius * part for part in circle.cos_sin(2 * np.pi * second)), height)


@dataclasses.dataclass(frozen=True)
class Sphere(Space):
    """A unit vector of three components, under the measure of the solid angle.

    A move is one number, so that it can carry the Metropolis decision: the tangent of half a turn
    about x, y or z. The later digits of its magnitude choose the axis.
    """

    shape = (3,)
    has_heat_bath = True
    widest_step = 4.0

    def encode(self, values: jax.Array) -> Components:
        return self.normalized(tuple(values[..., axis] for axis in range(3)))

    def decode(self, components: Components) -> jax.Array:
        return jnp.stack(components, axis=-1)

    def contains(self, values: np.ndarray) -> bool:
        return bool((np.abs(np.linalg.norm(values, axis=-1) - 1) < 0.01).all())

    def at_angles(self, angles: np.ndarray) -> np.ndarray:
        return np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=-1)

    @property
    def landmarks(self) -> np.ndarray:
        return np.concatenate([np.eye(3), -np.eye(3)])

    @property
    def log_measure(self) -> float:
        return float(np.log(4 * np.pi))

    def sample_prior(self, draw: Draw) -> jax.Array:
        return self.decode(_uniform(*draw(0)))

    def propose(self, draw: Draw, sites: Components, step_size: Any) -> Components:
        return ((draw(0)[0] - 0.5) * step_size,)

    def _change(self, sites: Components, tangent: jax.Array) -> Components:
        """Cayley's form of a rotation, which needs no trigonometry."""
        # A power of two scales exactly, so every use of a move finds the same axis.
        digits = jnp.abs(tangent) * 2**14
        digits -= jnp.floor(digits)
        is_axis = (digits < 1 / 3, (digits >= 1 / 3) & (digits < 2 / 3), digits >= 2 / 3)
        axis = tuple(jnp.where(chosen, tangent, 0) for chosen in is_axis)
        across, factor = _cross(axis, sites), 2 / (1 + tangent * tangent)
        return tuple(factor * (a + b) for a, b in zip(across, _cross(axis, across), strict=True))

    def move(self, sites: Components, move: Components) -> Components:
        # One step of Newton's method takes out the error in the length.
        factor = 1.5 - 0.5 * dot(sites, sites)
        changes = self._change(sites, move[0])
        return tuple(factor * (s + change) for s, change in zip(sites, changes, strict=True))

    def gain(self, sites: Components, move: Components, field: Components) -> jax.Array:
        return dot(self._change(sites, move[0]), field)

    def heat_bath(
        self, draw: Draw, sites: Components, field: LocalField
    ) -> tuple[Components, jax.Array]:
        """At an angle δ from a field of strength κ, v = 1 - cos δ has the density exp(-κv) on
        (0, 2), whose distribution function can be inverted. The azimuth is uniform."""
        (x, y, z), (first, second) = once(field.vector), draw(0)
        z = z + 1e-15
        length = once(jnp.sqrt(dot((x, y, z), (x, y, z))))
        x, y, z = (part / length for part in (x, y, z))
        strength = field.scale * length
        # In a weak field the logarithm loses its digits, and three terms of a series have them.
        weak = 2 * first * (1 - strength * (1 - first) * (1 - strength * (2 - 4 * first) / 3))
        strong = -jnp.log(1 - first * (1 - jnp.exp(-2 * strength))) / jnp.maximum(strength, 0.01)
        versine = once(jnp.clip(jnp.where(strength < 0.01, weak, strong), 0, 2))
        radius = jnp.sqrt(versine * (2 - versine))
        a, b = once(tuple(radius * part for part in circle.cos_sin(2 * np.pi * second)))
        # A mirror takes the further pole to the field, and the spin that was drawn about it along.
        sign = jnp.where(z < 0, 1, -jnp.ones_like(z))
        normal, drawn = (x, y, z - sign), (a, b, sign * (1 - versine))
        factor = dot(normal, drawn) / (1 + jnp.abs(z))
        new = tuple(d - factor * n for d, n in zip(drawn, normal, strict=True))
        return new, jnp.ones_like(versine, bool)

    def mirror(self, draw: Draw) -> Components:
        return _uniform(*draw(1))

    def normalized(self, vectors: Components) -> Components:
        inverse = jax.lax.rsqrt(dot(vectors, vectors))
        return tuple(inverse * part for part in vectors)
