"""Turns a user's file into checked configurations in the library's own convention."""

import math
from pathlib import Path

import numpy as np

from xyjax.errors import RequestError
from xyjax.memory import require_memory
from xyjax.storage.user_files.containers import load_array
from xyjax.storage.user_files.layout import Layout, has_unit_length, settle_layout, unstacked
from xyjax.storage.user_files.reading import Reading
from xyjax.storage.user_files.slabs import slabs, thinned
from xyjax.storage.user_files.units import settle_units, wrapped_radians


def read_configurations(path: Path, reading: Reading) -> np.ndarray:
    """The file's configurations as float32 (rows, samples, *lattice), angles in [-π, π).

    Args:
        path: Of the file.
        reading: What is known of it.

    Raises:
        RequestError: With one line that names the file, the cause and any flag that settles it.
    """
    try:
        return _convert(load_array(path, reading.dataset), reading)
    except OSError as error:
        raise RequestError(f"{path}: {error.strerror or error}") from error
    except MemoryError as error:
        raise RequestError(f"{path}: does not fit in memory; split the file") from error
    except (ValueError, OverflowError, RecursionError) as error:
        raise RequestError(f"{path}: {' '.join(str(error).split())}") from error


def _convert(array: np.ndarray, reading: Reading) -> np.ndarray:
    if array.dtype.kind not in "iuf":
        is_spins = array.dtype.kind == "c" and reading.angles
        advice = "; save np.angle of them" if is_spins else ""
        raise ValueError(f"holds {array.dtype} values, not real numbers{advice}")
    if array.size == 0 or array.ndim == 0:
        raise ValueError(f"holds no configurations: the array has shape {array.shape}")
    require_memory(
        2 * array.size, "reading it"
    )  # The least any layout needs, checked before a full scan.
    low, high = _finite_range(array)
    array = unstacked(array, reading)
    layout = settle_layout(array, reading)
    rows = layout.split_rows(array, reading)
    if (low, high) != (0, 0) and not rows[-1][-1].any():
        raise ValueError("the last configuration is all zeros; was the array only partly filled?")

    units = reading.units
    if layout.has_pairs:
        units = "radians"
    elif reading.angles and units is None:
        probe = np.concatenate([thinned(row, len(rows)) for row in rows])
        units = settle_units(probe.reshape(-1, *layout.lattice), low, high)

    shape = (len(rows), len(rows[0]), *layout.lattice)
    require_memory(4 * math.prod(shape), "reading it")
    configurations = np.empty(shape, np.float32)
    for row, converted in zip(rows, configurations, strict=True):
        for slab in slabs(row):
            values = _site_values(row[slab].astype(np.float64), layout)
            converted[slab] = wrapped_radians(values, units) if units else values
    return configurations


def _finite_range(array: np.ndarray) -> tuple[float, float]:
    low, high = float(array.min()), float(array.max())
    limit = np.finfo(np.float32).max
    if -float(limit) <= low and high <= float(limit):
        return low, high
    position: list[int] = []
    while array.ndim:  # One axis at a time, which needs no mask of the array's size.
        usable = [-limit <= part.min() and part.max() <= limit for part in array]
        position.append(usable.index(False))
        array = array[position[-1]]
    cause = "NaN" if np.isnan(array) else "infinite" if np.isinf(array) else "beyond float32"
    raise ValueError(f"the value at index {position} is {cause}")


def _site_values(samples: np.ndarray, layout: Layout) -> np.ndarray:
    """One number per site, (samples, *lattice)."""
    if not layout.has_pairs:
        return samples.reshape(-1, *layout.lattice)
    spins = layout.spins(samples)
    if not (is_unit := has_unit_length(spins)).all():
        raise ValueError(f"a cos/sin pair has length {abs(spins[~is_unit][0]):.3g}, not 1")
    return np.angle(spins)
