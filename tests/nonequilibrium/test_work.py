import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xyjax
from experiments import reference
from experiments.coverage import exact
from tests.checks import assert_agrees, assert_covers, mean_weight, perturbed
from xyjax.mcmc import kernel
from xyjax.nonequilibrium import work
from xyjax.nonequilibrium.snf import StochasticFlow

KEY = jax.random.key(0)
# Weakly coupled, so that even an evolution with no updates has weights of finite variance.
PHI4 = xyjax.phi4(4, 0.08, 0), exact.free_field((4, 4), 0.08)["log_z"]
XY = xyjax.xy(3, 1.5), reference.XY_EXACT[3, 1.5][0]


def random_layers(ensembles, blocks, updates):
    sampler = StochasticFlow(ensembles.model, blocks, updates)
    return sampler, perturbed(sampler.init(KEY), 0.03 if ensembles is PHI4[0] else 0.1)


def log_z_of(ensembles, blocks, updates):
    sampler, params = random_layers(ensembles, blocks, updates)
    couplings = ensembles.couplings_at(np.zeros(200_000, int))
    _, log_weights = jax.jit(lambda p, c: sampler.sample(p, KEY, c))(params, couplings)
    return mean_weight(log_weights - ensembles.model.action_offset(couplings))


@pytest.mark.parametrize(
    ("case", "blocks", "updates"),
    [(PHI4, 2, 2), (PHI4, 2, 0), (PHI4, 0, 3), (PHI4, 2, 5), (PHI4, 3, 1), (XY, 2, 4)],
)
def test_jarzynskis_equality_holds_for_random_layers(case, blocks, updates):
    assert_agrees(log_z_of(case[0], blocks, updates), case[1], precision=0.03)


def test_that_check_catches_a_wrong_sign_of_the_heat(monkeypatch):
    honest = work.switch

    def wrong(model, state, before, after, bijector):
        moved, done = honest(model, state, before, after, bijector)
        return moved, done + 2 * bijector(state.colours)[1]

    monkeypatch.setattr(work, "switch", wrong)
    with pytest.raises(AssertionError, match="pulls"):
        assert_agrees(log_z_of(PHI4[0], 2, 2), PHI4[1], precision=0.1)


def test_that_check_catches_an_update_at_the_wrong_step(monkeypatch):
    honest = work.relax
    monkeypatch.setattr(
        work,
        "relax",
        lambda update, key, state, c: honest(
            update, key, state, c._replace(hopping=c.hopping - 0.08)
        ),
    )
    with pytest.raises(AssertionError, match="pulls"):
        assert_agrees(log_z_of(PHI4[0], 2, 2), PHI4[1], precision=0.1)


@pytest.mark.parametrize("case", [PHI4, XY], ids=["phi4", "xy"])
def test_reverse_evolution_gives_one_over_z(case):
    ensembles, log_z = case
    sampler, params = random_layers(ensembles, 2, 4)
    saved = xyjax.Output(save_samples=True)
    fields = xyjax.monte_carlo(ensembles, 100_000, thin=4, output=saved).samples["configurations"][
        0
    ]
    couplings = ensembles.couplings_at(np.zeros(len(fields), int))
    log_weights = jax.jit(sampler.log_weight)(params, KEY, fields, couplings)
    assert_agrees(
        mean_weight(ensembles.model.action_offset(couplings) - log_weights), -log_z, precision=0.03
    )


@pytest.mark.parametrize(
    ("ensembles", "symmetry"),
    [(PHI4[0], jnp.negative), (XY[0], lambda x: x + 0.7)],
    ids=["phi4", "xy"],
)
def test_blocks_are_equivariant_with_the_right_jacobian(ensembles, symmetry):
    model, target = ensembles.model, ensembles.couplings
    sampler, params = random_layers(ensembles, 1, 0)
    layer = jax.tree.map(lambda leaf: 3 * leaf[0], params)

    @jax.jit
    def block(x):
        state = kernel.init_state(model, x)
        colours, log_det = sampler.block(layer, target, False, state.colours)
        return kernel.state_fields(model, state._replace(colours=colours)), log_det

    x = jax.random.normal(KEY, (1, *model.lattice.shape))
    y, log_det = block(x)
    jacobian = jax.jit(jax.jacrev(lambda x: block(x)[0]))(x).reshape(x.size, x.size)
    chex.assert_trees_all_close(log_det[0], jnp.linalg.slogdet(jacobian)[1], atol=1e-3)
    assert abs(log_det[0]) > 0.01
    chex.assert_trees_all_close(
        model.space.encode(block(symmetry(x))[0]), model.space.encode(symmetry(y)), atol=1e-4
    )


