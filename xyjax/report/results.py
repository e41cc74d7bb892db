"""What a job returns, and how it prints."""

import dataclasses
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from xyjax.analysis.estimates import Estimate
from xyjax.storage.tables import Table

APPROXIMATE = "APPROXIMATE: raw flow samples, not corrected to the Boltzmann distribution"
# A rule under the headings, in ASCII so that any terminal can show it.
_RULED_HEAD = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
# The columns that fit a terminal; the files hold the rest.
_HEADINGS = {
    "temperature": "T",
    "kappa": "kappa",
    "energy": "energy",
    "action": "action",
    "specific_heat": "spec. heat",
    "magnetization": "magnetization",
    "susceptibility": "suscept.",
    "helicity_modulus": "helicity",
    "log_z": "ln Z",
    "ess": "ess",
    "acceptance": "accept.",
    "tau_int": "tau",
}


def render(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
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
    method = f"{settings['model']} on {size}, {settings['method']}"
    return f"{method}\n{APPROXIMATE}" if settings.get("correction") == "none" else method


def by_row(label: str, axis: np.ndarray, problems: np.ndarray) -> list[str]:
    """A line for each row that has a problem."""
    rows = zip(axis, problems, strict=True)
    return [f"{label} = {value:g}: {problem}" for value, problem in rows if problem]


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    """One row per temperature or coupling. A row that cannot be trusted has NaN estimates."""

    settings: dict[str, Any]
    table: Table  # The columns of observables.csv.
    correlation: Table  # The columns of correlation.csv.
    samples: Mapping[str, np.ndarray] | None = None  # As in samples.h5, if there is no folder.

    def __getitem__(self, name: str) -> Estimate:
        """An observable's values and errors, each `(rows,)`."""
        return Estimate(self.table[name], self.table[f"{name}_err"])

    @property
    def problems(self) -> list[str]:
        """Why each untrusted row is empty, and what to do."""
        label, axis = next(iter(self.table.items()))
        return by_row(label, axis, self.table["problem"])

    def _cells(self, name: str) -> list[str]:
        if f"{name}_err" in self.table:
            return [str(Estimate(*pair)) for pair in zip(*self[name], strict=True)]
        digits = 5 if name in ("temperature", "kappa") else 3
        return [f"{value:.{digits}g}" for value in self.table[name]]

    def __str__(self) -> str:
        shown = [name for name in _HEADINGS if name in self.table]
        rows = list(zip(*map(self._cells, shown), strict=True))
        heading = title(self.settings).split("\n")
        heading[0] += f", {int(self.table['samples'][0]):,} samples a row"
        problems = [f"Not trusted at {problem}" for problem in self.problems]
        problems += list(dict.fromkeys(self.table.get("note", ())))
        return "\n".join([*heading, render([_HEADINGS[name] for name in shown], rows), *problems])

    __repr__ = __str__
