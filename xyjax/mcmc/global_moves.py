"""Moves of the whole field, between sectors that local updates cannot connect."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise
from xyjax.fusion import once
from xyjax.mcmc import kernel
from xyjax.mcmc.kernel import Info, Kernel, State
from xyjax.models.base import Couplings


@dataclasses.dataclass(frozen=True)
class Twist(Kernel):
    """Proposes a random rotation, with -1, 0 or +1 more turns round one axis of the torus.

    A ring or a long strip visits several winding numbers at temperatures where no spin can slip.
    """

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        model, lattice = self.model.by_colour, self.model.by_colour.lattice
        shape, dtype = state.width.shape, state.width.dtype
        choice, rotation = noise.uniform_pair(key, shape, dtype, 0)
        uniform, _ = noise.uniform_pair(key, shape, dtype, 1)
        choice = (choice * 3 * lattice.dimensions).astype(jnp.int32)
        turns = jax.nn.one_hot(choice // 3, lattice.dimensions, dtype=dtype, axis=0)
        turns *= choice % 3 - 1
        phases = (lattice.coordinates / lattice.shape).astype(dtype).T[:, :, None, None]
        shift = 2 * np.pi * sum(map(jnp.multiply, phases, turns), rotation)
        old = kernel.join_colours(state.colours)
        new = once(model.encode(model.decode(old) + shift))
        change = model.component_action(new, couplings) - model.component_action(old, couplings)
        accepted = uniform < jnp.exp(-change)
        chosen = tuple(jnp.where(accepted, n, o) for n, o in zip(new, old, strict=True))
        colours = kernel.split_colours(lattice, chosen)
        return state._replace(colours=colours), Info(accepted.astype(dtype))


@dataclasses.dataclass(frozen=True)
class SignFlip(Kernel):
    """Takes φ to -φ half the time, so that a chain in the broken phase visits both peaks."""

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        flipped = noise.uniform_pair(key, state.width.shape, state.width.dtype)[0] < 0.5
        colours = jax.tree.map(lambda values: jnp.where(flipped, -values, values), state.colours)
        return state._replace(colours=colours), Info(flipped.astype(state.width.dtype))
