"""Bennett's acceptance ratio: ln Z from samples on both sides of a change.

With w = p̃/q, every constant c gives Z = exp(c) ⟨σ(ln w - c)⟩_q / ⟨σ(c - ln w)⟩_p, where σ is the
logistic function. The variance is least where the two means are equal, at c = ln Z. Each mean is of
a bounded quantity, so unlike reweighting this has no heavy tail.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from xyjax.analysis.autocorrelation import variance_of_sum

FEWEST_OVERLAPPING = 40  # Effective samples of each side, in the region that both visit.
MOST_GAP = 5.0  # In errors.
_SHIFT = 1.0


class Ratio(NamedTuple):
    value: float
    error: float
    overlap: float  # Between the two distributions of ln w: 1 if they are the same.
    overlapping: float  # The effective samples of the poorer side.
    gap: float  # In errors, between the estimates at two other constants.

    @property
    def problem(self) -> str:
        if not self.overlapping >= FEWEST_OVERLAPPING:
            return f"only {int(self.overlapping)} samples overlap, below {FEWEST_OVERLAPPING}"
        if not self.gap <= MOST_GAP:
            return f"the two sides are {self.gap:.1f} errors from Crooks's relation"
        return ""


def ratio(source: np.ndarray, target: np.ndarray) -> Ratio:
    """From ln w on samples of q and on samples of p, each `(time, chains)`."""

    def at(constant: float) -> tuple[float, list[np.ndarray]]:
        """The estimate, and each sample's share of its side's sum."""
        logs = [special.log_expit(source - constant), special.log_expit(constant - target)]
        forward, back = (special.logsumexp(side) - np.log(side.size) for side in logs)
        return constant + forward - back, [special.softmax(side) for side in logs]

    def spread(sides: list[np.ndarray]) -> float:
        return float(np.sqrt(sum(variance_of_sum(side) for side in sides)))

    ends = min(source.min(), target.min()) - 1, max(source.max(), target.max()) + 1
    value = optimize.brentq(lambda constant: at(constant)[0] - constant, *ends)
    _, shares = at(value)
    (low, below), (high, above) = at(value - _SHIFT), at(value + _SHIFT)
    # The floor allows for rounding, which is all that parts the two if every weight is the same.
    gap = abs(high - low) / max(spread(list(map(np.subtract, above, below))), 1e-6)
    overlapping = min(1 / np.square(side).sum() for side in shares)
    return Ratio(value, spread(shares), 2 * special.expit(source - value).mean(), overlapping, gap)


def samples_for(pilot: Ratio, pilot_samples: int, error: float) -> int:
    """How many on each side should bring the error, and the overlap, where they must be."""
    for_error = pilot_samples * (pilot.error / error) ** 2
    return int(max(1024, 1.3 * for_error, 3 * FEWEST_OVERLAPPING / max(pilot.overlap, 1e-9)))
