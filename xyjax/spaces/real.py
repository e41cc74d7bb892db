"""Real numbers, the values of a scalar field."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise
from xyjax.spaces.base import Components, Draw, LocalField, Space


def hartree_stiffness(quadratic: Any, quartic: Any) -> jax.Array:
    """The b of the Gaussian exp(-bφ²) that best fits exp(-Bφ² - Cφ⁴), even if that has two wells.

    Args:
        quadratic: B.
        quartic: C.
    """
    return (quadratic + jnp.sqrt(quadratic**2 + 12 * quartic)) / 2


@dataclasses.dataclass(frozen=True)
class Real(Space):
    """A real number."""

    is_real = True
    is_unit = False
    has_heat_bath = True

    @property
    def landmarks(self) -> np.ndarray:
        return np.array([1.0, 0.0, 3.0, -1.0, 0.0, -3.0])

    @property
    def log_measure(self) -> float:
        return float(np.log(np.pi)) / 2

    def sample_prior(self, draw: Draw) -> jax.Array:
        return noise.to_normal(draw(0)[0]) * 0.5**0.5

    def propose(self, draw: Draw, sites: Components, step_size: Any) -> Components:
        return ((2 * draw(0)[0] - 1) * step_size,)

    def move(self, sites: Components, move: Components) -> Components:
        return (sites[0] + move[0],)

    def gain(self, sites: Components, move: Components, field: Components) -> jax.Array:
        return move[0] * field[0]

    def heat_bath(
        self, draw: Draw, sites: Components, field: LocalField
    ) -> tuple[Components, jax.Array]:
        """Proposes from a Gaussian q fitted to p ∝ exp(hφ - Bφ² - Cφ⁴), which is exact at C = 0.

        The test accepts with the ratio of p/q at the new value to p/q at the old one. Gradients
        pass through the proposal's mean and treat the decision as a constant.
        """
        (old,), ((total,), scale, quadratic, quartic) = sites, field
        stiffness = hartree_stiffness(quadratic, quartic)
        free_mean = total * (scale / (2 * stiffness))
        # The mean solves m + (2C/b) m³ = free mean: one Newton step from a close guess.
        cubic = 2 * quartic / stiffness
        guess = free_mean / jnp.sqrt(jnp.sqrt(1 + 2 * cubic * free_mean**2))
        bend = cubic * guess**2
        mean = (free_mean + 2 * bend * guess) / (1 + 3 * bend)
        precision = stiffness * (1 + 2 * bend)
        new = mean + noise.to_normal(draw(0)[0]) / jnp.sqrt(2 * precision)

        def mismatch(values: jax.Array) -> jax.Array:
            """ln q - ln p."""
            squared = values * values
            action = squared * (quadratic + quartic * squared) - values * total * scale
            return action - precision * (values - mean) ** 2

        accepted = draw(0)[1] < jnp.exp(mismatch(old) - mismatch(new))
        return (jnp.where(accepted, new, old),), accepted
