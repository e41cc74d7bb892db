"""From the arguments that describe a lattice to the lattice."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from xyjax.errors import RequestError
from xyjax.lattice import Lattice
from xyjax.lattice.cells import PLANE_CELLS
from xyjax.lattice.lattice import MAX_DIMENSIONS

Size = int | Sequence[int] | Lattice
Boundary = str | Sequence[str]


def sides_of(size: int | Sequence[int], dimensions: int | None = None) -> tuple[int, ...]:
    """From one side, which is square unless `dimensions` says otherwise, or from every side."""
    try:
        sides = tuple(operator.index(side) for side in np.atleast_1d(size))
    except TypeError:
        raise RequestError(f"`size` must be whole numbers, not {size!r}.") from None
    if dimensions not in (None, *range(1, MAX_DIMENSIONS + 1)):
        raise RequestError(f"`dimensions` must be from 1 to {MAX_DIMENSIONS}, not {dimensions}.")
    if np.ndim(size) == 0:
        return sides * (dimensions or 2)
    if dimensions not in (None, len(sides)):
        raise RequestError(f"`size` has {len(sides)} sides, but `dimensions` is {dimensions}.")
    return sides


def make_lattice(
    size: Size,
    dimensions: int | None = None,
    lattice: str = "square",
    boundary: Boundary = "periodic",
) -> Lattice:
    if isinstance(size, Lattice):
        if (dimensions, lattice, boundary) != (None, "square", "periodic"):
            raise RequestError("A Lattice as `size` has its own cell, dimensions and boundary.")
        return size
    sides = sides_of(size, dimensions)
    if lattice not in ("square", *PLANE_CELLS):
        raise RequestError(
            f"`lattice` must be one of square, {', '.join(PLANE_CELLS)}, not {lattice}."
        )
    if lattice != "square" and len(sides) != 2:
        raise RequestError(f"`lattice`={lattice} has two dimensions, not {len(sides)}.")
    kinds = [k.strip() for k in (boundary.split(",") if isinstance(boundary, str) else boundary)]
    if not {*kinds} <= {"periodic", "open"} or len(kinds) not in (1, len(sides)):
        raise RequestError(
            f"`boundary` must be periodic or open, once or for each of the {len(sides)} axes, "
            f"not {','.join(kinds)}."
        )
    periodic = tuple(kind == "periodic" for kind in kinds) * (len(sides) // len(kinds))
    return Lattice(sides, PLANE_CELLS.get(lattice), periodic)  # type: ignore[arg-type]


def options_of(lattice: Lattice) -> dict[str, Any]:
    """The arguments of `make_lattice` that are not at their defaults."""
    name, kinds = lattice.cell.name, ["periodic" if p else "open" for p in lattice.periodic]
    options = {} if name == "square" else {"lattice": name}
    return options | ({"boundary": ",".join(kinds)} if "open" in kinds else {})
