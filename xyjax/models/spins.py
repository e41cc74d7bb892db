"""Spins at a temperature: what all their models share, and users' own."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xyjax.errors import RequestError
from xyjax.models.base import Model, Parameters
from xyjax.models.couplings import couplings_type
from xyjax.models.ensembles import Ensembles
from xyjax.models.geometry import Boundary, Size, make_lattice
from xyjax.spaces import Circle
from xyjax.terms import AngleBond, AngleSite, OnPlaquettes, Term, Zeeman

# Past these, float32 no longer resolves thermal motion, or J/T.
TEMPERATURE_LIMITS = (1e-4, 1e6)
SpinCouplings = couplings_type("beta")  # J/T, for a model with no other coupling.


@dataclasses.dataclass(frozen=True)
class SpinModel(Model):
    """A model with the action H/T, where H = J × (the terms named `beta`) + Σ coefficient × term.

    Its parameters are `temperature`, `coupling` for J, and a coefficient for each other name.

    Args:
        lattice: Where the sites lie.
        space: What each holds.
        terms: As for `Model`.
        name: For titles and files.
    """

    is_thermal = is_magnetic = True

    @property
    def linear_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("beta", *super().linear_names)))

    @property
    def _linear_defaults(self) -> dict[str, float | None]:
        return {"temperature": None, "coupling": 1.0, **dict.fromkeys(self.linear_names[1:], 1.0)}

    def labels(self, parameters: Parameters) -> tuple[str, ...]:
        return tuple(name for name in parameters if name != "coupling")

    def _linear_couplings(self, parameters: Parameters) -> list[np.ndarray]:
        temperature, coupling = parameters["temperature"], parameters["coupling"]
        for argument, values in (("temperatures", temperature), ("coupling", coupling)):
            for value in values[~(np.isfinite(values) & (values > 0))]:
                raise RequestError(f"`{argument}` must be positive and finite, not {value:g}.")
        if np.ptp(coupling):
            raise RequestError("`coupling` must be one number.")
        low, high = TEMPERATURE_LIMITS
        ratio = temperature / coupling
        for value in ratio[(ratio < low) | (ratio > high)]:
            raise RequestError(f"`temperatures`: T/J = {value:g} is outside {low:g} to {high:g}.")
        others = {name: parameters[name] / temperature for name in self.linear_names[1:]}
        for name in (name for name, values in others.items() if (np.abs(values) > 1 / low).any()):
            raise RequestError(f"`{name}` over the temperature must be below {1 / low:g}.")
        return [coupling / temperature, *others.values()]

    @property
    def ground_energy(self) -> float:
        """The H/J per site from which the measurement `excitation` counts, if J is all there is."""
        return self.floors["beta"]

    @property
    def has_one_phase(self) -> bool:
        lattice, states = self.lattice, self.space.states
        if not self.has_local_field or self.is_frustrated:
            return False
        # A field competes with any order but a ferromagnet's, and with a twist.
        if not (self.all_terms("is_ferromagnetic") or (self.links and len(self.terms) == 1)):
            return False
        if self.space.is_continuous or self.links is None:
            return True
        # Discrete spins freeze behind weak bonds, and three states order abruptly. On a strip only
        # clusters, which a field forbids, bring in rare walls, and not even they bring windings.
        is_abrupt = states == 3 and lattice.dimensions > 2
        misses_walls = lattice.is_thin and (states > 2 or len(self.terms) > 1)
        return self.links.is_even and not (is_abrupt or misses_walls)

    @property
    def needs_tempering(self) -> bool:
        return self.has_local_field and not self.has_one_phase

    @property
    def winding_axes(self) -> tuple[int, ...]:
        is_planar = self.space.is_angle and self.space.is_continuous and self.is_isotropic
        if not is_planar or self.is_disordered:
            return ()
        # A turn costs 2π² βV/L², so it matters along a long axis. But a bond that prefers a turn
        # can bring two windings close in energy on any lattice.
        if self.all_terms("prefers_no_turn") or self.is_frustrated:
            return self.lattice.long_axes
        return tuple(np.flatnonzero(self.lattice.periodic).tolist())


def with_field(field: ArrayLike | None) -> tuple[dict[str, Term], dict[str, Any]]:
    """The term and the parameter of a field, if there is one."""
    return ({}, {}) if field is None else ({"field": Zeeman()}, {"field": field})


def spins(
    size: Size,
    temperatures: ArrayLike,
    *,
    bond: Callable[..., Any] | None = None,
    onsite: Callable[..., Any] | None = None,
    plaquette: Callable[..., Any] | None = None,
    terms: Mapping[str, Term] | None = None,
    coefficients: Mapping[str, ArrayLike] | None = None,
    field: ArrayLike | None = None,
    dimensions: int | None = None,
    lattice: str = "square",
    boundary: Boundary = "periodic",
) -> Ensembles:
    """Planar spins with your own Hamiltonian: the sum of all that is given.

    Write functions with `jax.numpy`. Each is kept at the values that it has now.

    Args:
        size: One side, all the sides, or a `Lattice`.
        temperatures: One, or one for each row.
        bond: The energy of each bond, from θᵢ - θⱼ, where j is a forward neighbour of i.
        onsite: The energy of each site, from its angle.
        plaquette: The energy of each square, from its four angles in order round it.
        terms: More terms by name, such as `{"nematic": AngleBond(function)}`.
        coefficients: Of the `terms`, each one number or one for each row. The default is 1.
        field: The h of -h Σ cos θᵢ, as one number or one for each row.
        dimensions: For a `size` of one side. The default is 2.
        lattice: As for `xy`.
        boundary: As for `xy`.
    """
    kinds = {
        "bond": (AngleBond, bond),
        "onsite": (AngleSite, onsite),
        "plaquette": (OnPlaquettes, plaquette),
    }
    fixed = [kind(f).on(Circle(), name) for name, (kind, f) in kinds.items() if f is not None]
    field_term, parameters = with_field(field)
    for name in {"beta", "temperature", "coupling", "twist", *field_term} & {*(terms or {})}:
        raise RequestError(f"`terms` cannot use the name {name}.")
    if not (fixed or terms or field_term):
        raise RequestError("Give a `bond`, or some other term.")
    every = {"beta": fixed, **field_term, **(terms or {})}
    model = SpinModel(make_lattice(size, dimensions, lattice, boundary), Circle(), every, "custom")
    return Ensembles(model, {**(coefficients or {}), **parameters, "temperature": temperatures})
