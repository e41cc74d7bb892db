"""Files as each release wrote them. They are never regenerated: a new version adds a folder."""

import json
import shutil
from pathlib import Path

import chex
import h5py
import jax
import numpy as np
import pytest

import xyjax
from experiments import reference
from experiments.coverage import cases, exact, exact_magnets
from tests.checks import assert_agrees
from xyjax.storage import tables

FIXTURES = Path(__file__).parent.parent / "fixtures" / "v1"
ENSEMBLE = "--size=2 --temperatures=1.5"
CHAINS, RING = "--samples=1200 --chains=4", exact.ring(4, 0.8)["energy"]
LOG_Z, ENERGY = reference.XY_EXACT[2, 1.5]


@pytest.fixture
def stored(command):
    shutil.copytree(FIXTURES, ".", dirs_exist_ok=True)
    return command


def test_a_finished_run_opens_whole(stored):
    result = xyjax.load_result("run")
    assert_agrees(result["log_z"], LOG_Z, precision=0.02)
    assert stored("measure run --out=again")[0] == 0
    value, error = xyjax.load_result("again")["energy"]
    np.testing.assert_allclose(value, result["energy"].value, rtol=1e-4)
    np.testing.assert_allclose(error, result["energy"].error, rtol=0.1)
    assert stored("compare run run/mcmc --out=compared")[0] == 0
    old, new = (tables.read_table(Path(f) / "summary.csv") for f in ("comparison", "compared"))
    np.testing.assert_allclose(new["mean"], old["mean"])


@pytest.mark.parametrize("flow", ["run", "spectral", "cc_csf"])
def test_a_model_still_has_the_density_that_weighed_its_samples(stored, flow):
    model = xyjax.load_model(flow)
    with h5py.File(Path(flow if flow == "run" else f"{flow}_samples") / "samples.h5") as file:
        fields, log_weights = file["configurations"][0], file["log_weights"][0]
    couplings = model.ensembles.couplings_at(np.zeros(len(fields), int))
    again = jax.jit(model.sampler.log_weight)(model.params, None, fields, couplings)
    np.testing.assert_allclose(
        again - model.sampler.model.action_offset(couplings), log_weights, atol=1e-3
    )


def test_a_stochastic_flow_still_draws_the_same_samples(stored):
    again = xyjax.sample(xyjax.phi4(4), 200, checkpoint="snf")
    np.testing.assert_allclose(
        again["log_z"].value, xyjax.load_result("snf_samples")["log_z"].value, atol=1e-3
    )


@pytest.mark.parametrize(
    ("folder", "line", "name", "truth"),
    [
        ("chains", f"mcmc {ENSEMBLE} {CHAINS}", "energy", ENERGY),
        ("ring", f"mcmc --size=4 --dimensions=1 --temperatures=0.8 {CHAINS}", "energy", RING),
        ("phi4", f"mcmc --model=phi4 --size=2 --kappa=0.1 --lam=0 {CHAINS}", "action", 0.5),
        ("annealing", f"anneal {ENSEMBLE} --samples=512", "log_z", LOG_Z),
        (
            "sampling",
            "sample --checkpoint=run --samples=512 --correction=metropolis",
            "log_z",
            LOG_Z,
        ),
    ],
)
def test_unfinished_sampling_resumes(stored, folder, line, name, truth):
    folder = Path(f"unfinished_{folder}")
    with h5py.File(folder / ".samples.h5.part") as file:
        begun = file["magnetization"][:, :64]
    assert stored(f"{line} --out={folder}")[0] == 0 and not list(folder.glob("*.damaged"))
    assert_agrees(xyjax.load_result(folder)[name], truth, precision=0.04)
    with h5py.File(folder / "samples.h5") as file:
        np.testing.assert_array_equal(file["magnetization"][:, :64], begun)
        assert (file["magnetization"][:] > 0).all()


@pytest.mark.slow
def test_unfinished_training_resumes(stored):
    line = f"train {ENSEMBLE} --steps=100 --width=4 --depth=1 --out=unfinished_training"
    assert stored(line)[0] == 0 and not list(Path().glob("*/*.damaged"))
    chex.assert_trees_all_close(
        xyjax.load_model("unfinished_training").params, xyjax.load_model("run").params, atol=0.05
    )


def test_a_users_hamiltonian_keeps_its_model_and_its_unfinished_chains(stored):
    _, ensembles, (truth,) = cases.ring(4, 0.8, bond="two wells")
    result = xyjax.sample(ensembles, checkpoint="own_model")
    assert_agrees(result["log_z"], truth["log_z"], precision=0.01)
    output = xyjax.Output("unfinished_own_chains")
    result = xyjax.monte_carlo(ensembles, 1200, chains=4, output=output)
    assert_agrees(result["energy"], truth["energy"], precision=0.02)


def test_version_2_knows_its_hamiltonian_and_resumes_a_tempered_glass(command):
    shutil.copytree(FIXTURES.with_name("v2"), ".", dirs_exist_ok=True)
    _, ensembles, (truth,) = cases.ring(4, 0.8, bond="two wells")
    finished = xyjax.monte_carlo(ensembles, 1200, chains=4, output=xyjax.Output("own_chains"))
    assert_agrees(finished["energy"], truth["energy"], precision=0.02)
    flags = "--model=ising --size=8 --dimensions=1 --boundary=open --disorder=gaussian"
    line = f"mcmc {flags} --realizations=16 --temperatures=0.5 --samples=256 --tempering"
    assert command(f"{line} --out=unfinished_glass")[0] == 0
    assert not list(Path().glob("*/*.damaged"))
    energy = exact_magnets.gaussian_chain(8, 0.5)["energy"]
    assert_agrees(xyjax.load_result("unfinished_glass")["energy"], energy, precision=0.1)


def test_newer_files_are_refused(stored):
    with h5py.File("run/samples.h5", "r+") as file:
        file.attrs["format_version"] = 3
    assert "samples.h5 has format version 3" in stored("measure run")[2]
    Path("run/config.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(ValueError, match=r"config.json has format version 3"):
        xyjax.load_result("run")
