"""Protocols: how the couplings move from a tractable prior to the target."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from xyjax.errors import RequestError
from xyjax.models import Couplings

# The share of the way covered at each time in [0, 1]: a function, or its values at even times.
Protocol = Callable[[float], float] | Sequence[float]
LINEAR = (0.0, 1.0)
_POINTS = 257


def tabulate(protocol: Protocol) -> tuple[float, ...]:
    """The protocol's values at even times, checked."""
    if callable(protocol):
        protocol = [protocol(float(time)) for time in np.linspace(0, 1, _POINTS)]
    shares = np.array(protocol, np.float64)
    if shares.ndim != 1 or len(shares) < 2 or not np.allclose(shares[[0, -1]], LINEAR, atol=1e-6):
        raise RequestError("`protocol` must start at 0 and end at 1.")
    shares[[0, -1]] = LINEAR
    if not ((shares >= 0) & (shares <= 1)).all():
        raise RequestError("`protocol` must stay between 0 and 1, where Z is known to exist.")
    return tuple(shares.tolist())


def between(start: Couplings, end: Couplings, share: jax.Array) -> Couplings:
    """Exactly `start` at a share of 0, and `end` at 1."""
    return jax.tree.map(lambda a, b: (1 - share) * a + share * b, start, end)
