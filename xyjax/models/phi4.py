"""Scalar φ⁴ theory: S = Σ [-2κ Σ_μ φ(x)φ(x+μ) + (1 - 2λ)φ² + λφ⁴]."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise
from xyjax.errors import RequestError
from xyjax.models import measurements
from xyjax.models.base import Arrays, Components, Model, Parameters
from xyjax.models.measurements import forward_neighbours, site_sum

# Past these, float32 no longer resolves the action's fluctuations.
MAX_COUPLING = 100.0
MAX_CONDENSATE = 30.0


class Phi4Couplings(NamedTuple):
    hopping: jax.Array | np.ndarray | float  # 2κ
    quadratic: jax.Array | np.ndarray | float  # 1 - 2λ
    quartic: jax.Array | np.ndarray | float  # λ


@dataclasses.dataclass(frozen=True)
class Phi4(Model):
    name = "phi4"
    labels = ("kappa", "lam")
    histograms = ("action", "magnetization")

    @property
    def has_one_phase(self) -> bool:
        return True

    def local_action(
        self, values: jax.Array, neighbours: Sequence[jax.Array], couplings: Phi4Couplings
    ) -> jax.Array:
        squared = values * values
        potential = squared * (couplings.quadratic + couplings.quartic * squared)
        return potential - values * functools.reduce(jnp.add, neighbours) * couplings.hopping

    def component_action(self, components: Components, couplings: Phi4Couplings) -> jax.Array:
        ahead = [values for (values,) in forward_neighbours(self.lattice, components)]
        return site_sum(self.local_action(components[0], ahead, couplings))

    def couplings(self, parameters: Parameters) -> Phi4Couplings:
        kappa, lam = parameters["kappa"], parameters["lam"]
        for value in lam[lam < 0]:
            raise RequestError(f"`lam`={value:g}: Z does not exist for a negative λ.")
        for flag, values in (("`kappa`", kappa), ("`lam`", lam)):
            for value in values[~((values >= 0) & (values <= MAX_COUPLING))]:
                raise RequestError(
                    f"{flag} must lie between 0 and {MAX_COUPLING:g}, not {value:g}."
                )
        limit = 1 / (2 * self.lattice.dimensions)
        for value in kappa[(lam == 0) & (kappa >= limit)]:
            raise RequestError(f"`kappa`={value:g}: at `lam`=0, Z exists only for κ < {limit:g}.")
        couplings = Phi4Couplings(2 * kappa, 1 - 2 * lam, lam)
        for value in kappa[-self.curvature(couplings) > 2 * lam * MAX_CONDENSATE**2]:
            raise RequestError(
                f"`kappa`={value:g} puts |φ| past the limit of {MAX_CONDENSATE:g}; raise `lam`."
            )
        return couplings

    def curvature(self, couplings: Phi4Couplings) -> jax.Array | np.ndarray:
        """The coefficient of φ² in a uniform field's action per site."""
        return couplings.quadratic - self.lattice.dimensions * couplings.hopping  # type: ignore[return-value]

    def ground_state(self, key: jax.Array, couplings: Phi4Couplings) -> jax.Array:
        squared = jnp.maximum(-self.curvature(couplings), 0) / (2 * couplings.quartic + 1e-20)
        value = jnp.sqrt(squared) * jax.random.rademacher(key, squared.shape, squared.dtype)
        return self.lattice.from_columns(jnp.broadcast_to(value, (self.lattice.volume, len(value))))

    def prior_couplings(self) -> Phi4Couplings:
        return Phi4Couplings(0.0, 1.0, 0.0)

    def sample_prior(self, key: jax.Array, like: jax.Array) -> tuple[jax.Array, float]:
        uniform, _ = noise.uniform_pair(key, (self.lattice.volume, len(like)), like.dtype)
        fields = self.lattice.from_columns(noise.to_normal(uniform) * 0.5**0.5)
        return fields, self.lattice.volume * float(np.log(np.pi)) / 2

    def measure(self, components: Components, couplings: Phi4Couplings) -> dict[str, jax.Array]:
        action = self.component_action(components, couplings) / self.lattice.volume
        return measurements.measure_order(self.lattice, components) | {"excitation": action}

    def histogram_values(self, measured: Arrays, parameters: Parameters) -> dict[str, np.ndarray]:
        return {"action": measured["excitation"], "magnetization": measured["magnetization"]}

    def observables(self, means: Arrays, parameters: Mapping[str, float]) -> dict[str, np.ndarray]:
        return {
            "action": means["excitation"],
            **measurements.order_observables(self.lattice, means, temperature=1.0),
        }
