"""From the arguments that describe a lattice to the lattice."""

import operator
from collections.abc import Sequence

import numpy as np

from xyjax.errors import RequestError
from xyjax.lattice import Lattice
from xyjax.lattice.lattice import MAX_DIMENSIONS

Size = int | Sequence[int] | Lattice


def make_lattice(size: Size, dimensions: int | None = None) -> Lattice:
    """From one side, which is square unless `dimensions` says otherwise, or from every side."""
    if isinstance(size, Lattice):
        return size
    try:
        sides = tuple(operator.index(side) for side in np.atleast_1d(size))
    except TypeError:
        raise RequestError(f"`size` must be whole numbers, not {size!r}.") from None
    if dimensions not in (None, *range(1, MAX_DIMENSIONS + 1)):
        raise RequestError(f"`dimensions` must be from 1 to {MAX_DIMENSIONS}, not {dimensions}.")
    if np.ndim(size) == 0:
        return Lattice(sides * (dimensions or 2))
    if dimensions not in (None, len(sides)):
        raise RequestError(f"`size` has {len(sides)} sides, but `dimensions` is {dimensions}.")
    return Lattice(sides)
