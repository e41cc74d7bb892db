"""Differences of ln Z from chains along a path, as d ln Z/ds = -⟨dS/ds⟩.

The variance of dS/ds is the integrand's slope, so each interval takes Hermite's cubic rule. Nodes
lie evenly in *length*, the integral of the standard deviation, which spreads the noise evenly too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from xyjax.analysis.autocorrelation import variance_of_sum
from xyjax.jobs import seeds
from xyjax.jobs.chains import monte_carlo
from xyjax.jobs.free_energies.findings import Finding
from xyjax.jobs.output import Output
from xyjax.models import Ensembles
from xyjax.models.ensembles import MAX_ROWS
from xyjax.models.spins import TEMPERATURE_LIMITS

_PILOT_NODES, _PILOT_SAMPLES = 16, 1024
_SPACING, _FEWEST_INTERVALS, _FEWEST_SAMPLES = 2.0, 24, 3000
_MOST_GAP = 5.0  # In errors, between a change of the integrand and that which its slopes foretell.
_NEAR_PRIOR = 2 / TEMPERATURE_LIMITS[1]  # The chains of s = 0 run here.


class Path(NamedTuple):
    ensembles: Callable[[np.ndarray], Ensembles]  # At some values of s.
    slope: dict[str, float]  # dS/ds, as the factors of some of the samples' values.


def cooling_path(row: Ensembles) -> Path:
    """s is J/T, with the other parameters of one `row`."""
    coupling = row.row(0)["coupling"]
    slope = {"energy": row.model.lattice.volume / coupling}
    return Path(lambda s: row.at(temperature=coupling / s), slope)


def straight_path(row: Ensembles) -> Path:
    """s leads from the prior at 0 to one `row` at 1."""
    model, end = row.model, row.row(0)
    start, prior = end | model.prior_parameters(), model.prior_couplings()
    changes = {n: getattr(row.couplings, n)[0] - getattr(prior, n) for n in model.linear_names}
    slope = {f"term_{name}": model.lattice.volume * change for name, change in changes.items()}
    return Path(lambda s: row.at(**{n: start[n] + s * (end[n] - start[n]) for n in end}), slope)


class _Nodes(NamedTuple):
    """Each `(nodes,)`."""

    mean: np.ndarray
    variance: np.ndarray
    noise: np.ndarray  # The variance of the mean.
    slope_noise: np.ndarray  # That of `variance`.
    problems: np.ndarray
    thin: int


def _measure(
    path: Path, places: np.ndarray, samples: int, thin: int | None, seed: int, output: Output
) -> _Nodes:
    ensembles = path.ensembles(np.maximum(places, _NEAR_PRIOR))
    result = monte_carlo(ensembles, samples, thin=thin, seed=seed, output=output)
    values, chains = dict(result.samples or {}), result.settings["chains"]
    if len(path.slope) == 1 and not ensembles.model.is_thermal:  # Its one term is not stored apart.
        values |= dict.fromkeys(path.slope, values["action"] / ensembles.couplings[0][:, None])
    series: Any = sum(factor * values[name].astype(float) for name, factor in path.slope.items())
    series = series[:, : samples // chains * chains].T.reshape(-1, chains, len(places))
    mean, count = series.mean(axis=(0, 1)), series[..., 0].size
    squares = (series - mean) ** 2
    noises = (variance_of_sum(part) / count**2 for part in (series, squares))
    return _Nodes(mean, squares.mean(axis=(0, 1)), *noises, result["problem"], result["thin"][0])  # type: ignore[call-arg]


def _weights(places: np.ndarray) -> np.ndarray:
    """Of the trapezoidal rule."""
    return np.convolve(np.diff(places), [0.5, 0.5])


def _hermite(places: np.ndarray, nodes: _Nodes, chosen: np.ndarray) -> float:
    steps, variance = np.diff(places[chosen]), nodes.variance[chosen]
    return float(-_weights(places[chosen]) @ nodes.mean[chosen] - steps**2 @ np.diff(variance) / 12)


def _between(places: np.ndarray, nodes: _Nodes, first: int, last: int, samples: int) -> Finding:
    """From one node to another."""
    chosen = np.linspace(first, last, abs(last - first) + 1).astype(int)
    if len(chosen) == 1:
        return Finding(0.0, 0.0, "")
    value, steps = _hermite(places, nodes, chosen), np.diff(places[chosen])
    # The rule is of fourth order, so half the nodes make 16 times its error.
    coarse = np.append(chosen[:-1:2], last)
    bias = (_hermite(places, nodes, coarse) - value) / 15
    error = np.sqrt(_weights(places[chosen]) ** 2 @ nodes.noise[chosen] + bias**2)

    def pairs(values: np.ndarray) -> np.ndarray:
        return values[chosen[1:]] + values[chosen[:-1]]

    # Both ends of an interval must agree on what happens within it. A jump would escape them.
    missed = np.abs(np.diff(nodes.mean[chosen]) + steps * pairs(nodes.variance) / 2)
    allowed = _MOST_GAP * np.sqrt(pairs(nodes.noise) + steps**2 * pairs(nodes.slope_noise) / 4)
    allowed += np.abs(steps * np.diff(nodes.variance[chosen])) / 4
    problems = [f"on the way, {problem}" for problem in nodes.problems[chosen] if problem]
    if ((missed > allowed) & (missed * np.abs(steps) > error)).any():
        problems.append("the energy jumps on the way, so the transition may be of first order")
    route = "integration"
    return Finding(value, error, route, samples * len(chosen), problem=next(iter(problems), ""))


def integrate(
    path: Path, start: float, stops: np.ndarray, error: float, seed: int, output: Output
) -> list[Finding]:
    """ln Z at each of the `stops`, less that at the `start`."""
    knots = np.unique([start, *stops])
    if len(knots) == 1:
        return [Finding(0.0, 0.0, "")] * len(stops)
    # The energy changes with s at first, and later with its logarithm.
    grid = (
        np.sinh(np.linspace(np.arcsinh(3 * knots[0]), np.arcsinh(3 * knots[-1]), _PILOT_NODES)) / 3
    )
    pilot = _measure(path, grid, _PILOT_SAMPLES, None, seeds.offspring(seed, 0), output)
    lengths = np.diff(grid) * np.convolve(np.sqrt(pilot.variance), [0.5, 0.5], "valid")
    intervals = int(np.clip(lengths.sum() / _SPACING, _FEWEST_INTERVALS, MAX_ROWS - len(knots)))
    # A share of even spacing leaves nodes where the spins hardly move.
    along = np.append(0, (lengths + lengths.mean() / 3 + 1e-9).cumsum())
    even = np.interp(np.linspace(0, along[-1], max(intervals, 2) + 1)[1:-1], along, grid)
    places = np.union1d(knots, even)
    # The run keeps the pilot's thinning, so that the pilot's noise foretells its own.
    each = np.interp(places, grid, pilot.noise) * _PILOT_SAMPLES
    needed = 1.3 * _weights(places) ** 2 @ each / error**2
    samples = int(max(needed, _FEWEST_SAMPLES / pilot.thin**0.5))
    nodes = _measure(path, places, samples, pilot.thin, seeds.offspring(seed, 1), output)
    first, *lasts = np.searchsorted(places, [start, *stops])
    return [_between(places, nodes, first, last, samples) for last in lasts]
