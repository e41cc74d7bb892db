"""Diagnostics of importance weights."""

from typing import Any

import numpy as np


def _log_mean_exp(values: np.ndarray) -> np.ndarray:
    largest = values.max(axis=-1)
    return largest + np.log(np.exp(values - largest[..., None]).mean(axis=-1))


def effective_count(total: Any, total_of_squares: Any) -> Any:
    """Kish's count of equal weights that would give the same variance, (Σw)²/Σw²."""
    return total**2 / total_of_squares


def ess(log_weights: Any) -> Any:
    """⟨w⟩²/⟨w²⟩ for a sampler's own samples, in NumPy or under `jit`.

    Args:
        log_weights: With samples along the last axis.
    """
    relative = np.e ** (log_weights - log_weights.max(axis=-1, keepdims=True))
    return effective_count(relative.sum(-1), (relative**2).sum(-1)) / relative.shape[-1]


@np.errstate(all="ignore")
def ess_target(log_weights: np.ndarray) -> np.ndarray:
    """1/(⟨w⟩⟨1/w⟩) for samples of the target, which sees the regions that a sampler misses.

    Args:
        log_weights: With samples along the last axis.
    """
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
