"""The unit cell, from which a lattice is repeated."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from xyjax.errors import RequestError

# Some sites of a lattice, each as its number in the basis and the offset of its cell.
Pattern = tuple[tuple[int, tuple[int, ...]], ...]


@dataclasses.dataclass(frozen=True)
class Cell:
    """A unit cell.

    Args:
        vectors: The translations from one cell to the next, one for each axis.
        basis: The positions of the cell's sites. By default it has one, at the origin.
        bonds: Each as `(first, second, offset)`, from the site `first` of the basis to the site
            `second` of the cell that lies `offset` away. List a bond in one direction only.
        name: For titles and files.
    """

    vectors: Sequence[Sequence[float]]
    basis: Sequence[Sequence[float]] = ()
    bonds: Sequence[tuple[int, int, Sequence[int]]] = ()
    name: str = "own"

    def __post_init__(self) -> None:
        axes = len(self.vectors)
        basis = self.basis if len(self.basis) else [[0] * axes]
        for argument, given in (("vectors", self.vectors), ("basis", basis)):
            if any(np.shape(row) != (axes,) for row in given):
                raise RequestError(f"Each of `{argument}` must have {axes} components.")
            object.__setattr__(self, argument, tuple(tuple(map(float, row)) for row in given))
        if not self.volume > 1e-9:
            raise RequestError("`vectors` must be independent.")
        try:
            pairs = [self.pattern([(a, (0,) * axes), (b, step)]) for a, b, step in self.bonds]
        except (TypeError, ValueError) as error:
            raise RequestError(
                f"Each of `bonds` must be (first, second, offset). {error}"
            ) from None
        bonds = [(a, b, step) for (a, _), (b, step) in pairs]
        both_ways = bonds + [(b, a, tuple(-x for x in step)) for a, b, step in bonds]
        if len(set(both_ways)) < len(both_ways):
            raise RequestError("`bonds` must list each bond once, and in one direction.")
        object.__setattr__(self, "bonds", tuple(bonds))

    def pattern(self, sites: Any) -> Pattern:
        """`sites` as a checked pattern, moved so that the first lies in the cell at the origin."""
        try:
            found = [(operator.index(b), np.array([*map(operator.index, at)])) for b, at in sites]
        except (TypeError, ValueError):
            raise RequestError("A site is (its number in the basis, its cell's offset).") from None
        for number, offset in found:
            if not 0 <= number < len(self.basis) or len(offset) != len(self.vectors):
                raise RequestError(
                    f"The site ({number}, {tuple(offset.tolist())}) is not of a cell with "
                    f"{len(self.basis)} sites and {len(self.vectors)} axes."
                )
        return tuple((number, tuple((offset - found[0][1]).tolist())) for number, offset in found)

    @property
    def volume(self) -> float:
        """Its length, area or volume."""
        return float(abs(np.linalg.det(np.array(self.vectors))))

    @property
    def reciprocal(self) -> np.ndarray:
        """`(axes, axes)`: a row's dot product with a position counts cells along one axis."""
        return np.linalg.inv(np.array(self.vectors)).T

    def positions(self, pattern: Pattern) -> np.ndarray:
        """`(sites, axes)`."""
        numbers, offsets = map(np.array, zip(*pattern, strict=True))
        return np.array(self.basis)[numbers] + offsets @ np.array(self.vectors)

    @functools.cached_property
    def bond_patterns(self) -> tuple[Pattern, ...]:
        origin = (0,) * len(self.vectors)
        return tuple(((a, origin), (b, tuple(step))) for a, b, step in self.bonds)

    @functools.cached_property
    def plaquettes(self) -> tuple[Pattern, ...]:
        """The smallest loops, each anticlockwise: a plane's faces, or a hypercube's squares."""
        axes = len(self.vectors)
        if self == hypercubic(axes):
            pairs = itertools.combinations(np.eye(axes, dtype=int), 2)
            return tuple(self.pattern((0, at) for at in (0 * a, a, a + b, b)) for a, b in pairs)
        return self._faces() if axes == 2 and self.bonds else ()

    def _faces(self) -> tuple[Pattern, ...]:
        """Walks along the shortest bonds, always taking the turn that is furthest to the left."""
        steps = {bond: np.diff(self.positions(bond), axis=0)[0] for bond in self.bond_patterns}
        shortest = min(np.hypot(*step) for step in steps.values())
        headings = {}
        for ((a, _), (b, (x, y))), step in steps.items():
            if np.hypot(*step) < 1.3 * shortest:  # Longer ones are diagonals, and would cross.
                headings[a, b, x, y] = np.arctan2(step[1], step[0])
                headings[b, a, -x, -y] = np.arctan2(-step[1], -step[0])
        faces, left = [], list(headings)
        while left:
            edge, at, face = left[0], np.zeros(2, int), []
            while edge in left:
                left.remove(edge)
                face.append((edge[0], at))
                at, back = at + edge[2:], headings[edge] + np.pi
                turns = {
                    e: (back - h - 1e-6) % (2 * np.pi)
                    for e, h in headings.items()
                    if e[0] == edge[1]
                }
                edge = min(turns, key=turns.__getitem__)
            if at.any():
                return ()  # The bonds form chains, and enclose nothing.
            faces.append(self.pattern(face))
        # Euler's formula for a torus holds only if no bonds cross.
        return tuple(faces) if len(self.basis) + len(faces) == len(headings) // 2 else ()


@functools.cache
def hypercubic(dimensions: int) -> Cell:
    """The cell of a ring, or of a square, cubic or hypercubic lattice.

    Args:
        dimensions: The number of axes.
    """
    steps = np.eye(dimensions, dtype=int).tolist()
    return Cell(steps, bonds=[(0, 0, step) for step in steps], name="square")


_HEIGHT = 3**0.5 / 2
# Nearest neighbours lie one unit apart in each.
PLANE_CELLS = {
    cell.name: cell
    for cell in (
        Cell(
            [(1, 0), (0.5, _HEIGHT)],
            bonds=[(0, 0, (1, 0)), (0, 0, (0, 1)), (0, 0, (-1, 1))],
            name="triangular",
        ),
        Cell(
            [(2 * _HEIGHT, 0), (_HEIGHT, 1.5)],
            [(0, 0), (_HEIGHT, 0.5)],
            [(0, 1, (0, 0)), (1, 0, (1, 0)), (1, 0, (0, 1))],
            "honeycomb",
        ),
        Cell(
            [(2, 0), (1, 2 * _HEIGHT)],
            [(0, 0), (1, 0), (0.5, _HEIGHT)],
            [
                *((0, 1, (0, 0)), (0, 2, (0, 0)), (1, 2, (0, 0))),
                *((1, 0, (1, 0)), (2, 0, (0, 1)), (2, 1, (-1, 1))),
            ],
            "kagome",
        ),
    )
}
