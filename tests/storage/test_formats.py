"""Files as each release wrote them. They are never regenerated: a new version adds a folder."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import xyjax
from tests import reference
from tests.checks import assert_agrees
from xyjax.storage import tables

FIXTURES = Path(__file__).parent.parent / "fixtures" / "v1"
ENSEMBLE = "--size=2 --temperatures=1.5"
LOG_Z, ENERGY = reference.XY_EXACT[2, 1.5]


@pytest.fixture
def stored(command):
    shutil.copytree(FIXTURES, ".", dirs_exist_ok=True)
    return command


def test_a_finished_run_opens_whole(stored):
    result = xyjax.load_result("run")
    assert_agrees(result["log_z"], LOG_Z, precision=0.02)
    assert stored("measure run --out=again")[0] == 0
    np.testing.assert_allclose(xyjax.load_result("again")["energy"], result["energy"], rtol=1e-4)
    assert stored("compare run run/mcmc --out=compared")[0] == 0
    old, new = (tables.read_table(Path(f) / "summary.csv") for f in ("comparison", "compared"))
    np.testing.assert_allclose(new["mean"], old["mean"])


def test_samples_without_verdicts_take_those_of_their_table(stored):
    path = Path("run/observables.csv")
    tables.write_table(path, tables.read_table(path) | {"problem": ["a heavy tail"]})
    status, shown, _ = stored("compare run/mcmc run")
    assert status == 3 and "on the second side, a heavy tail" in shown


def test_a_model_still_has_the_density_that_weighed_its_samples(stored):
    model = xyjax.load_model("run")
    with h5py.File("run/samples.h5") as file:
        angles, log_weights = file["configurations"][0], file["log_weights"][0]
    couplings = model.ensembles.couplings_at(np.zeros(len(angles), int))
    again = model.sampler.log_weight(model.params, None, angles, couplings)
    np.testing.assert_allclose(
        again - model.sampler.model.action_offset(couplings), log_weights, atol=1e-4
    )


def test_unfinished_runs_resume(stored):
    assert stored(f"mcmc {ENSEMBLE} --samples=1200 --chains=4 --out=unfinished_chains")[0] == 0
    assert_agrees(xyjax.load_result("unfinished_chains")["energy"], ENERGY, precision=0.03)
    with h5py.File("unfinished_chains/samples.h5") as file:
        assert (file["magnetization"][:] > 0).all()
    assert (
        stored(f"train {ENSEMBLE} --steps=100 --width=4 --depth=1 --out=unfinished_training")[0]
        == 0
    )
    assert xyjax.load_model("unfinished_training").ess_target > 0.98


def test_newer_files_are_refused(stored):
    with h5py.File("run/samples.h5", "r+") as file:
        file.attrs["format_version"] = 2
    assert "samples.h5 has format version 2" in stored("measure run")[2]
    Path("run/config.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(ValueError, match=r"config.json has format version 2"):
        xyjax.load_result("run")
