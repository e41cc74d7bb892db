"""Counting the cells that lie far from the truth, in units of their own errors."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

import xyjax
from experiments.coverage.cases import Case, Truths

MOST_BEYOND_THREE = 0.01


class Findings(NamedTuple):
    pulls: dict[str, np.ndarray]  # Of the trusted cells, by observable.
    refused: float  # The share of rows.


def pulls(result: xyjax.Result, truths: Truths) -> dict[str, np.ndarray]:
    """(value - truth)/error for each cell that has both, by observable."""
    found: dict[str, list[float]] = defaultdict(list)
    columns = {**result.table}
    for name in result.correlation.keys() & {"correlation", "correlation_err"}:
        columns[name] = result.correlation[name].reshape(len(truths), -1)
    for row, known in enumerate(truths):
        for name in known.keys() & columns.keys():
            truth, spread = known[name] if isinstance(known[name], tuple) else (known[name], 0)
            pull = (columns[name][row] - truth) / np.hypot(columns[f"{name}_err"][row], spread)
            # G(0) of a spin is 1 by construction.
            found[name] += np.ravel(pull)[int(name == "correlation") :].tolist()
    return {name: np.array(values)[~np.isnan(values)] for name, values in found.items()}


def audit(case: Case, seeds: Iterable[int]) -> Findings:
    parts, refused = [], []
    for seed in seeds:
        result = case.run(seed)
        parts.append(pulls(result, case.truths))
        refused.append(len(result.problems) / len(case.truths))
    joined = {name: np.concatenate([part[name] for part in parts]) for name in sorted(parts[0])}
    return Findings(joined, float(np.mean(refused)))
