"""Two-point functions over the whole lattice, which are arrays."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.models import Couplings, Model
from xyjax.observables.base import Arrays, Measured, Probe
from xyjax.spaces import Components


def _vector_fields(model: Model, components: Components) -> jax.Array:
    """`(components, batch, *cells, basis)`."""
    lattice = model.lattice
    fields = [lattice.from_columns(v[:, 0]) for v in model.space.vectors(components)]
    return jnp.stack(fields).reshape(len(fields), -1, *lattice.shape, len(lattice.cell.basis))


@dataclasses.dataclass(frozen=True)
class StructureFactor(Probe):
    """S(k) = |Σ s(x) exp(-ik·x)|²/V, where the index n along an axis of side L is k = 2πn/L."""

    def measure(
        self, model: Model, components: Components, couplings: Couplings, earlier: Measured
    ) -> Measured:
        lattice, fields = model.lattice, _vector_fields(model, components)
        modes = fields
        for axis in range(2, 2 + lattice.dimensions):  # XLA transforms at most three at once.
            modes = jnp.fft.fft(modes, axis=axis)
        turns = np.moveaxis(np.indices(lattice.shape), 0, -1) / lattice.shape
        within_cell = np.exp(
            -2j * np.pi * turns @ lattice.cell.reciprocal @ np.transpose(lattice.cell.basis)
        )
        summed = (modes * within_cell.astype(modes.dtype)).sum(axis=-1)
        return {"structure_factor": (jnp.abs(summed) ** 2).sum(axis=0) / lattice.volume}

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        return {"structure_factor": means["structure_factor"]}

    def size(self, model: Model) -> int:
        return math.prod(model.lattice.shape)


@dataclasses.dataclass(frozen=True)
class SliceCorrelator(Probe):
    """The zero-momentum `correlator` along the first axis, and its `effective_mass`.

    C(t) = ⟨Φ(t₀)·Φ(t₀ + t)⟩ for t up to L/2, where Φ is a slice's sum over the root of its sites.
    The mass at the index t solves C(t - 1) + C(t + 1) = 2 cosh(m) C(t), and is undefined at 0.
    """

    def supports(self, model: Model) -> bool:
        return model.lattice.periodic[0]

    def measure(
        self, model: Model, components: Components, couplings: Couplings, earlier: Measured
    ) -> Measured:
        fields, side = _vector_fields(model, components), model.lattice.shape[0]
        slices = fields.reshape(*fields.shape[:3], -1).sum(axis=-1)
        power = (jnp.abs(jnp.fft.rfft(slices)) ** 2).sum(axis=0)
        correlator = jnp.fft.irfft(power, side)[:, : side // 2 + 1] / model.lattice.volume
        return {"correlator": correlator}

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        values, side = means["correlator"], model.lattice.shape[0]
        times = np.arange(values.shape[-1])
        around = values[..., times - 1] + values[..., np.minimum(times + 1, side - times - 1)]
        mass = np.where(times > 0, np.arccosh(around / (2 * values)), np.nan)
        return {"correlator": values, "effective_mass": mass}

    def size(self, model: Model) -> int:
        return model.lattice.shape[0] // 2 + 1
