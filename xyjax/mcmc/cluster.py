"""Wolff's single-cluster update, on the Ising spins that a random mirror embeds in a field."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise
from xyjax.fusion import once
from xyjax.lattice import Lattice, tables, take_rows
from xyjax.mcmc.kernel import Info, Kernel, State, join_colours, split_colours
from xyjax.models import Couplings, Model
from xyjax.spaces.base import dot
from xyjax.terms import sums


@dataclasses.dataclass(frozen=True)
class Wolff(Kernel):
    """Mirrors one cluster of each chain.

    Args:
        model: What it samples.
    """

    @classmethod
    def supports(cls, model: Model) -> bool:
        return model.has_local_field and model.all_terms("is_mirror_symmetric")

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        model, lattice, like = self.model, self.model.by_colour.lattice, state.zeros
        components = join_colours(state.colours)
        draw = noise.draws(key, like.shape, like.dtype, len(lattice.bonds))
        normal = model.space.mirror(draw)
        heights = once(dot(components, normal))
        active = []
        for stream, group in enumerate(lattice.bonds):
            strength = sum(
                getattr(couplings, n) * t.bond_strength(group, couplings) for n, t in model.terms
            )
            (here,), (ahead,) = sums.read(group, (heights,))
            cost = sums.where_present(group.present, 2 * strength * here * ahead)
            active.append(
                noise.uniform_pair(key, cost.shape, like.dtype, stream)[0] > jnp.exp(-cost)
            )
        seeds = (draw(0)[0] * lattice.volume).astype(jnp.int32)
        inside = _grow(lattice, jnp.arange(lattice.volume)[:, None, None] == seeds, active)
        mirrored = tuple(
            jnp.where(inside, c - 2 * heights * n, c)
            for c, n in zip(components, normal, strict=True)
        )
        colours = split_colours(lattice, model.space.normalized(mirrored))
        return state._replace(colours=colours), Info(inside.mean((0, 1), like.dtype))


def _grow(lattice: Lattice, inside: jax.Array, active: list[jax.Array]) -> jax.Array:
    """Spreads `inside` `(sites, 1, batch)` over the `active` bonds until no cluster grows."""
    every = jnp.concatenate([bonds.astype(jnp.uint8) for bonds in active])
    # A site's spare slots lead to itself, so whichever bond they read does no harm.
    slots = tables.slots(lattice.bonds_both_ways, 0, lattice.volume) % len(every)
    bonds = [take_rows(every, slot.astype(np.int32)) for slot in slots]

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
