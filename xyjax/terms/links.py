"""Links: each bond's strength J and phase A, as the complex number J exp(iA).

A bond from i to j has the energy -J cos(θᵢ - θⱼ - A), so it turns the spin at j by A and scales it
by J. Unless the spins are planar, A is 0 or π.
"""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle
from xyjax.errors import RequestError
from xyjax.lattice import Group, Lattice, take_rows
from xyjax.lattice.graphs import Numbers
from xyjax.spaces import Components
from xyjax.terms import sums
from xyjax.terms.disorder import Disorder

# J cos A, and J sin A unless every link is real. Each is a number, or has one row for each bond.
Link = tuple[Any, ...]


@dataclasses.dataclass(frozen=True)
class Links:
    """The links of an `Exchange` term on a lattice, with that term's fields."""

    lattice: Lattice  # In rows.
    strength: float | tuple[float, ...] | Numbers
    flux: float
    twisted: bool
    disorder: Disorder | None
    planar: bool

    def __post_init__(self) -> None:
        lattice = self.lattice
        if isinstance(self.strength, Numbers):
            if len(self.strength.values) != lattice.bond_ends.shape[1] or lattice.is_regular:
                raise RequestError("An array as `strength` is for a graph, with one for each bond.")
        elif np.size(self.strength) not in (1, len(lattice.cell.bonds)):
            raise RequestError("A list as `strength` must have one for each of the cell's bonds.")
        if self.twisted and not lattice.periodic[0]:
            raise RequestError("`twist` needs a periodic first axis.")
        if self.flux:
            corners = {len(loop) for loop in lattice.cell.plaquettes}
            if len(corners) != 1:
                raise RequestError("`flux` needs a lattice whose plaquettes are all alike.")
            rows = lattice.shape[1]
            if lattice.periodic[1] and abs(math.remainder(self.cell_flux * rows, 1)) > 1e-6:
                raise RequestError(
                    f"`flux`={self.flux:g} does not fit the torus: with {rows} cells along the "
                    f"second axis it must be a multiple of 1/{rows * self.cell_flux / self.flux:g}."
                )
        if not self.planar and not self.is_real:
            raise RequestError(
                "Only planar spins can have phases other than 0 and π on `bonds`, "
                "from `flux` or from `disorder`."
            )

    @property
    def cell_flux(self) -> float:
        cell = self.lattice.cell
        return self.flux * (len(cell.plaquettes) if self.lattice.dimensions == 2 else 1)

    @property
    def by_direction(self) -> np.ndarray:
        """On a regular lattice, the strength of each of the cell's bonds."""
        return np.broadcast_to(np.asarray(self.strength), len(self.lattice.cell.bonds))

    def of_cells(self, rows: np.ndarray) -> np.ndarray:
        """`(directions, rows)`: the links from cells at these places on the second axis."""
        offsets = np.array([(*offset, 0) for _, _, offset in self.lattice.cell.bonds])
        phases = 2 * np.pi * self.cell_flux * offsets[:, :1] * (rows + offsets[:, 1:2] / 2)
        return self.by_direction[:, None] * np.exp(1j * phases)

    @functools.cached_property
    def fixed(self) -> np.ndarray:
        """Without twist or disorder: `(bonds,)`, or one number for all."""
        if isinstance(self.strength, Numbers):
            values = self.strength.values
        elif self.flux or isinstance(self.strength, tuple):
            rows = np.indices((*self.lattice.shape, 1), sparse=True)[1]
            values = self.of_cells(
                np.broadcast_to(rows[..., 0], self.lattice.shape).ravel()
            ).ravel()
        else:
            return np.array(self.strength)
        return values.real if np.abs(values.imag).max() < 1e-6 * np.abs(values).max() else values

    @property
    def is_real(self) -> bool:
        has_phases = self.disorder is not None and self.disorder.has_phases
        return not (np.iscomplexobj(self.fixed) or has_phases or (self.twisted and self.planar))

    @property
    def is_fixed(self) -> bool:
        return not (self.twisted or self.disorder)

    @property
    def has_vacancies(self) -> bool:
        return self.disorder is not None and self.disorder.has_vacancies

    @property
    def is_even(self) -> bool:
        """Whether the lattice is regular, and all its bonds are as strong."""
        sizes = np.abs(self.fixed)
        return self.lattice.is_regular and not self.disorder and np.ptp(sizes) < 1e-9 * sizes.max()

    @property
    def crossings(self) -> np.ndarray:
        """For each bond, +1, -1 or 0: how it crosses the first axis's boundary."""
        side, cells = self.lattice.shape[0], math.prod(self.lattice.shape)
        steps = np.array([offset[0] for _, _, offset in self.lattice.cell.bonds])
        return ((np.arange(cells) // (cells // side) + steps[:, None]) // side).ravel()

    def table(self, couplings: Any) -> Link:
        """Those of all the bonds: NumPy arrays if they `is_fixed`, else `(bonds, 1, batch)`."""
        parts = (self.fixed.real, self.fixed.imag)[: 2 - self.is_real]
        if self.is_fixed:
            return parts
        if self in getattr(couplings, "tables", ()):
            return couplings.tables[self]
        like = jnp.asarray(couplings[-1])
        factor, phase = 1.0, jnp.zeros((self.lattice.bond_ends.shape[1], 1, 1), like.dtype)
        if self.disorder:
            factor, drawn = self.disorder.bonds(self.lattice, couplings)
            phase += drawn
        if self.twisted:
            phase += self.crossings.astype(like.dtype)[:, None, None] * couplings.twist
        fixed = tuple(factor * part.astype(like.dtype).reshape(-1, 1, 1) for part in parts)
        turned = circle.cos_sin(phase)
        return (fixed[0] * turned[0],) if self.is_real else apply(fixed, turned)

    def at(self, numbers: Any, couplings: Any, dtype: Any) -> Link:
        """Those of some bonds, which broadcast against `(bonds, 1, batch)`."""
        table = self.table(couplings)
        if not self.is_fixed:
            return tuple(take_rows(part, numbers) for part in table)
        if self.fixed.ndim == 0:
            return (float(self.fixed),)
        if isinstance(numbers, np.ndarray):
            return tuple(compact(part[numbers], dtype) for part in table)
        return tuple(jnp.asarray(part, dtype)[numbers, None, None] for part in table)

    def across(
        self, group: Group, vectors: Components, couplings: Any
    ) -> tuple[Components, Components]:
        """The vector at the start of each bond, and that at its end with the link applied."""
        here, ahead = sums.read(group, vectors)
        return here, apply(self.at(group.numbers, couplings, here[0].dtype), ahead)


def compact(values: Any, dtype: Any) -> Any:
    """Values `(count,)` as one number if they are all known to be equal, else as a column."""
    if isinstance(values, np.ndarray) and np.ptp(values) < 1e-12:
        return float(values[0])
    return values.astype(dtype)[:, None, None]


def apply(link: Link, vectors: tuple[jax.Array, ...]) -> Components:
    if len(link) == 1:
        return tuple(link[0] * part for part in vectors)
    return circle.relative_to((link[0], -link[1]), (vectors[0], vectors[1]))
