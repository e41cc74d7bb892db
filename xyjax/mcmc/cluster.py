"""Wolff's single-cluster update, on the Ising spins that a random mirror embeds in a field."""

import dataclasses

import jax
import jax.numpy as jnp

from xyjax import noise
from xyjax.fusion import once
from xyjax.mcmc import flooding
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
        every = [(getattr(couplings, name), term.links(lattice)) for name, term in model.terms]
        active = []
        for stream, group in enumerate(lattice.bonds):
            strength = sum(
                coupling * links.at(group.numbers, couplings, like.dtype)[0]
                for coupling, links in every
                if links
            )
            (here,), (ahead,) = sums.read(group, (heights,))
            cost = sums.where_present(group.present, 2 * strength * here * ahead)
            active.append(
                noise.uniform_pair(key, cost.shape, like.dtype, stream)[0] > jnp.exp(-cost)
            )
        inside = flooding.flood(lattice, (draw(0)[0] * lattice.volume).astype(jnp.int32), active)
        mirrored = tuple(
            jnp.where(inside, c - 2 * heights * n, c)
            for c, n in zip(components, normal, strict=True)
        )
        colours = split_colours(lattice, model.space.normalized(mirrored))
        return state._replace(colours=colours), Info(inside.mean((0, 1), like.dtype))
