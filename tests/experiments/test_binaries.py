import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.checks import assert_agrees
from xyjax.storage import tables

ROOT = Path(__file__).parents[2]


def run(name, *words):
    subprocess.run([sys.executable, "-m", f"experiments.{name}", *words], cwd=ROOT, check=True)


def test_transition_lies_near_the_known_one_even_on_small_lattices(tmp_path):
    run(
        "transition", "--sizes=8,16,32", "--samples=6000", f"--work={tmp_path}", f"--out={tmp_path}"
    )
    found = tables.read_table(tmp_path / "fit.csv")
    assert_agrees((found["t_bkt"], found["t_bkt_err"]), 0.8929, precision=0.015)
    assert (tmp_path / "transition.png").exists()


def test_talk_finds_that_layers_improve_on_updates_alone(tmp_path):
    run("talk", "--quick", "--steps=100", f"--work={tmp_path}", f"--out={tmp_path}")
    table = tables.read_table(tmp_path / "studies.csv")
    assert table["ess"][1] > 3 * table["ess"][0]
    assert_agrees((table["log_z"][1], table["log_z_err"][1]), 80.10, 0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="The benchmark pins cores.")
def test_benchmark_times_work_in_a_fresh_process():
    from experiments.benchmark import timing, workloads

    timed = timing.time_work(workloads.files, "read npy", small=1, large=1)
    assert np.isfinite(timed.rates["sites"]) and timed.peak_megabytes > 20
