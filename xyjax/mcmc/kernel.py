"""The state of a batch of chains, and the two ways in which kernels are put together."""

import abc
import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise
from xyjax.fusion import apart
from xyjax.lattice import Lattice, take_rows
from xyjax.models.base import Components, Couplings, Model
from xyjax.models.measurements import site_sum

# A field split by colour, so that an update computes nothing that it must then mask away.
Colours = tuple[Components, ...]


class State(NamedTuple):
    colours: Colours
    width: jax.Array  # Of each chain's Metropolis proposal, `(batch,)`.


class Info(NamedTuple):
    acceptance: jax.Array  # The fraction of sites that moved, `(batch,)`.


def split_colours(lattice: Lattice, components: Components) -> Colours:
    """The inverse of `join_colours`."""
    ends = np.cumsum([len(sites) for sites in lattice.colours[:-1]])
    return tuple(zip(*(jnp.split(c, ends) for c in components), strict=True))


def join_colours(colours: Colours) -> Components:
    """Colours end to end. All of them make the components of `model.by_colour`."""
    if len(colours) == 1:
        return colours[0]
    return apart(lambda c: tuple(map(jnp.concatenate, zip(*c, strict=True))), colours)


@functools.cache
def _neighbour_tables(lattice: Lattice, colour: int) -> np.ndarray:
    """Where a colour's neighbours lie among the other colours, `(2 * dimensions, sites)`."""
    others = np.concatenate(lattice.colours[:colour] + lattice.colours[colour + 1 :])
    position = np.zeros(lattice.volume, np.int32)
    position[others] = np.arange(len(others))
    return position[lattice.neighbours[:, lattice.colours[colour]]]


def neighbours_of(lattice: Lattice, colours: Colours, colour: int) -> list[Components]:
    """The neighbours of one colour's sites, in the order of `Lattice.neighbours`."""
    others = join_colours(colours[:colour] + colours[colour + 1 :])
    tables = _neighbour_tables(lattice, colour)
    return [tuple(take_rows(component, table) for component in others) for table in tables]


def local_field(neighbours: Sequence[Components]) -> Components:
    """The sum of the neighbours."""
    return tuple(functools.reduce(jnp.add, parts) for parts in zip(*neighbours, strict=True))


def with_colour(colours: Colours, colour: int, sites: Components) -> Colours:
    return (*colours[:colour], sites, *colours[colour + 1 :])


def init_state(model: Model, fields: jax.Array, width: jax.Array | float = 1.0) -> State:
    """Chains at `fields` `(batch, *shape)`."""
    colours = split_colours(model.lattice, model.by_colour.to_components(fields))
    return State(colours, jnp.full(len(fields), width, fields.dtype))


def state_fields(model: Model, state: State) -> jax.Array:
    """The chains' configurations, `(batch, *shape)`."""
    return model.by_colour.to_fields(join_colours(state.colours))


@dataclasses.dataclass(frozen=True)
class Kernel(abc.ABC):
    """An update that leaves the model's distribution invariant."""

    model: Model

    @abc.abstractmethod
    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        """One sweep of every chain."""


@dataclasses.dataclass(frozen=True)
class LocalKernel(Kernel):
    """A reversible single-site update, swept over one colour after another."""

    backwards: bool = False  # The sweep's time reversal takes the colours in the other order.

    @abc.abstractmethod
    def update(
        self,
        uniforms: tuple[jax.Array, jax.Array],
        sites: Components,
        neighbours: Sequence[Components],
        couplings: Couplings,
        width: jax.Array,
    ) -> tuple[Components, jax.Array]:
        """New values for sites that are not neighbours, and which of them moved."""

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        lattice, colours = self.model.lattice, state.colours
        moved = jnp.zeros_like(state.width)
        for colour in range(len(colours))[:: -1 if self.backwards else 1]:
            sites = colours[colour]
            uniforms = noise.uniform_pair(key, sites[0].shape, sites[0].dtype, colour)
            neighbours = neighbours_of(lattice, colours, colour)
            sites, accepted = self.update(uniforms, sites, neighbours, couplings, state.width)
            colours = with_colour(colours, colour, sites)
            moved += site_sum(accepted.astype(moved.dtype))
        return state._replace(colours=colours), Info(moved / lattice.volume)


@dataclasses.dataclass(frozen=True)
class Mix(Kernel):
    """Kernels in turn, each repeated some times. Its `Info` is that of the first."""

    parts: tuple[tuple[Kernel, int], ...]

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        keys = jax.random.split(key, sum(repeats for _, repeats in self.parts))
        infos = []
        for kernel, repeats in self.parts:
            state, info = repeat(kernel, keys[:repeats], state, couplings)
            keys = keys[repeats:]
            infos.append(info)
        return state, infos[0]


def repeat(
    kernel: Kernel, keys: jax.Array, state: State, couplings: Couplings
) -> tuple[State, Info]:
    """One step for each key, and the mean `Info`."""
    if len(keys) == 1:
        return kernel.step(keys[0], state, couplings)
    state, infos = jax.lax.scan(lambda state, key: kernel.step(key, state, couplings), state, keys)
    return state, Info(infos.acceptance.mean(axis=0))
