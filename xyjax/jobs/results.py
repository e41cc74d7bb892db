"""A result's tables in a run folder, and back."""

from pathlib import Path

import numpy as np

from xyjax.analysis.estimates import Estimate
from xyjax.errors import RequestError
from xyjax.models import descriptions
from xyjax.report.results import Result
from xyjax.storage import atomic, folders, tables


def save_tables(result: Result, folder: Path) -> None:
    if result.correlation:
        tables.write_table(folder / folders.CORRELATION, result.correlation)
    if result.realizations:
        tables.write_table(folder / folders.REALIZATIONS, result.realizations)
    if result.arrays:
        (label, axis), parts = next(iter(result.table.items())), []
        for name, (values, errors) in result.arrays.items():
            rows, *indices = np.indices(values.shape).reshape(values.ndim, -1)
            index = [" ".join(map(str, at)) for at in np.transpose(indices).tolist()]
            parts.append((axis[rows], [name] * len(rows), index, values.ravel(), errors.ravel()))
        columns = map(np.concatenate, zip(*parts, strict=True))
        names = (label, "observable", "index", "value", "value_err")
        tables.write_table(folder / folders.ARRAYS, dict(zip(names, columns, strict=True)))
    # Written last, this file marks the run as finished.
    tables.write_table(folder / folders.OBSERVABLES, result.table)


def load_result(folder: str | Path) -> Result:
    """The result of a finished run.

    Args:
        folder: The run's.
    """
    folder = Path(folder)
    settings = folders.read_config(folder)["settings"]
    with atomic.reading(folder / folders.CONFIG):
        rows = len(next(iter(descriptions.parameters_of(settings).values())))
        shapes = {n: (rows, *s) for n, s in settings.get("observables", {}).items() if s}
    table = tables.read_table(folder / folders.OBSERVABLES, ("samples", "ess", "problem"), rows)
    correlation, arrays = {}, {}
    if "correlation_length" in table:
        correlation = tables.read_table(
            folder / folders.CORRELATION, ("distance", "correlation_err")
        )
        if (correlation["distance"] == settings["size"][0] // 2).sum() != rows:
            raise RequestError(f"{folder / folders.CORRELATION} cannot be read: it is cut short.")
    if shapes:
        count = sum(int(np.prod(shape)) for shape in shapes.values())
        cells = tables.read_table(
            folder / folders.ARRAYS, ("observable", "value", "value_err"), count
        )
        for name, shape in shapes.items():
            parts = (
                cells[column][cells["observable"] == name] for column in ("value", "value_err")
            )
            arrays[name] = Estimate(*(part.reshape(shape) for part in parts))
    each = {}
    if (count := settings.get("realizations", 1)) > 1:
        each = tables.read_table(folder / folders.REALIZATIONS, ("realization",), rows * count)
    return Result(settings, table, correlation, arrays=arrays, realizations=each)
