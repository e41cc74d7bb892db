"""Tables as CSV, at full precision, with an empty cell where there is no number."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xyjax.storage import atomic

Table = dict[str, np.ndarray]


def _cell(value: Any) -> Any:
    return "" if isinstance(value, float) and not np.isfinite(value) else value


def write_table(path: Path, table: Mapping[str, Any]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table)
    columns = (np.asarray(values).tolist() for values in table.values())
    writer.writerows(map(_cell, row) for row in zip(*columns, strict=True))
    atomic.write_text(path, text.getvalue())


def read_table(path: Path) -> Table:
    """Columns of numbers as floats, with NaN for an empty cell, and the others as text."""
    with atomic.reading(path), path.open(encoding="utf-8-sig", newline="") as file:
        columns = list(zip(*csv.reader(file), strict=True))
    return {n: np.array(cells) if n == "problem" else _column(cells) for n, *cells in columns}


def _column(cells: list[str]) -> np.ndarray:
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return np.array(cells)
