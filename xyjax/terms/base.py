"""What every term offers: its sum over the lattice, and its part at each site."""

import abc
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.errors import RequestError
from xyjax.lattice import Group, Lattice, Pattern
from xyjax.spaces import Components, Space
from xyjax.terms import sums
from xyjax.terms.links import Links
from xyjax.terms.surroundings import Surroundings


@dataclasses.dataclass(frozen=True)
class Term(abc.ABC):
    """An energy of a few sites, summed over their placements on the lattice.

    A subclass gives `patterns` and `energy`. The properties promise more, which lets faster
    kernels and more observables run. Each is false until a subclass says otherwise.
    """

    @abc.abstractmethod
    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        """The sites that it spans, as placed in one cell. Each has as many as `energy` takes."""

    @abc.abstractmethod
    def energy(self, space: Space, *sites: Components) -> jax.Array:
        """Elementwise, above `lowest`."""

    def on(self, space: Space, name: str) -> "Term":
        """This term, made ready for a model of `space` that knows it by `name`."""
        return self

    def lowest(self, space: Space) -> float:
        """A constant that `energy` leaves out, so that float32 suffices for the rest."""
        return 0.0

    @property
    def identity(self) -> str:
        """Tells it from other terms in files, which hold no code."""
        return repr(self)

    @property
    def fingerprint(self) -> np.ndarray | None:
        """Its part `(2, 15)` of what files of version 1 knew of a bond and an on-site energy."""
        return None

    @property
    def is_linear(self) -> bool:
        """Whether it is linear in each site's vector. It then has a `field`."""
        return False

    @property
    def exponent(self) -> int | None:
        """n, if it is |s|ⁿ on each site."""
        return None

    @property
    def is_mirror_symmetric(self) -> bool:
        """Whether reflecting all the vectors in any mirror leaves it as it is."""
        return False

    @property
    def is_isotropic(self) -> bool:
        """Whether turning all the spins together leaves it as it is."""
        return self.is_mirror_symmetric

    @property
    def is_ferromagnetic(self) -> bool:
        """Whether it is linear, and lowest where all the vectors are parallel."""
        return False

    @property
    def prefers_no_turn(self) -> bool:
        """Whether it is even in the angles' differences, and lowest where they are 0 or π."""
        return False

    @property
    def smoothness(self) -> int:
        """2 if autodiff gives its curvature, 1 if only its slope, and 0 if neither."""
        return 0

    @property
    def span(self) -> float:
        """Roughly the range of one placement's energy."""
        return 2.0

    @property
    def sharpness(self) -> float:
        """The amplitude of a cosine whose well is about as steep."""
        return self.span / 2

    @property
    def rounding(self) -> float:
        """The error of `energy` in float32, if it is beyond the usual."""
        return 0.0

    @property
    def bond_parameters(self) -> tuple[str, ...]:
        """The entries of the couplings that it reads, beyond the one that multiplies it."""
        return ()

    def links(self, lattice: Lattice) -> Links | None:
        """If it is -J cos(θ - θ' - A) or its like on the bonds, their J and A."""
        return None

    def groups(self, lattice: Lattice) -> tuple[Group, ...]:
        return tuple(map(lattice.place, self.patterns(lattice)))

    def count(self, lattice: Lattice) -> int:
        """Of its placements."""
        if all(lattice.periodic):
            return len(self.patterns(lattice)) * int(np.prod(lattice.shape))
        groups = self.groups(lattice)
        return sum(len(g.numbers) if g.present is None else int(g.present.sum()) for g in groups)

    def densities(
        self, lattice: Lattice, space: Space, components: Components, couplings: Any
    ) -> list[jax.Array]:
        """The energy of each placement, as one array `(placements, 1, batch)` for each group."""
        return [
            sums.where_present(group.present, self.energy(space, *sums.read(group, components)))
            for group in self.groups(lattice)
        ]

    def local(self, around: Surroundings, couplings: Any) -> Callable[[Components], jax.Array]:
        """A function from values of the sites `around` to the energy of all that holds them."""
        groups = self.groups(around.lattice)
        slots = [(r, s) for r in range(len(groups[0].sites)) for s in around.slots(groups, r)]

        def energy(sites: Components) -> jax.Array:
            parts = (
                sums.where_present(present, self.energy(around.space, *rest[:r], sites, *rest[r:]))
                for r, (rest, _, present) in slots
            )
            return functools.reduce(jnp.add, parts) if slots else jnp.zeros_like(sites[0])

        return energy

    def field(self, around: Surroundings, couplings: Any) -> Components:
        """For a linear term, the h for which its energy is -h · s and a constant."""
        raise NotImplementedError

    def twist_response(
        self,
        lattice: Lattice,
        space: Space,
        components: Components,
        couplings: Any,
        direction: np.ndarray,
    ) -> tuple[list[jax.Array], list[jax.Array]]:
        """The first and second derivatives of `densities` in a twist t.

        Each angle gains t times its position along `direction`. A group on which that has no
        effect is left out.
        """
        slopes, curvatures = [], []
        for group in self.groups(lattice):
            if np.ptp(group.positions @ direction) < 1e-9:
                continue
            angles = [space.decode(site) for site in sums.read(group, components)]
            rates = [jnp.full_like(angles[0], rate) for rate in group.positions @ direction]

            def energy(*angles: jax.Array) -> jax.Array:
                return self.energy(space, *map(space.encode, angles))

            def slope(*angles: jax.Array, rates: list[jax.Array] = rates) -> jax.Array:
                return jax.jvp(energy, list(angles), rates)[1]

            first, second = jax.jvp(slope, angles, rates)
            slopes.append(sums.where_present(group.present, first))
            curvatures.append(sums.where_present(group.present, second))
        return slopes, curvatures


@dataclasses.dataclass(frozen=True)
class ClosedTerm(Term):
    """A term whose closed forms, which kernels use in place of `energy`, must stay true."""

    def __init_subclass__(cls) -> None:
        if cls.__mro__[1] is not ClosedTerm:
            raise RequestError(
                f"{cls.__name__} would be sampled as {cls.__mro__[1].__name__}: subclass Term."
            )

    @property
    def smoothness(self) -> int:
        return 2


def one_site(lattice: Lattice) -> tuple[Pattern, ...]:
    """The patterns of a term on every site."""
    origin = (0,) * lattice.dimensions
    return tuple(((number, origin),) for number in range(len(lattice.cell.basis)))
