"""One way to score every method: the library's distances from Monte Carlo, at each temperature."""

import dataclasses
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

import xyjax
from experiments.thesis import chains
from experiments.thesis.workspace import Row, Workspace, rows_of
from xyjax import Comparison, Ensembles, Result, storage
from xyjax.analysis import weighted
from xyjax.storage import Table, read_samples

OBSERVABLES = ("energy", "magnetization", "vortex_density")
DISTANCES = tuple(f"{metric}_{name}" for metric in ("emd", "overlap") for name in OBSERVABLES)
SHOWN = ("method", "size", *DISTANCES, "steps", "shorter")
_WARM_UP_SAMPLES = 128


@dataclasses.dataclass(frozen=True)
class Method:
    """A source of samples that is ready to use."""

    draw: Callable[[Ensembles, int], Result]  # That many samples at each temperature.
    folder: Path  # Its own, where its scores are kept.
    facts: Row = dataclasses.field(default_factory=dict)  # Its settings, and what training cost.


@dataclasses.dataclass(frozen=True)
class Score:
    name: str
    size: int
    facts: Row
    curves: Table  # Distances and moments at each temperature.

    def summary(self, where: np.ndarray | slice = slice(None)) -> Row:
        """The mean and the worst of each distance over the temperatures in `where`."""
        chosen = {name: values[where] for name, values in self.curves.items()}
        row: Row = {"method": self.name, "size": self.size}
        for metric, mean, worst in zip(*Comparison(chosen, False).summary().values(), strict=True):
            row |= {str(metric): mean, f"{metric}_worst": worst}
        row["temperatures"] = int(np.isfinite(chosen["emd_energy"]).sum())
        row["samples"] = int(chosen["samples"][0])
        return row | {"samples_per_second": chosen["samples_per_second"][0]} | self.facts


def moments(kept: Mapping[str, np.ndarray], reweighted: bool) -> Table:
    """The mean and the standard deviation of each observable, `(temperatures,)`."""
    columns = {}
    for name in OBSERVABLES:
        rows = [
            weighted(values, log_weights if reweighted else None)
            for values, log_weights in zip(kept[name], kept["log_weights"], strict=True)
        ]
        columns[name] = np.array([row.mean for row in rows])
        columns[f"{name}_std"] = np.sqrt([row.variance for row in rows])
    return columns


def score(
    workspace: Workspace, name: str, method: Method, target: Ensembles, samples: int = 1000
) -> Score:
    samples = 256 if workspace.quick else samples
    reference = chains.reference(workspace, target)
    path = method.folder / f"scores_{samples}_{reference.name}.csv"
    if not path.exists():
        method.draw(target, _WARM_UP_SAMPLES)  # Compilation is no part of the speed.
        start = time.process_time()
        result = method.draw(target, samples)
        speed = len(target) * samples / (time.process_time() - start)
        counts = {"samples": samples, "samples_per_second": speed}
        assert result.samples is not None
        reweighted = result.settings.get("correction") == "reweight"
        curves = xyjax.compare(result, reference).table | moments(result.samples, reweighted)
        del curves["problem"]  # A refused row is empty, and `temperatures` counts the others.
        storage.write_table(path, curves | {k: np.full(len(target), v) for k, v in counts.items()})
    return Score(name, chains.side(target), method.facts, storage.read_table(path))


def truth(workspace: Workspace, target: Ensembles) -> Table:
    """The reference's moments, as `moments` gives a method's."""
    path = chains.reference(workspace, target) / "samples.h5"
    kept = read_samples(path, (*OBSERVABLES, "log_weights"))
    return {"temperature": target.axis} | moments(kept, reweighted=False)


def exact(workspace: Workspace) -> Method:
    """Monte Carlo itself, as the ceiling."""
    return Method(chains.independent, workspace.folder("exact"))


def write(workspace: Workspace, stem: str, scores: Sequence[Score]) -> None:
    """The summaries as STEM.csv, which are printed too, and the curves as STEM_curves.csv."""
    workspace.write(f"{stem}.csv", [score.summary() for score in scores], SHOWN)
    rows = []
    for score in scores:
        curves = {k: v for k, v in score.curves.items() if not k.startswith(("samples", "l2_"))}
        rows += rows_of(curves, method=score.name, size=score.size)
    workspace.write(f"{stem}_curves.csv", rows)
