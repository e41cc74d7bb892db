"""The measures of a chain's or of the weights' quality."""

from collections.abc import Mapping

import numpy as np

from xyjax.analysis import autocorrelation, weights
from xyjax.analysis.tally import Binning, Tally

_CONSTANT = 1e-13  # A variance below this share of the mean square is rounding.


def varies(sums: Mapping[str, np.ndarray], name: str, square: str) -> bool:
    """Whether a measurement differs between samples by more than rounding."""
    squares = sums[square].sum()
    return bool(squares - sums[name].sum() ** 2 / sums["norm"].sum() > _CONSTANT * squares)


def by_realization(values: np.ndarray, realizations: int) -> np.ndarray:
    """`(time, chains, ...)` to `(time, realizations, replicas, ...)`."""
    return values.reshape(len(values), realizations, -1, *values.shape[2:])


def _centred(
    sums: Mapping[str, np.ndarray], name: str, square: str, realizations: int
) -> tuple[np.ndarray, np.ndarray]:
    """Binned sums of the deviations from each realization's own mean, and of their squares."""
    count, first, second = (by_realization(sums[n], realizations) for n in ("count", name, square))
    mean = first.sum(axis=(0, 2), keepdims=True) / count.sum(axis=(0, 2), keepdims=True)
    deviations, squares = first - mean * count, second - mean * (2 * first - mean * count)
    return deviations.reshape(len(count), -1), squares.reshape(len(count), -1)


def _of_chains(
    sums: Mapping[str, np.ndarray], binning: Binning, watched: Mapping[str, tuple[str, str]]
) -> dict[str, float]:
    taus, r_hats, gaps, count, groups = {}, [], [], sums["count"], binning.realizations
    for label, (name, square) in watched.items():
        deviations, squares = _centred(sums, name, square, groups)
        taus[f"tau_int_{label}"] = 0.5 if binning.resolution else np.nan
        # An energy that is flat within a well may never vary, and then says nothing of mixing.
        if squares.sum() > _CONSTANT * sums[square].sum() + binning.resolution * binning.samples:
            taus[f"tau_int_{label}"] = float(
                autocorrelation.variance_of_sum(deviations) / (2 * squares.sum())
            )
            r_hats.append(autocorrelation.split_r_hat(count, deviations, squares, groups))
            if binning.two_sided:
                # About their own mean, the two sides of a realization mirror each other.
                gap = autocorrelation.gap_between_sides(count, deviations)
                gaps.append(gap / np.sqrt(min(groups, 2)))
    tau = float(np.fmax.reduce(list(taus.values())))
    found = {"ess": float(np.minimum(1, 0.5 / tau)), "tau_int": tau, **taus}
    found["r_hat"] = float(np.max(r_hats or np.nan))
    return found | ({"start_gap": float(np.max(gaps or np.nan))} if binning.two_sided else {})


@np.errstate(all="ignore")
def diagnose(
    row: Tally, binning: Binning, watched: Mapping[str, tuple[str, str]]
) -> dict[str, float]:
    """`ess` and the other diagnostics of one row."""
    sums = row.sums
    found = _of_chains(sums, binning, watched) if binning.correlated else {"ess": 1.0}
    if "weight" in sums:
        total = sums["weight"].sum()
        found["ess"] = (
            weights.effective_count(total, sums["weight_squared"].sum()) / binning.samples
        )
        found["pareto_k"] = weights.pareto_index(row.largest)
        if "lowest_ess" in sums:
            found["lowest_ess"] = float(sums["lowest_ess"].sum() / total)
        if binning.population > 1:
            found["effective_populations"] = weights.effective_count(
                total, (sums["weight"] ** 2).sum()
            )
    if "accepted" in sums:
        found["acceptance"] = float(sums["accepted"].sum() / binning.samples)
    return found
