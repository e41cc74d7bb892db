"""From a tally to the rows that users read, with the untrusted ones emptied."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from xyjax.analysis import diagnostics, estimates, trust
from xyjax.analysis.estimates import Estimate
from xyjax.analysis.tally import Tally
from xyjax.jobs.streams import Stream
from xyjax.observables import magnetization
from xyjax.report.results import Result
from xyjax.storage.tables import Table


def _has_exact_weights(stream: Stream, tally: Tally) -> bool:
    return "weight" in tally.sums and stream.settings.get("correction") != "none"


def judge(stream: Stream, tally: Tally, extra: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    """Each row's diagnostics, and its `problem`. One that `extra` already has is final."""
    rows = []
    for row in range(len(stream.ensembles)):
        found: dict[str, Any] = diagnostics.diagnose(
            tally.row(row), stream.binning, stream.measurements.watched
        )
        found |= {name: values[row].item() for name, values in extra.items()}
        problem = found.pop("problem", "")
        cause = trust.problem(found, stream.binning.samples, _has_exact_weights(stream, tally))
        found.pop("settled", None)
        rows.append(found | {"problem": problem or (cause and f"{cause}; {stream.remedy}.")})
    return rows


def tabulate(stream: Stream, tally: Tally, verdicts: list[dict[str, Any]]) -> Result:
    """The result, given what `judge` found."""
    ensembles, rows = stream.ensembles, len(verdicts)
    exact_weights = _has_exact_weights(stream, tally)
    by_row = [
        estimates.estimate(
            stream.measurements,
            ensembles.row(row),
            tally.row(row),
            stream.binning,
            verdict,
            exact_weights,
        )
        for row, verdict in enumerate(verdicts)
    ]
    columns = {name: np.array([verdict[name] for verdict in verdicts]) for name in verdicts[0]}
    table = ensembles.labels | {
        "samples": np.full(rows, stream.binning.samples),
        "ess": columns["ess"],
    }
    problems, arrays = columns.pop("problem"), {}
    for name in by_row[0]:
        both = np.array([found[name] for found in by_row])
        both[problems != ""] = np.nan
        if both.ndim > 2:
            arrays[name] = Estimate(both[:, 0], both[:, 1])
        else:
            table[name], table[f"{name}_err"] = both.T
    marks = (
        {"approximate": np.ones(rows, int)} if stream.settings.get("correction") == "none" else {}
    )
    correlation = _correlation_table(stream, arrays.pop("correlation", None), marks)
    if notes := stream.measurements.notes:
        marks["note"] = np.full(rows, " ".join(f"No {name}: {why}." for name, why in notes.items()))
    table |= columns | marks | {"problem": problems}
    each = _realizations_table(stream, tally, problems) if ensembles.realizations > 1 else {}
    return Result(stream.settings, table, correlation, arrays=arrays, realizations=each)


@np.errstate(all="ignore")
def _realizations_table(stream: Stream, tally: Tally, problems: np.ndarray) -> Table:
    """The columns of realizations.csv: each scalar, for each row and realization."""
    ensembles, measurements, count = (
        stream.ensembles,
        stream.measurements,
        stream.binning.realizations,
    )

    def of_row(row: int) -> dict[str, np.ndarray]:
        def columns(totals: Any) -> dict[str, Any]:
            return measurements.estimate(estimates.means_from(totals, False), ensembles.row(row))

        found = estimates.each_realization(
            columns, tally.row(row).sums, count, measurements.connected
        )
        return {
            n: np.where(problems[row] != "", np.nan, v) for n, v in found.items() if v.ndim == 1
        }

    rows = [of_row(row) for row in range(len(ensembles))]
    table = {name: np.repeat(values, count) for name, values in ensembles.labels.items()}
    table["realization"] = np.tile(np.arange(count), len(rows))
    return table | {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def _correlation_table(stream: Stream, found: Estimate | None, marks: Table) -> Table:
    """The columns of correlation.csv."""
    if found is None:
        return {}
    distances = magnetization.distances(stream.ensembles.model.lattice.shape[0])
    table = {name: np.repeat(v, len(distances)) for name, v in stream.ensembles.labels.items()}
    table["distance"] = np.tile(distances, len(stream.ensembles))
    table |= {"correlation": found.value.ravel(), "correlation_err": found.error.ravel()}
    return table | {name: np.repeat(values, len(distances)) for name, values in marks.items()}
