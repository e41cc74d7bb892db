import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from experiments import crossings, transition
from tests.checks import assert_agrees
from xyjax.storage import tables

ROOT = Path(__file__).parents[2]


def run(name, *words):
    subprocess.run([sys.executable, "-m", f"experiments.{name}", *words], cwd=ROOT, check=True)


@pytest.mark.parametrize("critical", [0.875, 0.905])
def test_the_fit_finds_a_transition_wherever_it_lies(critical):
    sizes = np.array([8, 16, 32, 64])
    at_critical = transition.critical_stiffness(np.log(sizes) + 1.3)
    curves = at_critical[:, None] - np.log(sizes)[:, None] * (transition.FITTED - critical)
    noisy = curves + 2e-4 * np.random.default_rng(0).standard_normal(curves.shape)
    found, chi_squared = transition.fit(sizes, noisy, np.full(curves.shape, 2e-4))
    assert_agrees(found, critical, precision=5e-4)
    assert chi_squared < 3


@pytest.mark.slow
def test_transition_lies_near_the_known_one_even_on_small_lattices(tmp_path):
    run(
        "transition",
        "--sizes=8,16,32",
        "--samples=20000",
        f"--work={tmp_path}",
        f"--out={tmp_path}",
    )
    found = tables.read_table(tmp_path / "fit.csv")
    # The fit looks from 0.86 to 0.92, so only a far narrower window says anything.
    assert abs(found["t_bkt"] - 0.8929) < 0.008 and found["statistical_err"] < 0.003
    assert found["chi_squared_per_dof"] < 3 and (tmp_path / "transition.png").exists()


@pytest.mark.slow
def test_talk_finds_that_layers_improve_on_updates_alone(tmp_path):
    run("talk", "--quick", "--steps=100", f"--work={tmp_path}", f"--out={tmp_path}")
    table = tables.read_table(tmp_path / "studies.csv")
    assert table["ess"][1] > 3 * table["ess"][0]
    assert_agrees((table["log_z"][1], table["log_z_err"][1]), 80.10, 0.01, precision=0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="The benchmark pins cores.")
def test_benchmark_times_work_in_a_fresh_process():
    from experiments.benchmark import timing, workloads

    timed = timing.time_work(workloads.files, "read npy", small=1, large=1)
    assert np.isfinite(timed.rates["sites"]) and timed.peak_megabytes > 20


def test_crossings_find_the_point_of_known_curves_through_their_drift():
    size, temperature = np.reshape(np.meshgrid([8, 12, 16, 24], [1.9, 2.0, 2.1, 2.2]), (2, -1))
    ratio = 1.2 + 0.1 * np.tanh((temperature - 2.03) * size / 8) + 0.2 / size
    table = {"size": size, "temperature": temperature, "ratio": ratio, "ratio_err": 0 * size + 1e-3}
    assert crossings.crossing(table)["temperature"] == pytest.approx(2.03, abs=0.003)
