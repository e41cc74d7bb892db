"""The thesis's experiments in their quick modes, which share one folder of runs."""

import dataclasses

import jax
import numpy as np
import optax
import pytest
from absl.testing import flagsaver

from experiments.thesis import (
    ablations,
    chains,
    fitting,
    flows,
    holdout,
    monte_carlo,
    published,
    scoring,
    table,
    toys,
    transfer,
    workspace,
)
from experiments.thesis.baselines import base, implicit_gan
from experiments.thesis.baselines.hg_vae import HgVae
from experiments.thesis.toy_flow import ToyFlow
from experiments.thesis.workspace import Workspace, rows_of
from tests.checks import stop_at_first_checkpoint
from xyjax.storage import tables


@pytest.fixture(scope="module", autouse=True)
def compile_cheaply():
    """Quick runs spend their time compiling, and much of that on the default generator."""
    jax.config.update("jax_disable_most_optimizations", True)
    with jax.default_prng_impl("unsafe_rbg"):
        yield
    jax.config.update("jax_disable_most_optimizations", False)
    jax.clear_caches()  # Other tests must not inherit the slow programs.


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thesis")
    return Workspace(folder / "runs", folder / "results", quick=True)


def read(quick, name, key="method"):
    return {row[key]: row for row in rows_of(tables.read_table(quick.result(name)))}


def is_png(path):
    return path.read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_toy_flows_are_normalized_and_learn(quick):
    toys.run(quick)
    rows = read(quick, "toys.csv", "toy")
    assert set(rows) == set(toys.TOYS)
    for name, row in rows.items():
        target = np.exp(toys.TOYS[name].log_target(toys.grid(toys.TOYS[name].flow.axes)))
        uniform_ess = 100 * target.mean() ** 2 / (target**2).mean()
        assert row["mass"] == pytest.approx(1, abs=1e-3)
        assert uniform_ess < 80 < 90 < row["ess"] <= 100
    assert is_png(quick.result("toys.png"))


def test_toy_flow_gives_one_density_in_both_directions():
    flow = ToyFlow(2, 3, hidden=4)
    params = jax.tree.map(
        lambda leaf: 0.3 * np.random.default_rng(0).normal(size=leaf.shape),
        jax.eval_shape(flow.init, jax.random.key(0)),
    )
    points, log_prob = jax.jit(flow.push)(params, toys.grid(2)[:, ::997])
    assert np.ptp(log_prob) > 1
    np.testing.assert_allclose(jax.jit(flow.log_prob)(params, points), log_prob, atol=1e-3)


@pytest.mark.slow
def test_monte_carlo_orders_on_cooling_and_both_samplers_agree(quick):
    monte_carlo.run(quick)
    curves = tables.read_table(quick.result("monte_carlo.csv"))
    # Equipartition: each of the 63 spin waves holds T/2.
    assert curves["energy"][0] == pytest.approx(-2 + 0.025 * 63 / 64, abs=1e-3)
    assert (np.diff(curves["magnetization"]) < 0).all()
    assert all(r["emd_energy"] < 0.03 for r in read(quick, "monte_carlo_samplers.csv").values())


@pytest.mark.slow
def test_table_ranks_the_methods_and_resumes(quick, monkeypatch):
    table.run(quick)
    rows = read(quick, "table.csv")
    for name in ("hg_vae", "implicit_gan", "forward_kl", "reverse_kl"):
        assert rows[name]["shorter"] == 1
        assert rows[name]["training_seconds"] > 0
    # Uniform angles, which an untrained flow gives, score 1.25.
    assert rows["forward_kl"]["emd_energy"] < 0.35 and rows["reverse_kl"]["emd_energy"] < 0.6
    for name in ("exact", "multiscale_raw", "multiscale_reweighted", "multiscale_metropolis"):
        assert rows[name]["overlap_energy"] > 85
    assert is_png(quick.result("table_forward_kl.png"))

    first = quick.result("table.csv").read_text()
    monkeypatch.setattr(table, "_draw", lambda *_: None)
    table.run(quick)
    assert quick.result("table.csv").read_text() == first  # Down to the timings.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("baseline", "metric", "untrained"),
    [(HgVae(), "emd_magnetization", 0.31), (implicit_gan.for_size(8), "emd_energy", 1.15)],
    ids=["hg_vae", "implicit_gan"],
)
def test_the_baselines_learn(quick, baseline, metric, untrained):
    space, target = (
        dataclasses.replace(quick, changes=("*:steps=400,batch_size=16",)),
        chains.ensembles(quick, 8),
    )
    method = base.train(space, "longer", target, baseline)
    assert scoring.score(space, "longer", method, target).summary()[metric] < 0.85 * untrained


