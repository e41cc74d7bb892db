"""Values, errors and diagnostics from a tally. One jackknife serves chains and weights alike."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from xyjax.analysis import autocorrelation, weights
from xyjax.analysis.tally import Binning, Tally
from xyjax.models.base import Arrays
from xyjax.models.ensembles import Ensembles
from xyjax.models.measurements import ALTERNATIVE, binder_variance, moments

# No error is smaller than the rounding of the float32 numbers behind it.
_ROUNDING = float(np.finfo(np.float32).eps)
_CONSTANT = 1e-13  # A variance below this share of the mean square is rounding.
# A count of k rare events has the error √(k + this). Three errors then cover any rate in over 99%
# of runs, where √k would claim that an event that was not seen cannot happen.
_UNSEEN_EVENTS = 4
_USUAL_SHARE = 0.1  # Of a variance, that one bin may carry with no harm to the error.


class Estimate(NamedTuple):
    """Scalars, or arrays of one shape."""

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
    """
    totals = {name: values.sum(axis=(0, 1)) for name, values in sums.items()}
    without = function({name: totals[name] - values for name, values in sums.items()})
    estimates = {}
    for name, value in function(totals).items():
        effects = without[name] - value
        squares = (effects - effects.mean(axis=(0, 1))) ** 2
        largest = squares.max(axis=(0, 1)) / np.maximum(squares.sum(axis=(0, 1)), 1e-300)
        bins = effects.shape[0] * effects.shape[1]
        usual = max(_USUAL_SHARE, 2 * np.log(bins) / bins)
        widening = 1 + _UNSEEN_EVENTS * np.maximum(largest - usual, 0)
        error = np.sqrt(autocorrelation.variance_of_sum(effects, correlated) * widening)
        estimates[name] = Estimate(np.where(np.isfinite(error), value, np.nan)[()], error)
    return estimates


def _means(totals: Arrays, with_alternatives: bool) -> dict[str, np.ndarray]:
    norm = np.asarray(totals["norm"])
    means = {
        name: values / norm.reshape(norm.shape + (1,) * (np.ndim(values) - norm.ndim))
        for name, values in totals.items()
    }
    if with_alternatives:
        return {name: mean + means.get(ALTERNATIVE + name, 0) for name, mean in means.items()}
    return means


@np.errstate(all="ignore")  # What noise leaves undefined becomes NaN, and then an empty cell.
def estimate_row(
    ensembles: Ensembles,
    row: int,
    tally: Tally,
    binning: Binning,
    with_log_z: bool,
    diagnostics: Mapping[str, float],
) -> dict[str, Estimate]:
    """The model's observables, G(r) as `correlation`, and what follows from ln Z if asked."""
    model, parameters = ensembles.model, ensembles.row(row)

    def from_means(means: Arrays) -> dict[str, np.ndarray]:
        values = model.observables(means, parameters) | {"correlation": means["correlation"]}
        if with_log_z:
            log_z = tally.shift[row] + np.log(means["weight"] / means["count"])
            values |= {"log_z": log_z, **model.thermodynamics(log_z, means, parameters)}
        return values

    sums = {name: values[row] for name, values in tally.sums.items()}
    totals = {name: values.sum(axis=(0, 1)) for name, values in sums.items()}
    found = jackknife(
        lambda totals: from_means(_means(totals, binning.in_equilibrium)), sums, binning.correlated
    )
    # What the run may not have seen. Samples of unknown origin keep their own plain values, so for
    # them that includes the shift that their alternatives would bring.
    means = _means(totals, binning.in_equilibrium)
    ess = diagnostics["ess"] if with_log_z or binning.correlated else 1.0
    # Uneven weights are most uneven where the sampler rarely goes, which only the target shows.
    ess_target = diagnostics.get("ess_target", np.nan)
    widening = np.fmax(1, ess / ess_target) if with_log_z and binning.population == 1 else 1.0
    share = np.sqrt(_UNSEEN_EVENTS) / (binning.samples * ess)
    unseen = [from_means(_after(event, share, means)) for event in model.rare_events]
    unseen.append(from_means(_means(totals, with_alternatives=True)))
    sizes = {name: np.abs(value) for name, (value, _) in found.items()}
    if with_log_z:
        # The ground state's part of ln Z is in float64; float32 holds a few units per site.
        share = 4 * model.lattice.volume / sizes["log_z"]
        sizes |= {name: sizes[name] * share for name in ("log_z", "free_energy")}
    count = binning.samples * (ess if binning.reweighted else 1)
    floors = {"binder_ratio": binder_variance(found["binder_ratio"].value) / count}
    estimates = {}
    for name, (value, error) in found.items():
        error = np.sqrt(
            widening * np.maximum(error**2, floors.get(name, 0))
            + sum(np.nan_to_num(other[name] - value) ** 2 for other in unseen)
        )
        estimates[name] = Estimate(value, np.maximum(error, _ROUNDING * sizes[name]))
    return estimates | {name: Estimate(*np.full(2, np.nan)) for name in model.notes}


def _after(event: Mapping[str, float], share: float, means: Arrays) -> dict[str, np.ndarray]:
    """The means, had a `share` of the samples held `event`."""
    usual = {name: means[name] for name in ("excitation", "magnetization", *event)}
    before, after = moments(usual), moments(usual | {n: usual[n] + v for n, v in event.items()})
    return {**means, **{name: means[name] + share * (after[name] - before[name]) for name in after}}


@np.errstate(all="ignore")
def diagnose_row(
    ensembles: Ensembles, row: int, tally: Tally, binning: Binning
) -> dict[str, float]:
    """`ess`, and the measures of a chain's or of the weights' quality."""
    sums = {name: values[row] for name, values in tally.sums.items()}
    found = {"ess": 1.0}
    if binning.correlated:
        pairs = {
            ensembles.model.histograms[0]: ("excitation", "excitation_squared"),
            "magnetization_squared": ("magnetization_squared", "magnetization_fourth"),
        }
        taus, r_hats, gaps = {}, [], []
        for label, (name, square) in pairs.items():
            mean = sums[name].sum() / binning.samples
            variance = sums[square].sum() - binning.samples * mean**2
            taus[f"tau_int_{label}"] = np.nan
            # An energy that is flat within a well may never vary, and then says nothing of mixing.
            if variance > _CONSTANT * sums[square].sum():
                deviations = sums[name] - mean * sums["count"]
                of_sum = autocorrelation.variance_of_sum(deviations)
                taus[f"tau_int_{label}"] = float(of_sum / (2 * variance))
                r_hats.append(autocorrelation.split_r_hat(sums["count"], sums[name], sums[square]))
                if binning.two_sided:
                    gaps.append(autocorrelation.gap_between_sides(sums["count"], deviations))
        tau = float(np.fmax.reduce(list(taus.values())))
        found = {"ess": float(np.minimum(1, 0.5 / tau)), "tau_int": tau, **taus}
        found["r_hat"] = float(np.max(r_hats or np.nan))
        if binning.two_sided:
            found["start_gap"] = float(np.max(gaps or np.nan))
    if "weight" in sums:
        total = sums["weight"].sum()
        found["ess"] = float(total**2 / (binning.samples * sums["weight_squared"].sum()))
        found["pareto_k"] = weights.pareto_index(tally.largest[row])
        if "lowest_ess" in sums:
            found["lowest_ess"] = float(sums["lowest_ess"].sum() / total)
        if binning.population > 1:
            found["effective_populations"] = float(total**2 / (sums["weight"] ** 2).sum())
    if "accepted" in sums:
        found["acceptance"] = float(sums["accepted"].sum() / binning.samples)
    return found
