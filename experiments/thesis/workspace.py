"""What every binary shares: its flags, its folders and the settings of each named run."""

import ast
import contextlib
import dataclasses
import fnmatch
import hashlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from absl import app, flags

import xyjax
from xyjax import storage
from xyjax.report import render

_QUICK = flags.DEFINE_bool("quick", False, "Tiny runs, which only show that everything works.")
_RUNS = flags.DEFINE_string("runs", "runs/thesis", "Where chains and models are kept.")
_RESULTS = flags.DEFINE_string(
    "results", None, "Where tables and figures go: experiments/results/thesis, unless --quick."
)
_SET = flags.DEFINE_multi_string(
    "set", [], "PATTERN:name=value,... changes the runs that match, as in 'forward_kl_*:steps=500'."
)

Row = dict[str, Any]
Settings = TypeVar("Settings")


@dataclasses.dataclass(frozen=True)
class Workspace:
    runs: Path
    results: Path
    quick: bool = False
    changes: tuple[str, ...] = ()  # As --set takes them.

    def settings(self, name: str, full: Settings, **quick: Any) -> Settings:
        """`full`, with the `quick` values in that mode, and then the changes that match `name`."""
        changed = quick if self.quick else {}
        known = {field.name for field in dataclasses.fields(full)}  # type: ignore[arg-type]
        for change in self.changes:
            pattern, _, assignments = change.partition(":")
            if fnmatch.fnmatchcase(name, pattern):
                for assignment in assignments.split(","):
                    field, _, value = assignment.partition("=")
                    if field not in known or not value:
                        raise ValueError(f"--set={change}: {name} has no setting '{assignment}'.")
                    changed[field] = _literal(value)
        return dataclasses.replace(full, **changed)  # type: ignore[type-var]

    def folder(self, kind: str, *identity: Any) -> Path:
        """The folder of the run that `identity` defines, so that equal runs are made only once."""
        folder = self.runs / f"{kind}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:10]}"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def result(self, name: str) -> Path:
        self.results.mkdir(parents=True, exist_ok=True)
        return self.results / name

    def write(
        self, name: str, rows: Sequence[Mapping[str, Any]], shown: Sequence[str] = ()
    ) -> None:
        """Writes `rows` as a result file, and prints the columns in `shown`."""
        names = dict.fromkeys(column for row in rows for column in row)
        table = {column: [_text(row.get(column, "")) for row in rows] for column in names}
        storage.write_table(self.result(name), table)
        if shown:
            print(render(shown, list(zip(*(table[column] for column in shown), strict=True))))


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def _text(value: Any) -> str:
    """Five digits are past the noise of every result, and keep the files small."""
    if isinstance(value, float | np.floating):
        return f"{value:.5g}" if np.isfinite(value) else ""
    return str(value)


def rows_of(table: storage.Table, **labels: Any) -> list[Row]:
    """The rows of `table`, each led by `labels`."""
    return [
        labels | dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)
    ]


def cpu_seconds(folder: Path) -> float:
    """What `timed` has counted in `folder`."""
    path = folder / "cpu_seconds.txt"
    return float(path.read_text()) if path.exists() else 0.0


@contextlib.contextmanager
def timed(folder: Path) -> Iterator[None]:
    """Adds the block's CPU time to that of earlier attempts. A killed process loses its share."""
    before = cpu_seconds(folder) - time.process_time()
    try:
        yield
    finally:
        storage.write_text(folder / "cpu_seconds.txt", f"{before + time.process_time()}\n")


def from_flags() -> Workspace:
    runs = Path(_RUNS.value) / ("quick" if _QUICK.value else "")
    results = _RESULTS.value or (runs / "results" if _QUICK.value else "experiments/results/thesis")
    return Workspace(runs, Path(results), _QUICK.value, tuple(_SET.value))


def launch(run: Callable[[Workspace], None]) -> None:
    """Runs an experiment as a binary."""

    def main(arguments: list[str]) -> None:
        if arguments[1:]:
            raise app.UsageError(f"Unexpected argument: {arguments[1]}")
        xyjax.prepare()
        try:
            run(from_flags())
        except ValueError as error:
            raise SystemExit(str(error)) from None

    app.run(main)
