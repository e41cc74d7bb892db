"""The order that a model's links favour, found without sampling."""

import fractions
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle
from xyjax.lattice import Lattice
from xyjax.spaces import Space
from xyjax.terms.links import Links

_MOST_MODES = 8  # More that are equally low are a flat band, with no wavevector of its own.
_LONGEST_PERIOD = 16  # Of the flux, in cells.
_OPEN_WAVES = 24  # Wave numbers to try along an open axis: halves, thirds and quarters among them.


class Order(NamedTuple):
    """Of the fixed links, without their twist or their disorder."""

    angles: np.ndarray  # `(sites,)`: an ordered state.
    modes: np.ndarray  # `(modes, sites)`, of modulus about 1: the lowest waves. There may be none.
    is_satisfied: bool  # Whether `angles` leave every bond at its lowest energy.
    is_lowest: bool  # Whether they are known to be a ground state.


@functools.lru_cache(maxsize=8)
def favoured(links: Links, space: Space) -> Order:
    """For links that are not all ferromagnetic."""
    lattice, fixed = links.lattice, links.fixed
    if lattice.is_regular:
        modes = _lowest_modes(links)
        state = _nearest_state(modes) if len(modes) else np.ones(lattice.volume)
    else:
        modes, state = np.zeros((0, lattice.volume)), _along_a_tree(links)
    angles = np.angle(state * state[0].conj())
    values = space.at_angles(angles)
    held = np.exp(1j * values) if space.is_angle else values @ [1, 1j, 0] if space.shape else values
    first, second = held[lattice.bond_ends]
    missed = np.abs(fixed) - (fixed * first.conj() * second).real
    is_satisfied = bool((missed[lattice.bond_is_present] < 1e-6).all())
    if is_satisfied and not lattice.is_regular:
        modes = held[None]
    # Unit spins that lie among the lowest waves are a ground state (Luttinger and Tisza).
    among = np.square(np.abs(modes.conj() @ held)).sum() > 0.999 * lattice.volume**2
    return Order(angles, modes, is_satisfied, is_satisfied or bool(among and all(lattice.periodic)))


def _lowest_modes(links: Links) -> np.ndarray:
    """The lowest Bloch waves, in a cell that is long enough for the flux to repeat."""
    lattice, cell = links.lattice, links.lattice.cell
    # A slanting bond has its phase at half a row, but that is the same in every period.
    ratio = fractions.Fraction(links.cell_flux).limit_denominator(_LONGEST_PERIOD)
    if abs(ratio - links.cell_flux) > 1e-9:
        return np.zeros((0, lattice.volume))
    period, count = ratio.denominator, len(cell.basis)
    stretch = np.where(np.arange(lattice.dimensions) == 1, period, 1)
    waves = np.where(lattice.periodic, lattice.shape // stretch, _OPEN_WAVES)
    turns = np.indices(waves.tolist()).reshape(len(waves), -1).T / (waves * stretch)
    matrices = np.zeros((len(turns), period * count, period * count), complex)
    for (first, second, offset), values in zip(
        cell.bonds, links.of_cells(np.arange(period)), strict=True
    ):
        for row, value in enumerate(values):
            ahead = (row + (*offset, 0)[1]) % period
            hop = value * np.exp(2j * np.pi * turns @ offset)
            matrices[:, row * count + first, ahead * count + second] += hop
    matrices += matrices.conj().swapaxes(1, 2)
    levels = np.linalg.eigvalsh(matrices)
    lowest = np.argwhere(levels > levels.max() - 1e-9)
    if len(lowest) > _MOST_MODES:
        return np.zeros((0, lattice.volume))
    within = (lattice.coordinates[:, 1] % period if period > 1 else 0) * count + lattice.basis
    return np.sqrt(period * count) * np.array(
        [
            np.linalg.eigh(matrices[wave])[1][within, band]
            * np.exp(2j * np.pi * lattice.coordinates @ turns[wave])
            for wave, band in lowest
        ]
    )


def _nearest_state(modes: np.ndarray) -> np.ndarray:
    """Unit spins that lie as nearly as may be among the `modes`, by projecting on each in turn."""
    weights = np.exp(1j * np.arange(len(modes))) / 2 ** np.arange(len(modes))
    # Modes repeat, so a few thousand scattered sites stand for them all.
    some = modes[:, np.arange(min(modes.shape[1], 2**12)) * 7919 % modes.shape[1]]
    for _ in range(200):
        weights = np.linalg.lstsq(some.T, np.exp(1j * np.angle(weights @ some)))[0]
    return np.exp(1j * np.angle(weights @ modes))


def _along_a_tree(links: Links) -> np.ndarray:
    """Spins that satisfy the bonds of a spanning forest."""
    (starts, ends), volume = links.lattice.bond_ends.tolist(), links.lattice.volume
    around: list[list[tuple[int, complex]]] = [[] for _ in range(volume)]
    for start, end, link in zip(
        starts, ends, np.broadcast_to(links.fixed, len(ends)).tolist(), strict=True
    ):
        if link:
            around[end].append((start, link / abs(link)))
            around[start].append((end, link.conjugate() / abs(link)))
    spins = [0j] * volume
    for root in range(volume):
        reached = [] if spins[root] else [root]
        spins[root] = spins[root] or 1
        for site in reached:
            for other, turn in around[site]:
                if not spins[other]:
                    spins[other] = turn * spins[site]
                    reached.append(other)
    return np.array(spins, complex)


def ordered_state(lattice: Lattice, space: Space, order: Order | None, couplings: Any) -> jax.Array:
    """Values `(sites, batch, *shape)` of an `order`, or with none of a ferromagnet.

    A twist is spread evenly, where the spins allow that.
    """
    like = jnp.asarray(couplings[0])
    values = (
        space.landmarks[:1] if order is None else space.at_angles(order.angles[lattice.row_major])
    )
    shape = (lattice.volume, len(like), *space.shape)
    columns = jnp.broadcast_to(values[:, None].astype(like.dtype), shape)
    if hasattr(couplings, "twist") and space.is_angle and space.is_continuous:
        shares = (lattice.turns[:, :1] / (2 * np.pi)).astype(like.dtype)
        columns += shares * circle.wrap(jnp.asarray(couplings.twist))
    return columns
