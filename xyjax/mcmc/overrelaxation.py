"""Over-relaxation, which moves far at constant energy and so needs a mix to be ergodic."""

import dataclasses

import jax
import jax.numpy as jnp

from xyjax.mcmc.kernel import Own
from xyjax.mcmc.local import LocalKernel
from xyjax.models import Couplings, Model
from xyjax.spaces.base import Components, Draw, dot
from xyjax.terms.surroundings import Surroundings


@dataclasses.dataclass(frozen=True)
class Overrelaxation(LocalKernel):
    """Mirrors each spin in its local field.

    Args:
        model: What it samples.
        backwards: As for `LocalKernel`.
    """

    @classmethod
    def supports(cls, model: Model) -> bool:
        return model.has_local_field and model.space.is_unit and model.space.is_continuous

    def update(
        self, draw: Draw, sites: Components, around: Surroundings, own: Own, couplings: Couplings
    ) -> tuple[Components, jax.Array]:
        field = self.model.local_field(around, couplings).vector
        twice = 2 * dot(sites, field) / (dot(field, field) + 1e-30)
        mirrored = tuple(twice * h - s for h, s in zip(field, sites, strict=True))
        return mirrored, jnp.ones_like(twice, bool)
