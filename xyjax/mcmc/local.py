"""Kernels that update one site at a time, and so a whole colour at once."""

import abc
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise
from xyjax.lattice import take_rows
from xyjax.mcmc.kernel import Colours, Info, Kernel, Own, State, join_colours
from xyjax.models import Couplings, Model
from xyjax.spaces.base import Components, Draw
from xyjax.terms.sums import site_sum
from xyjax.terms.surroundings import Surroundings


def surroundings(model: Model, colours: Colours, colour: int) -> Surroundings:
    """What the sites of one colour see of the other colours."""
    lattice = model.by_colour.lattice
    own = slice(lattice.colours[colour][0], lattice.colours[colour][-1] + 1)
    others = join_colours(colours[:colour] + colours[colour + 1 :] or colours)

    def read(sites: np.ndarray) -> Components:
        # A placement that is absent may point at this very colour, and is masked.
        rows = np.where(sites < own.start, sites, (sites - (own.stop - own.start)).clip(min=0))
        return tuple(take_rows(component, rows) for component in others)

    zeros = tuple(map(jnp.zeros_like, colours[colour]))
    return Surroundings(lattice, model.space, lambda table: table[own], read, own, zeros)


def with_colour(colours: Colours, colour: int, sites: Components) -> Colours:
    return (*colours[:colour], sites, *colours[colour + 1 :])


@dataclasses.dataclass(frozen=True)
class LocalKernel(Kernel):
    """A reversible single-site update, swept over one colour after another.

    Args:
        model: What it samples.
        backwards: Whether to take the colours in the other order, as the time reversal does.
    """

    backwards: bool = False

    @abc.abstractmethod
    def update(
        self, draw: Draw, sites: Components, around: Surroundings, own: Own, couplings: Couplings
    ) -> tuple[Components, jax.Array]:
        """New values for sites that do not interact, and which of them moved.

        `draw(n)` gives a pair of uniform arrays for each n. Pass `around` to the model's
        `local_field` or `local_action`.
        """

    def in_reverse(self) -> Kernel:
        return dataclasses.replace(self, backwards=not self.backwards)

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        (colours, own), moved = self.ready(state, couplings), state.zeros
        for colour in range(len(colours))[:: -1 if self.backwards else 1]:
            sites, around = colours[colour], surroundings(self.model, colours, colour)
            draw = noise.draws(key, sites[0].shape, sites[0].dtype, colour, len(colours))
            sites, accepted = self.update(draw, sites, around, own, couplings)
            colours = with_colour(colours, colour, sites)
            moved += site_sum(accepted.astype(moved.dtype))
        return state._replace(colours=colours), Info(moved / self.model.lattice.volume)
