"""A Z₂-symmetric flow for φ⁴ that works mode by mode, with parameters that fit any lattice.

The mean field comes first, from a learned effective potential, so it has two peaks where it should.
The other modes start from a free propagator whose mass depends on it. Odd pointwise maps then
alternate with filters in Fourier space.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise
from xyjax.errors import RequestError
from xyjax.flows import mean_field
from xyjax.flows.base import Flow, Params
from xyjax.fusion import once
from xyjax.lattice import Lattice
from xyjax.models import Couplings, Model, Phi4Couplings
from xyjax.models.phi4 import uniform_curvature
from xyjax.spaces import hartree_stiffness

MAX_SIDE = 1024
_SHAPES = 7  # Functions of the wave vector, of which a filter's logarithm is a sum.


@functools.cache
def _wave_tables(lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Σ(1 - cos k) `(modes, 1)`, and the filters' shapes `(modes, _SHAPES)`, zero at k = 0."""
    cosines = np.cos(2 * np.pi * lattice.coordinates / lattice.shape)
    mean = cosines.mean(axis=1)
    shapes = np.stack(
        [
            *np.polynomial.chebyshev.chebvander(mean, 3).T,
            (cosines**2).mean(axis=1) - mean**2,
            np.log(1.2 - mean),
            np.log(1.02 - mean) / 2,
        ],
        axis=1,
    )
    shapes[0] = 0
    return (1 - cosines).sum(axis=1, keepdims=True), shapes


def _hartley(lattice: Lattice, columns: jax.Array) -> jax.Array:
    """The orthonormal Hartley transform of `(sites, batch)`: real, and its own inverse.

    At these sides a matrix product for each axis beats an FFT several times over.
    """
    values = columns.reshape(*lattice.shape, -1)
    for axis, side in enumerate(lattice.shape):
        phase = 2 * np.pi * (np.outer(np.arange(side), np.arange(side)) % side) / side
        matrix = ((np.cos(phase) + np.sin(phase)) / np.sqrt(side)).astype(columns.dtype)
        values = jnp.moveaxis(
            jnp.tensordot(matrix, values, (1, axis), precision="highest"), 0, axis
        )
    return values.reshape(columns.shape)


def _bend(values: jax.Array, log_power: jax.Array, scale: jax.Array) -> tuple[jax.Array, jax.Array]:
    """x → scale sinh(p asinh(x / scale)), whose inverse has 1/p, and its log-determinant."""
    ratio = values / scale
    # Working on |x| avoids a cancellation, and makes the map exactly odd.
    sign = jnp.where(ratio < 0, -1, 1)
    root = jnp.sqrt(1 + ratio * ratio)
    grown = once(jnp.exp(jnp.exp(log_power) * jnp.log(sign * ratio + root)))
    shrunk = 1 / grown
    log_slope = once(jnp.log((grown + shrunk) / (2 * root)))
    return sign * scale * (grown - shrunk) / 2, log_slope.sum(axis=0) + len(values) * log_power


class _Conditioner(nn.Module):
    outputs: int
    width: int

    @nn.compact
    def __call__(self, features: jax.Array) -> jax.Array:
        """`(batch, features)` to `(outputs, batch)`."""
        hidden = nn.tanh(nn.Dense(self.width, precision="highest")(features))
        small = nn.initializers.normal(0.01)
        return 0.1 * nn.Dense(self.outputs, kernel_init=small, precision="highest")(hidden).T


class _Layers(NamedTuple):
    """Each `(layers, ..., batch)`."""

    log_power: jax.Array
    scale: jax.Array
    filter: jax.Array  # `(layers, 2, _SHAPES, batch)`: at zero mean field, and its change.


