"""Periodic geometry: neighbours, colourings, and the layout that the kernels work in.

Users see fields as `(batch, *shape)`. Kernels see *columns*, `(sites, batch)`, so that the batch
fills the vector lanes and a neighbour is one contiguous row, whatever the lattice.
"""

import dataclasses
import functools
import math

import jax
import numpy as np

from xyjax.errors import RequestError

MAX_SITES = 2**24


@dataclasses.dataclass(frozen=True)
class Lattice:
    """A periodic hypercubic lattice, with its sites in row-major order or grouped `by_colour`."""

    shape: tuple[int, ...]
    by_colour: bool = False

    def __post_init__(self) -> None:
        if not 1 <= len(self.shape) <= 3:
            raise RequestError(f"`size`={self} must have 1, 2 or 3 sides.")
        if min(self.shape) < 2:
            raise RequestError(f"`size`={self} has a side below 2.")
        if self.volume > MAX_SITES:
            raise RequestError(f"`size`={self} is past the limit of {MAX_SITES:,} sites.")

    def __str__(self) -> str:
        return "x".join(map(str, self.shape))

    @property
    def dimensions(self) -> int:
        return len(self.shape)

    @property
    def volume(self) -> int:
        return math.prod(self.shape)

    @functools.cached_property
    def coordinates(self) -> np.ndarray:
        """`(sites, dimensions)`."""
        grid = np.indices(self.shape, np.int32).reshape(self.dimensions, -1).T
        return grid[self._positions] if self.by_colour else grid

    @functools.cached_property
    def _positions(self) -> np.ndarray:
        """The row-major position of each site, when they are grouped by colour."""
        return np.concatenate(Lattice(self.shape).colours)

    @functools.cached_property
    def _sites(self) -> np.ndarray:
        """The inverse of `_positions`."""
        return np.argsort(self._positions, kind="stable").astype(np.int32)

    def site_at(self, coordinates: np.ndarray) -> np.ndarray:
        """The site numbers `(...)` at `(..., dimensions)` coordinates, which wrap."""
        axes = tuple(np.moveaxis(coordinates, -1, 0))
        positions = np.asarray(np.ravel_multi_index(axes, self.shape, mode="wrap"), np.int32)
        return self._sites[positions] if self.by_colour else positions

    @functools.cached_property
    def neighbours(self) -> np.ndarray:
        """`(2 * dimensions, sites)`: the forward neighbour along each axis, then the backward."""
        steps = np.eye(self.dimensions, dtype=np.int32)
        return np.stack([self.site_at(self.coordinates + step) for step in (*steps, *-steps)])

    @functools.cached_property
    def colours(self) -> tuple[np.ndarray, ...]:
        """The sites of each colour. Neighbours never share one; an odd side needs a third."""
        count = 2 if all(side % 2 == 0 for side in self.shape) else 3
        # Colour each axis's ring properly; the sum then differs across every bond.
        last_of_odd = (self.coordinates == np.array(self.shape) - 1) & (self.coordinates % 2 == 0)
        colour = np.where(last_of_odd, 2, self.coordinates % 2).sum(axis=1) % count
        return tuple(np.flatnonzero(colour == c).astype(np.int32) for c in range(count))

    def to_columns(self, fields: jax.Array) -> jax.Array:
        """`(batch, *shape)` to `(sites, batch)`."""
        columns = fields.reshape(-1, self.volume).T
        return take_rows(columns, self._positions) if self.by_colour else columns

    def from_columns(self, columns: jax.Array) -> jax.Array:
        """`(sites, batch)` to `(batch, *shape)`."""
        columns = take_rows(columns, self._sites) if self.by_colour else columns
        return columns.T.reshape(-1, *self.shape)


def take_rows(array: jax.Array, rows: np.ndarray | jax.Array) -> jax.Array:
    """`array[rows]` for rows known to be in range.

    XLA fuses a gather into its consumer only when no reshape lies between them. That holds for
    arrays of shape `(sites, 1, batch)`, which triples the speed of a sweep on a CPU.
    """
    flat = array.reshape(len(array), -1)
    taken = jax.lax.gather(
        flat,
        rows.reshape(-1, 1),
        jax.lax.GatherDimensionNumbers((1, 2), (), (0,)),
        (1, flat.shape[1]),
        mode="promise_in_bounds",
    )
    return taken.reshape(*rows.shape, *array.shape[1:])
