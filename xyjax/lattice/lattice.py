"""A lattice of cells, and the layout that the kernels work in.

Users see fields as `(batch, *field_shape)`. Kernels see *columns*, `(sites, batch)`, so that the
batch fills the vector lanes and a neighbour is one contiguous row, whatever the lattice.
"""

import dataclasses
import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.errors import RequestError
from xyjax.lattice import colouring
from xyjax.lattice.cells import Cell, Pattern, hypercubic
from xyjax.lattice.tables import Group, slots, take_rows

MAX_SITES = 2**24
MAX_DIMENSIONS = 4


@dataclasses.dataclass(frozen=True)
class Lattice:
    """Cells in a box. Sites are numbered in row-major order, with the basis as the last axis.

    Args:
        shape: The number of cells along each axis.
        cell: By default the hypercubic one.
        periodic: For each axis, whether it is periodic or open. By default all are periodic.
        contacts: Patterns besides the bonds whose sites interact. A model fills this in.
        by_colour: Whether the sites are numbered one colour after another instead.
    """

    shape: tuple[int, ...]
    cell: Cell = None  # type: ignore[assignment]
    periodic: tuple[bool, ...] = ()
    contacts: tuple[Pattern, ...] = ()
    by_colour: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        if not 1 <= self.dimensions <= MAX_DIMENSIONS:
            raise RequestError(f"`size`={self} must have 1 to {MAX_DIMENSIONS} sides.")
        object.__setattr__(self, "cell", self.cell or hypercubic(self.dimensions))
        object.__setattr__(self, "periodic", tuple(self.periodic or (True,) * self.dimensions))
        if not len(self.cell.vectors) == len(self.periodic) == self.dimensions:
            raise RequestError(f"`size`={self} must have a side for each axis of the lattice.")
        if min(self.shape) < 2:
            raise RequestError(f"`size`={self} has a side below 2.")
        if self.volume > MAX_SITES:
            raise RequestError(f"`size`={self} is past the limit of {MAX_SITES:,} sites.")
        for pattern in self._interactions:
            if len({(b, *np.mod(offset, self.shape)) for b, offset in pattern}) < len(pattern):
                raise RequestError(f"`size`={self} is so small that a site would meet itself.")

    def __str__(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def dimensions(self) -> int:
        return len(self.shape)

    @property
    def site_shape(self) -> tuple[int, ...]:
        """The axes of a field that count sites: the cells', then the basis if it has several."""
        return self.shape if len(self.cell.basis) == 1 else (*self.shape, len(self.cell.basis))

    @property
    def volume(self) -> int:
        """The number of sites."""
        return math.prod(self.site_shape)

    @property
    def is_hypercubic(self) -> bool:
        """Whether it is a torus of the hypercubic cell."""
        return self.cell == hypercubic(self.dimensions) and all(self.periodic)

    @property
    def is_regular(self) -> bool:
        """Whether it repeats its cell, so that its sites have positions."""
        return True

    @property
    def identity(self) -> tuple:
        """Tells it from other lattices, whatever its size."""
        return (self.cell, self.periodic)

    @property
    def is_thin(self) -> bool:
        """Whether a side exceeds its cross-section, so that a wall across it is cheap."""
        return self.is_regular and math.prod(self.shape) < max(self.shape) ** 2

    @property
    def long_axes(self) -> tuple[int, ...]:
        """The periodic axes whose side exceeds their cross-section, as on a ring or a strip."""
        cells, sides = math.prod(self.shape), enumerate(self.shape)
        return tuple(axis for axis, side in sides if self.periodic[axis] and cells < side**2)

    @property
    def _interactions(self) -> tuple[Pattern, ...]:
        return self.cell.bond_patterns + self.contacts

    @functools.cached_property
    def in_rows(self) -> "Lattice":
        """The same lattice, with its sites in the order of a flattened field."""
        return dataclasses.replace(self, by_colour=False) if self.by_colour else self

    @functools.cached_property
    def row_major(self) -> np.ndarray:
        """Each site's place in a flattened field."""
        if self.by_colour:
            return np.concatenate(self.in_rows.colours)
        return np.arange(self.volume, dtype=np.int32)

    @functools.cached_property
    def _sites(self) -> np.ndarray:
        """The inverse of `row_major`."""
        return np.argsort(self.row_major, kind="stable").astype(np.int32)

    @functools.cached_property
    def coordinates(self) -> np.ndarray:
        """Of each site's cell, `(sites, dimensions)`."""
        cells = np.unravel_index(self.row_major // len(self.cell.basis), self.shape)
        return np.stack(cells, axis=1, dtype=np.int32)

    @property
    def basis(self) -> np.ndarray:
        """Each site's number in its cell."""
        return self.row_major % len(self.cell.basis)

    @property
    def positions(self) -> np.ndarray:
        """`(sites, dimensions)`."""
        return self.coordinates @ self.cell.vectors + np.array(self.cell.basis)[self.basis]

    @property
    def turns(self) -> np.ndarray:
        """`(sites, dimensions)`: angles that grow evenly, by one turn across each axis."""
        return 2 * np.pi * self.positions @ self.cell.reciprocal.T / self.shape

    def site_at(self, coordinates: np.ndarray, basis: int | np.ndarray = 0) -> np.ndarray:
        """The site numbers `(...)` in the cells at `(..., dimensions)` coordinates, which wrap."""
        cells = np.ravel_multi_index(tuple(np.moveaxis(coordinates, -1, 0)), self.shape, "wrap")
        places = np.asarray(cells * len(self.cell.basis) + basis, np.int32)
        return self._sites[places] if self.by_colour else places

    def place(self, pattern: Pattern, first_number: int = 0) -> Group:
        """`pattern` in every cell. Placements are numbered by their cell, from `first_number`."""
        starts = np.flatnonzero(self.basis == pattern[0][0]).astype(np.int32)
        cells, sites, outside = self.coordinates[starts], [starts], np.zeros(len(starts), bool)
        for number, offset in pattern[1:]:
            sites.append(self.site_at(reached := cells + np.array(offset, np.int32), number))
            for axis in np.flatnonzero(np.logical_not(self.periodic)):
                outside |= (reached[:, axis] < 0) | (reached[:, axis] >= self.shape[axis])
        positions = self.cell.positions(pattern)
        return Group(
            np.stack(sites),
            first_number + self.row_major[starts] // len(self.cell.basis),
            ~outside if outside.any() else None,
            positions - positions[0],
            len(self.cell.basis) == 1,
        )

    @functools.cached_property
    def bonds(self) -> tuple[Group, ...]:
        """One group for each of the cell's bonds."""
        cells, patterns = math.prod(self.shape), self.cell.bond_patterns
        return tuple(self.place(pattern, k * cells) for k, pattern in enumerate(patterns))

    @property
    def bond_ends(self) -> np.ndarray:
        """`(2, bonds)`, in the order of the bonds' numbers, as places in a flattened field."""
        return np.concatenate([group.sites for group in self.in_rows.bonds], axis=1)

    @property
    def bond_is_present(self) -> np.ndarray:
        """`(bonds,)`, in that order: false across an open edge."""
        groups = self.in_rows.bonds
        return np.concatenate(
            [np.ones(len(g.numbers), bool) if g.present is None else g.present for g in groups]
        )

    @functools.cached_property
    def coordination(self) -> int:
        """The most bonds at one site."""
        return int(np.bincount(self.bond_ends[:, self.bond_is_present].ravel(), minlength=1).max())

    @property
    def plaquettes(self) -> tuple[Group, ...]:
        return tuple(map(self.place, self.cell.plaquettes))

    @property
    def bonds_both_ways(self) -> tuple[Group, ...]:
        return (*self.bonds, *(group.reversed() for group in self.bonds))

    @functools.cached_property
    def neighbours(self) -> np.ndarray:
        """`(slots, sites)`: along each bond forwards, then backwards. A site pads with itself."""
        table = slots(self.bonds_both_ways, 0, self.volume)
        ends = np.concatenate([group.sites[1] for group in self.bonds_both_ways])
        return np.where(table < 0, np.arange(self.volume, dtype=np.int32), ends[table])

    def _colour(self, patterns: tuple[Pattern, ...]) -> np.ndarray:
        if self.cell == hypercubic(self.dimensions) and set(patterns) <= {*self.cell.bond_patterns}:
            # An open axis of odd length is coloured as if it went on for one more cell.
            shape = [n + (n % 2) * (not p) for n, p in zip(self.shape, self.periodic, strict=True)]
            return colouring.checkerboard(self.coordinates, tuple(shape))
        pairs = [np.zeros((2, 0), np.int32)]
        for group in map(self.place, patterns):
            sites = group.sites if group.present is None else group.sites[:, group.present]
            pairs += map(np.stack, itertools.combinations(sites, 2))
        reach = max((np.ptp([at for _, at in p], axis=0).max() for p in patterns), default=0)
        pairs_array = np.concatenate(pairs, axis=1)
        return colouring.periodic(self.coordinates, self.basis, self.shape, pairs_array, reach)

    @functools.cached_property
    def colours(self) -> tuple[np.ndarray, ...]:
        """The sites of each colour. Sites that interact never share one."""
        if self.by_colour:
            ends = np.cumsum([len(sites) for sites in self.in_rows.colours])
            return tuple(np.split(np.arange(self.volume, dtype=np.int32), ends[:-1]))
        colour = self._colour(self._interactions)
        return tuple(np.flatnonzero(colour == c).astype(np.int32) for c in np.unique(colour))

    @functools.cached_property
    def sublattices(self) -> np.ndarray:
        """For each site, the number of a set of sites that no bond joins."""
        return self.in_rows._colour(self.cell.bond_patterns)[self.row_major]

    def to_columns(self, fields: jax.Array) -> jax.Array:
        """`(batch, *site_shape, ...)` to `(sites, batch, ...)`."""
        flat = fields.reshape(-1, self.volume, *fields.shape[1 + len(self.site_shape) :])
        columns = jnp.swapaxes(flat, 0, 1)
        return take_rows(columns, self.row_major) if self.by_colour else columns

    def from_columns(self, columns: jax.Array) -> jax.Array:
        """`(sites, batch, ...)` to `(batch, *site_shape, ...)`."""
        columns = take_rows(columns, self._sites) if self.by_colour else columns
        return jnp.swapaxes(columns, 0, 1).reshape(-1, *self.site_shape, *columns.shape[2:])
