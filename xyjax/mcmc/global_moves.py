"""Moves of the whole field, between sectors that local updates cannot connect."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise
from xyjax.fusion import once
from xyjax.mcmc.kernel import Info, Kernel, State, join_colours, split_colours
from xyjax.models import Couplings, Model
from xyjax.spaces.base import Components, dot


def _decide(
    model: Model, uniform: jax.Array, old: Components, new: Components, couplings: Couplings
) -> tuple[tuple[Components, ...], Info]:
    """The Metropolis test between whole fields of `model.by_colour`."""
    action = model.by_colour.component_action
    accepted = uniform < jnp.exp(action(old, couplings) - action(new, couplings))
    chosen = tuple(jnp.where(accepted, n, o) for n, o in zip(new, old, strict=True))
    return split_colours(model.lattice, chosen), Info(accepted.astype(uniform.dtype))


@dataclasses.dataclass(frozen=True)
class Twist(Kernel):
    """Proposes a random rotation, with -1, 0 or +1 more turns round one axis of the torus.

    A ring or a long strip visits several winding numbers at temperatures where no spin can slip.

    Args:
        model: What it samples.
    """

    @classmethod
    def supports(cls, model: Model) -> bool:
        return model.space.is_angle and model.space.is_continuous

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        lattice, dtype = self.model.by_colour.lattice, state.zeros.dtype
        draw = noise.draws(key, state.zeros.shape, dtype)
        choice, rotation = draw(0)
        choice = (choice * 3 * lattice.dimensions).astype(jnp.int32)
        turns = jax.nn.one_hot(choice // 3, lattice.dimensions, dtype=dtype, axis=0)
        turns *= choice % 3 - 1
        phases = lattice.turns.astype(dtype).T[:, :, None, None]
        shift = sum(map(jnp.multiply, phases, once(turns)), once(2 * np.pi * rotation))
        old = join_colours(state.colours)
        new = once(self.model.space.shift(old, shift))
        colours, info = _decide(self.model, draw(1)[0], old, new, couplings)
        return state._replace(colours=colours), info


@dataclasses.dataclass(frozen=True)
class Reflection(Kernel):
    """Proposes a random mirror half the time, such as φ → -φ, so that a chain visits every peak.

    Args:
        model: What it samples.
    """

    @classmethod
    def supports(cls, model: Model) -> bool:
        return model.space.holds_vectors and not Twist.supports(model)

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        space, draw = self.model.space, noise.draws(key, state.zeros.shape, state.zeros.dtype)
        normal = once(tuple(jnp.where(draw(0)[0] < 0.5, part, 0) for part in space.mirror(draw)))
        flipped = tuple(
            space.normalized(
                tuple(c - 2 * dot(sites, normal) * n for c, n in zip(sites, normal, strict=True))
            )
            for sites in state.colours
        )
        if self.model.all_terms("is_mirror_symmetric"):
            return state._replace(colours=flipped), Info(state.zeros + 1)
        old, new = join_colours(state.colours), join_colours(flipped)
        colours, info = _decide(self.model, draw(2)[0], old, new, couplings)
        return state._replace(colours=colours), info
