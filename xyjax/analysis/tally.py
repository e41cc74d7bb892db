"""Running sums, in float64 and in a fixed number of bins, from which every estimate follows."""

import dataclasses
from typing import NamedTuple

import numpy as np

from xyjax.analysis import weights
from xyjax.observables.base import Arrays
from xyjax.observables.measurements import ALTERNATIVE


@dataclasses.dataclass(frozen=True)
class Binning:
    """How a row's samples are laid out: sample n is step n // chains of chain n % chains."""

    samples: int
    chains: int = 1
    correlated: bool = False  # Along a chain, from one bin to the next.
    reweighted: bool = False
    population: int = 1  # Consecutive samples that resampling has tied together.
    in_equilibrium: bool = True  # Whether estimators may rely on the Boltzmann distribution.
    two_sided: bool = False  # Whether even chains started ordered, and odd ones hot.
    realizations: int = 1  # Of disorder. Each has as many chains, which follow one another.
    resolution: float = 0.0  # For spins that may truly freeze: the variance that is only rounding.
    bins: int = 2048  # The most over all chains, though each chain gets at least 8.

    @property
    def steps(self) -> int:
        return -(-self.samples // self.chains)

    @property
    def bin_steps(self) -> int:
        per_chain = max(8, self.bins // self.chains)
        return -(-self.steps // (per_chain * self.population)) * self.population


class Tally(NamedTuple):
    # Each `(rows, bins, chains, ...)`: `count`, `norm` (the summed weights of the moments), the
    # moments, and for a weighted sampler `weight` and `weight_squared`.
    sums: dict[str, np.ndarray]
    shift: np.ndarray  # `(rows,)`: the log-weight that counts as 1.
    largest: np.ndarray  # `(rows, tail)` log-weights.

    def row(self, index: int) -> "Tally":
        sums = {name: values[index] for name, values in self.sums.items()}
        return Tally(sums, self.shift[index], self.largest[index])


def empty_tally(rows: int, binning: Binning) -> Tally:
    tail = weights.tail_length(binning.samples)
    return Tally({}, np.full(rows, -np.finfo(np.float64).max), np.full((rows, tail), -np.inf))


def add(
    tally: Tally, binning: Binning, start: int, moments: Arrays, log_weights: np.ndarray | None
) -> Tally:
    """Adds the steps from `start`, as arrays `(rows, steps, chains, ...)`, in place.

    The last step may hold samples past `binning.samples`, which are left out.
    """
    terms = dict(moments)
    rows, steps, chains = terms["excitation"].shape
    number = (start + np.arange(steps))[:, None] * chains + np.arange(chains)
    count = np.broadcast_to(number < binning.samples, (rows, steps, chains))
    terms["count"] = terms["norm"] = count
    norm = None if count[0].all() else count
    if log_weights is not None:
        log_weights = np.where(count, log_weights, -np.inf)
        tally = _shifted(tally, binning, log_weights.reshape(rows, -1))
        weight = np.exp(log_weights - tally.shift[:, None, None])
        norm = weight if binning.reweighted else norm
    if norm is not None:
        terms = {
            name: values * norm.reshape(norm.shape + (1,) * (values.ndim - 3))
            for name, values in terms.items()
        }
        terms["count"] = count
    if log_weights is not None:
        terms |= {"weight": weight, "weight_squared": weight**2}
    bins, edges = np.unique((start + np.arange(steps)) // binning.bin_steps, return_index=True)
    for name, values in terms.items():
        if name not in tally.sums:
            total_bins = -(-binning.steps // binning.bin_steps)
            tally.sums[name] = np.zeros((rows, total_bins, *values.shape[2:]))
            if start and not name.startswith(ALTERNATIVE):
                # The release that began this run did not measure it. Alternatives have mean zero.
                tally.sums[name][:, 0] = np.nan
        binned = np.add.reduceat(values, edges, axis=1, dtype=np.float64)
        tally.sums[name][:, bins[0] : bins[-1] + 1] += binned
    return tally


def _shifted(tally: Tally, binning: Binning, log_weights: np.ndarray) -> Tally:
    """Takes in the largest of the new weights, and rescales the sums so that none exceeds 1."""
    shift = np.maximum(tally.shift, log_weights.max(axis=1))
    factor = np.exp(tally.shift - shift)
    for name, values in tally.sums.items():
        power = {"count": 0, "weight": 1, "weight_squared": 2}.get(name, int(binning.reweighted))
        if power and (factor != 1).any():
            values *= (factor**power).reshape(-1, *(1,) * (values.ndim - 1))
    tail = tally.largest.shape[1]
    pooled = np.concatenate([tally.largest, log_weights], axis=1)
    return Tally(tally.sums, shift, np.partition(pooled, -tail, axis=1)[:, -tail:])
