"""ImplicitGAN (thesis §4.3.2): a conditional GAN that must keep T legible in its samples."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp

from experiments.thesis.baselines import layers
from experiments.thesis.baselines.base import Baseline
from xyjax import Model, circle
from xyjax.flows import Params


class _Generator(nn.Module):
    """From noise `(batch, L, L, 1)` to unit vectors `(batch, L, L, 2)`."""

    @nn.compact
    def __call__(self, noise: jax.Array, temperature: jax.Array) -> jax.Array:
        images = layers.with_temperature(noise, temperature)
        for channels, kernel in ((8, 5), (16, 5), (32, 3)):
            images = jnp.tanh(layers.periodic(channels, kernel)(images))
        vectors = layers.periodic(2)(images)
        return vectors * jax.lax.rsqrt((vectors**2).sum(axis=-1, keepdims=True) + 1e-8)


_GENERATOR = _Generator()
_DISCRIMINATOR = layers.Reader((8, 10, 16, 32), 16, 1)
_THERMOMETER = layers.Reader((8, 10, 16, 32), 16, 2)  # The auxiliary network.


@dataclasses.dataclass(frozen=True)
class ImplicitGan(Baseline):
    learning_rate: float = 5e-5
    momentum: float = 0.5
    magnetization_normalization: bool = True
    alignment_weight: float = 10.0  # λ, on the squared magnetization along y.
    auxiliary_weight: float = 1.0  # γ

    def init(self, key: jax.Array, model: Model) -> Params:
        keys, shape = jax.random.split(key, 3), (1, *model.lattice.shape)
        return {
            "generator": _GENERATOR.init(keys[0], jnp.zeros((*shape, 1)), jnp.ones(1)),
            "discriminator": _DISCRIMINATOR.init(keys[1], jnp.zeros((*shape, 3))),
            "thermometer": _THERMOMETER.init(keys[2], jnp.zeros((*shape, 2))),
        }

    def loss(
        self,
        params: Params,
        key: jax.Array,
        model: Model,
        angles: jax.Array,
        temperature: jax.Array,
    ) -> jax.Array:
        def logits(discriminator: Params, vectors: jax.Array) -> jax.Array:
            return jnp.asarray(
                _DISCRIMINATOR.apply(discriminator, layers.with_temperature(vectors, temperature))
            )

        real, fake = (
            jnp.stack(circle.cos_sin(angles), axis=-1),
            _vectors(params, key, model, temperature),
        )
        # Each player's terms hold the other player fixed.
        judge, fixed = params["discriminator"], jax.lax.stop_gradient
        judging = nn.softplus(-logits(judge, real)) + nn.softplus(logits(judge, fixed(fake)))
        fooling = nn.softplus(-logits(fixed(judge), fake))
        mean, log_scale = jnp.asarray(_THERMOMETER.apply(params["thermometer"], fake)).T
        return (
            (judging + fooling).mean()
            + self.alignment_weight * (fake[..., 1].mean(axis=(1, 2)) ** 2).mean()
            + self.auxiliary_weight
            * layers.gaussian_surprise(temperature - 1, mean, log_scale).mean()
        )

    def generate(
        self, params: Params, key: jax.Array, model: Model, temperature: jax.Array
    ) -> jax.Array:
        vectors = _vectors(params, key, model, temperature)
        return circle.arctan2(vectors[..., 1], vectors[..., 0])


def for_size(size: int) -> ImplicitGan:
    """The source paper lowers λ past L = 8."""
    return ImplicitGan(alignment_weight=10.0 if size <= 8 else 1.0)


def _vectors(params: Params, key: jax.Array, model: Model, temperature: jax.Array) -> jax.Array:
    noise = jax.random.normal(key, (len(temperature), *model.lattice.shape, 1))
    return jnp.asarray(_GENERATOR.apply(params["generator"], noise, temperature))
