"""Works out which axes of a stored array are temperatures, samples, sites and cos/sin."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from xyjax.storage.user_files.reading import PAIR_LAYOUTS, SAMPLE_ORDERS, Reading
from xyjax.storage.user_files.slabs import thinned

_NORM_TOLERANCE = 0.02  # Lets through pairs that were printed with two decimals.

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """One way to read an array whose shape is `leading` and then one configuration's axes.

    Attributes:
        leading: (), (samples,) or (rows, samples).
        lattice: The lattice's shape.
        site_values: "angles" for one number per site, or one of PAIR_LAYOUTS.
    """

    leading: Shape
    lattice: Shape
    site_values: str

    @property
    def has_pairs(self) -> bool:
        return self.site_values in PAIR_LAYOUTS

    def split_rows(self, array: np.ndarray, reading: Reading) -> list[np.ndarray]:
        """A view of each temperature's samples, each (samples, *stored axes)."""
        if len(self.leading) != 1:
            return list(array) if self.leading else [array[None]]
        if reading.layout == "interleaved":
            return [array[row :: reading.rows] for row in range(reading.rows)]
        return np.split(array, reading.rows)

    def spins(self, samples: np.ndarray) -> np.ndarray:
        """Stored pairs as cos + i sin, (samples, *lattice)."""
        if self.site_values == "pairs_first":
            cos, sin = np.moveaxis(samples.reshape(-1, 2, *self.lattice), 1, 0)
        else:
            cos, sin = np.moveaxis(samples.reshape(-1, *self.lattice, 2), -1, 0)
        return cos + 1j * sin


def has_unit_length(spins: np.ndarray) -> np.ndarray:
    return abs(abs(spins) - 1) < _NORM_TOLERANCE


def unstacked(table: np.ndarray, reading: Reading) -> np.ndarray:
    """A table of 2D blocks, written one under another, as `(samples, *lattice)`."""
    if table.ndim != 2:
        return table
    lines, width = table.shape
    if reading.shape is not None:
        fits = reading.shape[1:] == (width,) and lines % reading.shape[0] == 0
        return table.reshape(-1, *reading.shape) if fits else table
    side = math.isqrt(width)
    could_stack = lines > width > 1 and lines % width == 0
    if could_stack and side**2 == width and not _folds(table, side):
        raise ValueError(
            f"an array of shape {table.shape} could hold {width}x{width} blocks, one under "
            f"another, or a {side}x{side} lattice in each row; say which with --size"
        )
    return table


def _folds(table: np.ndarray, side: int) -> bool:
    """Whether values `side` apart in a row are as alike as adjacent ones, as on a square."""
    rows = thinned(table)
    # A low quantile needs no units, and ignores the jumps where angles wrap.
    near, far = (np.quantile(abs(rows[:, lag:] - rows[:, :-lag]), 0.25) for lag in (1, side))
    return bool(side > 2 and far <= 1.05 * near)


def settle_layout(array: np.ndarray, reading: Reading) -> Layout:
    """The only layout that fits the array's shape, its values and the flags."""
    possible = list(_layouts_of_shape(array.shape, reading))
    if reading.layout not in (None, *SAMPLE_ORDERS):
        possible = [layout for layout in possible if layout.site_values == reading.layout]
    if not possible:
        lattice = f"a {_name(reading.shape)}" if reading.shape else "a square"
        given = f" with --layout={reading.layout}" if reading.layout else ""
        raise ValueError(
            f"an array of shape {array.shape} does not hold configurations of {lattice} "
            f"lattice{given}; give the lattice with --size, or remove any extra columns"
        )

    # Angles do not lie on a circle by chance, so pairs that do outrank every other reading.
    pairs = [layout for layout in possible if layout.has_pairs and _on_circle(array, layout)]
    plain = [layout for layout in possible if not layout.has_pairs]
    not_pairs = f"as cos/sin pairs, the values of shape {array.shape} do not have length 1"
    if not pairs and not plain:
        raise ValueError(f"{not_pairs}; if they are angles, give the lattice with --size")

    fitting = [layout for layout in pairs or plain if _fits_rows(layout.leading, reading.rows)]
    if not fitting:
        also = f"; {not_pairs}" if not pairs and plain != possible else ""
        raise ValueError(_rows_mismatch(array.shape, (pairs or plain)[0], reading) + also)
    if len(lattices := sorted({layout.lattice for layout in fitting})) > 1:
        raise ValueError(
            f"an array of shape {array.shape} could hold {' or '.join(map(_name, lattices))} "
            "lattices; say which with --size"
        )
    if len({layout.site_values for layout in fitting}) > 1:
        raise ValueError(
            "cos and sin could lie on either axis; give --layout=pairs_first or pairs_last"
        )

    layout = max(fitting, key=lambda layout: len(layout.leading))
    is_one_list = len(layout.leading) == 1 and 1 < reading.rows < layout.leading[0]
    if is_one_list and reading.layout not in SAMPLE_ORDERS:
        raise ValueError(
            f"holds one list of {layout.leading[0]} configurations and {reading.rows_flag} has "
            f"{reading.rows} values; give --layout=blocks if each value's samples are together, "
            "or --layout=interleaved if they take turns"
        )
    return layout


def _layouts_of_shape(shape: Shape, reading: Reading) -> Iterator[Layout]:
    for lattice in [reading.shape] if reading.shape else _square_lattices(shape):
        sites = math.prod(lattice)
        # An axis of length 1 is the channel that image networks expect.
        endings = {"angles": [lattice, (sites,), (1, *lattice), (*lattice, 1)]}
        if reading.angles:
            endings["pairs_first"] = [(2, *lattice), (2, sites), (2 * sites,)]
            endings["pairs_last"] = [(*lattice, 2), (sites, 2), (2 * sites,)]
        for site_values, options in endings.items():
            for ending in options:
                leading = shape[: -len(ending)]
                if shape[-len(ending) :] == ending and len(leading) <= 2:
                    yield Layout(leading, lattice, site_values)


def _square_lattices(shape: Shape) -> list[Shape]:
    """Every square lattice that an axis could stand for, largest first."""
    if max(shape, default=1) == math.prod(shape) and shape[:1] != (1,):
        return []  # One column of numbers could be any number of configurations, end to end.
    sides = {side for n in shape for side in (n, math.isqrt(n), math.isqrt(n // 2))}
    return [(side, side) for side in sorted(sides, reverse=True) if side > 1]


def _on_circle(array: np.ndarray, layout: Layout) -> bool:
    """Whether many pairs have length 1. A few that do not are damage, not a sign of angles."""
    samples = array[0] if len(layout.leading) == 2 else array if layout.leading else array[None]
    on_circle = has_unit_length(layout.spins(thinned(samples)))
    return bool(on_circle.reshape(len(on_circle), -1).all(axis=1).mean() >= 0.5)


def _fits_rows(leading: Shape, rows: int) -> bool:
    return leading[0] == rows if len(leading) == 2 else math.prod(leading) % rows == 0


def _rows_mismatch(shape: Shape, layout: Layout, reading: Reading) -> str:
    if len(layout.leading) == 2:
        return (
            f"shape {shape} holds {layout.leading[0]} sets of {_name(layout.lattice)} "
            f"configurations, but {reading.rows_flag} has {reading.rows}"
        )
    return (
        f"its {math.prod(layout.leading)} configurations do not divide among the "
        f"{reading.rows} values of {reading.rows_flag}"
    )


def _name(lattice: Shape) -> str:
    return "x".join(map(str, lattice)) if len(lattice) > 1 else f"{lattice[0]}-site"
