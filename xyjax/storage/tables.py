"""Tables as CSV, at full precision, with an empty cell where there is no number."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xyjax.storage import atomic

Table = dict[str, np.ndarray]
_TEXT = ("problem", "note", "route", "observable", "index")


def _cell(value: Any) -> Any:
    return "" if isinstance(value, float) and not np.isfinite(value) else value


def write_table(path: Path, table: Mapping[str, Any]) -> None:
    """Writes a CSV file, whole or not at all.

    Args:
        path: Of the file.
        table: Columns by name. A number that is not finite leaves its cell empty.
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table)
    columns = (np.asarray(values).tolist() for values in table.values())
    writer.writerows(map(_cell, row) for row in zip(*columns, strict=True))
    atomic.write_text(path, text.getvalue())


def read_table(path: Path, needs: Sequence[str] = (), rows: int | None = None) -> Table:
    """Columns of numbers as floats, with NaN for an empty cell, and the others as text.

    Args:
        path: Of a CSV file that xyjax wrote. One that is cut short is refused.
        needs: Columns that it must have.
        rows: How many it must have.
    """
    with atomic.reading(path):
        text = path.read_text(encoding="utf-8-sig")
        lines = list(csv.reader(io.StringIO(text)))
        if not text.endswith("\n") or any(len(line) != len(lines[0]) for line in lines):
            raise ValueError("it is cut short")
        if rows not in (None, len(lines) - 1):
            raise ValueError(f"it has {len(lines) - 1} of its {rows} rows")
        for name in set(needs) - set(lines[0]):
            raise ValueError(f"it has no column {name}")
    columns = zip(*lines, strict=True)
    return {n: np.array(cells) if n in _TEXT else _column(cells) for n, *cells in columns}


def _column(cells: list[str]) -> np.ndarray:
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return np.array(cells)
