"""Wolff's single-cluster update, on the Ising spins embedded in XY spins or in φ."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle, noise
from xyjax.fusion import once
from xyjax.lattice import Lattice, take_rows
from xyjax.mcmc import kernel
from xyjax.mcmc.kernel import Info, Kernel, State
from xyjax.models.base import Couplings
from xyjax.models.measurements import forward_neighbours
from xyjax.models.spins import XY


@dataclasses.dataclass(frozen=True)
class Wolff(Kernel):
    """Mirrors one cluster of each chain."""

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        lattice, dtype = self.model.by_colour.lattice, state.width.dtype
        components = kernel.join_colours(state.colours)
        start, angle = noise.uniform_pair(key, state.width.shape, dtype, lattice.dimensions)
        is_xy = isinstance(self.model, XY)
        normal = circle.cos_sin(np.pi * angle) if is_xy else (jnp.ones_like(angle),)
        strength = couplings.beta if is_xy else couplings.hopping
        heights = once(jnp.asarray(sum(c * n for c, n in zip(components, normal, strict=True))))
        bonds = [
            noise.uniform_pair(key, heights.shape, dtype, axis)[0]
            > jnp.exp(-2 * strength * heights * ahead)
            for axis, (ahead,) in enumerate(forward_neighbours(lattice, (heights,)))
        ]
        seeds = (start * lattice.volume).astype(jnp.int32)
        inside = _grow(lattice, jnp.arange(lattice.volume)[:, None, None] == seeds, bonds)
        mirrored = tuple(
            jnp.where(inside, c - 2 * heights * n, c)
            for c, n in zip(components, normal, strict=True)
        )
        if is_xy:
            mirrored, _ = circle.direction(*mirrored)
        colours = kernel.split_colours(lattice, mirrored)
        return state._replace(colours=colours), Info(inside.mean((0, 1), dtype))


def _grow(lattice: Lattice, inside: jax.Array, forward_bonds: list[jax.Array]) -> jax.Array:
    """Spreads `inside` `(sites, 1, batch)` over the bonds until no chain's cluster grows."""
    behind = lattice.neighbours[lattice.dimensions :]
    backward = [take_rows(b, table) for b, table in zip(forward_bonds, behind, strict=True)]
    bonds = [b.astype(jnp.uint8) for b in (*forward_bonds, *backward)]

    def spread(inside: jax.Array) -> jax.Array:
        reached = inside
        for bond, table in zip(bonds, lattice.neighbours, strict=True):
            reached |= bond & take_rows(inside, table)
        return reached

    def advance(pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        # Testing for the end costs more than a step, so take several between tests.
        before = jax.lax.fori_loop(0, 7, lambda _, inside: spread(inside), pair[1])
        return before, spread(before)

    first = inside.astype(jnp.uint8)
    grown = jax.lax.while_loop(
        lambda pair: jnp.max(pair[0] ^ pair[1]) > 0, advance, (first * 0, first)
    )
    return grown[1] > 0
