"""Reads a table of numbers from a text or CSV file."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from xyjax.memory import require_memory

# Cells that mark a failed calculation, such as #N/A, #DIV/0! or 1.#INF, are not comments.
_COMMENT = re.compile(r"(?<!\S)#(?!N/A|[A-Z/0]+[!?]).*")
_QUOTED = re.compile(r'"([^"]*)"')
_SPACED_NUMBERS = re.compile(r"[\d.] +[-+.\d]")


def read_table(path: Path) -> np.ndarray:
    """The file's numbers as (lines, columns), without headers or an index column."""
    try:
        with path.open(encoding="utf-8-sig") as stream:
            table = _parse(_content_lines(stream), path.stat().st_size)
    except UnicodeDecodeError as error:
        raise ValueError("is not npy, npz, HDF5, a pickle or UTF-8 text") from error
    return table[:, 1:] if table.shape[1] > 1 and _is_counter(table[:, 0]) else table


def _content_lines(stream: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Numbered lines, without comments, quotes, enclosing brackets and empty cells at the ends."""
    for number, line in enumerate(stream, start=1):
        if "#" in line:
            line = _COMMENT.sub("", line)
        line = line.replace("−", "-").replace("D+", "E+").replace("D-", "E-")  # Fortran's 1D-3.
        if '"' in line:
            line = _QUOTED.sub(lambda cell: cell[1].replace(",", "."), line)
        line = line.strip(" \t\n\xa0,;|[]{}")
        if line and not line.startswith(("%", "!", "//")):
            yield number, line


def _parse(lines: Iterator[tuple[int, str]], file_bytes: int) -> np.ndarray:
    first = next((entry for entry in lines if _is_data(entry[1])), None)
    if first is None:
        raise ValueError("holds no rows of numbers")
    number, line = first
    separator = _separator(line)
    columns = len(line.split(separator))

    def rows() -> Iterator[str]:
        nonlocal number, line  # Left at the line on which loadtxt stops.
        for count, entry in enumerate(itertools.chain([first], lines)):
            number, line = entry
            yield _with_decimal_points(line, separator)
            if count == 1:  # The first row may be a short header or a cold start of zeros.
                require_memory(8 * columns * file_bytes // (len(line) + 1), "reading it")

    try:
        return np.loadtxt(rows(), delimiter=separator, comments=None, ndmin=2)
    except UnicodeDecodeError:
        raise
    except ValueError as error:
        cells = _with_decimal_points(line, separator).split(separator)
        for column, cell in enumerate(cells, start=1):
            if not _is_number(cell):
                raise ValueError(
                    f"line {number}, column {column}: {cell[:30]!r} is not a number"
                ) from error
        if len(cells) != columns:
            raise ValueError(
                f"line {number} has {len(cells)} values and line {first[0]} has {columns}; "
                "the file is ragged or truncated"
            ) from error
        raise


def _separator(line: str) -> str | None:
    """The character between cells, or None for any whitespace."""
    for separator in ";|":
        if separator in line:
            return separator
    return "," if "," in line and not _SPACED_NUMBERS.search(line.replace("\t", " ")) else None


def _with_decimal_points(line: str, separator: str | None) -> str:
    return line if separator == "," else line.replace(",", ".")


def _is_data(line: str) -> bool:
    """Whether most cells are numbers, so that a row with a typo is not skipped as a header."""
    separator = _separator(line)
    cells = _with_decimal_points(line, separator).split(separator)
    numbers = np.array([float(cell) for cell in cells if _is_number(cell)])
    names_columns = len(numbers) > 3 and _is_counter(numbers)  # As pandas does by default.
    return 2 * len(numbers) > len(cells) and not names_columns


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _is_counter(values: np.ndarray) -> bool:
    """Whether the values are whole numbers that rise in equal steps."""
    if len(values) < 2 or not np.isfinite(values).all() or (values % 1).any():
        return False
    steps = np.diff(values)
    return bool(steps[0] > 0 and (steps == steps[0]).all())
