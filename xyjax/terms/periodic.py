"""A user's function of one angle, frozen at the values that it has now."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle, devices
from xyjax.digests import text_digest
from xyjax.errors import RequestError
from xyjax.frozen import Frozen

Energy = Callable[[jax.Array], jax.Array]

_MOST_HARMONICS = 16
_POINTS = 2**18
_SPACING = 2 * np.pi / _POINTS
# Midpoints: symmetric about zero, and clear of the round angles at which kinks and steps lie.
_ANGLES = (np.arange(_POINTS) + 0.5) * _SPACING - np.pi
_LANDMARKS = np.linspace(0, 2 * np.pi, 120, endpoint=False)


def tabulate(energy: Energy, angles: np.ndarray, double: bool = True) -> np.ndarray:
    devices.use_all_cores()  # This may start JAX, after which it is too late.
    with jax.ensure_compile_time_eval(), jax.enable_x64(double):
        return np.asarray(energy(jnp.asarray(angles)), np.float64)


class PeriodicEnergy:
    """An elementwise energy of period 2π. Two are equal if their values are.

    Calling it gives the energy above `lowest`, so that a large constant costs no precision.

    Attributes:
        lowest: The smallest value.
        span: The largest value, less the smallest.
        landmarks: The values at 120 even angles from zero.
        fingerprint: The 15 values by which files of version 1 knew it.
        is_even: Whether it is the same at θ and -θ.
        smoothness: 2 if autodiff gives its curvature, 1 if only its slope (it has a kink), and 0
            if neither (it has a step or a cusp).
        sharpness: The amplitude of a cosine whose well is as steep.
        rounding: The typical error of its float32 values.
        digest: Tells its values from any others, on any machine.
    """

    def __init__(self, argument: str, energy: Energy) -> None:
        values = tabulate(energy, _ANGLES)
        if values.shape != _ANGLES.shape or not np.isfinite(values).all():
            raise RequestError(f"`{argument}` must give one finite energy for each angle.")
        self.lowest, self.span = float(values.min()), float(np.ptp(values))
        above, scale = values - self.lowest, np.abs(values).max()
        tolerance = 1e-8 * self.span + 1e-14 * scale
        turned = tabulate(energy, _ANGLES + 2 * np.pi)
        if np.mean(np.abs(turned - values) > 1e3 * tolerance) > 1e-4:
            raise RequestError(f"`{argument}` must be periodic in 2π.")
        self.landmarks = tabulate(energy, _LANDMARKS)
        self.fingerprint = tabulate(energy, _LANDMARKS[::8] + 0.1)
        self.is_even = bool(np.abs(values - values[::-1]).max() <= 1e3 * tolerance)
        self.sharpness = self.span / 2 / (3 * np.mean(above <= self.span / 4)) ** 2
        self.digest = digest(values)
        self._amplitudes = _harmonics(above, tolerance)
        self.smoothness, self.rounding = 2, 0.0
        if self._amplitudes is None:
            self._frozen = Frozen(argument, energy, ())
            self.smoothness = smoothness(self)
            rounded = tabulate(jax.jit(self.__call__), _ANGLES, double=False)
            self.rounding = float(np.quantile(np.abs(rounded - above), 0.9))

    def __repr__(self) -> str:
        return self.digest

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, PeriodicEnergy) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def is_series(self) -> bool:
        """Whether it is evaluated as a sum of a few harmonics."""
        return self._amplitudes is not None

    def __call__(self, angles: jax.Array) -> jax.Array:
        if self._amplitudes is None:
            return jnp.vectorize(self._frozen)(angles).astype(angles.dtype) - self.lowest
        constant, *amplitudes = self._amplitudes
        cosine, sine = x, y = circle.cos_sin(angles)
        total = jnp.full_like(angles, constant.real)
        for amplitude in amplitudes:
            for factor, wave in ((amplitude.real, x), (-amplitude.imag, y)):
                total += factor * wave if factor else 0
            x, y = circle.relative_to((cosine, -sine), (x, y))
        return total


def digest(values: np.ndarray) -> str:
    scale = np.abs(values).max()
    # A few averages with scattered weights, rounded past the digits in which machines differ.
    weights = 1 + np.sin(np.arange(len(values)) ** 2 % 8191 * np.arange(1, 5)[:, None])
    averages = [f"{mean:.11g}" for mean in (weights * (values + 2 * scale)).mean(axis=1)]
    return text_digest(" ".join([*averages, f"{scale:.9g}"]))


def _harmonics(values: np.ndarray, tolerance: float) -> list[complex] | None:
    """The amplitudes aₙ of Re Σ aₙ exp(inθ), if a few give `values` within `tolerance`."""
    spectrum = np.fft.rfft(values)[: _MOST_HARMONICS + 1]
    if np.abs(np.fft.irfft(spectrum, _POINTS) - values).max() > tolerance:
        return None
    amplitudes = 2 * spectrum * np.exp(-1j * np.arange(len(spectrum)) * _ANGLES[0]) / _POINTS
    amplitudes[0] /= 2
    for part in (amplitudes.real, amplitudes.imag):
        part[np.abs(part) <= tolerance / len(amplitudes)] = 0
    return np.trim_zeros(amplitudes, "b").tolist() or [0j]


def smoothness(energy: Energy) -> int:
    """How many of the first two derivatives of a periodic `energy` autodiff gives in full."""

    def slope(angles: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jax.jvp(energy, (angles,), (jnp.ones_like(angles),))

    def derivatives(angles: jax.Array) -> jax.Array:
        first_two, (_, second) = jax.jvp(slope, (angles,), (jnp.ones_like(angles),))
        return jnp.stack([*first_two, second])

    values, slopes, curvatures = tabulate(jax.jit(derivatives), _ANGLES)
    if not _is_derivative(slopes, values):
        return 0
    return 2 if _is_derivative(curvatures, slopes) else 1


def _is_derivative(slopes: np.ndarray, values: np.ndarray) -> bool:
    """Whether `slopes` is bounded and accounts for every change in `values`."""
    if not np.isfinite(slopes).all():
        return False
    ahead = np.roll(slopes, -1)
    change = np.abs(ahead - slopes)
    unexplained = np.abs(np.roll(values, -1) - values - _SPACING * (slopes + ahead) / 2)
    has_step = (unexplained > _SPACING * change + 1e-6 * np.ptp(values)).any()
    # A bounded slope may jump in one cell. One that diverges changes fast in the next cell too.
    diverges = np.minimum(change, np.roll(change, 1)).max() > 0.02 * np.abs(slopes).max()
    return not (has_step or diverges)
