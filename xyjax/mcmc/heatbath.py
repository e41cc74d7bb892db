"""The heat bath, which draws each site afresh from its law given the others."""

import dataclasses

import jax

from xyjax.mcmc.kernel import Own
from xyjax.mcmc.local import LocalKernel
from xyjax.models import Couplings, Model
from xyjax.spaces.base import Components, Draw
from xyjax.terms.surroundings import Surroundings


@dataclasses.dataclass(frozen=True)
class HeatBath(LocalKernel):
    """For sites that lie in a linear field. Each space's `heat_bath` derives its draw.

    Args:
        model: What it samples.
        backwards: As for `LocalKernel`.
    """

    @classmethod
    def supports(cls, model: Model) -> bool:
        return model.has_local_field and model.space.has_heat_bath

    def update(
        self, draw: Draw, sites: Components, around: Surroundings, own: Own, couplings: Couplings
    ) -> tuple[Components, jax.Array]:
        return self.model.space.heat_bath(draw, sites, self.model.local_field(around, couplings))
