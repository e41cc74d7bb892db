"""The energy, or for a field theory the action, and what follows from ln Z."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from xyjax.models import Couplings, Model
from xyjax.observables.base import Arrays, Column, Measured, Probe
from xyjax.spaces import Components


def _name(model: Model) -> str:
    return "energy" if model.is_thermal else "action"


def _terms(model: Model) -> tuple[str, ...]:
    """The couplings whose terms are measured apart, as reweighting in each needs."""
    names = tuple(dict.fromkeys(name for name, _ in model.terms))
    return names if len(model.linear_names) > 1 else ()


def _per_site(model: Model, excitation: Any, row: Mapping[str, Any]) -> Any:
    """The energy or action per site, from the measurement."""
    parameters = {name: np.atleast_1d(value) for name, value in row.items()}
    offset = model.action_offset(model.couplings(parameters)) / model.lattice.volume
    offset = offset.reshape(np.shape(next(iter(row.values()))))
    if model.is_thermal:
        return row["coupling"] * excitation + row["temperature"] * offset
    return excitation + offset


@dataclasses.dataclass(frozen=True)
class Energy(Probe):
    """Its `excitation` is H/J, or the action, per site and less `Model.action_offset`."""

    shown = {  # noqa: RUF012
        "energy": Column("energy per site", "energy"),
        "action": Column("action per site", "action"),
        "specific_heat": Column("specific heat", "spec. heat"),
    }

    def measure(
        self, model: Model, components: Components, couplings: Couplings, earlier: Measured
    ) -> Measured:
        totals = model.term_totals(components, couplings)
        terms = {name: total / model.lattice.volume for name, total in totals.items()}
        if model.is_thermal and not _terms(model):
            return {"excitation": terms["beta"]}
        action: Any = sum(getattr(couplings, name) * term for name, term in terms.items())
        apart = {f"term_{name}": terms[name] for name in _terms(model)}
        return {"excitation": action / (couplings.beta if model.is_thermal else 1), **apart}

    def powers(self, measured: Arrays) -> dict[str, np.ndarray]:
        return {"excitation_squared": np.square(measured["excitation"], dtype=np.float64)}

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        columns = self.sample_values(model, means, row)
        if model.is_thermal:
            variance = means["excitation_squared"] - means["excitation"] ** 2
            heat = model.lattice.volume * variance * (row["coupling"] / row["temperature"]) ** 2
            return {"energy": columns["energy"], "specific_heat": heat} | columns
        return columns

    def sample_names(self, model: Model) -> tuple[str, ...]:
        return (_name(model), *(f"term_{name}" for name in _terms(model)))

    def sample_values(
        self, model: Model, measured: Arrays, rows: Mapping[str, Any]
    ) -> dict[str, np.ndarray]:
        terms = {f"term_{n}": measured[f"term_{n}"] + model.floors[n] for n in _terms(model)}
        return {_name(model): _per_site(model, measured["excitation"], rows), **terms}

    def watched(self, model: Model) -> dict[str, tuple[str, str]]:
        return {_name(model): ("excitation", "excitation_squared")}

    def connected(self, model: Model) -> tuple[str, ...]:
        return ("specific_heat",)

    def rare_events(self, model: Model) -> dict[str, float]:
        # Between its steps, an energy may not vary at all.
        is_discrete = not model.space.is_continuous
        bonds = model.lattice.coordination if is_discrete else 1  # One flip changes all a site's.
        steps = {
            name: max(bonds, 1) * term.span / model.lattice.volume
            for name, term in model.terms
            if model.space.is_unit and (is_discrete or term.smoothness == 0)
        }
        apart = {f"term_{name}": steps[name] for name in _terms(model) if name in steps}
        return {"excitation": max(steps.values()), **apart} if steps else {}


@dataclasses.dataclass(frozen=True)
class FreeEnergy(Probe):
    """Gives columns only if the samples have exact weights, whose mean is among the `means`."""

    shown = {  # noqa: RUF012
        "log_z": Column("ln Z", "ln Z"),
        "log_z_difference": Column("ln Z, less that of the first row", "ln Z - first"),
        "free_energy": Column("free energy per site", spare=True),
        "entropy": Column("entropy per site", spare=True),
    }

    def measure(
        self, model: Model, components: Components, couplings: Couplings, earlier: Measured
    ) -> Measured:
        return {}

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        if "log_z" not in means:
            return {}
        per_site = means["log_z"] / model.lattice.volume
        if not model.is_thermal:
            return {"log_z": means["log_z"], "free_energy": -per_site}
        entropy = per_site + _per_site(model, means["excitation"], row) / row["temperature"]
        free_energy = -row["temperature"] * per_site
        return {"log_z": means["log_z"], "free_energy": free_energy, "entropy": entropy}
