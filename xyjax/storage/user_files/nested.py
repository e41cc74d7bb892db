"""Stacks unpickled nested lists into one array."""

import math
from typing import Any

import numpy as np

from xyjax.memory import require_memory
from xyjax.storage.user_files.pickles import unwrap

_MAX_DEPTH = 8  # Deeper than any layout; it also ends the descent into a list that holds itself.


def first_leaf(nested: Any) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and dtype that `nested` has if all its entries are like the first."""
    lengths: list[int] = []
    nested = unwrap(nested)
    while isinstance(nested, list | tuple) and len(lengths) < _MAX_DEPTH:
        lengths.append(len(nested))
        nested = unwrap(nested[0]) if nested else 0.0
    if isinstance(nested, np.ndarray):
        return (*lengths, *nested.shape), nested.dtype
    return tuple(lengths), np.dtype(float if isinstance(nested, int | float) else object)


def stack(nested: Any) -> np.ndarray:
    nested = unwrap(nested)
    if isinstance(nested, np.ndarray):
        return nested
    shape, dtype = first_leaf(nested)
    if dtype.kind == "O":
        raise ValueError("holds something other than arrays or nested lists of numbers")
    dtype = np.result_type(dtype, np.float32)
    require_memory(math.prod(shape) * dtype.itemsize, "reading it")
    stacked = np.empty(shape, dtype)
    if stacked.size:
        _fill(stacked, nested, "")
    return stacked


def _fill(target: np.ndarray, entry: Any, position: str) -> None:
    entry = unwrap(entry)
    if isinstance(entry, list | tuple) and (len(entry),) == target.shape[:1]:
        if target.ndim == 1 and set(map(type, entry)) <= {int, float}:
            target[...] = entry
        else:
            for index, item in enumerate(entry):
                _fill(target[index, ...], item, f"{position}[{index}]")
        return
    shape, dtype = first_leaf(entry)
    if not np.can_cast(dtype, target.dtype, "same_kind"):
        raise ValueError(f"entry {position} does not hold real numbers")
    if shape != target.shape:
        raise ValueError(
            f"the lists are ragged: entry {position} has shape {shape} and the first has "
            f"{target.shape}"
        )
    target[...] = entry
