"""What a job returns, and how it prints."""

import dataclasses
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from xyjax.analysis.estimates import Estimate
from xyjax.observables.catalogue import SHOWN
from xyjax.storage.tables import Table

APPROXIMATE = "APPROXIMATE: raw flow samples, not corrected to the Boltzmann distribution"
# A rule under the headings, in ASCII so that any terminal can show it.
_RULED_HEAD = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
# The columns that fit a terminal, beside those that were asked for. The files hold the rest.
_HEADINGS = {name: column.heading for name, column in SHOWN.items() if column.heading}
_DETAILS = ("states", "boundary", "flux", "disorder", "realizations")
_DIAGNOSTICS = {"ess": "ess", "acceptance": "accept.", "tau_int": "tau"}
_DIAGNOSTICS |= {"swap_rate": "swaps", "round_trips": "trips"}


class Picture(NamedTuple):
    """One configuration of a plane lattice of spins."""

    positions: np.ndarray  # `(sites, 2)`
    vectors: np.ndarray  # `(sites, components)`
    bonds: np.ndarray  # `(bonds, 2, 2)`: the positions of their ends.
    strengths: np.ndarray  # J cos A.
    centres: np.ndarray  # `(plaquettes, 2)`
    windings: np.ndarray
    temperature: float


def render(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table as plain text.

    Args:
        headings: Of the columns.
        rows: Their cells.
    """
    table = RichTable(box=_RULED_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for heading in headings:
        table.add_column(Text(heading), justify="right")
    for row in rows:
        table.add_row(*map(Text, row))
    text = io.StringIO()
    Console(file=text, width=1000, color_system=None).print(table)
    return text.getvalue().rstrip()


def title(settings: Mapping[str, Any]) -> str:
    size = "x".join(map(str, settings["size"]))
    place = f"a graph of {size}" if "bonds" in settings else f"{size} {settings.get('lattice', '')}"
    details = [f"{name} {settings[name]}" for name in _DETAILS if name in settings]
    if ratios := settings.get("coupling_ratios"):
        details.append("J " + "x".join(f"{settings['coupling'][0] * r:g}" for r in ratios))
    method = ", ".join([f"{settings['model']} on {place.strip()}", *details, settings["method"]])
    return f"{method}\n{APPROXIMATE}" if settings.get("correction") == "none" else method


def symbol(parameter: str) -> str:
    return "T" if parameter == "temperature" else parameter


def by_row(label: str, axis: np.ndarray, problems: np.ndarray) -> list[str]:
    """A line for each row that has a problem."""
    rows = zip(axis, problems, strict=True)
    return [f"{label} = {value:g}: {problem}" for value, problem in rows if problem]


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """What a job found, with one row for each ensemble. An untrusted row has NaN estimates.

    Args:
        settings: Of the job.
        table: The columns of observables.csv.
        correlation: The columns of correlation.csv.
        samples: The datasets of samples.h5, if the job had no folder.
        arrays: The observables that are arrays, each `(rows, ...)`.
        realizations: The columns of realizations.csv, if disorder was averaged.
    """

    settings: dict[str, Any]
    table: Table
    correlation: Table
    samples: Mapping[str, np.ndarray] | None = None
    arrays: Mapping[str, Estimate] = dataclasses.field(default_factory=dict)
    realizations: Table = dataclasses.field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        """An observable as an `Estimate`, or a column with no error, such as "ess", as it is."""
        if name in self.arrays:
            return self.arrays[name]
        if name not in self.table:
            known = [*(n for n in self.table if not n.endswith("_err")), *self.arrays]
            raise KeyError(f"{name} is not one of {', '.join(known)}")
        if f"{name}_err" not in self.table:
            return self.table[name]
        return Estimate(self.table[name], self.table[f"{name}_err"])

    def __contains__(self, name: str) -> bool:
        return name in self.table or name in self.arrays

    @property
    def requested(self) -> list[str]:
        """The scalar observables that were asked for, beyond the usual ones."""
        return [name for name, shape in self.settings.get("observables", {}).items() if not shape]

    @property
    def problems(self) -> list[str]:
        """Why each untrusted row is empty, and what to do."""
        label, axis = next(iter(self.table.items()))
        return by_row(label, axis, self.table["problem"])

    def _cells(self, name: str) -> list[str]:
        if f"{name}_err" in self.table:
            return [str(Estimate(*pair)) for pair in zip(*self[name], strict=True)]
        if self.table[name].dtype.kind == "U":
            return self.table[name].tolist()
        digits = 3 if name in _DIAGNOSTICS and name != "round_trips" else 5
        return [f"{value:.{digits}g}" for value in self.table[name]]

    def __str__(self) -> str:
        axis = next(iter(self.table))
        more = ("free_energy", "entropy", "route") if "route" in self.table else self.requested
        headings = {axis: symbol(axis)} | _HEADINGS | {name: name for name in more}
        shown = {n: heading for n, heading in (headings | _DIAGNOSTICS).items() if n in self.table}
        rows = list(zip(*map(self._cells, shown), strict=True))
        heading = title(self.settings).split("\n")
        if "route" not in self.table:
            heading[0] += f", {int(self.table['samples'][0]):,} samples a row"
        problems = [f"Not trusted at {problem}" for problem in self.problems]
        problems += list(dict.fromkeys(self.table.get("note", ())))
        return "\n".join([*heading, render(list(shown.values()), rows), *problems])

    __repr__ = __str__
