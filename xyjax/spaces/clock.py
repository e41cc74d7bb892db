"""Clock spins: planar spins that take evenly spaced angles."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle
from xyjax.errors import whole
from xyjax.fusion import once
from xyjax.spaces.base import Components, Draw, LocalField, Space, dot

MAX_STATES = 64


@dataclasses.dataclass(frozen=True)
class Clock(Space):
    """An angle that is a multiple of 2π/q, held as (cos θ, sin θ). A move is an angle to add.

    Args:
        states: q.
    """

    states: int = 6

    is_angle = has_heat_bath = True
    is_continuous = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "states", whole("states", self.states, 2, MAX_STATES))

    @property
    def _step(self) -> float:
        return 2 * np.pi / self.states

    def encode(self, values: jax.Array) -> Components:
        return circle.cos_sin(jnp.round(values / self._step) * self._step)

    def decode(self, components: Components) -> jax.Array:
        steps = jnp.round(circle.arctan2(components[1], components[0]) / self._step)
        return circle.wrap(jnp.where(2 * steps >= self.states, -steps, steps) * self._step)

    def contains(self, values: np.ndarray) -> bool:
        return bool((np.abs(np.sin(values * (self.states / 2))) < 0.02).all())

    def at_angles(self, angles: np.ndarray) -> np.ndarray:
        return np.round(angles / self._step) * self._step

    @property
    def landmarks(self) -> np.ndarray:
        return self._step * np.arange(self.states)

    @property
    def log_measure(self) -> float:
        return float(np.log(self.states))

    def sample_prior(self, draw: Draw) -> jax.Array:
        return circle.wrap(jnp.floor(draw(0)[0] * self.states - self.states // 2) * self._step)

    def propose(self, draw: Draw, sites: Components, step_size: Any) -> Components:
        """Any step either way, most often a short one. A few are of none, so nothing can cycle."""
        signed = 2 * draw(0)[0] - 1
        steps = jnp.ceil((signed**2 - 1 / 256) * (self.states // 2))
        return (jnp.sign(signed) * jnp.maximum(steps, 0) * self._step,)

    def move(self, sites: Components, move: Components) -> Components:
        return self.encode(once(circle.arctan2(sites[1], sites[0])) + move[0])

    def gain(self, sites: Components, move: Components, field: Components) -> jax.Array:
        cosine, sine = circle.cos_sin(move[0])
        along, across = circle.relative_to((sites[0], sites[1]), (field[0], field[1]))
        return (cosine - 1) * along + sine * across

    def heat_bath(
        self, draw: Draw, sites: Components, field: LocalField
    ) -> tuple[Components, jax.Array]:
        """Sums the weights of all states, and finds where a uniform share of that sum falls."""
        x, y = once(tuple(field.scale * part for part in field.vector))
        best = once(dot(self.encode(circle.arctan2(y, x + 1e-15)), (x, y)))
        vectors = np.stack([np.cos(self.landmarks), np.sin(self.landmarks)], 1).astype(x.dtype)

        def passed(limit: Any) -> tuple[jax.Array, jax.Array]:
            """The total weight, and how many running totals lie below `limit`."""

            def add(carry: Any, vector: Any) -> tuple[Any, None]:
                total = carry[0] + jnp.exp(vector[0] * x + vector[1] * y - best)
                return (total, carry[1] + (total < limit)), None

            return jax.lax.scan(add, (0 * best, 0 * best), vectors, unroll=8)[0]

        _, state = passed(once(draw(0)[0] * passed(0)[0]))
        return self.encode(once(state) * self._step), jnp.ones_like(state, bool)

    def mirror(self, draw: Draw) -> Components:
        return circle.cos_sin((jnp.floor(draw(0)[1] * self.states) * self._step + np.pi) / 2)

    def normalized(self, vectors: Components) -> Components:
        return self.encode(once(circle.arctan2(vectors[1], vectors[0])))
