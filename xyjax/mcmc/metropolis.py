"""Metropolis updates of single sites."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle, noise
from xyjax.fusion import once
from xyjax.mcmc import kernel
from xyjax.mcmc.kernel import Info, Kernel, LocalKernel, State
from xyjax.models.base import Components, Couplings, Model
from xyjax.models.spins import XY, SpinModel

_TARGET_ACCEPTANCE = 0.45
WIDEST_TURN = 4.0


def _accepts(
    model: Model,
    uniform: jax.Array,
    values: jax.Array,
    shift: jax.Array,
    neighbours: Sequence[jax.Array],
    couplings: Couplings,
) -> jax.Array:
    before = model.local_action(values, neighbours, couplings)
    return uniform < jnp.exp(before - model.local_action(values + shift, neighbours, couplings))


@dataclasses.dataclass(frozen=True)
class Metropolis(LocalKernel):
    """Checkerboard Metropolis for any model, with a uniform proposal of the state's width."""

    fixed_width: float | None = None

    def update(
        self,
        uniforms: tuple[jax.Array, jax.Array],
        sites: Components,
        neighbours: Sequence[Components],
        couplings: Couplings,
        width: jax.Array,
    ) -> tuple[Components, jax.Array]:
        shift = (2 * uniforms[0] - 1) * (self.fixed_width or width)
        if isinstance(self.model, XY):
            return _turn_spins(uniforms[1], shift / 2, sites, neighbours, couplings)
        around = [values for (values,) in neighbours]
        accepted = _accepts(self.model, uniforms[1], sites[0], shift, around, couplings)
        shift = once(jnp.where(accepted, shift, 0))
        return self.model.encode(sites[0] + shift), shift != 0


def _turn_spins(
    uniform: jax.Array,
    tangent: jax.Array,
    sites: Components,
    neighbours: Sequence[Components],
    couplings: Couplings,
) -> tuple[Components, jax.Array]:
    """Metropolis on unit vectors, with `tangent` that of half the proposed turn."""
    x, y = sites
    field_x, field_y = kernel.local_field(neighbours)
    along, across = circle.relative_to((x, y), (field_x, field_y))
    gain = 2 * tangent * (across - tangent * along) / (1 + tangent * tangent)
    tangent = once(jnp.where(uniform < jnp.exp(couplings.beta * gain), tangent, 0))
    restore_length = 1.5 - 0.5 * (x * x + y * y)
    return tuple(restore_length * c for c in circle.turn((x, y), tangent)), tangent != 0


@dataclasses.dataclass(frozen=True)
class RandomSiteMetropolis(Kernel):
    """The thesis's sampler: one random site at a time, with a Gaussian proposal.

    A sweep is as many steps as there are sites. The chains of a batch visit the same sites, which
    keeps the update vectorized and leaves them uncorrelated: any order preserves the distribution.
    """

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        model, lattice = self.model.by_colour, self.model.by_colour.lattice
        values = model.decode(kernel.join_colours(state.colours))
        site_key, noise_key = jax.random.split(key)
        sites = jax.random.randint(site_key, (lattice.volume,), 0, lattice.volume)
        first, uniforms = noise.uniform_pair(noise_key, values.shape, values.dtype)
        shifts = noise.to_normal(first) * state.width / 2

        def visit(values: jax.Array, draw: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
            site, around, shift, uniform = draw
            old = values[site]
            accepted = _accepts(model, uniform, old, shift, list(values[around]), couplings)
            return values.at[site].set(old + jnp.where(accepted, shift, 0)), accepted

        draws = (sites, jnp.asarray(lattice.neighbours.T)[sites], shifts, uniforms)
        values, accepted = jax.lax.scan(visit, values, draws)
        colours = kernel.split_colours(lattice, model.encode(values))
        return state._replace(colours=colours), Info(accepted.mean((0, 1), values.dtype))


def tune_width(model: Model, state: State, info: Info, gain: jax.Array) -> State:
    """Moves each chain's width towards the best acceptance. Only warm-up may call this."""
    width = state.width * jnp.exp(gain * (info.acceptance - _TARGET_ACCEPTANCE))
    widest = WIDEST_TURN if isinstance(model, SpinModel) else np.inf
    return state._replace(width=jnp.minimum(width, widest))
