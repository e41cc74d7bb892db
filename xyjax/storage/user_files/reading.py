"""What the user says about a file."""

import math
from dataclasses import dataclass

from xyjax.errors import RequestError

PERIODS = {"radians": math.tau, "degrees": 360.0, "turns": 1.0}
UNITS = tuple(PERIODS)
PAIR_LAYOUTS = ("pairs_first", "pairs_last")
SAMPLE_ORDERS = ("blocks", "interleaved")
LAYOUTS = ("angles", *PAIR_LAYOUTS, *SAMPLE_ORDERS)


@dataclass(frozen=True)
class Reading:
    """How to read a file. Whatever is None must be settled by the file itself.

    Args:
        angles: False for real fields, which have no units and no cos/sin pairs.
        shape: The lattice (--size). None assumes a square 2D one.
        rows: How many temperatures or kappas the user gave.
        units: One of UNITS (--units).
        layout: One of LAYOUTS (--layout).
        dataset: The array to read from an npz, an HDF5 file or a pickled dict (--dataset).
    """

    angles: bool = True
    shape: tuple[int, ...] | None = None
    rows: int = 1
    units: str | None = None
    layout: str | None = None
    dataset: str | None = None

    def __post_init__(self) -> None:
        if self.rows < 1:
            raise RequestError(f"{self.rows_flag} needs at least one value")
        if self.units is not None and not self.angles:
            raise RequestError("--units applies to angles, not to real fields")
        if self.units not in (None, *UNITS):
            raise RequestError(f"--units must be one of {', '.join(UNITS)}, not {self.units}")
        layouts = LAYOUTS if self.angles else SAMPLE_ORDERS
        if self.layout not in (None, *layouts):
            raise RequestError(f"--layout must be one of {', '.join(layouts)}, not {self.layout}")

    @property
    def rows_flag(self) -> str:
        return "--temperatures" if self.angles else "--kappa"
