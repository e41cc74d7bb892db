"""Tables of site numbers, and reading a field through them."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np


class Group(NamedTuple):
    """Every placement of one pattern of sites, such as all the bonds along one axis.

    Args:
        sites: `(sites of the pattern, placements)`.
        numbers: Of the placements, which do not depend on the order of the lattice's sites.
        present: For each placement, false if it crosses an open edge. None if none does.
        positions: `(sites of the pattern, axes)`, relative to the first.
        starts_everywhere: Whether `sites[0]` lists every site in order.
    """

    sites: np.ndarray
    numbers: np.ndarray
    present: np.ndarray | None
    positions: np.ndarray
    starts_everywhere: bool

    def reversed(self) -> "Group":
        return Group(self.sites[::-1], self.numbers, self.present, -self.positions, False)


def slots(groups: Sequence[Group], role: int, volume: int) -> np.ndarray:
    """The placements in which each site has the place `role` of the pattern, `(slots, volume)`.

    Placements count through all the `groups`. A site that has fewer than others ends in -1.
    """
    filled, entries, first = np.zeros(volume, np.int32), [], 0
    for group in groups:
        owners = group.sites[role]
        order = np.argsort(owners, kind="stable").astype(np.int32)
        order = order if group.present is None else order[group.present[order]]
        owners = owners[order]
        counts = np.bincount(owners, minlength=volume).astype(np.int32)
        # Earlier groups take the first slots, and a site's placements in this one follow in order.
        rank = np.arange(len(owners), dtype=np.int32) + (filled + counts - counts.cumsum())[owners]
        entries.append((rank.astype(np.int32), owners, first + order))
        filled, first = filled + counts, first + group.sites.shape[1]
    table = np.full((filled.max(), volume), -1, np.int32)
    for rank, owners, placements in entries:
        table[rank, owners] = placements
    return table


def take_rows(array: jax.Array, rows: np.ndarray | jax.Array) -> jax.Array:
    """`array[rows]` for rows known to be in range.

    XLA fuses a gather into its consumer only when no reshape lies between them. That holds for
    arrays of shape `(sites, 1, batch)`, which triples the speed of a sweep on a CPU.

    Args:
        array: Of any shape.
        rows: Indices along its first axis, of any shape.
    """
    flat = array.reshape(len(array), -1)
    taken = jax.lax.gather(
        flat,
        rows.reshape(-1, 1),
        jax.lax.GatherDimensionNumbers((1, 2), (), (0,)),
        (1, flat.shape[1]),
        mode="promise_in_bounds",
    )
    return taken.reshape(*rows.shape, *array.shape[1:])
