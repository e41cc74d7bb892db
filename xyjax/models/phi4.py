"""Scalar φ⁴ theory: S = Σ [-2κ Σ_μ φ(x)φ(x+μ) + (1 - 2λ)φ² + λφ⁴ - hφ]."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from xyjax.errors import RequestError
from xyjax.models.base import Model, Parameters
from xyjax.models.couplings import Couplings, couplings_type
from xyjax.models.ensembles import Ensembles
from xyjax.models.geometry import Boundary, Size, make_lattice, options_of
from xyjax.models.spins import with_field
from xyjax.spaces import Real
from xyjax.terms import Exchange, Power

# Past these, float32 no longer resolves the action's fluctuations.
MAX_COUPLING = 100.0
MAX_CONDENSATE = 30.0
Phi4Couplings = couplings_type("hopping", "quadratic", "quartic")  # 2κ, 1 - 2λ and λ


def uniform_curvature(model: Model, couplings: Couplings) -> Any:
    """The coefficient of φ² in the action per site of a uniform field."""
    bonds_per_site = len(model.lattice.cell.bonds) / len(model.lattice.cell.basis)
    return couplings.quadratic - bonds_per_site * couplings.hopping


@dataclasses.dataclass(frozen=True)
class Phi4(Model):
    """Its parameters are `kappa`, `lam`, and a coefficient for each term past the first three."""

    is_magnetic = True

    @property
    def has_one_phase(self) -> bool:
        return self.has_local_field and not self.is_frustrated

    @property
    def _linear_defaults(self) -> dict[str, float | None]:
        return {"kappa": None, "lam": None, **dict.fromkeys(self.linear_names[3:], 1.0)}

    def _linear_couplings(self, parameters: Parameters) -> list[np.ndarray]:
        kappa, lam = parameters["kappa"], parameters["lam"]
        for value in lam[lam < 0]:
            raise RequestError(f"`lam`={value:g}: Z does not exist for a negative λ.")
        for argument, values in (("kappa", kappa), ("lam", lam)):
            for value in values[~((values >= 0) & (values <= MAX_COUPLING))]:
                raise RequestError(
                    f"`{argument}` must lie between 0 and {MAX_COUPLING:g}, not {value:g}."
                )
        couplings = Phi4Couplings(2 * kappa, 1 - 2 * lam, lam)
        curvature = uniform_curvature(self, couplings)
        for value, left in zip(kappa[lam == 0], curvature[lam == 0], strict=True):
            if left <= 0:
                limit = value / (1 - left)
                raise RequestError(
                    f"`kappa`={value:g}: at `lam`=0, Z exists only for κ < {limit:g}."
                )
        slope = 2 * curvature * MAX_CONDENSATE + 4 * lam * MAX_CONDENSATE**3
        for value in kappa[slope < np.abs(parameters.get("field", 0))]:
            raise RequestError(
                f"`kappa`={value:g} puts |φ| past the limit of {MAX_CONDENSATE:g}; raise `lam`."
            )
        return [*couplings, *(parameters[name] for name in self.linear_names[3:])]

    def prior_parameters(self) -> dict[str, float]:
        return dict.fromkeys(self._linear_defaults, 0.0)

    def step_size(self, couplings: Couplings) -> jax.Array:
        return 2.4 / jnp.sqrt(0.4 + couplings.hopping)

    def ground_state(self, key: jax.Array, couplings: Couplings) -> jax.Array:
        depth = jnp.maximum(-uniform_curvature(self, couplings), 0)
        squared = depth / (2 * couplings.quartic + 1e-20)
        value = jnp.sqrt(squared) * jax.random.rademacher(key, squared.shape, squared.dtype)
        return self.lattice.from_columns(jnp.broadcast_to(value, (self.lattice.volume, len(value))))


def phi4(
    size: Size,
    kappa: ArrayLike = 0.2,
    lam: ArrayLike = 0.022,
    *,
    field: ArrayLike | None = None,
    dimensions: int | None = None,
    lattice: str = "square",
    boundary: Boundary = "periodic",
    twist: ArrayLike | None = None,
) -> Ensembles:
    """Scalar φ⁴ theory, S = Σ [-2κ Σ_μ φ(x)φ(x+μ) + (1 - 2λ)φ² + λφ⁴ - hφ].

    Args:
        size: One side, all the sides, or a `Lattice`.
        kappa: κ, as one number or one for each row.
        lam: λ, likewise.
        field: h, likewise.
        dimensions: For a `size` of one side. The default is 2.
        lattice: As for `xy`.
        boundary: As for `xy`.
        twist: π makes the first axis antiperiodic. It is 0 or π, once or for each row.
    """
    terms, parameters = with_field(field)
    parameters |= {} if twist is None else {"twist": twist}
    hopping = Exchange(twisted=twist is not None)
    terms = {"hopping": hopping, "quadratic": Power(2), "quartic": Power(4), **terms}
    model = Phi4(make_lattice(size, dimensions, lattice, boundary), Real(), terms, "phi4")
    return Ensembles(model, {"kappa": kappa, "lam": lam, **parameters}, options_of(model.lattice))
