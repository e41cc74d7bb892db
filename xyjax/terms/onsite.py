"""The terms of one site that leave it in a linear field, for which the fastest kernels work."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from xyjax.errors import RequestError
from xyjax.lattice import Lattice, Pattern
from xyjax.spaces import Components, Space
from xyjax.spaces.base import dot
from xyjax.terms.base import ClosedTerm, one_site
from xyjax.terms.surroundings import Surroundings


@dataclasses.dataclass(frozen=True)
class Zeeman(ClosedTerm):
    """-sₓ on every site, whose coefficient is a field along x."""

    is_linear = is_ferromagnetic = True  # type: ignore[assignment]

    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        return one_site(lattice)

    def energy(self, space: Space, *sites: Components) -> jax.Array:
        return -space.vectors(sites[0])[0]

    def field(self, around: Surroundings, couplings: Any) -> Components:
        return (jnp.ones(()),)


@dataclasses.dataclass(frozen=True)
class Power(ClosedTerm):
    """|s|ⁿ on every site.

    Args:
        exponent: n, which is 2 or 4.
    """

    exponent: int = 2

    is_mirror_symmetric = True  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if self.exponent not in (2, 4):
            raise RequestError("`exponent` must be 2 or 4. Write another power with OnSites.")

    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        return one_site(lattice)

    def energy(self, space: Space, *sites: Components) -> jax.Array:
        vectors = space.vectors(sites[0])
        return dot(vectors, vectors) ** (self.exponent // 2)
