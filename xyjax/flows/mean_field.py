"""An even density close to exp(-V U(m)) for the mean field m, with exact draws at any volume."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise

_COMPONENTS = 24
_DEPTH = 10.0  # The Gaussians cover V U(m) up to this far above its minimum.
_TAIL_SHARE = 0.001  # A wide logistic takes this much, so that no weight is unbounded.


class Potential(NamedTuple):
    """U(m) = quadratic m² + quartic m⁴ + sextic m⁶/(1 + m²), each `(batch,)`."""

    quadratic: jax.Array
    quartic: jax.Array
    sextic: jax.Array


class Mixture(NamedTuple):
    """For m > 0, to be mirrored: Gaussians on a grid, and a logistic at the peak."""

    centres: jax.Array  # `(components, batch)`
    log_shares: jax.Array
    width: jax.Array  # `(batch,)`
    peak: jax.Array
    tail_width: jax.Array


def mixture(potential: Potential, volume: int) -> Mixture:
    quadratic, quartic, sextic = potential
    depth = _DEPTH / volume
    lowest = jnp.maximum(-quadratic, 0) / (2 * quartic + 1e-12)
    slope = jnp.maximum(quadratic, 0)
    # How far m² can move from its minimum before U rises by `depth`.
    reach = 2 * depth / (slope + jnp.sqrt(slope**2 + 4 * quartic * depth + 1e-20))
    low, peak, high = (jnp.sqrt(jnp.maximum(lowest + s * reach, 1e-12)) for s in (-1, 0, 1))
    spacing = (high - low) / _COMPONENTS
    centres = low + spacing * (np.arange(_COMPONENTS, dtype=low.dtype)[:, None] + 0.5)
    squared = centres**2
    excess = squared - lowest
    energy = slope * excess + quartic * excess**2 + sextic * excess**3 / (1 + squared)
    log_shares = jax.nn.log_softmax(-volume * energy, axis=0)
    return Mixture(centres, log_shares, 0.55 * spacing, peak, (high - low) / 4)


def sample(mixture: Mixture, key: jax.Array, stream: int) -> jax.Array:
    """Draws `(batch,)`, from one `stream` of the key."""
    (choice, offset), (tail, side) = noise.uniform_pair(
        key, (2, len(mixture.width)), mixture.width.dtype, stream
    )
    passed = jnp.exp(mixture.log_shares).cumsum(axis=0)[:-1] < choice
    centre = jnp.take_along_axis(mixture.centres, passed.sum(axis=0)[None], axis=0)[0]
    value = jnp.where(
        tail < _TAIL_SHARE,
        mixture.peak + mixture.tail_width * jax.scipy.special.logit(offset),
        centre + mixture.width * noise.to_normal(offset),
    )
    return jnp.where(side < 0.5, -value, value)


def log_prob(mixture: Mixture, mean: jax.Array) -> jax.Array:
    both = jnp.stack([mean, -mean])[:, None]
    gaussians = jax.scipy.stats.norm.logpdf(both, mixture.centres, mixture.width)
    tails = jax.scipy.stats.logistic.logpdf(both, mixture.peak, mixture.tail_width)
    terms = [
        gaussians + mixture.log_shares + float(np.log((1 - _TAIL_SHARE) / 2)),
        tails + float(np.log(_TAIL_SHARE / 2)),
    ]
    return jax.nn.logsumexp(jnp.concatenate(terms, axis=1), axis=(0, 1))
