"""The terms that leave each site in a linear field, for which the fastest kernels work."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.errors import RequestError
from xyjax.lattice import Group, Lattice, Pattern
from xyjax.spaces import Components, Space
from xyjax.spaces.base import dot
from xyjax.terms import sums
from xyjax.terms.base import Term, one_site
from xyjax.terms.surroundings import Surroundings


@dataclasses.dataclass(frozen=True)
class _Closed(Term):
    """A term whose closed forms, which kernels use in place of `energy`, must stay true."""

    def __init_subclass__(cls) -> None:
        if cls.__module__ != __name__:
            raise RequestError(
                f"{cls.__name__} would be sampled as {cls.__mro__[1].__name__}: subclass Term."
            )

    @property
    def smoothness(self) -> int:
        return 2


@dataclasses.dataclass(frozen=True)
class Exchange(_Closed):
    """-J s · s' on every bond: -J cos(θ - θ') for angles, and -Jφφ' for a scalar field.

    Args:
        strength: J, of either sign.
    """

    strength: float = 1.0

    is_linear = is_mirror_symmetric = prefers_no_turn = True  # type: ignore[assignment]

    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        return lattice.cell.bond_patterns

    @property
    def is_ferromagnetic(self) -> bool:
        return self.strength > 0

    @property
    def sharpness(self) -> float:
        return abs(self.strength)

    def groups(self, lattice: Lattice) -> tuple[Group, ...]:
        return lattice.bonds

    def lowest(self, space: Space) -> float:
        return -abs(self.strength) if space.is_unit else 0.0

    def energy(self, space: Space, *sites: Components) -> jax.Array:
        first, second = map(space.vectors, sites)
        if not space.is_unit:
            return -self.strength * dot(first, second)
        # 1 - cos Δ is half the squared chord, which keeps its precision at low temperature.
        chord = tuple(map(jnp.subtract if self.strength > 0 else jnp.add, first, second))
        return dot(chord, chord) * (abs(self.strength) / 2)

    def field(self, around: Surroundings, couplings: Any) -> Components:
        parts = [
            [sums.where_present(slot.present, c) for c in around.space.vectors(slot.others[0])]
            for slot in around.slots(around.lattice.bonds_both_ways, 0)
        ]
        return tuple(self.strength * functools.reduce(jnp.add, c) for c in zip(*parts, strict=True))

    def bond_strength(self, group: Group, couplings: Any) -> Any:
        return self.strength

    def twist_response(
        self,
        lattice: Lattice,
        space: Space,
        components: Components,
        couplings: Any,
        direction: np.ndarray,
    ) -> tuple[list[jax.Array], list[jax.Array]]:
        slopes, curvatures = [], []
        for group in lattice.bonds:
            if abs(rate := float(group.positions[1] @ direction)) > 1e-9:
                (x, y), (ahead_x, ahead_y) = sums.read(group, space.vectors(components))
                sine, cosine = x * ahead_y - y * ahead_x, x * ahead_x + y * ahead_y
                slopes.append(sums.where_present(group.present, self.strength * rate * sine))
                curvatures.append(
                    sums.where_present(group.present, self.strength * rate**2 * cosine)
                )
        return slopes, curvatures


@dataclasses.dataclass(frozen=True)
class Zeeman(_Closed):
    """-sₓ on every site, whose coefficient is a field along x."""

    is_linear = is_ferromagnetic = True  # type: ignore[assignment]

    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        return one_site(lattice)

    def energy(self, space: Space, *sites: Components) -> jax.Array:
        return -space.vectors(sites[0])[0]

    def field(self, around: Surroundings, couplings: Any) -> Components:
        return (jnp.ones(()),)


@dataclasses.dataclass(frozen=True)
class Power(_Closed):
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