def test_gradient_memory_grows_only_by_the_stored_states():
    ensembles = xyjax.phi4(16, [0.2] * 64)

    def temporary_bytes(depth):
        sampler = StochasticFlow(ensembles.model, depth, depth)
        gradient = jax.grad(lambda p, c: sampler.sample(p, KEY, c)[1].mean())
        program = jax.jit(gradient).lower(sampler.init(KEY), ensembles.couplings).compile()
        return program.memory_analysis().temp_size_in_bytes

    assert temporary_bytes(40) - temporary_bytes(8) < 1.1 * 32 * (64 * 256 * 4)


@pytest.mark.slow
def test_the_talks_flow_trains_and_both_corrections_work():
    ensembles = xyjax.phi4(8, 0.2)
    model = xyjax.train(ensembles, xyjax.Recipe(flow="snf", steps=200))
    assert model.ess_target[0] > 0.7
    chains = xyjax.monte_carlo(ensembles, 50_000)
    for correction in ("reweight", "metropolis"):
        result = xyjax.sample(ensembles, 50_000, checkpoint=model, correction=correction)
        assert_agrees(
            result["log_z"], *(part[0] for part in reference.PHI4_LOG_Z[8]), precision=0.005
        )
        assert_agrees(result["susceptibility"], *chains["susceptibility"], precision=0.02)


@pytest.mark.slow
def test_a_stochastic_flow_for_spins_gives_the_exact_values():
    temperatures, log_z, energies = reference.xy_exact(4)
    ensembles = xyjax.xy(4, temperatures)
    model = xyjax.train(ensembles, xyjax.Recipe(flow="snf", blocks=4, updates=12, steps=150))
    result = xyjax.sample(ensembles, 250_000, checkpoint=model)
    assert_agrees(result["log_z"], log_z, precision=0.015)
    assert_agrees(result["energy"], energies, precision=0.005)


@pytest.mark.parametrize("side", [2, 3, 4])
def test_annealing_spins_gives_log_z_along_the_way(side):
    temperatures, log_z, energies = reference.xy_exact(side)
    result = xyjax.anneal(xyjax.xy(side, temperatures), 20_000)
    assert_agrees(result["log_z"], log_z, precision=0.015)
    assert_agrees(result["energy"], energies, precision=0.006)


@pytest.mark.parametrize("side", [4, 8])
@pytest.mark.slow
def test_annealing_phi4_into_the_broken_phase(side):
    result = xyjax.anneal(xyjax.phi4(side, reference.PHI4_KAPPAS), 8000)
    assert_agrees(result["log_z"], *reference.PHI4_LOG_Z[side], precision=0.03)


def test_a_users_protocol_changes_the_weights_and_not_the_answer():
    ensembles, log_z = xyjax.phi4(4, 0.15, 0), exact.free_field((4, 4), 0.15)["log_z"]
    results = [
        xyjax.anneal(ensembles, 50_000, updates=6, protocol=p) for p in ((0, 1), lambda t: t**3)
    ]
    for result in results:
        assert_agrees(result["log_z"], log_z, precision=0.02)
    assert results[0].table["ess"] > results[1].table["ess"] + 0.1


@pytest.mark.slow
def test_errors_cover_under_resampling():
    ensembles = xyjax.xy(4, reference.T_BKT)
    results = [xyjax.anneal(ensembles, 4096, updates=8, resample=True, seed=s) for s in range(204)]
    # So quick an evolution is now and then refused. At least 200 must be left.
    results = [result for result in results if not result.problems]
    assert results[0].table["lowest_ess"] < 0.5 < results[0].table["ess"]
    for name, truth in zip(
        ("log_z", "energy"), reference.XY_EXACT[4, reference.T_BKT], strict=True
    ):
        assert_covers([result[name] for result in results], truth)


def test_resampling_does_not_hide_a_quench():
    for seed in range(20):
        result = xyjax.anneal(
            xyjax.xy(4, reference.T_BKT), 4096, updates=3, resample=True, seed=seed
        )
        assert result.problems and np.isnan(result["log_z"].value).all()
