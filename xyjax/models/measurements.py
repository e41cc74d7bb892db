"""The measurements and observables that all models share: those of the order parameter."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.lattice import Lattice, take_rows
from xyjax.models.base import Arrays, Components

_MOST_DISTANCES = 32
# Starts the names of what was measured on a sample's alternatives, and of their effects.
ALTERNATIVE = "alternative_"


def _fenced(values: jax.Array) -> jax.Array:
    # The select changes nothing. It keeps the summand in XLA's own loop, gathers included, and
    # out of the CPU reduction library, which evaluates it several times more slowly.
    return jnp.where(values == -np.inf, -np.inf, values)


def site_sum(values: jax.Array) -> jax.Array:
    """`(sites, 1, batch)` to `(batch,)`."""
    return _fenced(values).sum(axis=(0, 1))


def forward_neighbours(lattice: Lattice, components: Components) -> list[Components]:
    """The components one step along each axis."""
    # Hidden tables keep each caller's gathers apart, to be fused rather than stored and shared.
    tables = jax.lax.optimization_barrier(list(lattice.neighbours[: lattice.dimensions]))
    return [tuple(take_rows(component, table) for component in components) for table in tables]


def distances(lattice: Lattice) -> np.ndarray:
    """Where G(r) is measured along the first axis: every r up to L = 64, then a geometric set."""
    half = lattice.shape[0] // 2
    if half <= _MOST_DISTANCES:
        return np.arange(half + 1)
    return np.unique(np.rint([0, *np.geomspace(1, half, _MOST_DISTANCES)]).astype(int))


@functools.cache
def _correlated_pairs(lattice: Lattice) -> np.ndarray:
    """Sites `(distances, origins)`, from so few origins that G(r) costs one pass of the lattice."""
    steps = distances(lattice)
    count = min(lattice.volume, max(16, lattice.volume // len(steps)))
    # Multiples of irrational numbers spread the origins evenly over any shape.
    fractions = np.arange(count)[:, None] * np.sqrt([2.0, 3.0, 5.0][: lattice.dimensions]) % 1
    origins = lattice.coordinates if count == lattice.volume else fractions * lattice.shape
    along = steps[:, None, None] * np.eye(lattice.dimensions, dtype=int)[0]
    return lattice.site_at(origins.astype(int) + along)


def measure_order(lattice: Lattice, vectors: Components) -> dict[str, jax.Array]:
    """The magnetization, the power at the lowest wave number of the first axis, and G(r)."""
    side, batch = lattice.shape[0], vectors[0].shape[-1]
    phase = 2 * np.pi * lattice.coordinates[:, 0] / side
    waves = np.stack([np.ones_like(phase), np.cos(phase), np.sin(phase)]) / lattice.volume
    pairs = _correlated_pairs(lattice)
    origins = np.tile(pairs[0], len(pairs))
    power = sum(
        jnp.matmul(waves.astype(v.dtype), v[:, 0], precision="highest") ** 2 for v in vectors
    )
    products = sum(take_rows(v, origins) * take_rows(v, pairs.ravel()) for v in vectors)
    power, products = jnp.asarray(power), jnp.asarray(products)
    return {
        "magnetization": jnp.sqrt(power[0]),
        "structure": power[1] + power[2],
        "correlation": _fenced(products).reshape(*pairs.shape, batch).mean(axis=1).T,
    }


def with_alternatives(found: dict[str, jax.Array], costs: jax.Array) -> dict[str, jax.Array]:
    """Measurements of samples, and of what some moves would make of them.

    `found` is `(1 + moves, batch, ...)`, with the samples themselves first, and `costs` `(moves,
    batch)` is each move's change in the action. Each move's inverse must be among them.
    """
    others = {name: values[1:] for name, values in found.items()}
    others["chance"] = jax.nn.sigmoid(-costs)
    return {name: values[0] for name, values in found.items()} | {
        ALTERNATIVE + name: values.swapaxes(0, 1) for name, values in others.items()
    }


def moments(measured: Arrays) -> dict[str, np.ndarray]:
    """The measurements and the powers of them that observables need, in float64.

    `excitation` is each model's energy or action per site, above a constant.

    For alternatives this gives the change that the moves would make on average if Barker's rule
    accepted them. By detailed balance its mean is zero. Added to a moment, it puts a rare sector
    into every sample at its right weight, and takes it out of the few that are in it.
    """
    own = _powers({n: v for n, v in measured.items() if not n.startswith(ALTERNATIVE)})
    others = {n.removeprefix(ALTERNATIVE): v for n, v in measured.items() if n not in own}
    if not others:
        return own
    chance = others.pop("chance")
    axis = chance.ndim - 1
    return own | {
        ALTERNATIVE + name: (
            (values - np.expand_dims(own[name], axis))
            * chance.reshape(chance.shape + (1,) * (values.ndim - chance.ndim))
        ).sum(axis)
        for name, values in _powers(others).items()
    }


def _powers(measured: Arrays) -> dict[str, np.ndarray]:
    squared = np.square(measured["magnetization"], dtype=np.float64)
    return {
        **measured,
        "excitation_squared": np.square(measured["excitation"], dtype=np.float64),
        "magnetization_squared": squared,
        "magnetization_fourth": squared**2,
    }


def order_observables(lattice: Lattice, means: Arrays, temperature: float) -> dict[str, np.ndarray]:
    mean, squared = means["magnetization"], means["magnetization_squared"]
    variance = squared - mean**2
    return {
        "magnetization": mean,
        "magnetization_squared": squared,
        "magnetization_variance": variance,
        "susceptibility": lattice.volume * variance / temperature,
        "binder_ratio": means["magnetization_fourth"] / squared**2,
        "correlation_length": np.sqrt(squared / means["structure"] - 1)
        / (2 * np.sin(np.pi / lattice.shape[0])),
    }


def binder_variance(ratio: np.ndarray) -> np.ndarray:
    """N times the variance of the Binder ratio of N samples, if m² has a gamma distribution.

    That is exact for a Gaussian order parameter, where samples underrate the m⁸ in their own error.
    """
    return 2 * ratio * (ratio - 1) ** 2
