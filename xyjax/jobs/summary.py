"""From a tally to the rows that users read, with the untrusted ones emptied."""

from collections.abc import Mapping

import numpy as np

from xyjax.analysis import estimates, trust
from xyjax.analysis.tally import Binning, Tally
from xyjax.models import measurements
from xyjax.models.ensembles import Ensembles
from xyjax.storage.tables import Table


def tabulate(
    ensembles: Ensembles,
    tally: Tally,
    binning: Binning,
    correction: str | None,
    extra: Mapping[str, np.ndarray],
    remedy: str,
) -> tuple[Table, Table]:
    """The columns of observables.csv and of correlation.csv."""
    labels = {name: ensembles.parameters[name] for name in ensembles.model.labels}
    exact_weights = "weight" in tally.sums and correction != "none"
    rows = []
    for row in range(len(ensembles)):
        diagnostics = estimates.diagnose_row(ensembles, row, tally, binning)
        diagnostics |= {name: values[row].item() for name, values in extra.items()}
        problem = str(diagnostics.pop("problem", ""))
        if not problem and (cause := trust.problem(diagnostics, binning.samples, exact_weights)):
            problem = f"{cause}; {remedy}."
        cells: dict[str, object] = {"samples": binning.samples, "ess": diagnostics["ess"]}
        found = estimates.estimate_row(ensembles, row, tally, binning, exact_weights)
        for name, estimate in found.items():
            cells[name], cells[f"{name}_err"] = (
                part * np.nan if problem else part for part in estimate
            )
        marks = {"approximate": 1} if correction == "none" else {}
        rows.append(cells | diagnostics | marks | {"problem": problem})
    table = labels | {name: np.array([cells[name] for cells in rows]) for name in rows[0]}
    distances = measurements.distances(ensembles.model.lattice)
    correlation = {name: np.repeat(values, len(distances)) for name, values in labels.items()}
    correlation["distance"] = np.tile(distances, len(ensembles))
    correlation |= {name: table.pop(name).ravel() for name in ("correlation", "correlation_err")}
    if correction == "none":
        correlation["approximate"] = np.ones_like(correlation["distance"])
    return table, correlation
