"""Keeps the memory that reading takes within bounds."""

import math
from collections.abc import Iterator

import numpy as np

SLAB_VALUES = 1 << 18


def slabs(samples: np.ndarray) -> Iterator[slice]:
    """Cuts the first axis into pieces of about SLAB_VALUES values."""
    step = max(1, SLAB_VALUES // math.prod(samples.shape[1:]))
    return (slice(start, start + step) for start in range(0, len(samples), step))


def thinned(samples: np.ndarray, shares: int = 1) -> np.ndarray:
    """Evenly spaced entries of the first axis, about 1 / `shares` of a slab, as float64."""
    return samples[:: math.ceil(shares * samples.size / SLAB_VALUES)].astype(np.float64)
