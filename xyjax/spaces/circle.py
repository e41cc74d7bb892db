"""Angles, held as they are or as unit vectors."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle
from xyjax.fusion import once
from xyjax.spaces.base import Components, Draw, LocalField, Space

_REJECTED = 1e18


@dataclasses.dataclass(frozen=True)
class Circle(Space):
    """An angle in [-π, π), held as it is. That suits terms that are functions of angles."""

    is_angle = True
    holds_vectors = False
    widest_step = 4.0

    def encode(self, values: jax.Array) -> Components:
        return (circle.wrap(values),)

    def vectors(self, components: Components) -> Components:
        return once(circle.cos_sin(components[0]))

    @property
    def landmarks(self) -> np.ndarray:
        return 2 * np.pi * np.arange(120) / 120

    @property
    def log_measure(self) -> float:
        return float(np.log(2 * np.pi))

    def sample_prior(self, draw: Draw) -> jax.Array:
        return circle.wrap(np.pi * (2 * draw(0)[0] - 1))

    def propose(self, draw: Draw, sites: Components, step_size: Any) -> Components:
        return ((2 * draw(0)[0] - 1) * step_size,)

    def move(self, sites: Components, move: Components) -> Components:
        return self.shift(sites, move[0])


@dataclasses.dataclass(frozen=True)
class UnitCircle(Circle):
    """An angle held as (cos θ, sin θ). With linear terms, its updates need no trigonometry.

    A move is the tangent of half the turn.
    """

    holds_vectors = True
    has_heat_bath = True

    def encode(self, values: jax.Array) -> Components:
        return circle.cos_sin(values)

    def decode(self, components: Components) -> jax.Array:
        return circle.arctan2(components[1], components[0])

    def vectors(self, components: Components) -> Components:
        return components

    def propose(self, draw: Draw, sites: Components, step_size: Any) -> Components:
        return (super().propose(draw, sites, step_size)[0] / 2,)

    def move(self, sites: Components, move: Components) -> Components:
        return _rescaled(circle.turn((sites[0], sites[1]), move[0]), sites)

    def gain(self, sites: Components, move: Components, field: Components) -> jax.Array:
        (tangent,) = move
        along, across = circle.relative_to((sites[0], sites[1]), (field[0], field[1]))
        return 2 * tangent * (across - tangent * along) / (1 + tangent * tangent)

    def move_by(self, amount: jax.Array) -> Components:
        cosine, sine = circle.cos_sin(amount / 2)
        return (sine / jnp.where(cosine == 0, 1e-9, cosine),)

    def shift(self, sites: Components, amount: jax.Array) -> Components:
        cosine, sine = once(circle.cos_sin(amount))
        return _rescaled(circle.relative_to((cosine, -sine), (sites[0], sites[1])), sites)

    def heat_bath(
        self, draw: Draw, sites: Components, field: LocalField
    ) -> tuple[Components, jax.Array]:
        """One try from a close law and a Metropolis test, which cost less than a rejection loop.

        At an angle δ from a field of strength κ the target is p(δ) ∝ exp(-κv), with v = 1 - cos δ.
        The proposal is Student's law of two degrees of freedom in t = tan(δ/2), which has the
        density (1 + at²)^(-3/2) for a sharpness a, and is t = u/√(a(1 - u²)) for u uniform on
        (-1, 1). As t² = v/(2 - v) and dt/dδ = 1/(2 - v), its density in δ has the square

            q(δ)² ∝ (2 - v)/(2 + (a - 1)v)³.

        The test accepts with the ratio of p/q at the new angle to p/q at the old one. Squaring
        both sides leaves no root to take.
        """
        (x, y), (first, second) = sites, draw(0)
        axis, length = circle.direction(*once(field.vector))
        concentration = field.scale * length
        # The sharpness that is accepted most often, fitted over all concentrations.
        sharpness = 0.4 + concentration * (2.4 * concentration + 1.2) / (concentration + 1.2)
        signed = once(2 * first - 1)
        rest = (1 - signed * signed) * sharpness
        new = 2 * signed * signed / (rest + signed * signed)
        old = jnp.minimum(((x - axis[0]) ** 2 + (y - axis[1]) ** 2) / 2, 2 - 1e-6)

        def cubed(versine: jax.Array) -> jax.Array:
            return (2 + (sharpness - 1) * versine) ** 3

        gain = jnp.exp(2 * concentration * (old - new)) * cubed(new) * (2 - old)
        accepted = second**2 * cubed(old) * (2 - new) < gain
        # One array carries the decision and the draw, so that XLA computes them once.
        tangent = once(jnp.where(accepted, signed / jnp.sqrt(rest), _REJECTED))
        accepted = tangent < _REJECTED
        drawn = circle.turn(axis, tangent)
        return (jnp.where(accepted, drawn[0], x), jnp.where(accepted, drawn[1], y)), accepted

    def mirror(self, draw: Draw) -> Components:
        return circle.cos_sin(np.pi * draw(0)[1])

    def normalized(self, vectors: Components) -> Components:
        return circle.direction(*vectors)[0]


def _rescaled(turned: Components, sites: Components) -> Components:
    """`turned`, less the error in the length of `sites`, by one step of Newton's method."""
    factor = 1.5 - 0.5 * (sites[0] * sites[0] + sites[1] * sites[1])
    return tuple(factor * component for component in turned)
