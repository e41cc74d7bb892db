"""Terms from users' functions. Each keeps its function's values from when a model takes it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from xyjax.errors import RequestError
from xyjax.lattice import Lattice, Pattern
from xyjax.spaces import Components, Space
from xyjax.terms.base import Term, one_site
from xyjax.terms.periodic import PeriodicEnergy
from xyjax.terms.sampled import SampledEnergy


@dataclasses.dataclass(frozen=True)
class _Own(Term):
    function: Callable[..., jax.Array]

    def _freeze(self, space: Space, name: str) -> Any:
        raise NotImplementedError

    def on(self, space: Space, name: str) -> Term:
        if isinstance(self.function, PeriodicEnergy | SampledEnergy):
            return self
        return dataclasses.replace(self, function=self._freeze(space, name))

    @property
    def _known(self) -> Any:
        """The function, once it is frozen and has been examined."""
        return self.function

    def energy(self, space: Space, *sites: Components) -> jax.Array:
        return self.function(*map(space.decode, sites))

    def lowest(self, space: Space) -> float:
        return self._known.lowest

    smoothness = property(lambda self: self._known.smoothness)  # type: ignore[assignment]
    span = property(lambda self: self._known.span)  # type: ignore[assignment]
    sharpness = property(lambda self: self._known.sharpness)  # type: ignore[assignment]
    rounding = property(lambda self: self._known.rounding)  # type: ignore[assignment]


@dataclasses.dataclass(frozen=True)
class _OfValues(_Own):
    """Its function takes one value for each site: an angle, a number or a unit vector."""

    @property
    def _arity(self) -> int:
        return 1

    def _freeze(self, space: Space, name: str) -> SampledEnergy:
        return SampledEnergy(name, self.function, space, self._arity)

    is_isotropic = property(lambda self: self._known.is_isotropic)  # type: ignore[assignment]
    prefers_no_turn = property(lambda self: self._known.prefers_no_turn)  # type: ignore[assignment]


def _bonds(lattice: Lattice, direction: int | None) -> tuple[Pattern, ...]:
    patterns = lattice.cell.bond_patterns
    if direction is not None and direction not in range(len(patterns)):
        raise RequestError(f"`direction` must be from 0 to {len(patterns) - 1}, not {direction}.")
    return patterns if direction is None else (patterns[direction],)


@dataclasses.dataclass(frozen=True)
class OnSites(_OfValues):
    """An energy on every site.

    Args:
        function: Of the site's value, written with `jax.numpy`.
    """

    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        return one_site(lattice)


@dataclasses.dataclass(frozen=True)
class OnBonds(_OfValues):
    """An energy on every bond, or on those of one direction.

    Args:
        function: Of the values at the bond's start and at its end.
        direction: The number of one of the cell's bonds. On a hypercubic lattice that is an axis.
    """

    direction: int | None = None
    _arity = 2  # type: ignore[assignment]

    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        return _bonds(lattice, self.direction)


@dataclasses.dataclass(frozen=True)
class OnPlaquettes(_OfValues):
    """An energy on every plaquette.

    Args:
        function: Of the values at the corners, in anticlockwise order.
        corners: How many it takes. Plaquettes with another number are left out.
    """

    corners: int = 4
    _arity = property(lambda self: self.corners)  # type: ignore[assignment]

    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        found = tuple(loop for loop in lattice.cell.plaquettes if len(loop) == self.corners)
        if not found:
            raise RequestError(f"This lattice has no plaquette of {self.corners} corners.")
        return found


@dataclasses.dataclass(frozen=True)
class OnPattern(_OfValues):
    """An energy of any few sites, placed once in every cell.

    Args:
        function: Of the values at `sites`, in their order.
        sites: Each as `(its number in the basis, its cell's offset)`.
    """

    sites: Sequence[tuple[int, Sequence[int]]]
    _arity = property(lambda self: len(self.sites))  # type: ignore[assignment]

    def __post_init__(self) -> None:
        object.__setattr__(self, "sites", tuple((n, tuple(offset)) for n, offset in self.sites))

    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        return (lattice.cell.pattern(self.sites),)


@dataclasses.dataclass(frozen=True)
class _OfOneAngle(_Own):
    """One variable can be examined on a fine grid, and a few harmonics summed as a series."""

    def _freeze(self, space: Space, name: str) -> PeriodicEnergy:
        if not space.is_angle:
            raise RequestError(f"`{name}` is a function of an angle, and the sites hold none.")
        return PeriodicEnergy(name, self.function)


@dataclasses.dataclass(frozen=True)
class AngleSite(_OfOneAngle):
    """As `OnSites`, for angles alone, and faster if it is a sum of harmonics.

    Args:
        function: Of θ, elementwise, with the period 2π.
    """

    is_isotropic = property(lambda self: self._known.span == 0)  # type: ignore[assignment]
    prefers_no_turn = is_isotropic  # type: ignore[assignment]

    @property
    def sharpness(self) -> float:
        return self._known.sharpness / 4  # A site has about four bonds, and this only once.

    @property
    def fingerprint(self) -> np.ndarray:
        return np.outer([0, 1], self._known.fingerprint)

    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        return one_site(lattice)


@dataclasses.dataclass(frozen=True)
class AngleBond(_OfOneAngle):
    """As `OnBonds`, for an energy of the difference between two angles.

    Args:
        function: Of θᵢ - θⱼ, with j the bond's end. It is elementwise, with the period 2π.
        direction: As for `OnBonds`.
    """

    direction: int | None = None
    is_isotropic = True  # type: ignore[assignment]

    @property
    def fingerprint(self) -> np.ndarray | None:
        return np.outer([1, 0], self._known.fingerprint) if self.direction is None else None

    @property
    def prefers_no_turn(self) -> bool:
        values = self._known.landmarks
        return self._known.is_even and values.argmin() in (0, len(values) // 2)

    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        return _bonds(lattice, self.direction)

    def energy(self, space: Space, *sites: Components) -> jax.Array:
        return self.function(space.decode(sites[0]) - space.decode(sites[1]))
