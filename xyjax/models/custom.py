"""Planar spins with a user's own Hamiltonian."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle
from xyjax.fusion import once
from xyjax.models.base import Components
from xyjax.models.harmonics import Energy, accelerated, tabulate
from xyjax.models.measurements import forward_neighbours, site_sum
from xyjax.models.spins import SpinCouplings, SpinModel

_GRID = np.linspace(0, 2 * np.pi, 120, endpoint=False)


@dataclasses.dataclass(frozen=True)
class CustomSpins(SpinModel):
    """H = Σ bond(θᵢ - θⱼ) + Σ onsite(θᵢ), with j the forward neighbours of i.

    Both functions are elementwise, periodic in 2π and written with `jax.numpy`.
    """

    bond: Energy
    onsite: Energy | None = None

    name = "custom"

    def __post_init__(self) -> None:
        for name, function in zip(("bond", "onsite"), self._given, strict=True):
            values = tabulate(function, _GRID)
            if values.shape != _GRID.shape or not np.isfinite(values).all():
                raise ValueError(f"{name} must give one finite energy for each angle.")
            # Off the grid, where a step in the energy is unlikely to fall.
            first, second = (tabulate(function, _GRID + 0.1 + turn) for turn in (0, 2 * np.pi))
            if not np.allclose(first, second, atol=1e-3 * np.ptp(values) + 1e-6):
                raise ValueError(f"{name} must be periodic in 2π.")

    @property
    def _given(self) -> tuple[Energy, Energy]:
        return self.bond, self.onsite or jnp.zeros_like

    @functools.cached_property
    def _bond(self) -> Energy:
        return accelerated(self._given[0])

    @functools.cached_property
    def _onsite(self) -> Energy:
        return accelerated(self._given[1])

    @property
    def is_isotropic(self) -> bool:
        return self.onsite is None

    @property
    def fingerprint(self) -> list[float]:
        """Values that tell this Hamiltonian from another, as files hold no code."""
        return [float(v) for f in self._given for v in tabulate(f, _GRID[::8] + 0.1)]

    @functools.cached_property
    def _best_order(self) -> tuple[float, float, float]:
        """The best energy per site with one angle on each sublattice, and the two angles."""
        bond, onsite = (tabulate(f, _GRID).astype(np.float64) for f in self._given)
        even, odd = np.indices((len(_GRID), len(_GRID)))
        energy = self.lattice.dimensions * (bond[even - odd] + bond[odd - even])
        energy = (energy + onsite[even] + onsite[odd]) / 2
        if len(self.lattice.colours) > 2:
            energy = np.where(even == odd, energy, np.inf)
        best = np.unravel_index(energy.round(6).argmin(), energy.shape)
        return float(energy[best]), float(_GRID[best[0]]), float(_GRID[best[1]])

    @property
    def ground_energy(self) -> float:
        return self._best_order[0]

    def encode(self, values: jax.Array) -> Components:
        return (circle.wrap(values),)

    def vectors(self, components: Components) -> Components:
        return once(circle.cos_sin(components[0]))

    def _differences(self, components: Components) -> list[jax.Array]:
        return [components[0] - ahead for (ahead,) in forward_neighbours(self.lattice, components)]

    def excitation(self, components: Components) -> jax.Array:
        bonds = sum(self._bond(difference) for difference in self._differences(components))
        return site_sum(bonds + self._onsite(components[0]) - self.ground_energy)

    def twist_response(
        self, components: Components, excitation: jax.Array
    ) -> tuple[jax.Array, list[jax.Array]]:
        slope = jax.grad(lambda difference: self._bond(difference).sum())
        slopes, curvatures = zip(
            *(jax.jvp(slope, (d,), (jnp.ones_like(d),)) for d in self._differences(components)),
            strict=True,
        )
        return site_sum(functools.reduce(jnp.add, curvatures)), [site_sum(s) for s in slopes]

    def local_action(
        self, values: jax.Array, neighbours: Sequence[jax.Array], couplings: SpinCouplings
    ) -> jax.Array:
        axes = self.lattice.dimensions
        energy = self._onsite(values)
        for ahead, behind in zip(neighbours[:axes], neighbours[axes:], strict=True):
            energy += self._bond(values - ahead) + self._bond(behind - values)
        return energy * couplings.beta

    def ground_state(self, key: jax.Array, couplings: SpinCouplings) -> jax.Array:
        beta = jnp.asarray(couplings.beta)
        angles = np.array(self._best_order[1:])[self.lattice.coordinates.sum(axis=1) % 2]
        return self.lattice.from_columns(jnp.zeros_like(beta) + angles[:, None].astype(beta.dtype))
