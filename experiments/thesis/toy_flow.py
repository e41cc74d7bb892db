"""Spline flows on the circle and the torus (thesis §3.4, §3.5). Points are `(axes, batch)`."""

import dataclasses
import math

import jax
import jax.numpy as jnp

from xyjax import circle
from xyjax.flows import Params, spline


@dataclasses.dataclass(frozen=True)
class ToyFlow:
    """Each layer moves one axis by a spline and a rotation, and the axes take turns.

    A network with one hidden layer reads the spline from the other axes. On the circle there are
    none, and the spline's parameters are its last biases.
    """

    axes: int
    layers: int
    hidden: int = 0
    bins: int = 5

    def init(self, key: jax.Array) -> Params:
        kernel_key, bias_key, turn_key = jax.random.split(key, 3)
        hidden, outputs = (self.layers, self.hidden), (self.layers, 3 * self.bins)
        return {
            "hidden_kernel": jax.random.normal(kernel_key, (*hidden, 2 * (self.axes - 1))),
            "hidden_bias": jax.random.normal(bias_key, (*hidden, 1)),
            "output_kernel": jnp.zeros((*outputs, self.hidden)),
            "output_bias": jnp.zeros((*outputs, 1)),
            # Unequal rotations keep the layers' knots apart.
            "turn": jax.random.uniform(turn_key, (self.layers,), maxval=math.tau),
        }

    def push(self, params: Params, base: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The images of uniform points, and the flow's log-density there `(batch,)`."""

        def layer(points: jax.Array, weights: Params) -> tuple[jax.Array, jax.Array]:
            active, frozen = points[0], points[1:]
            moved, log_slope = spline.forward_and_log_det(active, _raw(weights, frozen))
            return jnp.vstack([frozen, circle.wrap(moved + weights["turn"])]), log_slope

        points, log_slopes = jax.lax.scan(layer, base, params)
        return points, -self.axes * math.log(math.tau) - log_slopes.sum(axis=0)

    def log_prob(self, params: Params, points: jax.Array) -> jax.Array:
        def layer(points: jax.Array, weights: Params) -> tuple[jax.Array, jax.Array]:
            frozen, active = points[:-1], points[-1] - weights["turn"]
            moved, log_slope = spline.inverse_and_log_det(active, _raw(weights, frozen))
            return jnp.vstack([moved, frozen]), log_slope

        _, log_slopes = jax.lax.scan(layer, points, params, reverse=True)
        return -self.axes * math.log(math.tau) + log_slopes.sum(axis=0)


def _raw(weights: Params, frozen: jax.Array) -> jax.Array:
    inputs = jnp.concatenate(circle.cos_sin(frozen))
    hidden = jnp.tanh(weights["hidden_kernel"] @ inputs + weights["hidden_bias"])
    return weights["output_kernel"] @ hidden + weights["output_bias"]
