"""Planar spins with a user's own Hamiltonian."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle
from xyjax.fusion import once
from xyjax.models.base import Components
from xyjax.models.measurements import forward_neighbours, site_sum
from xyjax.models.spins import SpinCouplings, SpinModel

Energy = Callable[[jax.Array], jax.Array]


@dataclasses.dataclass(frozen=True)
class CustomSpins(SpinModel):
    """H = Σ bond(θᵢ - θⱼ) + Σ onsite(θᵢ), with j the forward neighbours of i.

    Both functions are elementwise, periodic in 2π and written with `jax.numpy`.
    """

    bond: Energy
    onsite: Energy | None = None

    name = "custom"

    def __post_init__(self) -> None:
        for name, function in (("bond", self.bond), ("onsite", self._onsite)):
            values = _tabulate(function)
            if values.shape != _GRID.shape or not np.isfinite(values).all():
                raise ValueError(f"{name} must give one finite energy for each angle.")
            shifted = _tabulate(function, 2 * np.pi)
            if not np.allclose(values, shifted, atol=1e-3 * np.ptp(values) + 1e-6):
                raise ValueError(f"{name} must be periodic in 2π.")

    def _onsite(self, angles: jax.Array) -> jax.Array:
        return jnp.zeros_like(angles) if self.onsite is None else self.onsite(angles)

    @property
    def is_isotropic(self) -> bool:
        return self.onsite is None

    @property
    def fingerprint(self) -> list[float]:
        """Values that tell this Hamiltonian from another, as files hold no code."""
        return [float(v) for f in (self.bond, self._onsite) for v in _tabulate(f, 0.1)[::8]]

    @functools.cached_property
    def _best_order(self) -> tuple[float, float, float]:
        """The best energy per site with one angle on each sublattice, and the two angles."""
        bond, onsite = _tabulate(self.bond), _tabulate(self._onsite)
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
        bonds = sum(self.bond(difference) for difference in self._differences(components))
        return site_sum(bonds + self._onsite(components[0]) - self.ground_energy)

    def twist_response(
        self, components: Components, excitation: jax.Array
    ) -> tuple[jax.Array, list[jax.Array]]:
        slope = jax.grad(lambda difference: self.bond(difference).sum())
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
            energy += self.bond(values - ahead) + self.bond(behind - values)
        return energy * couplings.beta

    def ground_state(self, key: jax.Array, couplings: SpinCouplings) -> jax.Array:
        beta = jnp.asarray(couplings.beta)
        angles = np.array(self._best_order[1:])[self.lattice.coordinates.sum(axis=1) % 2]
        return self.lattice.from_columns(jnp.zeros_like(beta) + angles[:, None].astype(beta.dtype))


_GRID = np.linspace(0, 2 * np.pi, 120, endpoint=False)


def _tabulate(function: Energy, shift: float = 0.0) -> np.ndarray:
    with jax.ensure_compile_time_eval():
        return np.asarray(function(jnp.asarray(_GRID + shift)), np.float64)
