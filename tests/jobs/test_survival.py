import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import chex
import h5py
import numpy as np
import pytest

import xyjax
from tests.checks import EAGER_XYJAX
from xyjax.jobs.streams import Stream
from xyjax.storage import checkpoints, folders
from xyjax.training import loop

ENSEMBLES = xyjax.xy(4, [0.9, 1.5])
RECIPE = xyjax.Recipe(steps=150, width=8, depth=1)


def contents(folder):
    with h5py.File(folder / "samples.h5") as file:
        return {name: file[name][:] for name in file}, (folder / "observables.csv").read_text()


def assert_same_run(first, second):
    (samples, table), (other_samples, other_table) = contents(first), contents(second)
    chex.assert_trees_all_equal(samples, other_samples)
    assert table == other_table


@pytest.fixture
def interruptions(monkeypatch):
    """Checkpoints after every small chunk, and fails before every second one reaches the disk."""
    monkeypatch.setattr(checkpoints, "_SECONDS", 0.0)
    monkeypatch.setattr(checkpoints, "_SHARE", np.inf)
    monkeypatch.setattr(Stream, "chunk_samples", lambda _: 256)

    def until_done(job):
        calls, replace = [], Path.replace

        def fail_often(self, target):
            calls.append(target)
            if len(calls) % 2 == 0:
                raise OSError(errno.ENOSPC, "No space left on device")
            return replace(self, target)

        for attempt in range(100):
            with monkeypatch.context() as patch:
                # The last files must all be written in one attempt, so at last there is room.
                if attempt < 8:
                    patch.setattr(Path, "replace", fail_often)
                try:
                    return job(), attempt
                except OSError:
                    pass
        raise AssertionError("never finished")

    return until_done


@pytest.mark.parametrize("kind", ["chains", "reweight", "metropolis", "resample"])
def test_sampling_resumes_after_a_full_disk(kind, tmp_path, interruptions):
    def job(name):
        output = xyjax.Output(tmp_path / name, save_samples=True)
        if kind == "chains":
            return xyjax.monte_carlo(ENSEMBLES, 5001, algorithm="metropolis", output=output)
        options = {"resample": True} if kind == "resample" else {"correction": kind}
        return xyjax.anneal(ENSEMBLES, 1500, updates=60, output=output, **options)

    assert not job("unbroken").problems
    assert interruptions(lambda: job("broken"))[1] > 3
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_training_resumes_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    unbroken = xyjax.train(ENSEMBLES, RECIPE)
    make_trainer, firsts = loop.make_trainer, []

    def diverging_once(*arguments):
        run = make_trainer(*arguments)

        def poisoned(state, key, first, steps):
            firsts.append(first)
            state, metrics = run(state, key, first, steps)
            return state, metrics | {"loss": metrics["loss"] * (np.nan if len(firsts) == 2 else 1)}

        return poisoned

    monkeypatch.setattr(loop, "make_trainer", diverging_once)
    with pytest.raises(FloatingPointError, match="after step 50"):
        xyjax.train(ENSEMBLES, RECIPE, output=xyjax.Output(tmp_path))
    with pytest.raises(ValueError, match="has not finished training"):
        xyjax.load_model(tmp_path)
    xyjax.train(ENSEMBLES, RECIPE, output=xyjax.Output(tmp_path))
    assert firsts == [0, 50, 50, 100]
    assert (tmp_path / "training.csv").read_text().startswith("step,loss,log_weight_variance\n")
    chex.assert_trees_all_equal(xyjax.load_model(tmp_path).params, unbroken.params)


def test_a_killed_command_resumes(tmp_path):
    def start(name):
        line = (
            f"mcmc --size=16 --temperatures=0.9 --samples=30000 --thin=25 --out={tmp_path / name}"
        )
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", EAGER_XYJAX, *line.split()], **pipes)

    checkpoint, seen = tmp_path / "broken" / folders.SAMPLING_STATE, None
    for kill in (signal.SIGKILL, signal.SIGINT):
        process = start("broken")
        while process.poll() is None and (
            not checkpoint.exists() or checkpoint.stat().st_mtime_ns == seen
        ):
            time.sleep(0.01)
        os.kill(process.pid, kill)
        assert b"Traceback" not in process.communicate()[1] and process.returncode != 0
        seen = checkpoint.stat().st_mtime_ns
    for name in ("broken", "unbroken"):
        process = start(name)
        process.communicate()
        assert process.returncode == 0
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_a_folder_is_never_taken_unasked(tmp_path):
    def job(seed=0, **options):
        return xyjax.monte_carlo(
            ENSEMBLES, 1000, seed=seed, output=xyjax.Output(tmp_path, **options)
        )

    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "observables.csv").write_text("mine too")
    with pytest.raises(ValueError, match=r"already has a file observables.csv"):
        job(overwrite=True)
    (tmp_path / "observables.csv").unlink()
    first = job()
    written = (tmp_path / "samples.h5").stat().st_mtime_ns
    assert str(job()) == str(first)
    with pytest.raises(ValueError, match=r"other settings \(seed\)"):
        job(seed=1)
    settings = folders.read_config(tmp_path)["settings"]
    with folders.claim(tmp_path, settings, False), pytest.raises(ValueError, match="in use"):
        job(overwrite=True)
    assert (tmp_path / "samples.h5").stat().st_mtime_ns == written
    assert str(job(seed=1, overwrite=True)) != str(first)
    assert (tmp_path / "notes.txt").read_text() == "mine"
