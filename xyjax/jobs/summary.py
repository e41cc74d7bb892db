"""From a tally to the rows that users read, with the untrusted ones emptied."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from xyjax.analysis import estimates, trust
from xyjax.analysis.tally import Binning, Tally
from xyjax.models import measurements
from xyjax.models.ensembles import Ensembles
from xyjax.storage.tables import Table


def judge(
    ensembles: Ensembles,
    tally: Tally,
    binning: Binning,
    correction: str | None,
    extra: Mapping[str, np.ndarray],
    remedy: str,
) -> list[dict[str, Any]]:
    """Each row's diagnostics, and its `problem`. One that `extra` already has is final."""
    rows = []
    for row in range(len(ensembles)):
        diagnostics: dict[str, Any] = estimates.diagnose_row(ensembles, row, tally, binning)
        diagnostics |= {name: values[row].item() for name, values in extra.items()}
        problem = diagnostics.pop("problem", "")
        cause = trust.problem(diagnostics, binning.samples, _has_exact_weights(tally, correction))
        diagnostics.pop("settled", None)
        rows.append(diagnostics | {"problem": problem or (cause and f"{cause}; {remedy}.")})
    return rows


def _has_exact_weights(tally: Tally, correction: str | None) -> bool:
    return "weight" in tally.sums and correction != "none"


def tabulate(
    ensembles: Ensembles,
    tally: Tally,
    binning: Binning,
    correction: str | None,
    verdicts: list[dict[str, Any]],
) -> tuple[Table, Table]:
    """The columns of observables.csv and of correlation.csv, given what `judge` found."""
    labels = {name: ensembles.parameters[name] for name in ensembles.model.labels}
    exact_weights = _has_exact_weights(tally, correction)
    note = " ".join(f"No {name}: {why}." for name, why in ensembles.model.notes.items())
    rows = []
    for row, verdict in enumerate(verdicts):
        problem = verdict["problem"]
        diagnostics = {name: value for name, value in verdict.items() if name != "problem"}
        cells: dict[str, object] = {"samples": binning.samples, "ess": diagnostics["ess"]}
        found = estimates.estimate_row(ensembles, row, tally, binning, exact_weights, diagnostics)
        for name, estimate in found.items():
            cells[name], cells[f"{name}_err"] = (
                part * np.nan if problem else part for part in estimate
            )
        marks: dict[str, object] = {"approximate": 1} if correction == "none" else {}
        marks |= {"note": note} if note else {}
        rows.append(cells | diagnostics | marks | {"problem": problem})
    table = labels | {name: np.array([cells[name] for cells in rows]) for name in rows[0]}
    distances = measurements.distances(ensembles.model.lattice)
    correlation = {name: np.repeat(values, len(distances)) for name, values in labels.items()}
    correlation["distance"] = np.tile(distances, len(ensembles))
    correlation |= {name: table.pop(name).ravel() for name in ("correlation", "correlation_err")}
    if correction == "none":
        correlation["approximate"] = np.ones_like(correlation["distance"])
    return table, correlation
