"""Your own flow and optimizer: a Flax RealNVP for φ⁴ theory, trained by `optax.adamw`."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import xyjax


class Layers(nn.Module):
    count: int

    @nn.compact
    def __call__(self, x: jax.Array, inverse: bool) -> tuple[jax.Array, jax.Array]:
        """Affine layers on alternate colours. Takes and gives `(batch, sites)`, with ln|det J|."""
        side, log_det = round(x.shape[1] ** 0.5), jnp.zeros(len(x))
        for layer in range(self.count)[:: -1 if inverse else 1]:
            active = (np.indices((side, side)).sum(axis=0).ravel() + layer) % 2
            hidden = nn.tanh(nn.Dense(32, name=f"in_{layer}")(x * (1 - active)))
            out = nn.Dense(2 * x.shape[1], kernel_init=nn.initializers.zeros, name=f"out_{layer}")
            scale, shift = (part * active for part in jnp.split(out(hidden), 2, axis=1))
            x = (x - shift) * jnp.exp(-scale) if inverse else x * jnp.exp(scale) + shift
            log_det += scale.sum(axis=1)
        return x, log_det


@dataclasses.dataclass(frozen=True)
class RealNvp(xyjax.Flow):
    layers: int = 4
    name = "real_nvp"

    def init(self, key: jax.Array) -> Any:
        return Layers(self.layers).init(key, jnp.zeros((1, self.model.lattice.volume)), False)

    def log_prob(self, params: Any, fields: jax.Array, couplings: Any) -> jax.Array:
        z, log_det = Layers(self.layers).apply(params, fields.reshape(len(fields), -1), True)
        return jax.scipy.stats.norm.logpdf(z).sum(axis=1) - jnp.asarray(log_det)

    def sample_and_log_prob(self, params: Any, key: jax.Array, couplings: Any) -> Any:
        z = jax.random.normal(key, (len(couplings[0]), self.model.lattice.volume))
        x, log_det = Layers(self.layers).apply(params, z, False)
        log_prob = jax.scipy.stats.norm.logpdf(z).sum(axis=1) - jnp.asarray(log_det)
        return x.reshape(-1, *self.model.field_shape), log_prob


def main() -> xyjax.Result:
    ensembles = xyjax.phi4(4, kappa=0.2)
    recipe = xyjax.Recipe(flow=RealNvp(ensembles.model), optimizer=optax.adamw(2e-3), steps=1000)
    return xyjax.sample(ensembles, checkpoint=xyjax.train(ensembles, recipe))


if __name__ == "__main__":
    print(main())
