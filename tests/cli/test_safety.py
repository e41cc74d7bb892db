"""Nothing of a user's is lost, and a failure says what it is."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import xyjax
from tests.checks import stop_at_first_checkpoint
from xyjax.cli import main
from xyjax.jobs.chains import ChainStream
from xyjax.jobs.streams import Stream
from xyjax.report import progress

LINE = "mcmc --size=4 --temperatures=0.9,1.5 --out=d"


def snapshot():
    return {path: path.read_bytes() for path in Path("d").rglob("[!.]*") if path.is_file()}


def test_overwrite_spares_files_that_xyjax_did_not_write(command):
    Path("d").mkdir()
    for name in ("summary.csv", "model.npz", "config.json"):
        Path("d", name).write_text('{"mine": 1}')
    mine = snapshot()
    status, _, message = command(f"{LINE} --overwrite")
    assert status == 2 and "config.json" in message and snapshot() == mine
    del mine[Path("d/config.json")]
    Path("d/config.json").unlink()
    assert command(LINE)[0] == command(f"{LINE} --seed=1 --overwrite")[0] == 0
    before = snapshot()
    assert mine.items() <= before.items()
    status, _, message = command("train --size=4 --out=d --overwrite")
    assert status == 2 and "model.npz" in message and snapshot() == before


def test_overwrite_spares_the_input(command):
    Path("d").mkdir()
    angles = np.random.default_rng(0).uniform(-np.pi, np.pi, (500, 16))
    for name in ("training.csv", "observables.csv"):
        np.savetxt(f"d/{name}", angles, delimiter=",")
    mine, flags = snapshot(), "--size=4 --temperatures=5 --out=d --overwrite"
    assert command(f"measure d/observables.csv {flags}")[0] == 2 and snapshot() == mine
    Path("d/observables.csv").unlink()
    assert command(f"measure d/training.csv {flags}")[0] == 0
    assert command(f"measure d/training.csv {flags}")[0] == 0
    assert Path("d/training.csv").read_bytes() == mine[Path("d/training.csv")]


def test_the_library_spares_the_checkpoint_that_it_reads(tmp_path):
    ensembles, replace = xyjax.phi4(4, 0.1, 0), xyjax.Output(tmp_path, overwrite=True)
    xyjax.train(ensembles, xyjax.Recipe(steps=0), output=replace)
    for job in (xyjax.train, xyjax.sample):
        with pytest.raises(ValueError, match="holds this job's input"):
            job(ensembles, checkpoint=tmp_path, output=replace)


@pytest.fixture
def interrupted(command, monkeypatch):
    """Runs a line as far as its first checkpoint."""

    def run(line):
        with monkeypatch.context() as patch:
            stop_at_first_checkpoint(patch)
            assert command(line)[0] == main.INTERRUPTED

    monkeypatch.setattr(Stream, "chunk_samples", lambda _: 256)
    return run


def test_repeating_an_interrupted_overwrite_resumes(command, interrupted, monkeypatch):
    assert command(f"{LINE} --seed=1")[0] == 0
    interrupted(f"{LINE} --overwrite")
    monkeypatch.setattr(ChainStream, "start", None)
    assert command(f"{LINE} --overwrite")[0] == 0


@pytest.mark.parametrize("name", ["sampling_state.npz", ".samples.h5.part"])
def test_a_damaged_checkpoint_is_set_aside(command, interrupted, name):
    interrupted(LINE)
    os.truncate(f"d/{name}", 1000)
    assert command(LINE)[0] == 0 and Path("d/sampling_state.damaged").exists()
    unbroken = xyjax.monte_carlo(xyjax.xy(4, [0.9, 1.5]))
    assert str(xyjax.load_result("d")) == str(unbroken)


@pytest.mark.parametrize("name", ["observables.csv", "correlation.csv"])
@pytest.mark.parametrize("cut", ["all", "a line", "a digit"])
def test_a_damaged_table_is_named_with_a_way_on(command, name, cut):
    shown, path = command(LINE)[1], Path("d", name)
    text = path.read_text()
    path.write_text(text[: {"all": 0, "a line": text.rindex("\n", 0, -1) + 1, "a digit": -3}[cut]])
    status, _, message = command(LINE)
    assert status == 2 and name in message and "--overwrite" in message
    assert command(f"{LINE} --overwrite")[:2] == (0, shown)


def test_a_fault_in_xyjax_is_not_blamed_on_the_user(command, monkeypatch):
    monkeypatch.setattr(ChainStream, "start", lambda *_: int("a fault"))
    status, _, message = command(LINE)
    assert status == 1 and "Traceback" in message and "a fault in xyjax" in message
    assert "Traceback" in command("mcmc --size=1 --debug")[2]


def test_a_line_break_in_a_name_does_not_cut_the_message(capsys):
    assert main.execute(["measure", "two\nlines.npy", "--temperatures=1"]) == 2
    assert capsys.readouterr().err == "xyjax: two\\nlines.npy does not exist.\n"


@pytest.mark.parametrize("line", ["run --help", "mcmc --size=4 --temperatures=1 --out=φ"])
def test_output_survives_a_windows_code_page(line, tmp_path):
    words = [sys.executable, "-m", "xyjax", *line.split()]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    shown = subprocess.check_output(words, env=environment, cwd=tmp_path)
    assert b"\\u" not in shown.replace(b"Saved in \\u03c6", b"")


def test_a_long_run_says_what_it_chose_even_unasked(caplog, monkeypatch):
    monkeypatch.setattr(Stream, "chunk_samples", lambda _: 256)
    monkeypatch.setattr(progress._LOG, "propagate", True)
    xyjax.monte_carlo(xyjax.xy(4, 0.9))
    assert not caplog.text
    monkeypatch.setattr(progress, "LONG_SECONDS", 0)
    result = xyjax.monte_carlo(xyjax.xy(4, 0.9), algorithm="metropolis")
    assert f"a thinning of {result.table['thin'][0]}: about" in caplog.text
    caplog.clear()
    xyjax.monte_carlo(xyjax.xy(4, 0.9), output=xyjax.Output(progress=True))
    assert "% done; the rest: about" in caplog.text
