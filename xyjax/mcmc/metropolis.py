"""Metropolis updates of single sites."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp

from xyjax import noise
from xyjax.fusion import once
from xyjax.lattice import take_rows
from xyjax.mcmc.kernel import Info, Kernel, Own, State, join_colours, split_colours
from xyjax.mcmc.local import LocalKernel
from xyjax.models import Couplings, Model
from xyjax.spaces.base import Components, Draw, dot
from xyjax.terms.surroundings import Surroundings

_TARGET_ACCEPTANCE = 0.45


def _potential(sites: Components, quadratic: jax.Array, quartic: jax.Array) -> jax.Array:
    squared = dot(sites, sites)
    return squared * (quadratic + quartic * squared)


def _try_move(
    model: Model,
    uniform: jax.Array,
    sites: Components,
    move: Components,
    around: Surroundings,
    couplings: Couplings,
) -> tuple[Components, jax.Array]:
    """The Metropolis test: the sites after it, and which of them moved."""
    space = model.space
    if model.has_local_field:
        field, scale, *powers = model.local_field(around, couplings)
        gain = scale * space.gain(sites, move, field)
        if not space.is_unit:
            gain += _potential(sites, *powers) - _potential(space.move(sites, move), *powers)
    else:
        action = model.local_action(around, couplings)
        gain = action(sites) - action(space.move(sites, move))
    # The move carries the decision, so that XLA computes it once.
    move = once(tuple(jnp.where(uniform < jnp.exp(gain), part, 0) for part in move))
    return space.move(sites, move), move[0] != 0


@dataclasses.dataclass(frozen=True)
class _Tuned(Kernel):
    """A kernel with a `step_size` for each chain, which warm-up tunes."""

    def init(self, state: State, couplings: Couplings) -> Own:
        if not self.model.space.is_continuous:
            return {}
        step_size = jnp.minimum(self.model.step_size(couplings), self.model.space.widest_step)
        return {"step_size": state.zeros + step_size.astype(state.zeros.dtype)}

    def adapt(self, own: Own, info: Info, gain: jax.Array) -> Own:
        factor = jnp.exp(gain * (info.acceptance - _TARGET_ACCEPTANCE))
        return {
            name: jnp.minimum(v * factor, self.model.space.widest_step) for name, v in own.items()
        }


@dataclasses.dataclass(frozen=True)
class Metropolis(LocalKernel, _Tuned):
    """Checkerboard Metropolis for any model, with its space's proposal.

    Args:
        model: What it samples.
        backwards: As for `LocalKernel`.
        step_size: The proposal's reach. By default each chain's is tuned in warm-up.
    """

    step_size: float | None = None

    def init(self, state: State, couplings: Couplings) -> Own:
        return super().init(state, couplings) if self.step_size is None else {}

    def update(
        self, draw: Draw, sites: Components, around: Surroundings, own: Own, couplings: Couplings
    ) -> tuple[Components, jax.Array]:
        move = self.model.space.propose(draw, sites, own.get("step_size", self.step_size))
        return _try_move(self.model, draw(0)[1], sites, move, around, couplings)


@dataclasses.dataclass(frozen=True)
class RandomSiteMetropolis(_Tuned):
    """The thesis's sampler: one random site at a time, with a Gaussian proposal.

    A sweep is as many steps as there are sites. The chains of a batch visit the same sites, which
    keeps the update vectorized and leaves them uncorrelated: any order preserves the distribution.

    Args:
        model: What it samples.
    """

    @classmethod
    def supports(cls, model: Model) -> bool:
        return model.space.is_continuous and model.space.shape == ()

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        model, lattice, space = self.model.by_colour, self.model.by_colour.lattice, self.model.space
        components = join_colours(state.colours)
        site_key, noise_key = jax.random.split(key)
        visits = jax.random.randint(site_key, (lattice.volume, 1), 0, lattice.volume)
        first, uniforms = noise.uniform_pair(noise_key, components[0].shape, components[0].dtype)
        shifts = noise.to_normal(first) * self.ready(state, couplings).own["step_size"] / 2

        def visit(components: Components, draw: Any) -> tuple[Components, jax.Array]:
            site, move, uniform = draw

            def read(sites: jax.Array) -> Components:
                return tuple(take_rows(part, sites) for part in components)

            def select(table: Any) -> jax.Array:
                return take_rows(jnp.asarray(table), site)

            # Read apart, or XLA would copy the whole field to update it while reading it.
            old = once(read(site))
            around = Surroundings(
                lattice, space, select, read, slice(None), tuple(0 * c for c in old)
            )
            new, accepted = _try_move(model, uniform, old, move, around, couplings)
            put = functools.partial(
                jax.lax.dynamic_update_slice_in_dim,
                start_index=site[0],
                axis=0,
                allow_negative_indices=False,
            )
            return tuple(map(put, components, new)), accepted

        draws = (visits, space.move_by(shifts[:, None]), uniforms)
        components, accepted = jax.lax.scan(visit, components, draws)
        colours = split_colours(lattice, components)
        return state._replace(colours=colours), Info(accepted.mean((0, 1, 2), uniforms.dtype))