@pytest.mark.slow
def test_normalizing_the_magnetization_helps(quick):
    ablations.run(quick)
    rows = read(quick, "ablations.csv")
    assert rows["normalized"]["emd_magnetization"] < rows["unnormalized"]["emd_magnetization"] / 2
    assert rows["sum_alpha_0.53"]["alpha"] == 0.53


@pytest.mark.slow
def test_transfer_starts_from_the_small_lattice(quick):
    transfer.run(quick)
    rows = read(quick, "transfer.csv")
    assert {row["size"] for row in rows.values()} == {8}
    assert rows["fine_tuned"]["start_seconds"] == rows["transferred"]["training_seconds"]
    assert rows["exact"]["emd_energy"] < rows["fine_tuned"]["emd_energy"]
    # Uniform angles score 1.25 and 0.5. The magnetization is what depends on the lattice's size.
    assert rows["transferred"]["emd_energy"] < 0.35 and rows["fine_tuned"]["emd_energy"] < 0.35
    assert rows["fine_tuned"]["emd_magnetization"] < rows["transferred"]["emd_magnetization"] < 0.2


@pytest.mark.slow
def test_holdout_never_sees_the_critical_region(quick, monkeypatch):
    seen, train = {}, flows.train

    def recording(space, name, target, recipe, data_set):
        seen[name] = target.axis
        assert data_set
        return train(space, name, target, recipe, data_set=data_set)

    monkeypatch.setattr(flows, "train", recording)
    holdout.run(quick)
    assert set(seen["holdout_with"].round(2)) - set(seen["holdout_without"].round(2)) == {1.05}
    found = tables.read_table(quick.result("holdout.csv"))
    np.testing.assert_array_equal(found["temperatures"], [1, 1, 1, 4, 4, 4])
    assert found["emd_energy"][0] < 0.7  # Uniform angles score 1.25.


def test_fitting_resumes_to_the_same_parameters(tmp_path, monkeypatch):
    def fit(name):
        (tmp_path / name).mkdir(exist_ok=True)

        def loss(params, key, _):
            return (params - 3 - 0.1 * jax.random.normal(key)) ** 2

        return fitting.fit(tmp_path / name, jax.random.normal, loss, optax.adam(0.2), 100)

    whole = fit("whole")
    stop_at_first_checkpoint(monkeypatch)
    for _ in range(5):  # Each attempt gets through a fifth of the steps.
        with pytest.raises(KeyboardInterrupt):
            fit("parts")
    assert fit("parts") == whole == pytest.approx(3, abs=0.1)


def test_changes_reach_only_the_runs_that_match(quick):
    space = dataclasses.replace(quick, changes=("forward_*:steps=7,optimizer=soap",))
    recipe = flows.thesis_recipe("forward_kl")
    changed = space.settings("forward_kl_8", recipe, steps=1)
    assert (changed.steps, changed.optimizer) == (7, "soap")
    assert space.settings("tuned_forward_kl_8", recipe) == recipe
    with pytest.raises(ValueError, match="no setting 'step=7'"):
        dataclasses.replace(quick, changes=("*:step=7",)).settings("any", recipe)


def test_quick_mode_leaves_the_committed_results_alone():
    workspace.flags.FLAGS.mark_as_parsed()
    with flagsaver.flagsaver(quick=True):
        assert workspace.from_flags().results.parts[0] == "runs"


def test_verdicts_know_which_way_is_better():
    theirs = published.TABLE["reverse_kl", 8]
    exact = {"method": "exact", "size": 8} | theirs
    ours = exact | {"method": "tuned", "loss": "reverse_kl", "emd_energy": 0.026}
    ours |= {"overlap_energy": 80.0, "emd_magnetization": 0.01, "overlap_magnetization": 99.0}
    missed = {row["metric"] for row in published.verdicts([exact, ours]) if not row["holds"]}
    assert missed == {"emd_energy", "overlap_energy"}
