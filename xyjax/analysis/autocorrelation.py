"""Errors of correlated series, and agreement between chains."""

import numpy as np


def variance_of_sum(series: np.ndarray, correlated: bool = True) -> np.ndarray:
    """The variance `(...)` of a sum over time and chains.

    Autocovariances are taken about the mean of all chains, so chains that disagree show up as a
    long correlation. They are summed over Geyer's initial positive, monotone sequence.

    Args:
        series: `(time, chains, ...)`.
        correlated: If false, the terms are taken as independent.
    """
    length, count = len(series), series.shape[0] * series.shape[1]
    centred = series - series.mean(axis=(0, 1))
    if not correlated or length < 2:
        return (centred**2).sum(axis=(0, 1)) * count / max(count - 1, 1)
    power = (np.abs(np.fft.rfft(centred, 2 * length, axis=0)) ** 2).sum(axis=1)
    lagged = np.fft.irfft(power, axis=0)[: length + length % 2]
    pairs = np.minimum.accumulate(lagged[0::2] + lagged[1::2], axis=0).clip(min=0)
    # Removing the mean took a share from every lag in the window.
    window = np.minimum(4 * (pairs > 0).sum(axis=0) - 1, length).clip(1, count / 2)
    # Noise can cancel the sum in a short series; no chain here anticorrelates that strongly.
    return np.maximum(2 * pairs.sum(axis=0) - lagged[0], lagged[0] / 2) / (1 - window / count)


def split_r_hat(counts: np.ndarray, sums: np.ndarray, squares: np.ndarray, means: int = 1) -> float:
    """Gelman and Rubin's R̂ over half chains, from sums in bins `(time, chains)`.

    `means` counts the ensembles among the chains, each of which must have had its mean taken out.
    """
    count, total, square = (
        np.concatenate([half.sum(axis=0) for half in np.array_split(binned, 2)])
        for binned in (counts, sums, squares)
    )
    count, total, square = (values[count > 1] for values in (count, total, square))
    if len(count) <= means:
        return np.nan
    within = ((square - total**2 / count) / (count - 1)).mean()
    return float(np.sqrt(1 - 1 / count.mean() + (total / count).var(ddof=means) / within))


def gap_between_sides(counts: np.ndarray, sums: np.ndarray) -> float:
    """How many errors lie between the means of the even and the odd chains of `(time, chains)`."""
    means, variances = [], []
    for count, total in ((counts[:, side::2], sums[:, side::2]) for side in (0, 1)):
        means.append(total.sum() / count.sum())
        variances.append(variance_of_sum(total - means[-1] * count) / count.sum() ** 2)
    return float(abs(means[0] - means[1]) / np.sqrt(sum(variances)))


def interleaved_chains(series: np.ndarray) -> int:
    """How many chains take turns in `series` `(samples, features)`, or 1 if it shows none.

    Each sample is most like its chain's previous one, so the autocorrelation peaks at that lag.
    """
    centred = series - series.mean(axis=0)
    scaled = centred / np.maximum(centred.std(axis=0), np.finfo(float).tiny)
    power = np.abs(np.fft.rfft(scaled, 2 * len(series), axis=0)) ** 2
    lags = np.arange(1, len(series) // 2 + 1)
    correlation = np.fft.irfft(power.mean(axis=1))[lags] / len(series)
    if len(lags) < 4:
        return 1
    # A peak is a rise from all shorter lags, well beyond the noise at the others.
    noise = max(1.5 * np.median(np.abs(np.diff(correlation))), 1 / np.sqrt(series.size))
    rise = correlation - np.minimum.accumulate(correlation)
    best = correlation.argmax()
    return int(lags[best]) if min(rise[best], correlation[best]) > 5 * noise else 1
