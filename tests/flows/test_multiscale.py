import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import xyjax
from experiments import reference
from experiments.coverage import exact
from tests.checks import assert_agrees, assert_covers, assert_matches_table, mean_weight, perturbed
from xyjax.flows import hierarchy, von_mises
from xyjax.flows.multiscale import Multiscale
from xyjax.jobs.validation import measure_ess_target
from xyjax.lattice import Lattice
from xyjax.models.spins import SpinCouplings

KEY = jax.random.key(0)


@pytest.mark.parametrize(
    "shape", [(2,), (32,), (2, 2), (6, 6), (16, 8), (18, 18), (24, 24), (64, 2), (8, 8, 4)]
)
@pytest.mark.parametrize("skip", [True, False])
def test_each_site_is_drawn_once_and_after_its_neighbours(shape, skip):
    lattice = Lattice(shape)
    drawn = [0]
    for _, steps in hierarchy.stages(lattice, 24, skip):
        for sites, neighbours in zip(steps.sites, steps.neighbours, strict=True):
            assert np.isin(neighbours, [*drawn, lattice.volume]).all()
            assert (neighbours[0] < lattice.volume).all()
            drawn += list(sites)
    drawn += list(hierarchy.last_half(lattice)) * skip
    assert sorted(drawn) == list(range(lattice.volume))


@pytest.mark.parametrize("concentration", [0.0, 0.3, 4.0, 4000.0])
def test_von_mises_matches_scipy(concentration):
    natural = tuple(jnp.full(50_000, concentration * f(1.0), jnp.float32) for f in (np.cos, np.sin))
    x, y = jax.jit(von_mises.sample)(KEY, natural)
    angles = np.angle((np.asarray(x, float) + 1j * np.asarray(y, float)) * np.exp(-1j))
    law = stats.vonmises(max(concentration, 1e-9))
    assert stats.kstest(angles, law.cdf).pvalue > 1e-3
    np.testing.assert_allclose(von_mises.log_prob(natural, (x, y)), law.logpdf(angles), atol=1e-4)


def in_a_field(shape):
    return xyjax.spins(shape, 1, bond=lambda d: -jnp.cos(d), onsite=lambda a: -jnp.cos(a)).model


@pytest.mark.parametrize(
    "model",
    [xyjax.xy((16, 8)).model, xyjax.xy((4, 2, 2)).model, in_a_field((4, 6))],
    ids=["rectangle", "box", "field"],
)
def test_sampling_and_density_agree_and_have_the_models_symmetry(model):
    flow, couplings = Multiscale(model, width=8, depth=1), SpinCouplings(jnp.geomspace(0.5, 20, 8))
    params = perturbed(jax.jit(flow.init)(KEY), 0.02)
    angles, log_prob = jax.jit(flow.sample_and_log_prob)(params, KEY, couplings)
    chex.assert_shape(angles, (8, *model.lattice.shape))
    assert -np.pi <= angles.min() and angles.max() < np.pi
    density = jax.jit(flow.log_prob)
    chex.assert_trees_all_close(density(params, angles, couplings), log_prob, atol=2e-3)
    turned = density(params, angles + 1.234, couplings)
    assert np.allclose(turned, log_prob, atol=2e-3) == model.is_isotropic


@pytest.mark.parametrize("model", [xyjax.xy(2).model, in_a_field((2, 2))], ids=["xy", "field"])
def test_density_integrates_to_one(model):
    flow = Multiscale(model, width=8, depth=1)
    grid = np.stack(
        np.meshgrid(*[np.arange(16) * np.pi / 8 + 0.1 * i for i in range(4)]), -1
    ).reshape(-1, 2, 2)
    params = perturbed(jax.jit(flow.init)(KEY), 0.05)
    log_prob = jax.jit(flow.log_prob)(params, grid, SpinCouplings(jnp.full(len(grid), 0.6)))
    assert np.exp(log_prob).mean() * (2 * np.pi) ** 4 == pytest.approx(1, abs=2e-3)


def test_an_untrained_flow_is_still_exact_on_a_small_lattice():
    ensembles = xyjax.xy(4, 1.5)
    flow, couplings = (
        Multiscale(ensembles.model, width=8),
        ensembles.couplings_at(np.zeros(100_000, int)),
    )
    _, log_weights = jax.jit(flow.sample)(perturbed(jax.jit(flow.init)(KEY), 0.02), KEY, couplings)
    log_weights = log_weights - ensembles.model.action_offset(couplings)
    assert_agrees(mean_weight(log_weights), reference.XY_EXACT[4, 1.5][0], precision=0.02)


