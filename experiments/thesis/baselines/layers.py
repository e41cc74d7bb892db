"""The layers that both baselines are made of. Images are `(batch, L, L, channels)`."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp


def periodic(channels: int, kernel: int = 3, stride: int = 1) -> nn.Conv:
    return nn.Conv(channels, (kernel, kernel), stride, padding="CIRCULAR")


def with_temperature(values: jax.Array, temperature: jax.Array) -> jax.Array:
    """Appends a channel that holds T/J `(batch,)`, less the middle of its range."""
    channel = (temperature - 1).reshape(-1, *(1,) * (values.ndim - 1))
    return jnp.concatenate([values, jnp.broadcast_to(channel, (*values.shape[:-1], 1))], axis=-1)


def gaussian_surprise(value: jax.Array, mean: jax.Array, log_scale: jax.Array) -> jax.Array:
    """The negative log-density, up to a constant."""
    return ((value - mean) * jnp.exp(-log_scale)) ** 2 / 2 + log_scale


def gaussian_sample(key: jax.Array, mean: jax.Array, log_scale: jax.Array) -> jax.Array:
    return mean + jnp.exp(log_scale) * jax.random.normal(key, mean.shape)


class Reader(nn.Module):
    """From images to `(batch, outputs)`. The last two convolutions each halve the sides."""

    channels: Sequence[int]
    hidden: int
    outputs: int

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        for index, channels in enumerate(self.channels):
            stride = 2 if index >= len(self.channels) - 2 else 1
            images = nn.leaky_relu(periodic(channels, stride=stride)(images), 0.2)
        hidden = nn.leaky_relu(nn.Dense(self.hidden)(images.reshape(len(images), -1)), 0.2)
        return nn.Dense(self.outputs)(hidden)
