"""Planar spins with a user's own Hamiltonian."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle
from xyjax.errors import RequestError
from xyjax.fusion import once
from xyjax.lattice import take_rows
from xyjax.models.base import Components, Parameters
from xyjax.models.measurements import forward_neighbours, site_sum
from xyjax.models.periodic import PeriodicEnergy
from xyjax.models.spins import SpinCouplings, SpinModel

_MOST_ROUNDING = 0.01  # Of one term, in units of T.


@dataclasses.dataclass(frozen=True)
class CustomSpins(SpinModel):
    """H = Σ bond(θᵢ - θⱼ) + Σ onsite(θᵢ), with j the forward neighbours of i."""

    bond: PeriodicEnergy
    onsite: PeriodicEnergy

    name = "custom"

    @property
    def is_isotropic(self) -> bool:
        return self.onsite.span == 0

    @property
    def identity(self) -> dict[str, object]:
        """What tells this Hamiltonian from another, as files hold no code."""
        return {
            "fingerprint": [*self.bond.fingerprint.tolist(), *self.onsite.fingerprint.tolist()],
            "identity": {
                "digest": self.bond.digest + self.onsite.digest,
                "smooth": min(self.bond.smoothness, self.onsite.smoothness) == 2,
            },
        }

    def couplings(self, parameters: Parameters) -> SpinCouplings:
        couplings = super().couplings(parameters)
        for name, energy in (("bond", self.bond), ("onsite", self.onsite)):
            if energy.rounding * np.max(couplings.beta) > _MOST_ROUNDING:
                raise RequestError(
                    f"Rounding moves `{name}` by {energy.rounding:.1g}, too much for the lowest of "
                    "`temperatures`: take any large constant out of it."
                )
        return couplings

    @functools.cached_property
    def _best_order(self) -> tuple[float, float, float]:
        """The best energy per site with one angle on each sublattice, and the two angles."""
        bond, onsite = self.bond.landmarks, self.onsite.landmarks
        even, odd = np.indices((len(bond), len(bond)))
        energy = self.lattice.dimensions * (bond[even - odd] + bond[odd - even])
        energy = (energy + onsite[even] + onsite[odd]) / 2
        if len(self.lattice.colours) > 2:
            energy = np.where(even == odd, energy, np.inf)
        best = np.unravel_index(energy.round(6).argmin(), energy.shape)
        first, second = 2 * np.pi * np.array(best) / len(bond)
        return float(energy[best]), float(first), float(second)

    @property
    def ground_energy(self) -> float:
        return self._best_order[0]

    @property
    def winding_axes(self) -> tuple[int, ...]:
        if not self.is_isotropic:
            return ()
        # A bond that prefers a turn can bring two windings close in energy on any lattice.
        if self.bond.is_even and self.bond.landmarks.argmin() in (0, len(self.bond.landmarks) // 2):
            return super().winding_axes
        return tuple(range(self.lattice.dimensions))

    @property
    def rare_events(self) -> list[dict[str, float]]:
        # Between the steps of an energy, it may not vary at all.
        spans = [energy.span for energy in (self.bond, self.onsite) if energy.smoothness == 0]
        return super().rare_events + [{"excitation": s / self.lattice.volume} for s in spans]

    @property
    def notes(self) -> dict[str, str]:
        if self.bond.smoothness == 2 or min(self.bond.smoothness, self.onsite.smoothness) > 0:
            return {}
        return {"helicity_modulus": "the energy has a step or a cusp, so no derivative in a twist"}

    def proposal_width(self, couplings: SpinCouplings) -> jax.Array:
        sharpness = self.bond.sharpness + self.onsite.sharpness / (2 * self.lattice.dimensions)
        return super().proposal_width(SpinCouplings(couplings.beta * float(sharpness)))

    def encode(self, values: jax.Array) -> Components:
        return (circle.wrap(values),)

    def vectors(self, components: Components) -> Components:
        return once(circle.cos_sin(components[0]))

    def _differences(self, components: Components) -> list[jax.Array]:
        return [components[0] - ahead for (ahead,) in forward_neighbours(self.lattice, components)]

    def excitation(self, components: Components) -> jax.Array:
        bonds = sum(self.bond(difference) for difference in self._differences(components))
        floor = self.lattice.dimensions * self.bond.lowest + self.onsite.lowest
        return site_sum(bonds + self.onsite(components[0]) - (self.ground_energy - floor))

    def twist_response(
        self, components: Components, excitation: jax.Array, couplings: SpinCouplings
    ) -> tuple[jax.Array, list[jax.Array]]:
        differences = self._differences(components)
        slopes = [self.bond.slope(difference) for difference in differences]
        if self.bond.smoothness == 2:
            curvature = functools.reduce(jnp.add, map(self.bond.curvature, differences))
        else:
            # A kink's curvature is a delta function, which no sample meets. Integrating by parts
            # in one angle gives ⟨∂²B/∂θ²⟩ = ⟨∂B/∂θ ∂H/∂θ⟩/T for the bonds B, two to a site.
            behind = self.lattice.neighbours[self.lattice.dimensions :]
            torque = sum(s - take_rows(s, t) for s, t in zip(once(slopes), behind, strict=True))
            curvature = couplings.beta * torque * (torque + self.onsite.slope(components[0])) / 2
        return site_sum(curvature), [site_sum(slope) for slope in slopes]

    @property
    def carries_current(self) -> bool:
        return not self.bond.is_even

    def local_action(
        self, values: jax.Array, neighbours: Sequence[jax.Array], couplings: SpinCouplings
    ) -> jax.Array:
        axes = self.lattice.dimensions
        energy = self.onsite(values)
        for ahead, behind in zip(neighbours[:axes], neighbours[axes:], strict=True):
            energy += self.bond(values - ahead) + self.bond(behind - values)
        return energy * couplings.beta

    def ground_state(self, key: jax.Array, couplings: SpinCouplings) -> jax.Array:
        beta = jnp.asarray(couplings.beta)
        angles = np.array(self._best_order[1:])[self.lattice.coordinates.sum(axis=1) % 2]
        return self.lattice.from_columns(jnp.zeros_like(beta) + angles[:, None].astype(beta.dtype))
