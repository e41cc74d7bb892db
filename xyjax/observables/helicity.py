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


def _columns_by_axis(model: Model) -> tuple[str, ...]:
    """One for each periodic axis, where those may differ."""
    lattice, axes = model.lattice, np.flatnonzero(model.lattice.periodic)
    is_smooth = all(term.smoothness == 2 for _, term in _twisted_terms(model))
    # The axes are alike if the sides are, and the same energy lies on every bond.
    bonds, links = lattice.cell.bond_patterns, model.links
    is_uniform = all(term.patterns(lattice) == bonds for _, term in _twisted_terms(model))
    is_uniform &= links is None or (links.is_even and links.is_fixed and not links.flux)
    if len(axes) == 1 or not is_smooth or (is_uniform and len({*lattice.shape}) == 1):
        return ()
    return tuple(f"helicity_modulus_{'xyzt'[axis]}" for axis in axes)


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
    """Averaged over the periodic axes, and along each if they differ."""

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
        currents, curvatures = [zero] * len(axes), [zero] * len(axes)
        for name, term in _twisted_terms(model):
            share = 1 if name == "beta" else getattr(couplings, name) / couplings.beta
            for index, normal in enumerate(lattice.cell.reciprocal[axes]):
                direction = normal / np.linalg.norm(normal)
                first, second = term.twist_response(
                    lattice, model.space, components, couplings, direction
                )
                if first:
                    currents[index] += share * sums.total(first)
                    curvatures[index] += share * sums.total(second) if term.smoothness == 2 else 0
            if term.smoothness < 2:
                curvatures[0] += share * _kink_curvature(model, term, components, couplings)
        curvature = sum(curvatures)
        if model.is_pure_ferromagnet and lattice.is_hypercubic:
            # Here H'' is -H, which is already known.
            curvature = -lattice.volume * (earlier["excitation"] + model.floors["beta"])
        squares = [couplings.beta * current**2 for current in currents]
        measured: dict[str, Any] = {
            "stiffness": (curvature - sum(squares)) / (_extent(model) * len(axes))
        }
        if _columns_by_axis(model):
            responses = jnp.stack(curvatures, axis=-1) - jnp.stack(squares, axis=-1)
            measured["stiffnesses"] = responses / _extent(model)
        if not all(term.prefers_no_turn for _, term in _twisted_terms(model)):
            measured["current"] = jnp.stack(currents, axis=-1) / _extent(model)
        return measured

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        stiffness = means.get("stiffness", np.nan * means["excitation"])
        # The response holds the variance of H', and each sample gave its square.
        squared = means.get("current", np.zeros(1)) ** 2 * _extent(model)
        squared *= row["coupling"] / row["temperature"]
        columns = {"helicity_modulus": stiffness + squared.mean(axis=-1)}
        if names := _columns_by_axis(model):
            columns |= zip(names, np.moveaxis(means["stiffnesses"] + squared, -1, 0), strict=True)
        return {name: row["coupling"] * values for name, values in columns.items()}

    def connected(self, model: Model) -> tuple[str, ...]:
        return ("helicity_modulus", *_columns_by_axis(model))
