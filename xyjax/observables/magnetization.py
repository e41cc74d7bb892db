"""The magnetization, and its correlations along the first axis."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from xyjax.lattice import Lattice, take_rows
from xyjax.models import Couplings, Model
from xyjax.observables.base import (
    Arrays,
    Column,
    Measured,
    Probe,
    binder_variance,
    order_powers,
    rare_flips,
)
from xyjax.spaces import Components
from xyjax.terms.sums import fenced

_MOST_DISTANCES = 32


def distances(side: int) -> np.ndarray:
    """Where G(r) is measured along the first axis: every r up to L = 64, then a geometric set."""
    if side // 2 <= _MOST_DISTANCES:
        return np.arange(side // 2 + 1)
    return np.unique(np.rint([0, *np.geomspace(1, side // 2, _MOST_DISTANCES)]).astype(int))


def _correlated_pairs(lattice: Lattice) -> np.ndarray:
    """Sites `(distances, origins)`, from so few origins that G(r) costs one pass of the lattice."""
    steps = distances(lattice.shape[0])
    count = min(lattice.volume, max(16, lattice.volume // len(steps)))
    origins, basis = lattice.coordinates, lattice.basis
    if count < lattice.volume:
        # Multiples of irrational numbers spread the origins evenly over any shape.
        fractions = np.arange(count)[:, None] * np.sqrt([2, 3, 5, 7][: lattice.dimensions]) % 1
        origins, basis = fractions * lattice.shape, np.arange(count) % len(lattice.cell.basis)
    along = steps[:, None, None] * np.eye(lattice.dimensions, dtype=int)[0]
    return lattice.site_at(origins.astype(int) + along, basis)


def _has_correlation(model: Model) -> bool:
    """Whether the order is uniform, and the first axis plainly periodic."""
    is_twisted = "twist" in model.bond_parameters
    return model.lattice.periodic[0] and not is_twisted and model.order is None


def projections(component: Any, waves: np.ndarray) -> Any:
    """Σ wave(x) s(x)/V, `(waves, batch)`, for real `waves` `(waves, sites)`."""
    scaled = (waves / waves.shape[1]).astype(component.dtype)
    return jnp.matmul(scaled, component[:, 0], precision="highest")


def wave_powers(vectors: Components, waves: np.ndarray) -> Any:
    """The squares of the `projections`, summed over the components."""
    return sum(projections(component, waves) ** 2 for component in vectors)


@dataclasses.dataclass(frozen=True)
class Magnetization(Probe):
    """Also measures the power at the lowest wave number, and G(r), along a periodic first axis."""

    shown = {  # noqa: RUF012
        "magnetization": Column("magnetization", "magnetization"),
        "susceptibility": Column("susceptibility", "suscept."),
        "binder_ratio": Column("Binder ratio", spare=True),
        "correlation_length": Column("correlation length", spare=True),
    }

    def supports(self, model: Model) -> bool:
        # Phases on the bonds make it depend on the gauge.
        links = model.links
        return model.is_magnetic and not (links and (links.flux or np.iscomplexobj(links.fixed)))

    def measure(
        self, model: Model, components: Components, couplings: Couplings, earlier: Measured
    ) -> Measured:
        lattice, vectors = model.lattice, model.space.vectors(components)
        phase = lattice.turns[:, 0]
        power = wave_powers(vectors, np.stack([np.ones_like(phase), np.cos(phase), np.sin(phase)]))
        if not _has_correlation(model):
            return {"magnetization": jnp.sqrt(power[0])}
        pairs = _correlated_pairs(lattice)
        origins = np.tile(pairs[0], len(pairs))
        products = sum(take_rows(v, origins) * take_rows(v, pairs.ravel()) for v in vectors)
        return {
            "magnetization": jnp.sqrt(power[0]),
            "structure": power[1] + power[2],
            "correlation": fenced(jnp.asarray(products)).reshape(*pairs.shape, -1).mean(axis=1).T,
        }

    def powers(self, measured: Arrays) -> dict[str, np.ndarray]:
        return order_powers("magnetization", measured)

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        lattice, side = model.lattice, model.lattice.shape[0]
        mean, squared = means["magnetization"], means["magnetization_squared"]
        columns = {
            "magnetization": mean,
            "magnetization_squared": squared,
            "magnetization_variance": squared - mean**2,
            "susceptibility": lattice.volume * (squared - mean**2) / row.get("temperature", 1),
            "binder_ratio": means["magnetization_fourth"] / squared**2,
        }
        if not _has_correlation(model):
            return columns
        wave_number = 2 * np.sin(np.pi / side) * np.linalg.norm(lattice.cell.reciprocal[0])
        columns["correlation_length"] = np.sqrt(squared / means["structure"] - 1) / wave_number
        columns["correlation"] = means["correlation"]
        if (
            model.space.is_angle
            and model.space.states > 4
            and lattice.is_hypercubic
            and lattice.shape == (side, side)
            and side >= 8
        ):
            # From G(r) ∝ sin(πr/L)^-η at r ≥ 2: the form that spin waves give on a square torus.
            log_chords = np.log(np.sin(np.pi * distances(side)[2:] / side))
            centred = log_chords - log_chords.mean()
            columns["eta"] = -np.log(means["correlation"][..., 2:]) @ centred / (centred @ centred)
        return columns

    def sample_names(self, model: Model) -> tuple[str, ...]:
        return ("magnetization",)

    def watched(self, model: Model) -> dict[str, tuple[str, str]]:
        return {"magnetization_squared": ("magnetization_squared", "magnetization_fourth")}

    def connected(self, model: Model) -> tuple[str, ...]:
        return ("magnetization_variance", "susceptibility")

    def rare_events(self, model: Model) -> dict[str, float]:
        if not _has_correlation(model):
            return rare_flips(model, "magnetization")
        # A flip changes the products of two of the sampled pairs, and puts power in every wave.
        origins = _correlated_pairs(model.lattice).shape[1]
        return {
            name: change
            for flip in rare_flips(model, "").values()
            for name, change in (
                ("magnetization", flip),
                ("structure", flip**2),
                ("correlation", min(flip, -4 / origins)),
            )
        }

    def least_variances(self, columns: Mapping[str, Any], count: float) -> dict[str, Any]:
        return {"binder_ratio": binder_variance(columns["binder_ratio"], count)}

    def size(self, model: Model) -> int:
        return 2 + len(distances(model.lattice.shape[0]))
