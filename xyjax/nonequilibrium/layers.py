"""The coupling layers of stochastic flows. Each moves one colour, given its nearest neighbours.

On a checkerboard those are all the frozen sites under a 3×3 convolution.
"""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp

from xyjax import circle
from xyjax.flows import spline
from xyjax.flows.base import Params
from xyjax.models import Couplings, Model
from xyjax.spaces import Components


@dataclasses.dataclass(frozen=True)
class AffineLayer:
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
class SplineLayer:
    """A circular spline on each spin's angle from its local field: it commutes with rotations."""

    model: Model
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
        vectors = zip(*map(self.model.space.vectors, neighbours), strict=True)
        field_x, field_y = (functools.reduce(jnp.add, parts) for parts in vectors)
        (x, y), length = circle.direction(field_x, field_y)
        length /= len(neighbours)
        cold = jnp.broadcast_to(2 * jnp.abs(target[0]) / (1 + jnp.abs(target[0])) - 1, length.shape)
        features = jnp.stack([jnp.ones_like(length), 2 * length - 1, cold, length * cold])
        hidden = jnp.tanh(jnp.tensordot(params["hidden"], features, 1, precision="highest"))
        # Vanishing with the field keeps the map smooth where the field has no direction.
        raw = jnp.tensordot(params["output"], hidden, 1, precision="highest") * length
        frame = circle.arctan2(y, x)
        bijector = spline.inverse_and_log_det if inverse else spline.forward_and_log_det
        angles, log_slopes = bijector(self.model.space.decode(sites) - frame, raw)
        return self.model.space.encode(frame + angles), log_slopes
