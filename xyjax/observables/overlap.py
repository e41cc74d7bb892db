"""The overlap between two replicas: chains with the same bonds and temperature."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle
from xyjax.fusion import once
from xyjax.models import Couplings, Model
from xyjax.observables.base import Arrays, Column
from xyjax.observables.orders import OrderParameter
from xyjax.spaces import Components
from xyjax.terms.sums import site_sum


@dataclasses.dataclass(frozen=True)
class Overlap(OrderParameter):
    """|q| between each even lane and the next, with q² = Σ_ab (Σ s_a s'_b/V)².

    Where bonds have phases it is |Σ exp i(θ - θ')|/V, which no gauge changes.
    """

    name: str = dataclasses.field(default="overlap", kw_only=True)
    shown = {  # noqa: RUF012
        "overlap": Column("overlap of two replicas", "overlap"),
        "glass_susceptibility": Column("glass susceptibility", "glass susc."),
        "overlap_binder_ratio": Column("Binder ratio of the overlap", spare=True),
    }

    def magnitude(self, model: Model, components: Components, couplings: Couplings) -> jax.Array:
        own: Any = model.space.vectors(components)
        lanes = own[0].shape[-1]
        other: Any = once(tuple(v[..., (np.arange(lanes) ^ 1) % lanes] for v in own))
        if model.links and not model.links.is_real:
            products = list(circle.relative_to(own, other))
        else:
            products = [a * b for a in own for b in other]
        return jnp.sqrt(sum(site_sum(product) ** 2 for product in products)) / model.lattice.volume

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        columns = super().estimate(model, means, row)
        del columns["overlap_susceptibility"]
        return columns | {"glass_susceptibility": model.lattice.volume * means["overlap_squared"]}

    def connected(self, model: Model) -> tuple[str, ...]:
        return ()

    def paired(self, model: Model) -> tuple[str, ...]:
        return ("overlap", "overlap_squared", "overlap_binder_ratio", "glass_susceptibility")
