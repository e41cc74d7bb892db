"""Ising spins."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.fusion import once
from xyjax.spaces.base import Components, Draw, LocalField, Space

# If every flip were proposed, those that cost nothing would be certain, and a ring would cycle.
PROPOSED_SHARE = 15 / 16


@dataclasses.dataclass(frozen=True)
class Signs(Space):
    """An Ising spin: +1 or -1."""

    is_continuous = False
    has_heat_bath = True
    states = 2  # type: ignore[assignment]

    def contains(self, values: np.ndarray) -> bool:
        return bool((np.abs(values) == 1).all())

    @property
    def landmarks(self) -> np.ndarray:
        return np.array([1.0, -1.0])

    @property
    def log_measure(self) -> float:
        return float(np.log(2))

    def sample_prior(self, draw: Draw) -> jax.Array:
        return jnp.sign(draw(0)[0] - 0.5)

    def propose(self, draw: Draw, sites: Components, step_size: Any) -> Components:
        return (jnp.where(draw(0)[0] < PROPOSED_SHARE, -2 * sites[0], 0),)

    def move(self, sites: Components, move: Components) -> Components:
        return (sites[0] + move[0],)

    def gain(self, sites: Components, move: Components, field: Components) -> jax.Array:
        return move[0] * field[0]

    def heat_bath(
        self, draw: Draw, sites: Components, field: LocalField
    ) -> tuple[Components, jax.Array]:
        """A spin in a field h is up with the probability 1/(1 + exp(-2h))."""
        is_up = draw(0)[0] * (1 + jnp.exp(-2 * field.scale * field.vector[0])) < 1
        return once((jnp.where(is_up, 1, -jnp.ones_like(sites[0])),)), jnp.ones_like(is_up)
