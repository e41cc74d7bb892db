"""Values, errors and diagnostics from a tally. One jackknife serves chains and weights alike."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xyjax.analysis import autocorrelation, weights
from xyjax.analysis.tally import Binning, Tally
from xyjax.models.base import Arrays
from xyjax.models.ensembles import Ensembles

# No error is smaller than the rounding of the float32 numbers behind it.
_ROUNDING = float(np.finfo(np.float32).eps)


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
    """
    totals = {name: values.sum(axis=(0, 1)) for name, values in sums.items()}
    without = function({name: totals[name] - values for name, values in sums.items()})
    estimates = {}
    for name, value in function(totals).items():
        error = np.sqrt(autocorrelation.variance_of_sum(without[name] - value, correlated))
        estimates[name] = Estimate(np.where(np.isfinite(error), value, np.nan)[()], error)
    return estimates


def _means(totals: Arrays) -> dict[str, np.ndarray]:
    norm = np.asarray(totals["norm"])
    return {
        name: values / (norm[..., None] if name == "correlation" else norm)
        for name, values in totals.items()
    }


@np.errstate(all="ignore")  # What noise leaves undefined becomes NaN, and then an empty cell.
def estimate_row(
    ensembles: Ensembles, row: int, tally: Tally, binning: Binning, with_log_z: bool
) -> dict[str, Estimate]:
    """The model's observables, G(r) as `correlation`, and what follows from ln Z if asked."""
    model, parameters = ensembles.model, ensembles.row(row)

    def derived(totals: Arrays) -> Arrays:
        means = _means(totals)
        values = model.observables(means, parameters) | {"correlation": means["correlation"]}
        if with_log_z:
            log_z = tally.shift[row] + np.log(totals["weight"] / totals["count"])
            values |= {"log_z": log_z, **model.thermodynamics(log_z, means, parameters)}
        return values

    found = jackknife(derived, {n: v[row] for n, v in tally.sums.items()}, binning.correlated)
    sizes = {name: np.abs(value) for name, (value, _) in found.items()}
    if with_log_z:
        # The ground state's part of ln Z is in float64; float32 holds a few units per site.
        share = 4 * model.lattice.volume / sizes["log_z"]
        sizes |= {name: sizes[name] * share for name in ("log_z", "free_energy")}
    return {
        name: Estimate(value, np.maximum(error, _ROUNDING * sizes[name]))
        for name, (value, error) in found.items()
    }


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
        taus, r_hats = {}, []
        for label, (name, square) in pairs.items():
            mean = sums[name].sum() / binning.samples
            variance = sums[square].sum() - binning.samples * mean**2
            of_sum = autocorrelation.variance_of_sum(sums[name] - mean * sums["count"])
            taus[f"tau_int_{label}"] = float(of_sum / (2 * variance))
            r_hats.append(autocorrelation.split_r_hat(sums["count"], sums[name], sums[square]))
        tau = float(np.max(list(taus.values())))
        found = {"ess": float(np.minimum(1, 0.5 / tau)), "tau_int": tau, **taus}
        found["r_hat"] = float(np.max(r_hats))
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
