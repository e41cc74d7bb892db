"""The coupling layers of stochastic flows. Each moves one colour, given its nearest neighbours.

On a checkerboard those are all the frozen sites under a 3×3 convolution.
"""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from xyjax import circle
from xyjax.flows import spline
from xyjax.flows.base import Params
from xyjax.mcmc.kernel import local_field
from xyjax.models.base import Components, Couplings, Model
from xyjax.models.spins import SpinModel


@dataclasses.dataclass(frozen=True)
class AffineCoupling:
    """φ → φ e^s + t, with t odd and s even in the neighbours, so that it commutes with φ → -φ."""

    model: Model

    def init(self, key: jax.Array, stack: tuple[int, ...]) -> Params:
        taps = (*stack, 2 * self.model.lattice.dimensions)
        return {"shift": jnp.zeros(taps), "scale": jnp.zeros(taps), "bias": jnp.zeros((*stack, 1))}

    def apply(
        self,
        params: Params,
        sites: Components,
        neighbours: Sequence[Components],
        target: Couplings,
        inverse: bool,
    ) -> tuple[Components, jax.Array]:
        """The moved sites, and the log-derivative at each."""
        around = [values for (values,) in neighbours]
        shift = jnp.tanh(sum(w * n for w, n in zip(params["shift"], around, strict=True)))
        even = sum(w * jnp.abs(n) for w, n in zip(params["scale"], around, strict=True))
        scale = jnp.tanh(params["bias"][0] + even)
        if inverse:
            return ((sites[0] - shift) * jnp.exp(-scale),), -scale
        return (sites[0] * jnp.exp(scale) + shift,), scale


@dataclasses.dataclass(frozen=True)
class SplineCoupling:
    """A circular spline on each spin's angle from its local field: it commutes with rotations."""

    model: SpinModel
    width: int = 8
    bins: int = 4

    def init(self, key: jax.Array, stack: tuple[int, ...]) -> Params:
        return {
            "hidden": jax.random.normal(key, (*stack, self.width, 4)),
            "output": jnp.zeros((*stack, 3 * self.bins, self.width)),
        }

    def apply(
        self,
        params: Params,
        sites: Components,
        neighbours: Sequence[Components],
        target: Couplings,
        inverse: bool,
    ) -> tuple[Components, jax.Array]:
        """The moved sites, and the log-derivative at each."""
        field_x, field_y = local_field([self.model.vectors(spins) for spins in neighbours])
        (x, y), length = circle.direction(field_x, field_y)
        length /= len(neighbours)
        cold = jnp.broadcast_to(2 * target.beta / (1 + target.beta) - 1, length.shape)
        features = jnp.stack([jnp.ones_like(length), 2 * length - 1, cold, length * cold])
        hidden = jnp.tanh(jnp.tensordot(params["hidden"], features, 1, precision="highest"))
        # Vanishing with the field keeps the map smooth where the field has no direction.
        raw = jnp.tensordot(params["output"], hidden, 1, precision="highest") * length
        frame = circle.arctan2(y, x)
        bijector = spline.inverse_and_log_det if inverse else spline.forward_and_log_det
        angles, log_slopes = bijector(self.model.decode(sites) - frame, raw)
        return self.model.encode(frame + angles), log_slopes
