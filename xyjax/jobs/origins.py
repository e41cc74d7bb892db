"""How stored configurations were drawn, which their errors and weights depend on."""

from typing import Any, NamedTuple

import numpy as np


class Origin(NamedTuple):
    """How some configurations were drawn.

    Args:
        chains: Sample n is step n // chains of chain n % chains.
        population: Consecutive samples that resampling has tied together.
        correction: As for `xyjax.sample`, or empty for Markov chains.
        log_weights: `(rows, samples)`, for the corrections "reweight" and "none".
        problems: Why their run did not trust each row, which the samples alone may not show.
        ess_target: Of each row, which the errors of weighted samples allow for.
    """

    chains: int = 1
    population: int = 1
    correction: str = ""
    log_weights: np.ndarray | float = 0.0
    problems: np.ndarray | None = None
    ess_target: np.ndarray | None = None


class Drawn(np.ndarray):
    """A result's configurations, which keep their `origin` so that `measure` can heed it.

    A slice or anything else made from them has none, as it may hold other samples.
    """

    origin: Origin | None = None

    def __array_wrap__(self, array: np.ndarray, context: Any = None, scalar: bool = False) -> Any:  # type: ignore[override]
        return np.asarray(array)[()] if scalar else np.asarray(array)


def with_origin(configurations: np.ndarray, origin: Origin) -> Drawn:
    drawn = configurations.view(Drawn)
    drawn.origin = origin
    return drawn
