"""Distances between the histograms of two sets of samples, row by row."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xyjax.analysis import comparison
from xyjax.analysis.comparison import Weighted
from xyjax.errors import RequestError
from xyjax.report import results
from xyjax.report.results import Result
from xyjax.storage import folders, samples
from xyjax.storage.tables import Table

_HISTOGRAMS = ("energy", "action", "magnetization", "vortex_density")


class _Side(NamedTuple):
    described: Mapping  # As `Ensembles.describe` gives.
    correction: str
    problems: np.ndarray  # Why its run did not trust each row, or an empty string.
    read: Callable[[int], Mapping[str, np.ndarray]]  # One row, as only one need be in memory.

    @property
    def label(self) -> str:
        return "kappa" if "kappa" in self.described else "temperature"

    @property
    def theory(self) -> dict[str, object]:
        """What two sides must share, by flag."""
        known = self.described
        size = "x".join(map(str, known["size"]))
        return {"model": known["model"], "size": size, "lam": known.get("lam", [None])[0]}

    @property
    def coupling(self) -> float:
        return float(self.described.get("coupling", [1.0])[0])

    @property
    def axis(self) -> np.ndarray:
        """T/J, or κ."""
        return np.array(self.described[self.label]) / self.coupling

    def histograms(self, row: int) -> dict[str, Weighted]:
        values = self.read(row)
        log_weights = values["log_weights"] if self.correction == "reweight" else None
        return {
            name: comparison.weighted(
                values[name] / (self.coupling if name == "energy" else 1), log_weights
            )
            for name in _HISTOGRAMS
            if name in values and not np.isnan(values[name]).all()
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
            lambda row: {name: values[row] for name, values in kept.items()},
        )
    path = Path(source) / folders.SAMPLES if Path(source).is_dir() else Path(source)
    header, names = samples.read_samples(path, ()), (*_HISTOGRAMS, "log_weights")
    return _Side(
        json.loads(header["ensembles"]),
        header["correction"],
        samples.read_problems(path),
        lambda row: samples.read_samples(path, names, row),
    )


class Comparison(NamedTuple):
    table: Table  # For each shared row: `emd_*`, `overlap_*` in percent, `l2_*` and `problem`.
    approximate: bool  # Whether either side is a flow's raw samples.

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
    gap = abs(first["magnetization"].variance - second["magnetization"].variance)
    return found | {"l2_magnetization_variance": gap, "l2_susceptibility": gap * scale}


def compare(first: Result | str | Path, second: Result | str | Path) -> Comparison:
    """Compares two results or run folders at the temperatures that they share, in units of J."""
    a, b = _open(first), _open(second)
    for name, one in a.theory.items():
        if one != b.theory[name]:
            raise RequestError(f"The two runs differ in `{name}`: {one} and {b.theory[name]}.")
    matches = np.isclose(a.axis[:, None], b.axis, rtol=1e-5)
    rows = np.flatnonzero(matches.any(axis=1))
    if not len(rows):
        raise RequestError(f"The two runs share no {a.label}.")
    found: list[dict[str, Any]] = []
    for row in rows:
        other = int(matches[row].argmax())
        scale = np.prod(a.described["size"]) / (a.axis[row] if a.label == "temperature" else 1)
        distances = _distances([a.histograms(int(row)), b.histograms(other)], scale)
        causes = {"first": a.problems[row], "second": b.problems[other]}
        problem = next((f"on the {side} side, {why}" for side, why in causes.items() if why), "")
        cells = dict.fromkeys(distances, np.nan) if problem else distances
        found.append({**cells, "problem": problem})
    table = {a.label: a.axis[rows]} | {
        name: np.array([f[name] for f in found]) for name in found[0]
    }
    return Comparison(table, "none" in (a.correction, b.correction))
