"""Warming chains up until they have forgotten their start."""

import time
from typing import NamedTuple

import numpy as np

from xyjax.analysis import autocorrelation, diagnostics
from xyjax.jobs.chain_blocks import ChainBlocks
from xyjax.jobs.output import Output
from xyjax.jobs.streams import Carry, Chunk
from xyjax.models import Model

_ROUND_STEPS = 64  # Measurements in each round.
LEAST_SWEEPS = _ROUND_STEPS // 2  # Before the first round.
_SETTLED = 12  # The last round must be this many autocorrelation times long.
_LONGEST_ROUND = 2**17  # In sweeps.


class Settling(NamedTuple):
    """Each `(rows,)`."""

    tau: np.ndarray  # The longest autocorrelation time, in sweeps.
    settled: np.ndarray
    stuck: np.ndarray  # The chains are at rest in different states.


def advance(chains: ChainBlocks, carry: Carry, sweeps: int) -> Carry:
    """Runs, with tuning, until the chains have made `sweeps`."""
    while carry["sweeps"] < sweeps:
        carry, _ = chains.run(carry, int(sweeps - carry["sweeps"]), 1, tuning=True)
    return carry


def record(chains: ChainBlocks, carry: Carry, steps: int, stride: int) -> tuple[Carry, Chunk]:
    """Runs with tuning, and gives the watched measurements, `(steps, chains, rows)`."""
    parts, done, measurements = [], 0, chains.measurements
    names = [name for name, _ in measurements.watched.values()]
    while done < steps:
        carry, chunk = chains.run(carry, steps - done, stride, tuning=True)
        values = measurements.with_powers(chunk)
        parts.append(np.stack([values[name] for name in names]))
        done += parts[-1].shape[2]
    series = np.concatenate(parts, axis=2, dtype=np.float64)
    return carry, dict(zip(names, series.transpose(0, 2, 3, 1), strict=True))


def times(chains: ChainBlocks, recorded: Chunk) -> tuple[np.ndarray, np.ndarray]:
    """The longest autocorrelation times `(rows,)`: about an ensemble's mean, and each chain's."""
    series = np.stack(list(recorded.values()), axis=-1)
    apart = diagnostics.by_realization(series, chains.ensembles.realizations)
    centred = (apart - apart.mean(axis=(0, 2), keepdims=True)).reshape(series.shape)
    rounding = resolution(chains.ensembles.model) * series.shape[0] * series.shape[1]

    def longest(series: np.ndarray) -> np.ndarray:
        independent = autocorrelation.variance_of_sum(series, correlated=False)
        ratio = autocorrelation.variance_of_sum(series) / np.maximum(independent, 1e-300)
        return np.fmax(np.fmax.reduce(ratio * (independent > rounding), axis=-1) / 2, 0.5)

    return longest(centred), longest(series - series.mean(axis=0))


def resolution(model: Model) -> float:
    """Discrete spins may truly freeze. A variance below this is then only rounding."""
    return 0.0 if model.space.is_continuous else 1e-11


def settle(
    chains: ChainBlocks, carry: Carry, longest: float, two_sided: bool, output: Output
) -> tuple[Carry, Settling]:
    """Doubles the length of a round until it is long enough, or has `longest` sweeps."""
    stride, earlier = 1, np.inf
    while True:
        started, sweeps = time.monotonic(), stride * _ROUND_STEPS
        carry, recorded = record(chains, carry, _ROUND_STEPS, stride)
        tau, own_tau = (stride * found for found in times(chains, recorded))
        is_mixed, is_blocked = chains.mixing(carry)
        settled = (sweeps >= _SETTLED * tau) & is_mixed
        # If each chain is at rest and yet they differ, waiting longer is hopeless.
        is_apart = two_sided & (sweeps < _SETTLED * tau) & (sweeps >= 4 * _SETTLED * own_tau)
        stuck = (is_apart | is_blocked) & (sweeps >= chains.patience)
        # A long stride cannot resolve a short time, so a quick row keeps what an earlier round saw.
        tau = earlier = np.where(settled & (tau < stride), np.minimum(tau, earlier), tau)
        if (settled | stuck).all() or sweeps >= min(longest, max(_LONGEST_ROUND, chains.patience)):
            return carry, Settling(tau, settled, stuck)
        if stride > 1:  # The first round may have paid for compilation.
            output.announce_long(
                f"The chains have not settled after {carry['sweeps']:,} sweeps. "
                f"Warming up for {2 * sweeps:,} more",
                2 * (time.monotonic() - started),
            )
        stride *= 2
