"""The thesis's distances between two sets of samples of one observable."""

from typing import NamedTuple

import numpy as np

BINS_PER_UNIT = 40


class Weighted(NamedTuple):
    values: np.ndarray
    weights: np.ndarray  # They sum to 1.

    @property
    def mean(self) -> float:
        return float(self.weights @ self.values)

    @property
    def variance(self) -> float:
        return float(self.weights @ (self.values - self.mean) ** 2)


def weighted(values: np.ndarray, log_weights: np.ndarray | None = None) -> Weighted:
    """Samples with normalized weights, which have a `mean` and a `variance`.

    Args:
        values: `(samples,)`.
        log_weights: Likewise. By default all weigh the same.
    """
    weights = (
        np.ones(len(values)) if log_weights is None else np.exp(log_weights - log_weights.max())
    )
    return Weighted(np.asarray(values, np.float64), weights / weights.sum())


def earth_movers_distance(first: Weighted, second: Weighted) -> float:
    """The Wasserstein-1 distance, in the observable's units."""
    from scipy import stats  # A second to import, which only comparisons should pay.

    return float(
        stats.wasserstein_distance(first.values, second.values, first.weights, second.weights)
    )


def percent_overlap(first: Weighted, second: Weighted) -> float:
    """The mass that two histograms share, with 40 bins per unit and an edge at 0."""
    # The nudge keeps a value on an edge, such as 8 vortices in 64 sites, out of rounding's hands.
    bins = np.floor(np.concatenate([first.values, second.values]) * BINS_PER_UNIT + 1e-5)
    _, index = np.unique(bins, return_inverse=True)
    difference = np.bincount(index, np.concatenate([first.weights, -second.weights]))
    return float(100 * max(0, 1 - np.abs(difference).sum() / 2))
