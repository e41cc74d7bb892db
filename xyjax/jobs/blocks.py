"""Cutting configurations into blocks, the units of work. Each has one *lane* of its block."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from xyjax import devices
from xyjax.errors import RequestError
from xyjax.models import Ensembles

# Bytes of working memory for each site in flight, over all the temporaries of an update.
BYTES_PER_SITE = 64


def block_lanes(volume: int, sites: int = 2**15, most: int = 128) -> int:
    """The configurations in a block of about this many sites.

    Below 32, XLA's CPU loops run three times slower, so only memory makes a block narrower.
    """
    wanted = 1 << int(np.log2(np.clip(sites // volume, 32, most)))
    return min(wanted, 1 << int(np.log2(max(2, 2**23 // volume))))


def checked_fields(argument: str, fields: np.ndarray, ensembles: Ensembles) -> np.ndarray:
    """Refuses what is not finite configurations `(rows, samples, *field_shape)` of `ensembles`."""
    fields, rows, shape = np.asarray(fields), len(ensembles), ensembles.model.field_shape
    if (fields.shape[:1], fields.shape[2:]) != ((rows,), shape) or not fields.size:
        wanted = ", ".join(map(str, (rows, "samples", *shape)))
        raise RequestError(f"`{argument}` must have shape ({wanted}), not {fields.shape}.")
    if fields.dtype.kind != "f" or not np.isfinite([fields.min(), fields.max()]).all():
        raise RequestError(f"`{argument}` must hold finite real numbers.")
    if not all(map(ensembles.model.space.contains, fields)):
        raise RequestError(
            f"`{argument}` has values that a site of the {ensembles.model.name} model cannot hold."
        )
    return fields


def map_fields(
    function: Callable[..., Any],
    static: tuple[Any, ...],
    shared: Any,
    ensembles: Ensembles,
    fields: np.ndarray,
    lanes: int,
    cpu_capacity: int,
    first: int = 0,
) -> Any:
    """Arrays `(rows, samples, ...)` from `fields` `(rows, samples, *field_shape)`.

    `function` is as for `devices.map_blocks`, of blocks `(number, couplings, fields)` that are
    numbered from `first`.
    """
    rows, samples = fields.shape[:2]
    count = rows * samples
    row, at = divmod(np.arange(-(-count // lanes) * lanes).reshape(-1, lanes) % count, samples)
    found = devices.map_blocks(
        function,
        static,
        shared,
        (first + np.arange(len(row)), ensembles.couplings_at(row), fields[row, at]),
        block_sites=lanes * ensembles.model.lattice.volume,
        cpu_capacity=cpu_capacity,
    )
    return jax.tree.map(
        lambda v: v.reshape(-1, *v.shape[2:])[:count].reshape(rows, samples, *v.shape[2:]), found
    )
