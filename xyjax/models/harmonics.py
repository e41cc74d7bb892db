"""A fast form of a user's periodic energy."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle

Energy = Callable[[jax.Array], jax.Array]

_MOST_HARMONICS = 8
_PROBES = np.linspace(-np.pi, np.pi, 8192, endpoint=False)


def tabulate(energy: Energy, angles: np.ndarray) -> np.ndarray:
    with jax.ensure_compile_time_eval():
        return np.asarray(energy(jnp.asarray(angles)))


def accelerated(energy: Energy) -> Energy:
    """`energy` as a sum of a few harmonics, if it equals one to rounding, or else as it is.

    One library cosine in a CPU kernel stops the whole loop from vectorizing, at 15 times the cost.
    """
    values = tabulate(energy, _PROBES)
    rounding = np.finfo(np.result_type(values, np.float32)).eps * np.abs(values).max()
    waves = np.exp(1j * np.arange(_MOST_HARMONICS + 1)[:, None] * _PROBES)
    terms = 2 * waves.conj() @ values / len(_PROBES)
    terms[0] /= 2
    terms[np.abs(terms) <= rounding / 2] = 0
    if np.abs((terms @ waves).real - values).max() > 32 * rounding:
        return energy
    constant, *amplitudes = np.trim_zeros(terms, "b").tolist() or [0j]

    def series(angles: jax.Array) -> jax.Array:
        cosine, sine = x, y = circle.cos_sin(angles)
        total = jnp.full_like(angles, constant.real)
        for amplitude in amplitudes:
            total += amplitude.real * x - amplitude.imag * y
            x, y = circle.relative_to((cosine, -sine), (x, y))
        return total

    return series