@pytest.fixture(scope="module")
def small():
    return xyjax.train(xyjax.xy(4, [0.8, 1.6]), xyjax.Recipe(steps=150, width=8, depth=1))


@pytest.mark.parametrize("correction", ["reweight", "metropolis"])
def test_error_bars_cover_the_exact_values(small, correction):
    ensembles = xyjax.xy(4, [reference.T_BKT] * 20)
    results = [
        xyjax.sample(ensembles, 2000, checkpoint=small, correction=correction, seed=seed)
        for seed in range(15)
    ]
    log_z, energy = reference.XY_EXACT[4, reference.T_BKT]
    entropy = log_z / 16 + energy / reference.T_BKT
    truths = {
        "log_z": log_z,
        "energy": energy,
        "entropy": entropy,
        "free_energy": -reference.T_BKT * log_z / 16,
    }
    for name, truth in truths.items():
        assert_covers([result[name] for result in results], truth)


@pytest.mark.slow
def test_reverse_kl_alone_learns_a_ring():
    ensembles = xyjax.xy(32, [0.3, 0.9, 2.0], dimensions=1)
    model = xyjax.train(ensembles, xyjax.Recipe(loss="reverse_kl", steps=400, width=16, depth=2))
    assert model.ess_target.min() > 0.8
    result = xyjax.sample(ensembles, checkpoint=model)
    log_z, energy = (
        [exact.ring(32, t)[name] for t in ensembles.axis] for name in ("log_z", "energy")
    )
    assert_agrees(result["log_z"], log_z, precision=0.005)
    assert_agrees(result["energy"], energy, precision=0.002)


@pytest.mark.parametrize(("side", "samples"), [(8, 20_000), (16, 8000), (32, 4000)])
@pytest.mark.parametrize("correction", ["reweight", "metropolis"])
@pytest.mark.slow
def test_shipped_models_match_the_independent_tables(side, samples, correction):
    temperatures, _ = reference.xy_monte_carlo(side)
    result = xyjax.sample(xyjax.xy(side, temperatures), samples, correction=correction)
    assert_matches_table(result, side)
    assert ("acceptance" in result.table) == (correction == "metropolis")


def test_shipped_model_gives_the_integrated_log_z_at_any_coupling():
    temperatures = np.array(list(reference.XY_LOG_Z_16))
    result = xyjax.sample(xyjax.xy(16, temperatures / 2, coupling=0.5), 4000)
    values, errors = np.array(list(reference.XY_LOG_Z_16.values())).T
    assert_agrees(result["log_z"], values, errors, precision=0.01)
    saved = [mean_weight(row)[0] for row in result.samples["log_weights"]]
    np.testing.assert_allclose(saved, result["log_z"].value, rtol=1e-12)


@pytest.mark.parametrize(("side", "floor"), [(8, 0.95), (16, 0.85), (32, 0.5), (64, 0.1)])
def test_shipped_models_record_their_quality_over_the_whole_range(side, floor):
    model = xyjax.shipped_model(xyjax.xy(side).model)
    assert (model.ensembles.axis.min(), model.ensembles.axis.max()) == (0.05, 2.05)
    assert model.ess_target.min() >= floor


@pytest.mark.slow
def test_the_largest_shipped_model_matches_the_independent_table():
    result = xyjax.sample(xyjax.xy(64, reference.T_BKT), 3000)
    assert_matches_table(result, 64)
    assert result.table["ess"] > 0.12


def test_a_shipped_model_holds_on_fresh_chains_and_starts_a_larger_lattice():
    model = xyjax.shipped_model(xyjax.xy(16).model)
    fresh = measure_ess_target(
        model.sampler, model.params, xyjax.xy(16, [0.07, 1.03]), 4096, seed=1
    )
    assert fresh.min() > 0.85
    grown = Multiscale(xyjax.xy(32).model).adopt(model.sampler, model.params)
    chex.assert_trees_all_equal(grown["level_0"], model.params["level_0"])
    chex.assert_trees_all_equal(grown["level_2"], model.params["level_1"])