@dataclasses.dataclass(frozen=True)
class Spectral(Flow):
    """A flow for φ⁴ theory at small λ.

    Args:
        model: What it samples.
        blocks: Pairs of a pointwise map and a filter.
        width: Of the network that sets them from the couplings.
    """

    blocks: int = 4
    width: int = 16

    name = "spectral"
    fits_any_size = learns_from_weights = True
    limits = {"blocks": (1, 1024), "width": (1, 1024)}  # noqa: RUF012

    @classmethod
    def supports(cls, model: Model) -> bool:
        is_even_quartic = model.space.is_real and model.coupling_names == Phi4Couplings._fields
        return is_even_quartic and model.lattice.is_hypercubic

    def default_recipe(self, loss: str) -> dict[str, Any]:
        batch_size = 128 if self.model.lattice.volume <= 1024 else 64
        return {"steps": 1500, "batch_size": batch_size, "learning_rate": 1e-2, "optimizer": "soap"}

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.model.lattice.shape) > MAX_SIDE:
            raise RequestError(f"`size`: the spectral flow takes sides up to {MAX_SIDE}.")

    @property
    def _network(self) -> _Conditioner:
        return _Conditioner(5 + 2 * _SHAPES + self.blocks * (2 + 2 * _SHAPES), self.width)

    def init(self, key: jax.Array) -> Params:
        return self._network.init(key, jnp.zeros((1, 3)))["params"]

    def _settings(
        self, params: Params, couplings: Couplings
    ) -> tuple[mean_field.Potential, jax.Array, jax.Array, _Layers]:
        """The mean field's potential, the mass's terms, the first filter, and the layers."""
        quartic = jnp.asarray(couplings.quartic)
        # Hartree's self-consistent variance of a site, with its nearest neighbours' share.
        stiffness = hartree_stiffness(couplings.quadratic, quartic)
        curvature = uniform_curvature(self.model, couplings) + 3.6 * quartic / stiffness
        features = jnp.stack([jnp.arcsinh(rate * curvature) for rate in (1, 4, 16)], axis=-1)
        raw = jnp.asarray(self._network.apply({"params": params}, features), quartic.dtype)
        # Every correction vanishes with λ, where the flow is exact as it starts.
        raw *= jnp.minimum(jnp.sqrt(quartic / 0.02), 1)
        head, first, rest = jnp.split(raw, [5, 5 + 2 * _SHAPES])
        potential = mean_field.Potential(
            curvature + head[0] * (0.2 + jnp.abs(curvature)),
            quartic * jnp.exp(3 * head[1]),
            quartic * head[2],
        )
        mass = jnp.stack([curvature + head[3], 6 * quartic * jnp.exp(3 * head[4]), quartic])
        rest = rest.reshape(self.blocks, -1, len(quartic))
        filters = rest[:, 2:].reshape(self.blocks, 2, _SHAPES, -1)
        layers = _Layers(2 * rest[:, 0], 1.5 * jnp.exp(5 * rest[:, 1]), filters)
        return potential, mass, first.reshape(2, _SHAPES, -1), layers

    def _log_filter(self, terms: jax.Array, mean: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Log-factors `(modes, batch)` that leave the mean field alone, and their sum."""
        shapes = _wave_tables(self.model.lattice)[1]
        weights = terms[0] + terms[1] * (2 * mean**2 / (2 + mean**2))
        factors, total = (
            jnp.matmul(table.astype(mean.dtype), weights, precision="highest")
            for table in (shapes, shapes.sum(axis=0))
        )
        return factors, total

    def _log_widths(
        self, mass: jax.Array, first: jax.Array, mean: jax.Array, couplings: Couplings
    ) -> jax.Array:
        """Of the Gaussian modes `(modes - 1, batch)` with which the flow starts."""
        kinetic = _wave_tables(self.model.lattice)[0].astype(mean.dtype)
        signed = mass[0] + mass[1] * mean**2
        positive = (signed + jnp.sqrt(signed**2 + mass[2] ** 2)) / 2
        free = -jnp.log(2 * (positive + couplings.hopping * kinetic[1:])) / 2
        return free + self._log_filter(first, mean)[0][1:]

    def sample_and_log_prob(
        self, params: Params, key: jax.Array, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        lattice, root = self.model.lattice, self.model.lattice.volume**0.5
        potential, mass, first, layers = self._settings(params, couplings)
        mixture = mean_field.mixture(potential, lattice.volume)
        mean = mean_field.sample(mixture, key, stream=1)
        log_widths = self._log_widths(mass, first, mean, couplings)
        normal = once(noise.to_normal(noise.uniform_pair(key, log_widths.shape, mean.dtype)[0]))
        modes = jnp.concatenate([root * mean[None], normal * jnp.exp(log_widths)])

        def layer(modes: jax.Array, terms: _Layers) -> tuple[jax.Array, jax.Array]:
            values, bent = _bend(_hartley(lattice, modes), terms.log_power, terms.scale)
            modes = _hartley(lattice, values)
            factors, filtered = self._log_filter(terms.filter, modes[0] / root)
            return modes * jnp.exp(factors), bent + filtered

        modes, log_dets = jax.lax.scan(layer, modes, layers)
        log_prob = self._base_log_prob(mixture, mean, normal, log_widths) - log_dets.sum(axis=0)
        return lattice.from_columns(_hartley(lattice, modes)), log_prob

    def log_prob(self, params: Params, fields: jax.Array, couplings: Couplings) -> jax.Array:
        lattice, root = self.model.lattice, self.model.lattice.volume**0.5
        potential, mass, first, layers = self._settings(params, couplings)

        def layer(modes: jax.Array, terms: _Layers) -> tuple[jax.Array, jax.Array]:
            factors, filtered = self._log_filter(terms.filter, modes[0] / root)
            values = _hartley(lattice, modes * jnp.exp(-factors))
            values, bent = _bend(values, -terms.log_power, terms.scale)
            return _hartley(lattice, values), bent - filtered

        modes = _hartley(lattice, lattice.to_columns(fields))
        modes, log_dets = jax.lax.scan(layer, modes, layers, reverse=True)
        mean = modes[0] / root
        log_widths = self._log_widths(mass, first, mean, couplings)
        mixture = mean_field.mixture(potential, lattice.volume)
        normal = modes[1:] * jnp.exp(-log_widths)
        return self._base_log_prob(mixture, mean, normal, log_widths) + log_dets.sum(axis=0)

    def _base_log_prob(
        self, mixture: mean_field.Mixture, mean: jax.Array, normal: jax.Array, log_widths: jax.Array
    ) -> jax.Array:
        gaussian = -(normal**2 / 2 + log_widths + float(np.log(2 * np.pi)) / 2).sum(axis=0)
        jacobian = float(np.log(self.model.lattice.volume)) / 2
        return gaussian + mean_field.log_prob(mixture, mean) - jacobian
