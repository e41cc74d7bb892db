"""The helicity modulus: the free energy's curvature in a twist, (⟨H''⟩ - Var(H')/T) per volume."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.models import Couplings, Model
from xyjax.observables.base import Arrays, Column, Measured, Probe
from xyjax.spaces import Components
from xyjax.terms import Term, sums


def _twisted_terms(model: Model) -> list[tuple[str, Term]]:
    """Those of several sites. A twist across the boundary leaves the others alone."""
    return [(name, t) for name, t in model.terms if len(t.patterns(model.lattice)[0]) > 1]


def _extent(model: Model) -> float:
    """The lattice's length, area or volume."""
    return math.prod(model.lattice.shape) * model.lattice.cell.volume


def _kink_curvature(
    model: Model, term: Term, components: Components, couplings: Couplings
) -> jax.Array:
    """An estimate of a bond term's H'', summed over the axes, from first derivatives alone.

    A kink's curvature is a delta function, which no sample meets. Integrating by parts in one angle
    gives ⟨∂²B/∂θ²⟩ = ⟨∂B/∂θ ∂S/∂θ⟩ for the bonds B, and each bond has two ends.
    """
    lattice, space = model.lattice, model.space

    def bonds(angles: jax.Array) -> jax.Array:
        return sums.total(term.densities(lattice, space, space.encode(angles), couplings)).sum()

    def action(angles: jax.Array) -> jax.Array:
        return model.component_action(space.encode(angles), couplings).sum()

    angles = space.decode(components)
    return sums.site_sum(jax.grad(bonds)(angles) * jax.grad(action)(angles)) / 2


@dataclasses.dataclass(frozen=True)
class Helicity(Probe):
    """Averaged over the periodic axes."""

    shown = {"helicity_modulus": Column("helicity modulus", "helicity")}  # noqa: RUF012

    def supports(self, model: Model) -> bool:
        terms = _twisted_terms(model)
        can_twist = (
            model.space.is_angle and model.space.is_continuous and any(model.lattice.periodic)
        )
        return model.is_thermal and can_twist and all(term.is_isotropic for _, term in terms)

    def notes(self, model: Model) -> dict[str, str]:
        rough = [term for _, term in _twisted_terms(model) if term.smoothness < 2]
        by_parts = model.lattice.is_hypercubic and all(t.smoothness for _, t in model.terms)
        bonds = set(model.lattice.cell.bond_patterns)
        if not rough or (by_parts and all({*t.patterns(model.lattice)} <= bonds for t in rough)):
            return {}
        return {"helicity_modulus": "the energy has a step or a cusp, so no derivative in a twist"}

    def measure(
        self, model: Model, components: Components, couplings: Couplings, earlier: Measured
    ) -> Measured:
        if self.notes(model):
            return {}
        lattice, axes = model.lattice, np.flatnonzero(model.lattice.periodic)
        zero = jnp.zeros_like(earlier["excitation"])
        currents, curvature = [zero] * len(axes), zero
        for name, term in _twisted_terms(model):
            share = 1 if name == "beta" else getattr(couplings, name) / couplings.beta
            for index, normal in enumerate(lattice.cell.reciprocal[axes]):
                direction = normal / np.linalg.norm(normal)
                first, second = term.twist_response(
                    lattice, model.space, components, couplings, direction
                )
                if first:
                    currents[index] += share * sums.total(first)
                    curvature += share * sums.total(second) if term.smoothness == 2 else 0
            if term.smoothness < 2:
                curvature += share * _kink_curvature(model, term, components, couplings)
        if model.is_pure_ferromagnet and lattice.is_hypercubic:
            # Here H'' is -H, which is already known.
            curvature = -lattice.volume * (earlier["excitation"] + model.floors["beta"])
        response = curvature - couplings.beta * sum(current**2 for current in currents)
        measured = {"stiffness": response / (_extent(model) * len(axes))}
        if not all(term.prefers_no_turn for _, term in _twisted_terms(model)):
            measured["current"] = jnp.stack(currents, axis=-1) / _extent(model)
        return measured

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        stiffness = means.get("stiffness", np.nan * means["excitation"])
        if "current" in means:
            # The response holds the variance of H', and each sample gave its square.
            squared = (means["current"] ** 2).mean(axis=-1)
            stiffness = stiffness + _extent(model) * squared * row["coupling"] / row["temperature"]
        return {"helicity_modulus": row["coupling"] * stiffness}
