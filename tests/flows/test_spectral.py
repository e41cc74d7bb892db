import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import xyjax
from experiments import reference
from experiments.coverage import exact
from tests.checks import assert_agrees, perturbed
from xyjax.flows import mean_field
from xyjax.flows.spectral import Spectral

KEY = jax.random.key(0)


@pytest.mark.parametrize("quadratic", [0.3, 0.0, -0.2])
def test_mean_field_draws_follow_their_density(quadratic):
    potential = mean_field.Potential(*(jnp.full(40_001, v) for v in (quadratic, 0.02, 0.001)))
    mixture, grid = mean_field.mixture(potential, 64), np.linspace(-8, 8, 40_001)
    cumulative = np.exp(mean_field.log_prob(mixture, grid)).astype(float).cumsum() * (
        grid[1] - grid[0]
    )
    assert cumulative[-1] == pytest.approx(1, abs=1e-4)
    draws = mean_field.sample(mixture, KEY, 0)
    assert stats.kstest(draws, lambda m: np.interp(m, grid, cumulative)).pvalue > 1e-3


def test_density_is_even_and_matches_the_sampler():
    ensembles = xyjax.phi4((6, 3), [0.1, 0.27, 0.35])
    flow, couplings = Spectral(ensembles.model, blocks=2), ensembles.couplings
    params = perturbed(flow.init(KEY), 0.2)
    fields, log_prob = jax.jit(flow.sample_and_log_prob)(params, KEY, couplings)
    for moved in (fields, -fields, jnp.roll(fields, (2, 1), (1, 2))):
        chex.assert_trees_all_close(
            jax.jit(flow.log_prob)(params, moved, couplings), log_prob, atol=1e-3
        )


def test_density_integrates_to_one():
    ensembles = xyjax.phi4((2,), 0.6, 0.1)
    flow, axis = Spectral(ensembles.model, blocks=2), np.linspace(-12, 12, 401)
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    couplings = ensembles.couplings_at(np.zeros(len(grid), int))
    log_prob = jax.jit(flow.log_prob)(perturbed(flow.init(KEY), 0.2), grid, couplings)
    assert np.exp(log_prob).sum() * (axis[1] - axis[0]) ** 2 == pytest.approx(1, abs=2e-3)


def test_free_theory_needs_no_training():
    ensembles = xyjax.phi4((16, 8), [0.0, 0.24], 0)
    result = xyjax.sample(ensembles, checkpoint=xyjax.train(ensembles, xyjax.Recipe(steps=0)))
    expected = [exact.free_field((16, 8), kappa)["log_z"] for kappa in ensembles.axis]
    assert_agrees(result["log_z"], expected, precision=0.001)


@pytest.fixture(scope="module")
def conditioned():
    return xyjax.train(xyjax.phi4(4, reference.PHI4_KAPPAS), xyjax.Recipe(steps=400))


@pytest.mark.parametrize("side", [4, 8])
def test_one_model_spans_the_transition_and_runs_on_a_larger_lattice(conditioned, side):
    result = xyjax.sample(xyjax.phi4(side, reference.PHI4_KAPPAS), 50_000, checkpoint=conditioned)
    assert_agrees(result["log_z"], *reference.PHI4_LOG_Z[side], precision=0.03)
    assert result.table["ess_target"].min() > 0.2


def test_another_quartic_coupling_is_refused(conditioned):
    with pytest.raises(ValueError, match=r"`lam`=0.05 is not the trained 0.022: train for it"):
        xyjax.sample(xyjax.phi4(4, 0.2, 0.05), checkpoint=conditioned)
