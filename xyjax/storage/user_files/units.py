"""Tells radians, degrees and turns apart, and converts them.

A range alone proves nothing: cold radians fit in [0, 1), and unwrapped radians reach 360. So a
unit is accepted only on evidence of its period, or if no other gives a plausible lattice.
"""

import math

import numpy as np

from xyjax.storage.user_files.reading import PERIODS, UNITS

_BELOW_PI = np.nextafter(np.float32(np.pi), np.float32(0))  # float32 rounds π upwards.


def wrapped_radians(angles: np.ndarray, units: str) -> np.ndarray:
    """float64 angles in `units` as float32 radians in [-π, π)."""
    turns = angles / PERIODS[units]
    turns -= np.floor(turns + 0.5)
    return (turns * math.tau).astype(np.float32).clip(-_BELOW_PI, _BELOW_PI)


def settle_units(samples: np.ndarray, low: float, high: float) -> str:
    """The units of `samples`, (samples, *lattice), drawn from a file with these extremes."""
    bonds = [np.diff(samples, axis=axis).ravel() for axis in range(1, samples.ndim)]
    bonds = [along_axis for along_axis in bonds if along_axis.size]
    # Whole numbers are degrees or state labels, yet all their differences are whole turns.
    possible = UNITS if (samples % 1).any() else ("degrees",)
    found = [units for units in possible if _fills_period(samples, low, high, PERIODS[units])]
    if bonds and not found:
        found = [units for units in possible if _jumps_by_period(bonds, PERIODS[units])]
        found = found or _plausible_units(samples, bonds, high - low)
    if len(found) != 1:
        raise ValueError(
            f"angles from {low:.4g} to {high:.4g} do not settle the units; "
            "give --units=radians, degrees or turns"
        )
    return found[0]


def _fills_period(samples: np.ndarray, low: float, high: float, period: float) -> bool:
    """Whether values crowd up to both ends of [0, period) or its centred twin, and stop there."""
    rounding = 1e-4 * period
    start = 0.0 if low >= -rounding else -period / 2
    if low < start - rounding or high > start + period + rounding:
        return False
    # The thinning tails of a cold distribution rarely put several values this near both ends.
    edge = period * np.clip(15 / samples.size, 0.01, 0.05)
    return bool(min((samples < start + edge).sum(), (samples > start + period - edge).sum()) >= 4)


def _jumps_by_period(bonds: list[np.ndarray], period: float) -> bool:
    """Whether large differences between neighbours cluster at multiples of the period.

    For the wrong period their distribution is smooth and falling, so their mean cosine is <= 0.
    """
    differences = abs(np.concatenate(bonds))
    jumps = np.unique(differences[differences > period / 2])  # Repeats are no new evidence.
    agreement = np.cos(jumps * (math.tau / period)).sum()
    return bool(agreement > max(6 * math.sqrt(jumps.size / 2), 0.05 * jumps.size))


def _plausible_units(samples: np.ndarray, bonds: list[np.ndarray], span: float) -> list[str]:
    """The units in which a smooth field, which shows no period, has an ordinary temperature."""
    differences = np.concatenate(bonds)
    spreads = [math.sqrt(np.mean(along_axis**2)) for along_axis in bonds]
    is_smooth = samples.var() > 0.6 * max(spreads) ** 2  # Independent sites give 0.5.
    if differences.size < 1000 or not is_smooth:
        return []
    # As turns this would be disordered. As degrees it would be colder than T = 0.0004, which is
    # not ruled out if the values fit a period in radians or point all round the circle.
    if min(spreads) > 0.25 and max(spreads) < 0.8 and math.tau < span < 90:
        return ["radians"]
    # As radians or turns, neighbours would be unrelated, which contradicts the smoothness.
    if min(spreads) > 4 and max(spreads) < 75 and np.cos(differences).mean() < 0.05:
        return ["degrees"]
    return []
