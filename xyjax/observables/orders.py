"""Other order parameters than the magnetization."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle
from xyjax.errors import whole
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
from xyjax.observables.magnetization import projections, wave_powers
from xyjax.spaces import Components


@dataclasses.dataclass(frozen=True)
class OrderParameter(Probe):
    """A magnitude, with the columns NAME, NAME_squared, NAME_susceptibility, NAME_binder_ratio."""

    name: str = dataclasses.field(default="", kw_only=True)

    @abc.abstractmethod
    def magnitude(self, model: Model, components: Components, couplings: Couplings) -> jax.Array:
        """`(batch,)`."""

    def measure(
        self, model: Model, components: Components, couplings: Couplings, earlier: Measured
    ) -> Measured:
        return {self.name: self.magnitude(model, components, couplings)}

    def powers(self, measured: Arrays) -> dict[str, np.ndarray]:
        return order_powers(self.name, measured)

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        name = self.name
        mean, squared = means[name], means[f"{name}_squared"]
        response = model.lattice.volume * (squared - mean**2) / row.get("temperature", 1)
        return {
            name: mean,
            f"{name}_squared": squared,
            f"{name}_susceptibility": response,
            f"{name}_binder_ratio": means[f"{name}_fourth"] / squared**2,
        }

    def sample_names(self, model: Model) -> tuple[str, ...]:
        return (self.name,)

    def watched(self, model: Model) -> dict[str, tuple[str, str]]:
        return {f"{self.name}_squared": (f"{self.name}_squared", f"{self.name}_fourth")}

    def connected(self, model: Model) -> tuple[str, ...]:
        return (f"{self.name}_susceptibility",)

    def rare_events(self, model: Model) -> dict[str, float]:
        return rare_flips(model, self.name)

    def least_variances(self, columns: Mapping[str, Any], count: float) -> dict[str, Any]:
        name = f"{self.name}_binder_ratio"
        return {name: binder_variance(columns[name], count)}


@dataclasses.dataclass(frozen=True)
class Harmonic(OrderParameter):
    """|Σ exp(inθ)|/V, with its square, susceptibility and Binder ratio. At n = 2 it is nematic.

    Args:
        order: n.
        name: Of its first column. The default is `harmonic_N`.
    """

    order: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", whole("order", self.order, 1, 64))
        object.__setattr__(self, "name", self.name or f"harmonic_{self.order}")

    def supports(self, model: Model) -> bool:
        return model.space.is_angle

    def magnitude(self, model: Model, components: Components, couplings: Couplings) -> jax.Array:
        x, y = cosine, sine = model.space.vectors(components)
        for _ in range(self.order - 1):
            x, y = circle.relative_to((cosine, -sine), (x, y))
        return jnp.sqrt(wave_powers((x, y), np.ones((1, len(x))))[0])


@dataclasses.dataclass(frozen=True)
class WaveOrder(OrderParameter):
    """|Σ s(x) exp(ik·x)|/V, with its square, susceptibility and Binder ratio.

    Args:
        turns: k, in turns per cell along each axis. (0.5, 0.5) is a square lattice's Néel order.
        name: Of its first column. The default is `order`.
    """

    turns: Sequence[float]

    def __post_init__(self) -> None:
        object.__setattr__(self, "turns", tuple(map(float, np.atleast_1d(self.turns))))
        object.__setattr__(self, "name", self.name or "order")

    def supports(self, model: Model) -> bool:
        return len(self.turns) == len(model.lattice.cell.vectors)

    def magnitude(self, model: Model, components: Components, couplings: Couplings) -> jax.Array:
        lattice = model.lattice
        phase = 2 * np.pi * lattice.positions @ (self.turns @ lattice.cell.reciprocal)
        waves = np.stack([np.cos(phase), np.sin(phase)])
        return jnp.sqrt(wave_powers(model.space.vectors(components), waves).sum(axis=0))


@dataclasses.dataclass(frozen=True)
class FavouredOrder(OrderParameter):
    """The part of the spins that lies in the waves of lowest energy: Néel or 120° order, say."""

    name: str = dataclasses.field(default="order_parameter", kw_only=True)
    shown = {  # noqa: RUF012
        "order_parameter": Column("order at its own wavevector", "order"),
        "order_parameter_binder_ratio": Column("its Binder ratio", spare=True),
    }

    def supports(self, model: Model) -> bool:
        return model.is_magnetic and model.order is not None and len(model.order.modes) > 0

    def magnitude(self, model: Model, components: Components, couplings: Couplings) -> jax.Array:
        assert model.order is not None
        modes = model.order.modes[:, model.lattice.row_major]
        vectors, waves = model.space.vectors(components), np.concatenate([modes.real, modes.imag])
        if not model.space.is_angle:
            return jnp.sqrt(wave_powers(vectors, waves).sum(axis=0))
        # Phases tell a wave from its mirror image, so planar spins count as complex numbers.
        turned = np.concatenate([modes.imag, -modes.real])
        parts = (projections(v, w) for v, w in zip(vectors, (waves, turned), strict=True))
        return jnp.sqrt(jnp.square(sum(parts)).sum(axis=0))
