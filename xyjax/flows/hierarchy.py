"""The coarse-to-fine order in which the multiscale flow draws a lattice.

A site's *level* is the largest k for which 2^k divides all its coordinates. Levels are drawn from
the top down. Within one, bit k of the coordinates tells centres from midpoints, and bit k + 1 gives
the colour, which keeps the sites that are drawn together far apart.
"""

import functools
from typing import NamedTuple

import numpy as np

from xyjax.lattice import Lattice

SEQUENTIAL = -1  # In place of a level: all levels too coarse or too uneven to tile the lattice.


class Steps(NamedTuple):
    """Steps that each draw as many sites, given as many known ones."""

    sites: np.ndarray  # (steps, width)
    neighbours: np.ndarray  # (steps, known, width), nearest first; `lattice.volume` stands for none
    closeness: np.ndarray  # (steps, nearest): the nearest neighbours' shares in their mean
    pattern: np.ndarray  # (steps,): equal for steps whose neighbours lie at the same offsets


class Stage(NamedTuple):
    level: int
    steps: Steps


def last_half(lattice: Lattice) -> np.ndarray:
    """The checkerboard colour that does not hold the origin."""
    return lattice.colours[1]


@functools.cache
def stages(lattice: Lattice, known: int, skip_last_half: bool) -> tuple[Stage, ...]:
    """Every site after the origin, each with up to `known` of the nearest earlier ones."""
    level, group = _levels_and_groups(lattice)
    if skip_last_half:
        level[last_half(lattice)] = -1
    tiled = [
        k
        for k in range(level[1:].max(), -1, -1)
        if all(side % 2 ** (k + 2) == 0 for side in lattice.shape)
        and lattice.volume > 2 ** ((k + 2) * lattice.dimensions)
        and (level == k).any()
    ]
    # Tiled levels draw a whole group at a step, and the others one site.
    alone = np.where(np.isin(level, tiled), 0, np.arange(lattice.volume))
    step = np.unique(np.stack([-level, group, alone], axis=1), axis=0, return_inverse=True)[1]
    members = np.split(np.argsort(step, kind="stable"), np.cumsum(np.bincount(step))[:-1])[1:]
    sequential = [sites for sites in members if level[sites[0]] not in (-1, *tiled)]
    plans = [(SEQUENTIAL, sequential, min(known, len(sequential)))] if sequential else []
    plans += [(k, [sites for sites in members if level[sites[0]] == k], known) for k in tiled]
    return tuple(
        _stage(lattice, name, np.stack(sites), count, level, step) for name, sites, count in plans
    )


def _levels_and_groups(lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Each site's level, and the rank of its class and colour within that level."""
    bits = np.bitwise_or.reduce(lattice.coordinates, axis=1)
    bits[0] = 2 ** max(lattice.shape).bit_length()
    level = np.log2(bits & -bits).astype(int)
    group = np.zeros(lattice.volume, int)
    places = 2 ** np.arange(lattice.dimensions)
    kind, colour = ((lattice.coordinates >> (level[:, None] + shift)) & 1 for shift in (0, 1))
    # Centres come before midpoints, and each checkerboard of colours is filled before the other.
    for digit in (
        lattice.dimensions - kind.sum(1),
        kind @ places,
        colour.sum(1) % 2,
        colour @ places,
    ):
        group = group * 8 + digit
    return level, group


@functools.cache
def _offsets(reach: tuple[int, ...], both_ends: bool) -> np.ndarray:
    """The vectors of a box, `(count, dimensions)`, shortest first."""
    axes = [np.arange(-r, r + 1) if both_ends else np.arange(r) - (r - 1) // 2 for r in reach]
    offsets = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(reach))
    return offsets[np.argsort((offsets**2).sum(axis=1), kind="stable")]


def _stage(
    lattice: Lattice, name: int, sites: np.ndarray, known: int, level: np.ndarray, step: np.ndarray
) -> Stage:
    steps, width = sites.shape
    neighbours = np.full((steps, known, width), lattice.volume, np.int32)
    closeness = np.zeros((steps, min(known, 2**lattice.dimensions)))
    patterns: dict[tuple[int, bytes], int] = {}
    pattern = np.zeros(steps, np.int32)
    # Strides within which the coarser lattice alone has enough sites.
    reach = int(np.ceil(known ** (1 / lattice.dimensions))) + 1
    for index, members in enumerate(sites):
        first, stride = members[0], 2 ** level[members[0]]
        if name == SEQUENTIAL:
            offsets = _offsets(tuple(min(2 * reach * stride + 1, n) for n in lattice.shape), False)
        else:
            # A tiled level counts periodic images, so that its weights suit any lattice size.
            offsets = stride * _offsets((reach,) * lattice.dimensions, True)
        earlier = step[lattice.site_at(lattice.coordinates[first] + offsets)] < step[first]
        offsets = offsets[earlier][:known]
        neighbours[index, : len(offsets)] = lattice.site_at(
            lattice.coordinates[members] + offsets[:, None]
        )
        nearest = 1 / (offsets[: closeness.shape[1]] ** 2).sum(axis=1)
        closeness[index, : len(nearest)] = nearest / nearest.sum()
        pattern[index] = patterns.setdefault((stride, offsets.tobytes()), len(patterns))
    return Stage(name, Steps(sites.astype(np.int32), neighbours, closeness, pattern))
