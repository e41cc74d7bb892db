"""Every observable of some solvable ensembles, in NumPy alone. J = 1 throughout."""

from collections.abc import Callable

import numpy as np
from scipy import signal

Truth = dict[str, float | np.ndarray]
Bond = Callable[[np.ndarray], np.ndarray]
_ANGLES = 2 * np.pi * np.arange(2**16) / 2**16
_WAVES = 128


def cosine(delta: np.ndarray) -> np.ndarray:
    return -np.cos(delta)


def _thermodynamics(log_z: float, energy: float, temperature: float, volume: int) -> Truth:
    free_energy = -temperature * log_z / volume
    entropy = (energy - free_energy) / temperature
    return {"log_z": log_z, "energy": energy, "free_energy": free_energy, "entropy": entropy}


def _order(moments: tuple[float, float, float], structure: float, side: int, scale: float) -> Truth:
    """From ⟨m⟩, ⟨m²⟩ and ⟨m⁴⟩. `scale` turns Var(m) into the susceptibility."""
    first, second, fourth = moments
    return {
        "magnetization": first,
        "magnetization_squared": second,
        "magnetization_variance": second - first**2,
        "susceptibility": scale * (second - first**2),
        "binder_ratio": fourth / second**2,
        "correlation_length": np.emath.sqrt(second / structure - 1).real
        / (2 * np.sin(np.pi / side)),
    }


def ring(sites: int, temperature: float, bond: Bond = cosine) -> Truth:
    """By the transfer operator, whose eigenvalues are the bond weight's Fourier coefficients."""
    energies, orders = bond(_ANGLES), np.arange(-_WAVES // 2, _WAVES // 2)
    above = energies - energies.min()
    weights = np.exp(-above / temperature)
    values, slopes, bends = (
        np.fft.ifft(weights * above**n)[orders] / weights.mean() for n in range(3)
    )
    shares = values**sites / (total := (values**sites).sum().real)
    mean = sites * (values ** (sites - 1) @ slopes).real / total
    pairs = values ** (sites - 1) @ bends + (sites - 1) * values ** (sites - 2) @ slopes**2
    log_z = sites * (np.log(2 * np.pi * weights.mean()) - energies.min() / temperature)
    steps = np.arange(sites)
    correlation = (values ** (sites - steps[:, None]) * np.roll(values, 1) ** steps[:, None]).sum(1)
    correlation = correlation.real / total
    structure = correlation @ np.cos(2 * np.pi * steps / sites) / sites
    return {
        **_thermodynamics(log_z + np.log(total), mean / sites + energies.min(), temperature, sites),
        "specific_heat": (sites * pairs.real / total - mean**2) / (sites * temperature**2),
        "helicity_modulus": temperature
        * sites
        * (orders**2 @ shares - (orders @ shares) ** 2).real,
        "correlation": correlation[: sites // 2 + 1],
        **_order(_ring_moments(values, sites), structure, sites, sites / temperature),
    }


def _ring_moments(values: np.ndarray, sites: int) -> tuple[float, float, float]:
    """⟨m⟩, ⟨m²⟩ and ⟨m⁴⟩, from Z in complex fields along x, the generating function of mₓ."""
    angles = 2 * np.pi * np.arange(_WAVES) / _WAVES
    waves = np.exp(1j * angles[:, None] * np.arange(-_WAVES // 2, _WAVES // 2))
    transfer = (waves * values) @ waves.conj().T / _WAVES

    def generating(fields: np.ndarray) -> np.ndarray:
        steps = transfer * np.exp(fields[:, None, None] * np.cos(angles) / sites)
        return np.trace(np.linalg.matrix_power(steps, sites), 0, 1, 2) / (values**sites).sum()

    taylor = np.fft.fft(generating(np.exp(2j * np.pi * np.arange(16) / 16))).real / 16
    # On [-1, 1], |x| = 1/2 - (4/π²) Σ cos(kπx)/k² over odd k.
    odd = np.arange(1, min(300, 10 * sites), 2)
    absolute = 0.5 - 4 / np.pi**2 * (generating(1j * np.pi * odd).real / odd**2).sum()
    # The direction of the magnetization is uniform.
    return np.pi / 2 * absolute, 2 * 2 * taylor[2], 8 / 3 * 24 * taylor[4]


def plaquette(temperature: float) -> Truth:
    """The 2×2 torus, which is a ring of four double bonds."""
    found = ring(4, temperature, lambda delta: 2 * cosine(delta))
    for name in ("helicity_modulus", "correlation", "correlation_length"):
        del found[name]
    # The series for ⟨m⟩ converges slowly on so few sites, and three angles fit on a grid.
    a, b, c = (2 * np.pi * axis / 96 for axis in np.ogrid[:96, :96, :96])
    weights = np.exp(2 * (np.cos(a) + np.cos(a - b) + np.cos(b - c) + np.cos(c) - 4) / temperature)
    m = np.abs(1 + np.exp(1j * a) + np.exp(1j * b) + np.exp(1j * c)) / 4
    first, second = (np.average(m**power, weights=weights) for power in (1, 2))
    found |= {"magnetization": first, "magnetization_variance": second - first**2}
    found["susceptibility"] = 4 * (second - first**2) / temperature
    weights = np.exp(2 * (np.cos(np.linspace(-np.pi, np.pi, 20_001)) - 1) / temperature)
    pairs = signal.fftconvolve(weights, weights)
    # Four differences sum to no turn or to ±1, and then two of the four plaquettes have each sign.
    none, one = pairs @ pairs, pairs[20_000:] @ pairs[20_000:][::-1]
    return found | {"vortex_density": one / (none + 2 * one)}


def _wave_numbers(shape: tuple[int, ...]) -> np.ndarray:
    """`(dimensions, modes)`, with the uniform mode first."""
    return 2 * np.pi * np.indices(shape).reshape(len(shape), -1) / np.array(shape)[:, None]


def spin_waves(side: int, temperature: float) -> Truth:
    """A square torus so cold that the relative corrections, of order T, are too small to see."""
    waves, volume = _wave_numbers((side, side))[:, 1:], side**2
    steps = np.arange(side // 2 + 1)
    spread = (1 - np.cos(steps[:, None] * waves[0])) @ (1 / (2 - 2 * np.cos(waves)).sum(axis=0))
    log_correlation = -temperature * spread / volume
    excitation = temperature * (volume - 1) / (2 * volume)
    return {
        "energy": excitation - 2,
        "specific_heat": excitation / temperature,
        "helicity_modulus": 1 - excitation / 2,
        "vortex_density": 0.0,
        "correlation": np.exp(log_correlation),
        "eta": -np.polyfit(np.log(np.sin(np.pi * steps[2:] / side)), log_correlation[2:], 1)[0],
    }


def free_field(shape: tuple[int, ...], kappa: float) -> Truth:
    """φ⁴ theory at λ = 0, where every Fourier mode is an independent Gaussian."""
    waves, volume = _wave_numbers(shape), int(np.prod(shape))
    variances = 1 / (2 - 4 * kappa * np.cos(waves).sum(axis=0))
    log_z, squared = np.log(2 * np.pi * variances).sum() / 2, variances[0] / volume
    moments = (np.sqrt(2 * squared / np.pi), squared, 3 * squared**2)
    return {
        "action": 0.5,
        "log_z": log_z,
        "free_energy": -log_z / volume,
        "correlation": np.cos(np.arange(shape[0] // 2 + 1)[:, None] * waves[0])
        @ variances
        / volume,
        **_order(moments, variances[volume // shape[0]] / volume, shape[0], volume),
    }
