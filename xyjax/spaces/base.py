"""What every space offers: its encoding, its prior, its proposal, and its law in a linear field."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# A field in the form that its space computes with: arrays of shape `(sites, 1, batch)`.
Components = tuple[jax.Array, ...]
# Gives a pair of independent uniform arrays, of the components' shape, for each of 0, 1, 2, ...
Draw = Callable[[int], tuple[jax.Array, jax.Array]]


class LocalField(NamedTuple):
    """A site's action, -scale (vector · s) + quadratic |s|² + quartic |s|⁴, given all others."""

    vector: Components
    scale: Any
    quadratic: Any = 0.0
    quartic: Any = 0.0


def dot(first: Components, second: Components) -> jax.Array:
    return functools.reduce(jnp.add, map(jnp.multiply, first, second))


@dataclasses.dataclass(frozen=True)
class Space(abc.ABC):
    """The values of one site. Kernels and flows ask it for the properties below."""

    shape: ClassVar[tuple[int, ...]] = ()  # Of one value, as users see it.
    is_angle: ClassVar[bool] = False  # Its values are any angles, in radians.
    is_real: ClassVar[bool] = False  # Its values are any real numbers.
    is_unit: ClassVar[bool] = True  # Its `vectors` have length one.
    is_continuous: ClassVar[bool] = True
    holds_vectors: ClassVar[bool] = True  # Its components are its `vectors`.
    has_heat_bath: ClassVar[bool] = False
    widest_step: ClassVar[float] = np.inf

    def encode(self, values: jax.Array) -> Components:
        """From values `(sites, 1, batch, *shape)`."""
        return (values,)

    def decode(self, components: Components) -> jax.Array:
        return components[0]

    def vectors(self, components: Components) -> Components:
        """Cartesian components, whose sum over sites is the magnetization."""
        return components

    @property
    def states(self) -> float:
        """How many values a site can take."""
        return np.inf

    def contains(self, values: np.ndarray) -> bool:
        """Whether all of some finite values `(..., *shape)` are of this space."""
        return True

    def at_angles(self, angles: np.ndarray) -> np.ndarray:
        """The values `(..., *shape)` nearest to unit vectors at these angles in the xy plane."""
        return angles if self.is_angle else np.where(np.cos(angles) < 0, -1.0, 1.0)

    @property
    @abc.abstractmethod
    def landmarks(self) -> np.ndarray:
        """A few values `(count, *shape)` from which to build ordered states.

        The first lies along +x, and the one halfway through the list is opposite to it.
        """

    @property
    @abc.abstractmethod
    def log_measure(self) -> float:
        """ln Z of one site under the prior."""

    @abc.abstractmethod
    def sample_prior(self, draw: Draw) -> jax.Array:
        """Values that are uniform in a compact space, and otherwise have the density exp(-|s|²)."""

    @abc.abstractmethod
    def propose(self, draw: Draw, sites: Components, step_size: Any) -> Components:
        """A symmetric random move, for `move`. It must leave `draw(0)[1]` unused."""

    @abc.abstractmethod
    def move(self, sites: Components, move: Components) -> Components:
        """The sites after a move. A move of zeros leaves them as they are."""

    def gain(self, sites: Components, move: Components, field: Components) -> jax.Array:
        """How much a move adds to the dot product of the sites' vectors with `field`."""
        old, new = self.vectors(sites), self.vectors(self.move(sites, move))
        return dot(tuple(map(jnp.subtract, new, old)), field)

    def move_by(self, amount: jax.Array) -> Components:
        """For angles and real numbers: the move that adds `amount` to a value."""
        return (amount,)

    def shift(self, sites: Components, amount: jax.Array) -> Components:
        """For angles and real numbers: the sites with `amount` added to their values."""
        return self.encode(self.decode(sites) + amount)

    def heat_bath(
        self, draw: Draw, sites: Components, field: LocalField
    ) -> tuple[Components, jax.Array]:
        """New sites from near their conditional law, kept or not so as to be exact, and which."""
        raise NotImplementedError

    def mirror(self, draw: Draw) -> Components:
        """The unit normal of a random reflection of `vectors` that maps the space to itself.

        It must leave `draw(0)[0]` unused, and may take `draw(1)`.
        """
        return (jnp.ones_like(draw(0)[0]),)

    def normalized(self, vectors: Components) -> Components:
        """The nearest vectors of the space, so that rounding cannot build up."""
        return vectors
