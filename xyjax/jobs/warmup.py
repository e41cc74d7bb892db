"""Warming chains up until they have forgotten their start."""

import time
from typing import NamedTuple

import numpy as np

from xyjax.analysis import autocorrelation
from xyjax.jobs.chain_blocks import ChainBlocks
from xyjax.jobs.output import Output
from xyjax.jobs.streams import Carry

_ROUND_STEPS = 64  # Measurements in each round.
LEAST_SWEEPS = _ROUND_STEPS // 2  # Before the first round.
_SETTLED = 12  # The last round must be this many autocorrelation times long.
_LONGEST_STRIDE = 2**11
_STUCK_SWEEPS = 4096  # Chains that stay apart through a round this long are given up.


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


def _round(chains: ChainBlocks, carry: Carry, stride: int) -> tuple[Carry, np.ndarray, np.ndarray]:
    """Two autocorrelation times `(rows,)`: about all chains' mean, and about each one's own."""
    parts, done, measurements = [], 0, chains.measurements
    while done < _ROUND_STEPS:
        carry, chunk = chains.run(carry, _ROUND_STEPS - done, stride, tuning=True)
        values = measurements.with_powers(chunk)
        parts.append(np.stack([values[name] for name, _ in measurements.watched.values()], axis=-1))
        done += parts[-1].shape[1]
    series = np.concatenate(parts, axis=1, dtype=np.float64).transpose(1, 2, 0, 3)

    def longest(series: np.ndarray) -> np.ndarray:
        independent = autocorrelation.variance_of_sum(series, correlated=False)
        ratio = autocorrelation.variance_of_sum(series) / np.maximum(independent, 1e-300)
        return stride * np.fmax(np.fmax.reduce(ratio, axis=-1) / 2, 0.5)

    return carry, longest(series), longest(series - series.mean(axis=0))


def settle(
    chains: ChainBlocks, carry: Carry, longest: float, two_sided: bool, output: Output
) -> tuple[Carry, Settling]:
    """Doubles the length of a round until it is long enough, or has `longest` sweeps."""
    stride = 1
    while True:
        started, sweeps = time.monotonic(), stride * _ROUND_STEPS
        carry, tau, own_tau = _round(chains, carry, stride)
        settled = sweeps >= _SETTLED * tau
        # If each chain is at rest and yet they differ, waiting longer is hopeless.
        stuck = (
            ~settled & (sweeps >= 4 * _SETTLED * own_tau) & (two_sided and sweeps >= _STUCK_SWEEPS)
        )
        if (settled | stuck).all() or sweeps >= longest or stride == _LONGEST_STRIDE:
            return carry, Settling(tau, settled, stuck)
        if stride > 1:  # The first round may have paid for compilation.
            output.announce_long(
                f"The chains have not settled after {carry['sweeps']:,} sweeps. "
                f"Warming up for {2 * sweeps:,} more",
                2 * (time.monotonic() - started),
            )
        stride *= 2
