"""Distances between the histograms of two sets of samples, row by row."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xyjax.analysis import comparison
from xyjax.analysis.comparison import Weighted
from xyjax.errors import RequestError
from xyjax.models import descriptions
from xyjax.models.ensembles import argument_of, axis_name
from xyjax.report import results
from xyjax.report.results import Result
from xyjax.storage import folders, samples
from xyjax.storage.tables import Table


class _Side(NamedTuple):
    described: Mapping  # As `descriptions.describe` gives.
    correction: str
    problems: np.ndarray  # Why its run did not trust each row, or an empty string.
    names: list[str]  # Of what it holds for each sample.
    read: Callable[[int], Mapping[str, np.ndarray]]  # One row, as only one need be in memory.

    @property
    def coupling(self) -> float:
        return abs(self.described.get("coupling", [1.0])[0])

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """In units of J."""
        lists = descriptions.parameters_of(self.described)
        return {
            name: np.array(values) / (1 if name == "twist" else self.coupling)
            for name, values in lists.items()
        }

    def histograms(self, row: int, names: list[str]) -> dict[str, Weighted]:
        values = self.read(row)
        log_weights = values["log_weights"] if self.correction == "reweight" else None
        return {
            name: comparison.weighted(
                values[name] / (self.coupling if name == "energy" else 1), log_weights
            )
            for name in names
            if not np.isnan(values[name]).all()
        }


def _open(source: Result | str | Path) -> _Side:
    if isinstance(source, Result):
        if (kept := source.samples) is None:
            raise RequestError("That result's samples are in its folder: compare the folder.")
        correction = source.settings.get("correction", "")
        return _Side(
            source.settings,
            correction,
            source.table["problem"],
            [name for name, values in kept.items() if values.ndim == 2],
            lambda row: {name: values[row] for name, values in kept.items()},
        )
    path = Path(source) / folders.SAMPLES if Path(source).is_dir() else Path(source)
    header, names = samples.read_samples(path, ()), samples.sample_names(path)
    return _Side(
        json.loads(header["ensembles"]),
        header["correction"],
        samples.read_problems(path),
        names,
        lambda row: samples.read_samples(path, names, row),
    )


class Comparison(NamedTuple):
    """What `compare` found.

    Args:
        table: For each shared row: `emd_*`, `overlap_*` in percent, `l2_*` and `problem`.
        approximate: Whether either side is a flow's raw samples.
    """

    table: Table
    approximate: bool

    @property
    def metrics(self) -> list[str]:
        return [name for name in self.table if name.startswith(("emd_", "overlap_", "l2_"))]

    @property
    def problems(self) -> list[str]:
        label, axis = next(iter(self.table.items()))
        return results.by_row(label, axis, self.table["problem"])

    def summary(self) -> Table:
        """The mean and the worst of each metric, over the rows that can be trusted."""
        kept = ~np.isnan(self.table[self.metrics[0]])
        columns = [self.table[name][kept | ~kept.any()] for name in self.metrics]
        worst = [
            values.min() if name.startswith("overlap_") else values.max()
            for name, values in zip(self.metrics, columns, strict=True)
        ]
        means = np.array([values.mean() for values in columns])
        return {"metric": np.array(self.metrics), "mean": means, "worst": np.array(worst)}

    def __str__(self) -> str:
        rows = [
            (name, f"{mean:.4g}", f"{worst:.4g}")
            for name, mean, worst in zip(*self.summary().values(), strict=True)
        ]
        label, axis = next(iter(self.table.items()))
        lines = [f"EMD, percent overlap and L2 error over {len(axis)} shared values of {label}"]
        lines += [f"One side is {results.APPROXIMATE}"] * self.approximate
        lines.append(results.render(("metric", "mean", "worst"), rows))
        return "\n".join(lines + [f"Not trusted at {problem}" for problem in self.problems])


def _distances(sides: list[dict[str, Weighted]], scale: float) -> dict[str, float]:
    first, second = sides
    found: dict[str, float] = {}
    for prefix, metric in (
        ("emd", comparison.earth_movers_distance),
        ("overlap", comparison.percent_overlap),
    ):
        found |= {f"{prefix}_{name}": metric(first[name], second[name]) for name in first}
    if "magnetization" not in first:
        return found
    gap = abs(first["magnetization"].variance - second["magnetization"].variance)
    return found | {"l2_magnetization_variance": gap, "l2_susceptibility": gap * scale}


def _matching_rows(a: _Side, b: _Side) -> np.ndarray:
    """`(a's rows, b's rows)`. Refuses two theories, or runs with no row in common."""
    first, second = (descriptions.theory_of(side.described) for side in (a, b))
    if "fingerprint" in {*a.described, *b.described}:  # Version 1 stored no identity.
        first["identity"] = second["identity"] = None
    for name in {**first, **second}:
        if first.get(name) != second.get(name):
            raise RequestError(
                f"The two runs differ in `{name}`: {first.get(name)} and {second.get(name)}."
            )
    matches = np.ones((len(a.problems), len(b.problems)), bool)
    for name in {**a.parameters, **b.parameters}:
        ours, theirs = (side.parameters.get(name, np.zeros(1)) for side in (a, b))
        matches &= np.isclose(ours[:, None], theirs, rtol=1e-5)
        if not matches.any():
            raise RequestError(f"The two runs share no value of `{argument_of(name)}`.")
    return matches


def compare(first: Result | str | Path, second: Result | str | Path) -> Comparison:
    """Distances between the histograms of two runs, at the rows that they share, in units of J.

    Args:
        first: A result, a run folder or its samples.h5.
        second: Likewise.
    """
    a, b = _open(first), _open(second)
    label, matches = axis_name(a.parameters), _matching_rows(a, b)
    rows, volume = np.flatnonzero(matches.any(axis=1)), descriptions.volume_of(a.described)
    kept = {*a.names} & {*b.names} - {"chain", "log_weights"}
    names = sorted(name for name in kept if not name.startswith("term_"))
    found: list[dict[str, Any]] = []
    for row in rows:
        other = int(matches[row].argmax())
        scale = volume / (a.parameters["temperature"][row] if "temperature" in a.parameters else 1)
        distances = _distances([a.histograms(int(row), names), b.histograms(other, names)], scale)
        causes = {"first": a.problems[row], "second": b.problems[other]}
        problem = next((f"on the {side} side, {why}" for side, why in causes.items() if why), "")
        cells = dict.fromkeys(distances, np.nan) if problem else distances
        found.append({**cells, "problem": problem})
    table = {label: a.parameters[label][rows]} | {
        name: np.array([f[name] for f in found]) for name in found[0]
    }
    return Comparison(table, "none" in (a.correction, b.correction))
