"""Solvable ensembles of other spins, of twists and of disorder, in NumPy and SciPy alone."""

from collections.abc import Callable

import numpy as np
from scipy import special

from experiments.coverage import exact
from experiments.coverage.exact import Truth


def _from_log_z(log_z: Callable[[float], float], temperature: float, volume: int) -> Truth:
    beta, step = 1 / temperature, 1e-3
    low, middle, high = (log_z(beta + shift) for shift in (-step, 0, step))
    return {
        "log_z": middle,
        "energy": (low - high) / (2 * step * volume),
        "specific_heat": beta**2 * (low - 2 * middle + high) / (step**2 * volume),
    }


def heisenberg_ring(sites: int, temperature: float) -> Truth:
    """Z = (4π)ᴺ Σ (2l + 1) iₗ(β)ᴺ."""
    orders = np.arange(80)

    def log_z(beta: float) -> float:
        logs = sites * np.log(4 * np.pi * special.spherical_in(orders, beta) + 1e-300)
        return float(special.logsumexp(logs, b=2 * orders + 1))

    return _from_log_z(log_z, temperature, sites)


def twisted_ring(sites: int, temperature: float, twist: float) -> Truth:
    """A change of gauge spreads the twist over the bonds, and changes none of these."""
    found = exact.ring(sites, temperature, lambda delta: -np.cos(delta - twist / sites))
    return {name: found[name] for name in ("log_z", "energy", "specific_heat", "helicity_modulus")}


def ising_torus(side: int, temperature: float, antiperiodic: bool = False) -> Truth:
    """Kaufman's four products. An antiperiodic axis reverses the signs of two."""

    def log_z(beta: float) -> float:
        level = np.cosh(2 * beta) ** 2 / np.sinh(2 * beta)
        rates = np.arccosh(level - np.cos(np.pi * np.arange(2 * side) / side))
        rates[0] = 2 * beta + np.log(np.tanh(beta))  # This one changes sign at the transition.
        parts = [2 * f(side * rates[odd::2] / 2) for odd in (1, 0) for f in (np.cosh, np.sinh)]
        signs = np.sign(parts).prod(axis=1) * [1, 1 - 2 * antiperiodic, 1, 1 - 2 * antiperiodic]
        total = special.logsumexp(np.log(np.abs(parts)).sum(axis=1), b=signs)
        return float(total + side**2 / 2 * np.log(2 * np.sinh(2 * beta)) - np.log(2))

    return _from_log_z(log_z, temperature, side**2)


def enumerated(bonds: np.ndarray, states: int, temperature: float, field: float = 0.0) -> Truth:
    """Clock spins on a few rows `i j J A`, summed over all states. Two states are Ising spins."""
    first, second = bonds[:, :2].T.astype(int)
    sites = max(*first, *second) + 1
    angles = 2 * np.pi / states * np.indices((states,) * sites).reshape(sites, -1).T
    energies = -np.cos(angles[:, first] - angles[:, second] - bonds[:, 3]) @ bonds[:, 2]
    energies -= field * np.cos(angles).sum(axis=1)
    shares, spins = special.softmax(-energies / temperature), np.exp(1j * angles)
    m, mean = np.abs(spins.mean(axis=1)), shares @ energies
    pairs = (spins.T * shares) @ spins.conj()
    return {
        "log_z": special.logsumexp(-energies / temperature),
        "energy": mean / sites,
        "specific_heat": shares @ (energies - mean) ** 2 / (sites * temperature**2),
        "magnetization": shares @ m,
        "magnetization_squared": shares @ m**2,
        "susceptibility": sites * shares @ (m - shares @ m) ** 2 / temperature,
        "binder_ratio": shares @ m**4 / (shares @ m**2) ** 2,
        "magnetization_x": shares @ spins.real.mean(axis=1),
        "glass_susceptibility": np.square(np.abs(pairs)).sum() / sites,
    }


def gaussian_chain(sites: int, temperature: float) -> Truth:
    """Ising spins on an open chain with Gaussian bonds, each of which is then independent."""
    couplings = np.linspace(-8, 8, 4001)
    shares, reduced = special.softmax(-(couplings**2) / 2), couplings / temperature
    bonds, squared = (sites - 1) / sites, shares @ np.tanh(reduced) ** 2
    apart = np.abs(np.arange(sites)[:, None] - np.arange(sites))
    return {
        "energy": -bonds * shares @ (couplings * np.tanh(reduced)),
        "specific_heat": bonds * shares @ (reduced / np.cosh(reduced)) ** 2,
        "magnetization_squared": 1 / sites,
        "glass_susceptibility": (squared**apart).sum() / sites,
    }


def nishimori(concentration: float) -> Truth:
    """The square lattice with `phases:K` at T = 1/K, at any size."""
    return {"energy": -2 * special.i1e(concentration) / special.i0e(concentration)}
