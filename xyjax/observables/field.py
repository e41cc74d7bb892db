"""The magnetization along a field, and its response."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from xyjax.models import Couplings, Model
from xyjax.observables.base import Arrays, Column, Measured, Probe, rare_flips
from xyjax.spaces import Components
from xyjax.terms.sums import site_sum


@dataclasses.dataclass(frozen=True)
class FieldResponse(Probe):
    """`magnetization_x`, ⟨mₓ⟩, and `field_response`, ∂⟨mₓ⟩/∂h. A model with a `field` has them."""

    shown = {  # noqa: RUF012
        "magnetization_x": Column("magnetization along the field", "m_x"),
        "field_response": Column("response to the field"),
    }

    def measure(
        self, model: Model, components: Components, couplings: Couplings, earlier: Measured
    ) -> Measured:
        along = model.space.vectors(components)[0]
        return {"magnetization_x": site_sum(along) / model.lattice.volume}

    def powers(self, measured: Arrays) -> dict[str, np.ndarray]:
        return {"magnetization_x_squared": np.square(measured["magnetization_x"], dtype=np.float64)}

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        variance = means["magnetization_x_squared"] - means["magnetization_x"] ** 2
        response = model.lattice.volume * variance / row.get("temperature", 1)
        return {"magnetization_x": means["magnetization_x"], "field_response": response}

    def sample_names(self, model: Model) -> tuple[str, ...]:
        return ("magnetization_x",)

    def connected(self, model: Model) -> tuple[str, ...]:
        return ("field_response",)

    def rare_events(self, model: Model) -> dict[str, float]:
        return rare_flips(model, "magnetization_x")

    def watched(self, model: Model) -> dict[str, tuple[str, str]]:
        return {"magnetization_x": ("magnetization_x", "magnetization_x_squared")}
