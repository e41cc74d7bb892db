"""A lattice that is only a list of bonds."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from xyjax.digests import array_digest
from xyjax.errors import RequestError
from xyjax.lattice import colouring
from xyjax.lattice.cells import Cell, Pattern
from xyjax.lattice.lattice import Lattice
from xyjax.lattice.tables import Group

# A sweep is compiled for each colour, and its tables have a row for each bond of the busiest site.
MAX_COLOURS = 64
MAX_TABLE = 2**26
# Its one bond stands for every edge.
_CELL = Cell([[1]], bonds=[(0, 0, [1])], name="graph")


class Numbers:
    """An array that is equal to another with the same values, so that `jit` can take it."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self._digest = values, array_digest(values)

    def __repr__(self) -> str:
        return self._digest

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Numbers) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)


@dataclasses.dataclass(frozen=True)
class Graph(Lattice):
    """Sites along one axis, joined by any `edges`, `(2, bonds)`. `graph` makes one."""

    edges: Numbers = dataclasses.field(kw_only=True)

    is_regular = False  # type: ignore[assignment]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.contacts:
            raise RequestError("On a graph, a term can span only a site or a bond.")

    def __str__(self) -> str:
        return f"{self.volume} sites"

    @property
    def identity(self) -> tuple:
        return (self.edges,)

    def place(self, pattern: Pattern, first_number: int = 0) -> Group:
        if len(pattern) == 1:
            return super().place(pattern, first_number)
        ends = self.site_at(self.edges.values[..., None])
        return Group(ends, np.arange(ends.shape[1]), None, np.zeros((2, 1)), False)

    @functools.cached_property
    def _greedy_colours(self) -> np.ndarray:
        return colouring.greedy(self.volume, self.edges.values)

    def _colour(self, patterns: tuple[Pattern, ...]) -> np.ndarray:
        return self._greedy_colours


def graph(edges: Sequence[Sequence[int]] | np.ndarray) -> Lattice:
    """The lattice of any list of bonds. Its fields have one axis.

    Args:
        edges: A pair of sites for each bond, counted from 0.
    """
    ends = np.asarray(edges)
    if ends.ndim != 2 or ends.shape[1] != 2 or ends.dtype.kind not in "iu" or not len(ends):
        raise RequestError("`edges` must be pairs of whole numbers.")
    if ends.min() < 0 or (ends[:, 0] == ends[:, 1]).any():
        raise RequestError("`edges` must join two different sites, which count from 0.")
    made = Graph((int(ends.max()) + 1,), _CELL, (False,), edges=Numbers(ends.T.astype(np.int32)))
    if made.coordination * made.volume > MAX_TABLE:
        raise RequestError(
            f"`bonds`: {made.volume:,} sites times {made.coordination:,} bonds at the busiest is "
            f"past the limit of {MAX_TABLE:,}."
        )
    if len(made.colours) > MAX_COLOURS:
        raise RequestError(
            f"`bonds` are too dense: they need {len(made.colours)} colours, and the limit is "
            f"{MAX_COLOURS}."
        )
    return made
