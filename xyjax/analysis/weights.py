"""Diagnostics of importance weights."""

import numpy as np


def _log_mean_exp(values: np.ndarray) -> np.ndarray:
    largest = values.max(axis=-1)
    return largest + np.log(np.exp(values - largest[..., None]).mean(axis=-1))


def ess(log_weights: np.ndarray) -> np.ndarray:
    """⟨w⟩²/⟨w²⟩ along the last axis, for a sampler's own samples."""
    values = np.asarray(log_weights, np.float64)
    return np.exp(2 * _log_mean_exp(values) - _log_mean_exp(2 * values))


@np.errstate(all="ignore")
def ess_target(log_weights: np.ndarray) -> np.ndarray:
    """1/(⟨w⟩⟨1/w⟩) along the last axis, for samples of the target: it sees missed regions."""
    values = np.asarray(log_weights, np.float64)
    return np.nan_to_num(np.exp(-_log_mean_exp(values) - _log_mean_exp(-values)))


def tail_length(samples: int) -> int:
    """How many of the largest weights make up the tail, with the one below it."""
    return int(min(samples / 5, 3 * np.sqrt(samples))) + 1


def pareto_index(largest: np.ndarray) -> float:
    """The shape k of a Pareto fit to the `largest` log-weights. Moments past 1/k diverge.

    This is Zhang and Stephens's posterior mean (Technometrics 51, 316), over their grid.
    """
    weights = np.exp(np.sort(largest) - largest.max())
    excess = weights[1:] - weights[0]
    excess = excess[excess > 0]
    if len(excess) < 5:
        return np.nan
    points = 30 + int(np.sqrt(len(excess)))
    spread = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excess[-1] + spread / (3 * excess[len(excess) // 4])
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    likelihood = len(excess) * (np.log(-rates / shapes) - shapes - 1)
    rate = np.average(rates, weights=np.exp(likelihood - likelihood.max()))
    return float(np.log1p(-rate * excess).mean())
