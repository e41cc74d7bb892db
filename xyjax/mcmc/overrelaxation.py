"""Over-relaxation, which moves far at constant energy and so needs a mix to be ergodic."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from xyjax.mcmc.kernel import LocalKernel, local_field
from xyjax.models.base import Components, Couplings


@dataclasses.dataclass(frozen=True)
class Overrelaxation(LocalKernel):
    """Mirrors each XY spin in its local field."""

    def update(
        self,
        uniforms: tuple[jax.Array, jax.Array],
        sites: Components,
        neighbours: Sequence[Components],
        couplings: Couplings,
        width: jax.Array,
    ) -> tuple[Components, jax.Array]:
        (x, y), (field_x, field_y) = sites, local_field(neighbours)
        twice = 2 * (x * field_x + y * field_y) / (field_x * field_x + field_y * field_y + 1e-30)
        return (twice * field_x - x, twice * field_y - y), jnp.ones_like(x, bool)
