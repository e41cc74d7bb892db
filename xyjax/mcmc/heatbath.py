"""Heat baths: each site is drawn afresh from near its conditional, then a Metropolis test makes
the draw exact. One try and a test cost far less in lockstep than a rejection loop.
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from xyjax import circle, noise
from xyjax.fusion import once
from xyjax.mcmc.kernel import LocalKernel, local_field
from xyjax.models.base import Components, Couplings

_REJECTED = 1e18


@dataclasses.dataclass(frozen=True)
class XYHeatBath(LocalKernel):
    """Proposes t = tan(δ/2) from the local field by Student's law of two degrees of freedom."""

    def update(
        self,
        uniforms: tuple[jax.Array, jax.Array],
        sites: Components,
        neighbours: Sequence[Components],
        couplings: Couplings,
        width: jax.Array,
    ) -> tuple[Components, jax.Array]:
        x, y = sites
        axis, length = circle.direction(*once(local_field(neighbours)))
        concentration = couplings.beta * length
        # The inverse squared scale that is accepted most often, fitted over all concentrations.
        sharpness = 0.4 + concentration * (2.4 * concentration + 1.2) / (concentration + 1.2)
        signed = once(2 * uniforms[0] - 1)
        rest = (1 - signed * signed) * sharpness
        # In terms of 1 - cos δ, the squared ratio of target to proposal needs no root.
        new = 2 * signed * signed / (rest + signed * signed)
        old = jnp.minimum(((x - axis[0]) ** 2 + (y - axis[1]) ** 2) / 2, 2 - 1e-6)

        def cubed(versine: jax.Array) -> jax.Array:
            return (2 + (sharpness - 1) * versine) ** 3

        gain = jnp.exp(2 * concentration * (old - new)) * cubed(new) * (2 - old)
        accepted = uniforms[1] ** 2 * cubed(old) * (2 - new) < gain
        # One array carries the decision and the draw, so that XLA computes them once.
        tangent = once(jnp.where(accepted, signed / jnp.sqrt(rest), _REJECTED))
        accepted = tangent < _REJECTED
        drawn = circle.turn(axis, tangent)
        return (jnp.where(accepted, drawn[0], x), jnp.where(accepted, drawn[1], y)), accepted


@dataclasses.dataclass(frozen=True)
class Phi4HeatBath(LocalKernel):
    """Proposes from a Gaussian fitted to exp(hφ - Bφ² - Cφ⁴), which is exact at C = 0.

    Gradients pass through the proposal's mean and treat the decision as a constant.
    """

    def update(
        self,
        uniforms: tuple[jax.Array, jax.Array],
        sites: Components,
        neighbours: Sequence[Components],
        couplings: Couplings,
        width: jax.Array,
    ) -> tuple[Components, jax.Array]:
        (old,), (total,) = sites, local_field(neighbours)
        hopping, quadratic, quartic = couplings
        # The variational B: positive even where the site's potential has two wells.
        stiffness = (quadratic + jnp.sqrt(quadratic**2 + 12 * quartic)) / 2
        free_mean = total * (hopping / (2 * stiffness))
        # The mean solves m + (2C/B) m³ = free mean: one Newton step from a close guess.
        cubic = 2 * quartic / stiffness
        guess = free_mean / jnp.sqrt(jnp.sqrt(1 + 2 * cubic * free_mean**2))
        bend = cubic * guess**2
        mean = (free_mean + 2 * bend * guess) / (1 + 3 * bend)
        precision = stiffness * (1 + 2 * bend)
        new = mean + noise.to_normal(uniforms[0]) / jnp.sqrt(2 * precision)

        def mismatch(values: jax.Array) -> jax.Array:
            action = self.model.local_action(values, [total], couplings)
            return action - precision * (values - mean) ** 2

        accepted = uniforms[1] < jnp.exp(mismatch(old) - mismatch(new))
        return (jnp.where(accepted, new, old),), accepted
