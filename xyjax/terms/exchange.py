"""The exchange between neighbours, which leaves each site in a linear field."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.errors import RequestError
from xyjax.lattice import Group, Lattice, Pattern, tables
from xyjax.lattice.graphs import Numbers
from xyjax.spaces import Components, Space
from xyjax.spaces.base import dot
from xyjax.terms import sums
from xyjax.terms.base import ClosedTerm, Term
from xyjax.terms.disorder import CHOICE, Disorder
from xyjax.terms.links import Links, apply, compact
from xyjax.terms.surroundings import Surroundings

_MOST_UNROLLED = 18  # Bonds at one site. More are read as one array, so that compiling stays quick.
_links = functools.lru_cache(maxsize=16)(Links)


@dataclasses.dataclass(frozen=True)
class Exchange(ClosedTerm):
    """-J s · s' on every bond: -J cos(θ - θ' - A) for angles, and -Jφφ' for a scalar field.

    Args:
        strength: J, of either sign: one number, or a list with one for each of the cell's bonds.
            On a graph it may be an array of J exp(iA), with one for each bond.
        flux: Quanta per plaquette, as a phase A = 2π f y on the bonds along the first axis.
        twisted: Whether the bonds across the first axis's boundary have the phase `twist`, which is
            then a parameter of the model.
        disorder: Random changes to the bonds.
        planar: Whether the spins are angles. A model fills this in.
    """

    strength: float | Sequence[float] | np.ndarray | Numbers = 1.0
    flux: float = 0.0
    twisted: bool = False
    disorder: Disorder | None = None
    planar: bool = False

    is_linear = is_isotropic = True  # type: ignore[assignment]

    def __post_init__(self) -> None:
        if isinstance(self.strength, Numbers):
            return
        values = np.array(self.strength, complex if np.iscomplexobj(self.strength) else float)
        if values.ndim > 1 or not np.isfinite(values + self.flux).all() or not values.any():
            raise RequestError("`coupling` and `flux` must be finite, and some bond not zero.")
        if (values == values.flat[0].real).all():
            object.__setattr__(self, "strength", float(values.flat[0].real))
        else:
            is_table = isinstance(self.strength, np.ndarray)
            kept = Numbers(values.astype(complex)) if is_table else tuple(values.tolist())
            object.__setattr__(self, "strength", kept)

    def on(self, space: Space, name: str) -> Term:
        return dataclasses.replace(self, planar=space.is_angle)

    def patterns(self, lattice: Lattice) -> tuple[Pattern, ...]:
        self.links(lattice)  # This refuses a lattice that it does not fit.
        return lattice.cell.bond_patterns

    def groups(self, lattice: Lattice) -> tuple[Group, ...]:
        return lattice.bonds

    def links(self, lattice: Lattice) -> Links:
        fields: Any = (self.strength, self.flux, self.twisted, self.disorder, self.planar)
        return _links(lattice.in_rows, *fields)

    @property
    def bond_parameters(self) -> tuple[str, ...]:
        return ("twist",) * self.twisted + CHOICE * bool(self.disorder)

    @property
    def _strengths(self) -> np.ndarray:
        return np.asarray(getattr(self.strength, "values", self.strength))

    @property
    def _is_uniform(self) -> bool:
        return isinstance(self.strength, float) and not (self.flux or self.bond_parameters)

    @property
    def is_ferromagnetic(self) -> bool:
        is_positive = (np.abs(self._strengths) == self._strengths).all()
        keeps_signs = self.disorder is None or self.disorder.has_vacancies
        return bool(is_positive) and keeps_signs and not (self.flux or self.twisted)

    @property
    def is_mirror_symmetric(self) -> bool:
        has_phases = self.flux or self.twisted or (self.disorder and self.disorder.has_phases)
        is_real = np.abs(self._strengths.imag).max() < 1e-6 * np.abs(self._strengths).max()
        return not self.planar or (bool(is_real) and not has_phases)

    @property
    def prefers_no_turn(self) -> bool:
        return self.is_mirror_symmetric

    @property
    def sharpness(self) -> float:
        return float(np.abs(self._strengths).mean())

    @property
    def span(self) -> float:
        return 2 * self.sharpness

    def lowest(self, space: Space) -> float:
        return -self.sharpness if space.is_unit else 0.0

    def energy(self, space: Space, *sites: Components) -> jax.Array:
        """Where the bonds differ, this is of a typical one, and serves only to guess an order."""
        first, second = map(space.vectors, sites)
        sign = -1 if self._strengths.real.sum() < 0 else 1
        if not space.is_unit:
            return -sign * self.sharpness * dot(first, second)
        # 1 - cos Δ is half the squared chord, which keeps its precision at low temperature.
        chord = tuple(map(jnp.subtract if sign > 0 else jnp.add, first, second))
        return dot(chord, chord) * (self.sharpness / 2)

    def densities(
        self, lattice: Lattice, space: Space, components: Components, couplings: Any
    ) -> list[jax.Array]:
        if self._is_uniform:
            return super().densities(lattice, space, components, couplings)
        links, vectors = self.links(lattice), space.vectors(components)
        return [
            sums.where_present(
                g.present, -dot(*links.across(g, vectors, couplings)) - self.lowest(space)
            )
            for g in lattice.bonds
        ]

    def local(self, around: Surroundings, couplings: Any) -> Callable[[Components], jax.Array]:
        field = self.field(around, couplings)
        return lambda sites: -dot(around.space.vectors(sites), field)

    def field(self, around: Surroundings, couplings: Any) -> Components:
        lattice, dtype = around.lattice, around.zeros[0].dtype
        links, groups = self.links(lattice), lattice.bonds_both_ways
        ends, numbers = (
            np.concatenate(p) for p in zip(*((g.sites[1], g.numbers) for g in groups), strict=True)
        )
        senses = np.repeat([1.0, -1.0], len(ends) // 2)  # Backwards, a link has the opposite phase.

        def pull(placements: np.ndarray, select: Callable[[np.ndarray], Any]) -> Components:
            vectors = around.space.vectors(around.read(select(ends[placements])))
            if not self._is_uniform:
                real, *imaginary = links.at(select(numbers[placements]), couplings, dtype)
                sense = compact(select(senses[placements]), dtype)
                vectors = apply((real, *(sense * part for part in imaginary)), vectors)
            is_full = (placements[..., around.candidates] >= 0).all()
            present = None if is_full else select(placements >= 0)
            return tuple(sums.where_present(present, part) for part in vectors)

        slots = tables.slots(groups, 0, lattice.volume)
        slots = slots[: max(1, (slots[:, around.candidates] >= 0).any(axis=1).sum())]
        if len(slots) <= _MOST_UNROLLED:
            parts = zip(*(pull(placements, around.select) for placements in slots), strict=True)
            total = tuple(functools.reduce(jnp.add, part) for part in parts)
        else:
            stacked = pull(slots, lambda table: around.select(table.T).ravel())
            total = tuple(p.reshape(-1, len(slots), *p.shape[1:]).sum(axis=1) for p in stacked)
        return apply((self.strength,), total) if self._is_uniform else total

    def twist_response(
        self,
        lattice: Lattice,
        space: Space,
        components: Components,
        couplings: Any,
        direction: np.ndarray,
    ) -> tuple[list[jax.Array], list[jax.Array]]:
        slopes, curvatures, links = [], [], self.links(lattice)
        for group in lattice.bonds:
            if abs(rate := float(group.positions[1] @ direction)) > 1e-9:
                (x, y), (ahead_x, ahead_y) = links.across(
                    group, space.vectors(components), couplings
                )
                sine, cosine = x * ahead_y - y * ahead_x, x * ahead_x + y * ahead_y
                slopes.append(sums.where_present(group.present, rate * sine))
                curvatures.append(sums.where_present(group.present, rate**2 * cosine))
        return slopes, curvatures
