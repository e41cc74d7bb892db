import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate

import xyjax
from experiments import reference
from experiments.coverage import exact
from tests.checks import assert_agrees, assert_covers, assert_matches_table
from xyjax.mcmc import algorithms, chain, kernel, mix
from xyjax.mcmc.overrelaxation import Overrelaxation
from xyjax.models.spins import SpinCouplings

XY_ALGORITHMS = ("auto", "metropolis", "random_site", "heatbath", "overrelaxation", "wolff")


@pytest.mark.parametrize("side", [2, 3, 4])
@pytest.mark.parametrize("algorithm", XY_ALGORITHMS)
def test_every_algorithm_gives_the_exact_energy(algorithm, side):
    temperatures, _, energies = reference.xy_exact(side)
    result = xyjax.monte_carlo(xyjax.xy(side, temperatures), 200_000, algorithm=algorithm)
    assert_agrees(result["energy"], energies, precision=0.004)


@pytest.mark.parametrize("side", [8, 16, 32])
def test_default_matches_the_independent_tables(side):
    temperatures, _ = reference.xy_monte_carlo(side)
    assert_matches_table(xyjax.monte_carlo(xyjax.xy(side, temperatures), 40_000), side)


@pytest.mark.parametrize("side", [16, 32])
def test_default_matches_hasenbusch(side):
    beta = reference.HASENBUSCH_BETA
    result = xyjax.monte_carlo(xyjax.xy(side, 1 / beta), 150_000)
    scales = {
        "helicity_modulus": beta,
        "correlation_length": 1 / side,
        "magnetization_squared": side**2,
    }
    for (name, scale), (value, error) in zip(
        scales.items(), reference.HASENBUSCH[side], strict=True
    ):
        assert_agrees(np.array(result[name]) * scale, value, error, precision=0.004 * value)
    # At the transition η is 1/4, less a correction that falls as 1/ln L.
    assert 0.2 < result["eta"].value < 0.25


@pytest.mark.parametrize(("sites", "temperature"), [(33, 0.7), (256, 0.05)])
def test_a_ring_visits_its_winding_sectors(sites, temperature):
    result = xyjax.monte_carlo(xyjax.xy(sites, temperature, dimensions=1), 20_000)
    assert_agrees(result["energy"], exact.ring(sites, temperature)["energy"], precision=0.002)
    expected = exact.ring(sites, temperature)["helicity_modulus"]
    assert_agrees(result["helicity_modulus"], expected, precision=0.03)


def test_local_and_cluster_updates_agree_on_an_uneven_box():
    ensembles = xyjax.xy((3, 4, 2), [1.5, 2.5])
    local, cluster = (xyjax.monte_carlo(ensembles, 50_000, algorithm=a) for a in ("auto", "wolff"))
    for name in ("energy", "magnetization", "helicity_modulus"):
        assert_agrees(local[name], *cluster[name], precision=0.005)


@pytest.mark.parametrize("algorithm", ["auto", "metropolis"])
def test_error_bars_cover(algorithm):
    ensembles = xyjax.xy(4, [reference.T_BKT] * 16)
    results = [
        xyjax.monte_carlo(ensembles, 8000, algorithm=algorithm, thin=1, seed=seed)
        for seed in range(25)
    ]
    assert_covers(
        [result["energy"] for result in results], reference.XY_EXACT[4, reference.T_BKT][1]
    )
    heats = [result["specific_heat"] for result in results]
    assert_covers(heats, np.mean([heat.value for heat in heats]))


def test_overrelaxation_moves_spins_at_constant_energy():
    model, couplings = xyjax.xy((5, 4)).model, SpinCouplings(jnp.ones(3))
    before = jax.random.uniform(jax.random.key(0), (3, 5, 4), minval=-3, maxval=3)
    state, _ = Overrelaxation(model).step(
        jax.random.key(1), kernel.init_state(model, before), couplings
    )
    after = kernel.state_fields(model, state)
    chex.assert_trees_all_close(
        model.action(after, couplings), model.action(before, couplings), rtol=1e-5
    )
    assert jnp.abs(after - before).mean() > 0.5


def test_only_warm_up_tunes_the_step():
    model, couplings = xyjax.xy(8).model, SpinCouplings(jnp.array([20.0, 1.0]))
    update, key = algorithms.make_kernel(model, "metropolis"), jax.random.key(0)
    start = kernel.init_state(model, model.ground_state(key, couplings))
    start = start._replace(own={"step_size": jnp.ones(2)})
    chex.assert_trees_all_equal(chain.advance(update, key, start, couplings, 0, 5).own, start.own)
    tuned = chain.advance(update, key, start, couplings, 0, 200, tuning=True)
    _, info = mix.repeat(update, jax.random.split(key, 100), tuned, couplings)
    np.testing.assert_allclose(info.acceptance, 0.45, atol=0.06)


def test_float64_follows_the_input():
    with jax.enable_x64():
        result = xyjax.monte_carlo(xyjax.xy(4, 1.5), 20_000)
    assert result.samples["energy"].dtype == np.float64
    assert_agrees(result["energy"], reference.XY_EXACT[4, 1.5][1], precision=0.005)


@pytest.mark.parametrize("algorithm", ["auto", "metropolis", "random_site", "heatbath", "wolff"])
def test_phi4_algorithms_give_the_free_propagator(algorithm):
    result = xyjax.monte_carlo(xyjax.phi4((6, 3), 0.22, 0), 50_000, algorithm=algorithm)
    table = result.correlation
    expected = exact.free_field((6, 3), 0.22)["correlation"]
    assert_agrees((table["correlation"], table["correlation_err"]), expected, precision=0.01)
    assert_agrees(result["action"], 0.5, precision=0.003)


@pytest.mark.parametrize(("kappa", "lam"), [(0.35, 0.022), (0.3, 2.0)])
@pytest.mark.parametrize("algorithm", ["auto", "heatbath"])
def test_phi4_matches_quadrature_in_the_broken_phase_and_with_two_wells(algorithm, kappa, lam):
    grid = np.linspace(-9, 9, 601)
    a, b = np.meshgrid(grid, grid)
    # A ring of two sites has each bond twice; at 2κ it has the local field of a plane at κ.
    action = -8 * kappa * a * b + (1 - 2 * lam) * (a**2 + b**2) + lam * (a**4 + b**4)

    def total(values):
        return integrate.simpson(integrate.simpson(values * np.exp(-action)))

    result = xyjax.monte_carlo(
        xyjax.phi4((2,), 2 * kappa, lam),
        100_000,
        algorithm=algorithm,
        output=xyjax.Output(save_samples=True),
    )
    assert_agrees(result["action"], total(action / 2) / total(1), precision=0.01)
    assert_agrees(
        result["magnetization_squared"], total((a + b) ** 2 / 4) / total(1), precision=0.03
    )
    assert abs((result.samples["configurations"] > 0).mean() - 0.5) < 0.01
