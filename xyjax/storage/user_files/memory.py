"""Keeps the memory that reading takes within bounds."""

import math
from collections.abc import Iterator

import numpy as np
import psutil

SLAB_VALUES = 1 << 18


def require_memory(needed_bytes: int) -> None:
    available = psutil.virtual_memory().available
    if needed_bytes > available:
        raise ValueError(
            f"reading it needs {needed_bytes / 2**30:.3g} GiB of memory and "
            f"{available / 2**30:.3g} GiB is available; split the file"
        )


def slabs(samples: np.ndarray) -> Iterator[slice]:
    """Cuts the first axis into pieces of about SLAB_VALUES values."""
    step = max(1, SLAB_VALUES // math.prod(samples.shape[1:]))
    return (slice(start, start + step) for start in range(0, len(samples), step))


def thinned(samples: np.ndarray, shares: int = 1) -> np.ndarray:
    """Evenly spaced entries of the first axis, about 1 / `shares` of a slab, as float64."""
    return samples[:: math.ceil(shares * samples.size / SLAB_VALUES)].astype(np.float64)
