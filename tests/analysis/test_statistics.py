import numpy as np
import pytest
from scipy import signal, stats

import xyjax
from xyjax.analysis import autocorrelation, comparison, tally, trust, weights
from xyjax.analysis.estimates import Estimate


def autoregressive(rho, shape, seed=0):
    noise = np.random.default_rng(seed).standard_normal((shape[0] + 500, *shape[1:]))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=0)[500:]


@pytest.mark.parametrize("rho", [0.0, 0.6, 0.95])
def test_autocorrelation_time_of_an_autoregression(rho):
    series = autoregressive(rho, (4000, 4, 50))
    taus = autocorrelation.variance_of_sum(series) / (2 * 4000 * 4)
    assert taus.mean() == pytest.approx((1 + rho) / (1 - rho) / 2, rel=0.06)


def test_r_hat_sees_a_stray_chain():
    series = autoregressive(0.3, (1000, 4))
    assert autocorrelation.split_r_hat(np.ones_like(series), series, series**2) < 1.01
    series[:, 0] += 1
    assert autocorrelation.split_r_hat(np.ones_like(series), series, series**2) > 1.08


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_index(shape):
    draws = stats.genpareto.rvs(shape, size=20_000, random_state=0)
    assert weights.pareto_index(np.log(1 + draws)) == pytest.approx(shape, abs=0.04)


def test_both_effective_sizes_of_shifted_gaussians():
    # For q = N(0, 1) and p = N(1/2, 1), each is exp(-1/4), whatever Z is.
    x = np.random.default_rng(0).standard_normal(400_000)
    assert weights.ess(x / 2 + 40_000) == pytest.approx(np.exp(-0.25), abs=0.003)
    assert weights.ess_target((x + 0.5) / 2 - 40_000) == pytest.approx(np.exp(-0.25), abs=0.003)


def test_tally_is_the_same_in_any_chunks_and_ignores_the_overshoot():
    generator = np.random.default_rng(0)
    measured = {name: generator.random((2, 1001, 1)) for name in ("excitation", "magnetization")}
    log_weights = np.linspace(0, 30, 1001)[:, None] + generator.random((2, 1001, 1)) + 40_000
    binning = tally.Binning(1001, reweighted=True, bins=64)
    summed = tally.empty_tally(2, binning)
    for start in range(0, 1001, 77):
        part = {name: values[:, start : start + 77] for name, values in measured.items()}
        summed = tally.add(summed, binning, start, part, log_weights[:, start : start + 77])
    weight = np.exp(log_weights - log_weights.max(axis=(1, 2), keepdims=True))
    expected = {"excitation": weight * measured["excitation"], "weight_squared": weight**2}
    for name, values in expected.items():
        np.testing.assert_allclose(summed.sums[name].sum(axis=(1, 2)), values.sum(axis=(1, 2)))
    result = xyjax.monte_carlo(xyjax.xy(4, 1.5), 1001, chains=4)
    assert result.samples["energy"].shape == (1, 1001)
    assert result["energy"].value == pytest.approx(result.samples["energy"].mean(), rel=1e-6)


@pytest.mark.parametrize(
    ("diagnostics", "words"),
    [
        ({"ess": 0.9, "pareto_k": 0.1, "ess_target": 0.8}, ""),
        ({"ess": 0.005, "pareto_k": 0.1}, "50 effective samples"),
        ({"ess": np.nan, "pareto_k": np.nan}, "0 effective samples"),
        ({"ess": 0.3, "pareto_k": 0.9}, "heavy tail"),
        ({"ess": 0.3, "pareto_k": np.nan}, "heavy tail"),
        ({"ess": 0.9, "pareto_k": 0.1, "ess_target": 0.01}, "misses part of the target"),
        ({"ess": 0.9, "pareto_k": 0.1, "tau_int": 1, "r_hat": 1.2}, "chains disagree"),
        ({"ess": 0.9, "pareto_k": 0.1, "effective_populations": 3}, "populations"),
    ],
)
def test_trust(diagnostics, words):
    problem = trust.problem(diagnostics, 10_000, judge_weights=True)
    assert words in problem and bool(problem) == bool(words)


def test_distances_between_known_histograms():
    values = (np.arange(1000) + 0.5) / 1000
    first, second = comparison.weighted(values), comparison.weighted(values + 0.25)
    assert comparison.earth_movers_distance(first, second) == pytest.approx(0.25)
    assert comparison.percent_overlap(first, second) == pytest.approx(75)
    upper_half = comparison.weighted(values, np.where(values > 0.5, 0, -np.inf))
    assert comparison.percent_overlap(first, upper_half) == pytest.approx(50)
    assert comparison.earth_movers_distance(first, upper_half) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (-1.45, 1e-4, "-1.45000(10)"),
        (665.5, 0.0996, "665.50(10)"),
        (12.34, 1.2, "12.3(1.2)"),
        (np.nan, 1, "–"),
    ],
)
def test_estimates_print_their_error_in_the_last_digits(value, error, text):
    assert str(Estimate(value, error)) == text
