"""HG-VAE (thesis §4.3.1): a conditional autoencoder whose loss also compares energies."""

import dataclasses
import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from experiments.thesis.baselines import layers
from experiments.thesis.baselines.base import Baseline
from xyjax import Model, circle
from xyjax.flows import Params
from xyjax.models import SpinCouplings

_LATENTS = 12
_HIDDEN = 64
_ENCODER = layers.Reader((16, 24, 32), _HIDDEN, 2 * _LATENTS)


class _Decoder(nn.Module):
    """From latents `(batch, 12)` to the mean and log-scale of θ/2π, each `(batch, L, L)`."""

    side: int

    @nn.compact
    def __call__(self, latents: jax.Array, temperature: jax.Array) -> tuple[jax.Array, jax.Array]:
        hidden = nn.leaky_relu(
            nn.Dense(_HIDDEN)(layers.with_temperature(latents, temperature)), 0.2
        )
        images = nn.DenseGeneral((self.side // 4, self.side // 4, 32))(hidden)
        for channels, stride in ((24, 2), (16, 2), (2, 1)):
            images = layers.with_temperature(nn.leaky_relu(images, 0.2), temperature)
            images = nn.ConvTranspose(channels, (3, 3), (stride, stride))(images)
        # The offset starts the scale near that of the data.
        return images[..., 0], images[..., 1] - 2


@dataclasses.dataclass(frozen=True)
class HgVae(Baseline):
    energy_weight: float = 20.0  # On the squared difference of the energies per site.

    def init(self, key: jax.Array, model: Model) -> Params:
        keys, shape = jax.random.split(key), model.lattice.shape
        return {
            "encoder": _ENCODER.init(keys[0], jnp.zeros((1, *shape, 2))),
            "decoder": _Decoder(shape[0]).init(keys[1], jnp.zeros((1, _LATENTS)), jnp.ones(1)),
        }

    def loss(
        self,
        params: Params,
        key: jax.Array,
        model: Model,
        angles: jax.Array,
        temperature: jax.Array,
    ) -> jax.Array:
        (latent_key, site_key), turns = jax.random.split(key), angles / math.tau
        code = _ENCODER.apply(
            params["encoder"], layers.with_temperature(turns[..., None], temperature)
        )
        mean, log_scale = jnp.split(jnp.asarray(code), 2, axis=-1)
        divergence = (mean**2 + jnp.exp(2 * log_scale) - 1) / 2 - log_scale
        sites = _decode(
            params, model, layers.gaussian_sample(latent_key, mean, log_scale), temperature
        )
        redrawn = math.tau * layers.gaussian_sample(site_key, *sites)
        unit = SpinCouplings(jnp.ones_like(temperature))
        gap = (model.action(redrawn, unit) - model.action(angles, unit)) / model.lattice.volume
        reconstruction = layers.gaussian_surprise(turns, *sites).sum(axis=(1, 2))
        return (reconstruction + divergence.sum(axis=1) + self.energy_weight * gap**2).mean()

    def generate(
        self, params: Params, key: jax.Array, model: Model, temperature: jax.Array
    ) -> jax.Array:
        latent_key, site_key = jax.random.split(key)
        sites = _decode(
            params, model, jax.random.normal(latent_key, (len(temperature), _LATENTS)), temperature
        )
        return circle.wrap(math.tau * layers.gaussian_sample(site_key, *sites))


def _decode(
    params: Params, model: Model, latents: jax.Array, temperature: jax.Array
) -> tuple[jax.Array, jax.Array]:
    decoder = _Decoder(model.lattice.shape[0])
    return decoder.apply(params["decoder"], latents, temperature)  # type: ignore[return-value]
