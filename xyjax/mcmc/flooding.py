"""Finding the sites that active bonds connect to a seed, for 32 chains in the bits of each word."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.fusion import apart
from xyjax.lattice import Lattice, tables

_BITS = np.uint32(1) << np.arange(32, dtype=np.uint32)
_PASSES = 4  # Between two tests for the end, each of which costs as much as a pass.
_SHIFTS_PER_BOND = 4  # With more, reading neighbours through tables is quicker.

Words = tuple[jax.Array, ...]  # `(words, sites)` for each colour.


def _pack(flags: jax.Array) -> jax.Array:
    """`(count, 1, batch)` to `(words, count)`."""
    count, _, batch = flags.shape
    bits = jnp.where(flags, np.resize(_BITS, batch), 0)
    bits = jnp.pad(bits, ((0, 0), (0, 0), (0, -batch % 32)))
    return apart(lambda b: b.reshape(count, -1, 32).sum(axis=-1, dtype=np.uint32), bits).T


def _take(words: jax.Array, places: np.ndarray) -> jax.Array:
    return words.at[:, places].get(mode="promise_in_bounds")


@functools.lru_cache(maxsize=4)
def _shifts(lattice: Lattice) -> list[list[tuple[int, int, np.ndarray]]] | None:
    """For each colour, its neighbours as `(their colour, a shift, each site's bond or -1)`.

    On a regular lattice, neighbours lie at only a few distances along the list of their colour.
    """
    if not lattice.is_regular or min(lattice.shape) == 2:  # A side of 2 has each bond twice.
        return None
    firsts = np.array([sites[0] for sites in lattice.colours], np.int32)
    ends = np.concatenate([group.sites for group in lattice.bonds_both_ways], axis=1)
    bonds = np.arange(ends.shape[1], dtype=np.int32) % (ends.shape[1] // 2)
    colours = np.searchsorted(firsts, ends, side="right") - 1
    here, there = ends - firsts[colours]
    found = []
    for colour, sites in enumerate(lattice.colours):
        # A bond across an open edge may join two sites of one colour, and is never active.
        own = np.flatnonzero((colours[0] == colour) & (colours[1] != colour))
        kinds, kind = np.unique(
            (there - here)[own] * np.int64(len(firsts)) + colours[1, own], return_inverse=True
        )
        if len(kinds) > _SHIFTS_PER_BOND * lattice.coordination:
            return None
        table = np.full((len(kinds), len(sites)), -1, np.int32)
        table[kind, here[own]] = bonds[own]
        found.append(
            [
                (k % len(firsts), k // len(firsts), t)
                for k, t in zip(kinds.tolist(), table, strict=True)
            ]
        )
    return found


def _until_full(spread: Callable[[Words], Words], words: Words) -> Words:
    def advance(carry: tuple) -> tuple:
        words = jax.lax.fori_loop(0, _PASSES, lambda _, words: spread(words), carry[0])
        size = sum(jax.lax.population_count(part).sum(dtype=np.uint32) for part in words)
        return words, size, size != carry[1]

    return jax.lax.while_loop(lambda carry: carry[2], advance, (words, jnp.uint32(0), True))[0]


def _by_shifts(lattice: Lattice, shifts: list, bonds: jax.Array, seeds: jax.Array) -> jax.Array:
    """Each colour lies between margins of zeros, so that a neighbour is a plain slice."""
    margin = max(map(len, lattice.colours))
    starts = [seeds[:, sites[0] : sites[-1] + 1] for sites in lattice.colours]
    masks = [[_take(bonds, table % bonds.shape[1]) for *_, table in own] for own in shifts]

    def spread(colours: Words) -> Words:
        words = list(colours)
        for colour, reached in enumerate(starts):
            # A site that was reached still has the neighbour that reached it, so needs no reading.
            for (other, shift, _), mask in zip(shifts[colour], masks[colour], strict=True):
                reached |= mask & words[other][:, margin + shift : margin + shift + mask.shape[1]]
            words[colour] = jax.lax.dynamic_update_slice(words[colour], reached, (0, margin))
        return tuple(words)

    full = _until_full(spread, (jnp.zeros((len(seeds), 3 * margin), np.uint32),) * len(starts))
    parts = zip(full, lattice.colours, strict=True)
    return jnp.hstack([words[:, margin : margin + len(sites)] for words, sites in parts])


def _by_tables(lattice: Lattice, bonds: jax.Array, seeds: jax.Array) -> jax.Array:
    slots, count = tables.slots(lattice.bonds_both_ways, 0, lattice.volume), bonds.shape[1] - 1
    masks = _take(bonds, np.where(slots < 0, count, slots % count))

    def spread(words: Words) -> Words:
        return (seeds | jnp.bitwise_or.reduce(masks & _take(words[0], lattice.neighbours), axis=1),)

    return _until_full(spread, (seeds,))[0]


def flood(lattice: Lattice, seeds: jax.Array, active: list[jax.Array]) -> jax.Array:
    """Each chain's cluster, `(sites, 1, batch)`.

    Args:
        lattice: Numbered by colour.
        seeds: A site for each chain.
        active: `(placements, 1, batch)` for each group of the lattice's bonds.
    """
    # A last bond that is never active stands for those that a site lacks.
    bonds = jnp.pad(jnp.hstack([_pack(flags) for flags in active]), ((0, 0), (0, 1)))
    chains, words = np.arange(len(seeds)), jnp.zeros((len(bonds), lattice.volume), np.uint32)
    words = words.at[chains // 32, seeds].add(_BITS[chains % 32])
    shifts = _shifts(lattice)
    words = (
        _by_shifts(lattice, shifts, bonds, words) if shifts else _by_tables(lattice, bonds, words)
    )
    words = apart(jnp.transpose, words)
    return ((words[..., None] & _BITS) > 0).reshape(lattice.volume, 1, -1)[..., : len(seeds)]
