"""Values and errors from a tally. One jackknife serves chains and weights alike."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from xyjax.analysis import autocorrelation
from xyjax.analysis.diagnostics import varies
from xyjax.analysis.tally import Binning, Tally
from xyjax.observables.base import Arrays
from xyjax.observables.measurements import ALTERNATIVE, Measurements

# No error is smaller than the rounding of the float32 numbers behind it.
_ROUNDING = float(np.finfo(np.float32).eps)
# A count of k rare events has the error √(k + this). Three errors then cover any rate in over 99%
# of runs, where √k would claim that an event that was not seen cannot happen.
_UNSEEN_EVENTS = 4
_USUAL_SHARE = 0.1  # Of a variance, that one bin may carry with no harm to the error.


class Estimate(NamedTuple):
    """A value and its error, which print as 1.234(5).

    Args:
        value: A scalar or an array.
        error: One standard error, of the same shape.
    """

    value: np.ndarray
    error: np.ndarray

    def __str__(self) -> str:
        if np.ndim(self.value):
            return ", ".join(str(Estimate(*pair)) for pair in zip(*self, strict=True))
        if not np.isfinite(self.value + self.error):
            return "–"
        if self.error == 0:
            return f"{self.value:g}(0)"
        decimals = max(0, 1 - int(np.floor(np.log10(float(f"{self.error:.1e}")))))
        error = f"{self.error:.1f}" if decimals == 1 else f"{self.error * 10**decimals:.0f}"
        return f"{self.value:.{decimals}f}({error})"


def jackknife(
    function: Callable[[Arrays], Arrays], sums: Arrays, correlated: bool
) -> dict[str, Estimate]:
    """Estimates of a `function` of totals, from `sums` in bins `(time, chains, ...)`.

    Leaving out each bin gives its linear effect on the result, a series whose autocorrelation
    then enters the error.

    Where a few bins carry the variance, a run that misses them finds both a shifted value and a
    small error. So the variance allows for the largest effect to recur `_UNSEEN_EVENTS` times, as
    far as its share of the variance is unusual, both for any observable and for so few bins.
    The error also allows at least for the estimate's skewness γ, which by Edgeworth's series moves
    the limit of three errors by 19γ/6.
    """
    totals = {name: values.sum(axis=(0, 1)) for name, values in sums.items()}
    without = function({name: totals[name] - values for name, values in sums.items()})
    estimates = {}
    for name, value in function(totals).items():
        effects = without[name] - value
        deviations = effects - effects.mean(axis=(0, 1))
        scaled = deviations / np.maximum(np.sqrt((deviations**2).sum(axis=(0, 1))), 1e-150)
        squares = scaled**2
        largest, skewness = squares.max(axis=(0, 1)), (squares * scaled).sum(axis=(0, 1))
        bins = effects.shape[0] * effects.shape[1]
        usual = max(_USUAL_SHARE, 2 * np.log(bins) / bins)
        widening = 1 + _UNSEEN_EVENTS * np.maximum(largest - usual, 0)
        widening = np.maximum(widening, (1 + 19 / 18 * np.abs(skewness)) ** 2)
        error = np.sqrt(autocorrelation.variance_of_sum(effects, correlated) * widening)
        estimates[name] = Estimate(np.where(np.isfinite(error), value, np.nan)[()], error)
    return estimates


def _by_replica(sums: Arrays, realizations: int) -> dict[str, np.ndarray]:
    """Totals `(2, realizations, ...)` of the even and of the odd chains."""
    return {
        name: np.moveaxis(
            values.sum(axis=0).reshape(realizations, -1, 2, *values.shape[2:]).sum(axis=1), 1, 0
        )
        for name, values in sums.items()
    }


def each_realization(
    function: Callable[[Arrays], Arrays], sums: Arrays, realizations: int, connected: set[str]
) -> dict[str, np.ndarray]:
    """A `function` of totals for each realization, `(realizations, ...)`.

    A squared mean is too large by the mean's variance, and averaging realizations would not shrink
    that bias. Half the chains have twice as much, which takes it out of the `connected` columns.
    """
    halves = _by_replica(sums, realizations)
    whole = dict(function({name: values.sum(axis=0) for name, values in halves.items()}))
    even, odd = (function({name: v[side] for name, v in halves.items()}) for side in (0, 1))
    return whole | {n: 2 * whole[n] - (even[n] + odd[n]) / 2 for n in connected & whole.keys()}


def _over_realizations(
    function: Callable[[Arrays], Arrays], sums: Arrays, realizations: int, connected: set[str]
) -> dict[str, Estimate]:
    """Realizations are independent, and their spread holds the thermal noise too."""
    from scipy import special  # It is slow to import.

    totals = {name: v.sum(axis=0)[None] for name, v in _by_replica(sums, realizations).items()}
    each = each_realization(function, sums, realizations, connected)
    own = {name: each[name][None] for name in connected & each.keys()}
    found = jackknife(function, totals, correlated=False) | jackknife(
        lambda t: {name: t[name] / t["norm"] for name in own},
        own | {"norm": np.ones((1, realizations))},
        correlated=False,
    )
    # A spread from few realizations is itself uncertain, so three errors follow Student's law.
    widening = special.stdtrit(realizations - 1, special.ndtr(3)) / 3
    return {name: Estimate(value, widening * error) for name, (value, error) in found.items()}


def means_from(totals: Arrays, with_alternatives: bool) -> dict[str, np.ndarray]:
    norm = np.asarray(totals["norm"])
    means = {
        name: values / norm.reshape(norm.shape + (1,) * (np.ndim(values) - norm.ndim))
        for name, values in totals.items()
    }
    if with_alternatives:
        return {name: mean + means.get(ALTERNATIVE + name, 0) for name, mean in means.items()}
    return means


@np.errstate(all="ignore")  # What noise leaves undefined becomes NaN, and then an empty cell.
def estimate(
    measurements: Measurements,
    parameters: Mapping[str, float],
    row: Tally,
    binning: Binning,
    diagnostics: Mapping[str, float],
    exact_weights: bool,
) -> dict[str, Estimate]:
    """Every column of one row. With `exact_weights` that includes ln Z and what follows from it."""

    def columns(means: Arrays) -> dict[str, np.ndarray]:
        if exact_weights:
            means = {**means, "log_z": row.shift + np.log(means["weight"] / means["count"])}
        return measurements.estimate(means, parameters)

    def means_of(totals: Arrays) -> dict[str, np.ndarray]:
        return means_from(totals, with_alternatives=binning.in_equilibrium)

    def of_totals(totals: Arrays) -> dict[str, np.ndarray]:
        return columns(means_of(totals))

    if binning.realizations > 1:
        found = _over_realizations(
            of_totals, row.sums, binning.realizations, measurements.connected
        )
    else:
        found = jackknife(of_totals, row.sums, binning.correlated)
        for name in measurements.paired:
            found[name] = Estimate(found[name].value, np.sqrt(2) * found[name].error)
    values = {name: value for name, (value, _) in found.items()}
    totals = {name: sums.sum(axis=(0, 1)) for name, sums in row.sums.items()}
    ess = diagnostics["ess"] if exact_weights or binning.correlated else 1.0
    # What the run may not have seen: rare events, and for samples of unknown origin, which keep
    # their own plain values, the shift that their alternatives would bring.
    share, means = np.sqrt(_UNSEEN_EVENTS) / (binning.samples * ess), means_of(totals)
    events = _rare_events(measurements, row).items()
    unseen = [columns(_after(measurements, means, *event, share)) for event in events]
    if not binning.in_equilibrium:
        unseen.append(columns(means_from(totals, with_alternatives=True)))
    # Uneven weights are most uneven where the sampler rarely goes, which only the target shows.
    widening = 1.0
    if exact_weights and binning.population == 1:
        widening = np.fmax(1, ess / np.float64(diagnostics.get("ess_target", np.nan)))
    least = measurements.least_variances(values, binning.samples * ess**binning.reweighted)
    sizes = {name: np.abs(value) for name, value in values.items()}
    if exact_weights:
        # The ground state's part of ln Z is in float64; float32 holds a few units per site.
        in_float32 = 4 * measurements.model.lattice.volume / sizes["log_z"]
        sizes |= {name: sizes[name] * in_float32 for name in ("log_z", "free_energy")}
    seen = columns(means)
    for name, (value, error) in found.items():
        variance = widening * np.maximum(error**2, least.get(name, 0))
        variance = variance + sum(np.nan_to_num(other[name] - seen[name]) ** 2 for other in unseen)
        found[name] = Estimate(value, np.maximum(np.sqrt(variance), _ROUNDING * sizes[name]))
    return found


def _rare_events(measurements: Measurements, row: Tally) -> dict[str, float]:
    """The probes' own. A user's scalar that was zero throughout is taken as a count."""
    silent = {
        name: 1.0
        for name, square in measurements.watched.values()
        if not varies(row.sums, name, square) and not row.sums[name].any()
    }
    return silent | measurements.rare_events


def _after(
    measurements: Measurements, means: Arrays, name: str, change: float, share: float
) -> dict[str, np.ndarray]:
    """The means, had the measurement `name` been larger by `change` in a `share` of the samples."""
    before = measurements.with_powers(means)
    after = measurements.with_powers({**means, name: means[name] + change})
    return {key: mean + share * (after[key] - before[key]) for key, mean in means.items()}
