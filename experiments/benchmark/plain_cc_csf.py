"""The CC-CSF as one would first write it with distrax and Flax: the peer for `CcCsf`'s timings."""

import dataclasses
import math
from typing import ClassVar

import distrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from xyjax.flows import Flow, Params
from xyjax.models import SpinCouplings


class Conditioner(nn.Module):
    """Spline parameters `(batch, *shape, 3 * bins)` from the angles where `frozen` is true."""

    width: int
    bins: int

    @nn.compact
    def __call__(self, angles: jax.Array, frozen: np.ndarray, temperature: jax.Array) -> jax.Array:
        uniform = jnp.broadcast_to(temperature[:, None, None], angles.shape)
        inputs = jnp.stack([jnp.cos(angles) * frozen, jnp.sin(angles) * frozen, uniform], axis=-1)
        hidden = nn.leaky_relu(nn.Conv(self.width, (3, 3), padding="CIRCULAR")(inputs))
        zeros = nn.initializers.zeros
        return nn.Conv(3 * self.bins, (3, 3), padding="CIRCULAR", kernel_init=zeros)(hidden)


def _circular_spline(raw: jax.Array) -> distrax.Bijector:
    # distrax wants a last slope too, although it then ties it to the first.
    padded = jnp.concatenate([raw, jnp.zeros_like(raw[..., :1])], axis=-1)
    return distrax.RationalQuadraticSpline(padded, -math.pi, math.pi, boundary_slopes="circular")


@dataclasses.dataclass(frozen=True)
class PlainCcCsf(Flow):
    """`CcCsf`'s architecture, from masked couplings and whole-lattice convolutions."""

    blocks: int = 15
    width: int = 32
    bins: int = 5

    name: ClassVar[str] = "plain_cc_csf"

    def init(self, key: jax.Array) -> Params:
        inputs = jnp.zeros((1, *self.model.lattice.shape)), self._frozen(0), jnp.ones(1)
        network = Conditioner(self.width, self.bins)
        return [network.init(k, *inputs) for k in jax.random.split(key, 2 * self.blocks)]

    def sample_and_log_prob(
        self, params: Params, key: jax.Array, couplings: SpinCouplings
    ) -> tuple[jax.Array, jax.Array]:
        shape = (*np.shape(couplings.beta), *self.model.lattice.shape)
        z = jax.random.uniform(key, shape, minval=-math.pi, maxval=math.pi)
        x, log_det = self._bijector(params, couplings).forward_and_log_det(z)
        return x, self._base_log_prob - log_det

    def log_prob(self, params: Params, fields: jax.Array, couplings: SpinCouplings) -> jax.Array:
        log_det = self._bijector(params, couplings).inverse_and_log_det(fields)[1]
        return self._base_log_prob + log_det

    @property
    def _base_log_prob(self) -> float:
        return -self.model.lattice.volume * math.log(math.tau)

    def _frozen(self, index: int) -> np.ndarray:
        return np.indices(self.model.lattice.shape).sum(axis=0) % 2 != index % 2

    def _bijector(self, params: Params, couplings: SpinCouplings) -> distrax.Bijector:
        network = Conditioner(self.width, self.bins)
        temperature = 1 / jnp.asarray(couplings.beta)

        def coupling(index: int) -> distrax.Bijector:
            frozen = self._frozen(index)
            return distrax.MaskedCoupling(
                frozen,
                lambda angles: network.apply(params[index], angles, frozen, temperature),
                _circular_spline,
            )

        return distrax.Chain([coupling(index) for index in reversed(range(len(params)))])
