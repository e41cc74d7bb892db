"""What a route finds for one row."""

from typing import NamedTuple

import numpy as np

from xyjax.analysis.bennett import Ratio


class Finding(NamedTuple):
    """ln Z, or a difference of two."""

    value: float
    error: float
    route: str
    samples: int = 0
    overlap: float = np.nan  # The lowest on the way, where Bennett's ratio was taken.
    problem: str = ""

    @classmethod
    def of(cls, found: Ratio, route: str, samples: int) -> "Finding":
        return cls(found.value, found.error, route, samples, found.overlap, found.problem)

    def then(self, step: "Finding") -> "Finding":
        """This and an independent step further."""
        return Finding(
            self.value + step.value,
            float(np.hypot(self.error, step.error)),
            ", then ".join(dict.fromkeys(filter(None, (self.route, step.route)))),
            self.samples + step.samples,
            np.fmin(self.overlap, step.overlap),
            self.problem or step.problem,
        )
