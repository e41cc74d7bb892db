"""The vortices of planar spins in two dimensions."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle
from xyjax.fusion import once
from xyjax.lattice import Lattice, Pattern, take_rows
from xyjax.models import Couplings, Model
from xyjax.observables.base import Arrays, Column, Measured, Probe
from xyjax.spaces import Components
from xyjax.terms import sums


def circulations(lattice: Lattice, on_bonds: list[jax.Array]) -> list[jax.Array]:
    """The sum round each plaquette of a quantity on the bonds that changes sign with their sense.

    Both lists have one array `(placements, 1, batch)` for each of the cell's bonds or plaquettes.
    """

    def round_one(loop: Pattern) -> jax.Array:
        group, parts = lattice.place(loop), []
        for corner in range(len(loop)):
            for sign, ends in ((1, (corner - 1, corner)), (-1, (corner, corner - 1))):
                edge = lattice.cell.pattern([loop[end] for end in ends])
                if edge in lattice.cell.bond_patterns:
                    bond = lattice.cell.bond_patterns.index(edge)
                    rows = np.searchsorted(lattice.bonds[bond].sites[0], group.sites[ends[0]])
                    is_own = (rows == np.arange(len(rows))).all()
                    values = on_bonds[bond] if is_own else take_rows(on_bonds[bond], rows)
                    parts.append(sign * values)
        return sums.where_present(group.present, functools.reduce(jnp.add, parts))

    return [round_one(loop) for loop in lattice.cell.plaquettes]


def charges(model: Model, components: Components, couplings: Couplings) -> list[jax.Array]:
    """The turns that θⱼ - θᵢ + A makes round each plaquette, which no gauge changes.

    That is the winding less the flux.
    """
    links, vectors = model.links, model.space.vectors(components)
    assert links is not None

    def turns(here: Any, ahead: Any) -> jax.Array:
        return circle.arctan2(*circle.relative_to(here, ahead)[::-1]) / (2 * np.pi)

    on_bonds = [turns(*links.across(group, vectors, couplings)) for group in model.lattice.bonds]
    return circulations(model.lattice, once(on_bonds))


def windings(model: Model, components: Components, couplings: Couplings) -> list[jax.Array]:
    """A whole number for each plaquette, as one array `(cells, 1, batch)` for each of the cell's.

    Where bonds have phases or signs, it counts against the plaquette's flux, taken in (-½, ½].

    Args:
        model: Of angles, on a lattice in the plane.
        components: From `model.to_components`.
        couplings: Of the batch.
    """
    if model.links and not all(
        t.is_ferromagnetic for _, t in model.terms if t.links(model.lattice)
    ):
        # A charge is a whole number less the flux. The margin settles a flux of one half.
        return [jnp.floor(q + 0.501) for q in charges(model, components, couplings)]

    def half_turns(here: Components, ahead: Components) -> jax.Array:
        # A loop winds once if it crosses the x axis twice in the same sense.
        crosses = (here[1] > 0) != (ahead[1] > 0)
        anticlockwise = here[0] * ahead[1] > here[1] * ahead[0]
        return jnp.where(crosses, anticlockwise.astype(ahead[0].dtype) - 0.5, 0)

    vectors = model.space.vectors(components)
    on_bonds = [half_turns(*sums.read(group, vectors)) for group in model.lattice.bonds]
    return circulations(model.lattice, once(on_bonds))


def has_vortices(model: Model) -> bool:
    lattice = model.lattice
    return Vortices().supports(model) and lattice.dimensions == 2 and bool(lattice.cell.plaquettes)


@dataclasses.dataclass(frozen=True)
class Vortices(Probe):
    """Off the plane it gives no column, and its stored values are NaN."""

    shown = {"vortex_density": Column("vortex density")}  # noqa: RUF012

    def supports(self, model: Model) -> bool:
        # Fewer states are often opposite, and a missing bond leaves no plaquette.
        links, is_planar = model.links, model.space.is_angle and model.space.states > 4
        has_holes = links is not None and (links.has_vacancies or not links.fixed.all())
        return model.is_magnetic and is_planar and not has_holes

    def measure(
        self, model: Model, components: Components, couplings: Couplings, earlier: Measured
    ) -> Measured:
        if not has_vortices(model):
            return {}
        positive = (jnp.maximum(turns, 0) for turns in windings(model, components, couplings))
        return {"vortex_density": sums.total(positive) / model.lattice.volume}

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        return {"vortex_density": means["vortex_density"]} if has_vortices(model) else {}

    def sample_names(self, model: Model) -> tuple[str, ...]:
        return ("vortex_density",)

    def sample_values(self, model: Model, measured: Arrays, rows: Arrays) -> dict[str, np.ndarray]:
        return {"vortex_density": measured.get("vortex_density", np.nan * measured["excitation"])}

    def rare_events(self, model: Model) -> dict[str, float]:
        return {"vortex_density": 1 / model.lattice.volume} if has_vortices(model) else {}
