import json
import subprocess
import sys
from pathlib import Path

import h5py
import matplotlib.image
import numpy as np
import pytest

import xyjax
from experiments import reference
from tests.checks import assert_agrees
from xyjax.cli import flags, inputs, main
from xyjax.jobs.chains import ChainStream
from xyjax.storage import atomic, tables

TINY = "--size=4 --temperatures=0.89293687,1.5"
CC_CSF = "--flow=cc_csf --blocks=1 --width=4 --batch_size=8"


def observables(folder):
    return tables.read_table(Path(folder) / "observables.csv")


def test_the_main_job_and_what_follows_from_it(command):
    status, shown, _ = command(f"run {TINY} --steps=150 --width=8 --depth=1 --save_samples --out=r")
    assert status == 0 and "ln Z" in shown and "APPROXIMATE" not in shown
    names = {"config.json", "observables.csv", "correlation.csv", "report.png", "samples.h5"}
    assert {p.name for p in Path("r").glob("[!.]*")} == names | {
        "model.npz",
        "training.csv",
        "mcmc",
    }
    assert {p.name for p in Path("r/mcmc").glob("[!.]*")} == names
    assert matplotlib.image.imread("r/report.png").std() > 0.05
    config = json.loads(Path("r/config.json").read_text())
    assert config["format_version"] == 2 and config["settings"]["steps"] == 150
    log_z, energies = np.array([reference.XY_EXACT[4, t] for t in (reference.T_BKT, 1.5)]).T
    flow = xyjax.load_result("r")
    assert_agrees(flow["log_z"], log_z, precision=0.01)
    assert_agrees(xyjax.load_result("r/mcmc")["energy"], energies, precision=0.01)
    with h5py.File("r/samples.h5") as file:
        assert file["configurations"].shape == (2, 10_000, 4, 4)
        np.testing.assert_array_equal(file["temperature"], [0.89293687, 1.5])
        weights = np.exp(file["log_weights"][:])
        np.testing.assert_allclose(np.log(weights.mean(axis=1)), flow["log_z"].value)
        np.testing.assert_allclose(
            np.average(file["energy"], 1, weights), flow["energy"].value, rtol=1e-6
        )

    # Measuring a run again must heed its weights, or its chains.
    for folder in ("r", "r/mcmc"):
        assert command(f"measure {folder} --out=m --overwrite")[0] == 0
        for name in ("energy", "energy_err", "ess"):
            np.testing.assert_allclose(observables("m")[name], observables(folder)[name], rtol=1e-3)
    status, shown, _ = command("compare r r/mcmc --out=c")
    assert status == 0 and "worst" in shown
    assert tables.read_table(Path("c/comparison.csv"))["overlap_energy"].min() > 93
    assert command("sample --checkpoint=r --temperatures=1.2 --samples=777 --out=s")[0] == 0
    assert observables("s")["samples"] == 777
    status, _, message = command("sample --checkpoint=r --temperatures=0.3")
    assert (
        status == 2
        and "xyjax train --size=4x4 --flow=multiscale --temperatures=0.3:1.5:32" in message
    )
    for line, words in [
        ("sample --checkpoint=r --size=8", "--checkpoint is for --size=4x4"),
        ("sample --checkpoint=r --model=phi4", "is for --model=xy"),
        ("sample --checkpoint=r --out=r --overwrite", "holds this job's input"),
        ("measure s", "--save_samples"),
        ("compare r s", "share no value of --temperatures"),
    ]:
        status, _, message = command(line)
        assert status == 2 and words in message


def test_raw_samples_are_marked_everywhere_and_poor_weights_are_refused(command):
    assert command(f"mcmc {TINY} --samples=1000 --save_samples --out=data")[0] == 0
    assert command(f"train --data=data {CC_CSF} --steps=30 --out=t")[0] == 0
    curve = tables.read_table(Path("t/training.csv"))
    assert curve["loss"][-5:].mean() < curve["loss"][0] - 0.5
    status, shown, _ = command("sample --checkpoint=t --samples=500 --out=raw")
    assert status == 0 and "APPROXIMATE" in shown
    assert observables("raw")["approximate"].all() and "log_z" not in observables("raw")
    with h5py.File("raw/samples.h5") as file:
        assert file.attrs["approximate"]
    assert "APPROXIMATE" in command("compare raw data")[1]
    status, shown, _ = command("sample --checkpoint=t --samples=500 --correction=reweight --out=w")
    assert status == 3 and "effective samples" in shown
    table = observables("w")
    assert np.isnan([table["energy"], table["log_z"]]).all() and np.isfinite(table["ess"]).all()
    assert Path("w/samples.h5").exists()


def test_one_untrusted_row_leaves_the_others(command):
    status, shown, _ = command("anneal --size=4 --temperatures=5,0.05 --updates=8 --out=a")
    assert status == 3 and "temperature = 0.05" in shown and "--updates" in shown
    np.testing.assert_array_equal(np.isnan(observables("a")["energy"]), [False, True])


def test_a_refusal_that_the_samples_do_not_show_travels_with_them(command, monkeypatch):
    monkeypatch.setattr(ChainStream, "extra_columns", lambda *_: {"r_hat": np.array([1.0, 2.0])})
    line = "mcmc --size=4 --temperatures=1,2 --samples=1000 --save_samples --out=r"
    assert command(line)[0] == 3
    Path("r/samples.h5").rename("moved.h5")
    for line, table, column in (
        ("measure moved.h5", "observables.csv", "energy"),
        ("compare moved.h5 moved.h5", "comparison.csv", "emd_energy"),
    ):
        status, shown, _ = command(f"{line} --out=again --overwrite")
        assert status == 3 and "temperature = 2" in shown and "R-hat 2.000" in shown
        values = tables.read_table(Path("again") / table)[column]
        np.testing.assert_array_equal(np.isnan(values), [False, True])
    status, _, message = command("train --data=moved.h5")
    assert status == 2 and "not trusted at temperature = 2" in message


def test_users_files_give_the_same_numbers_in_any_form(command):
    angles = np.random.default_rng(0).vonmises(0, 1, (2, 400, 4, 4))
    np.save("radians.npy", angles)
    np.savez("pairs.npz", spins=np.stack([np.cos(angles), np.sin(angles)], axis=-1))
    np.savetxt("degrees.csv", np.degrees(angles).reshape(800, 16) % 360, delimiter=";")
    expected = -sum(np.cos(angles - np.roll(angles, 1, axis)) for axis in (2, 3)).mean(
        axis=(1, 2, 3)
    )
    for name in ("radians.npy", "pairs.npz", "degrees.csv --layout=blocks"):
        assert command(f"measure {name} --temperatures=1,2 --out=m --overwrite")[0] == 0
        np.testing.assert_allclose(observables("m")["energy"], expected, rtol=1e-5)
    assert command("compare radians.npy pairs.npz --temperatures=1,2 --out=c")[0] == 0
    assert tables.read_table(Path("c/comparison.csv"))["emd_energy"].max() < 1e-6
    assert "--temperatures" in command("measure radians.npy")[2]
    assert "--temperatures" in command("measure radians.npy --temperatures=1,2,3")[2]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("mcmc --temperatures=-1", "--temperatures"),
        ("mcmc --temperatures=inf", "--temperatures"),
        ("mcmc --temperatures=0.1:2", "--temperatures"),
        ("mcmc --temperatures=", "--temperatures"),
        ("mcmc --size=0", "--size"),
        ("mcmc --size=4x", "--size"),
        ("mcmc --size=100000", "--size"),
        ("mcmc --size=4x4 --dimensions=3", "--dimensions"),
        ("mcmc --size=4096 --temperatures=0.1:2:1000", "GiB of memory"),
        ("mcmc --size=256 --samples=1000000000 --save_samples", "--samples"),
        ("mcmc --samples=0", "--samples"),
        ("mcmc --samples=many", "--samples"),
        ("mcmc --seed=-1", "--seed"),
        ("mcmc --algorithm=fast", "--algorithm"),
        ("mcmc --kappa=0.2", "--model=phi4"),
        ("mcmc --model=potts", "--model"),
        ("mcmc --model=phi4 --lam=0 --kappa=0.3", "Z exists only"),
        ("mcmc --temperature=1", "temperatures"),
        ("mcmc --processes=2", "--coordinator"),
        ("train --size=7", "even sides"),
        ("train --flow=spectral", "--flow"),
        ("train --alpha=0.5", "--alpha"),
        ("train --learning_rate=nan", "--learning_rate"),
        ("train --flow=snf --loss=forward_kl", "--loss"),
        ("run --correction=maybe", "--correction"),
        ("sample --size=12", "xyjax train --size=12x12"),
        ("sample --temperatures=3", "--temperatures=0.05:3:32"),
        ("sample --checkpoint=nowhere", "nowhere does not exist"),
        ("anneal --protocol=0,0.5", "--protocol"),
        ("measure missing.npy --temperatures=1", "missing.npy"),
        ("measure", "FILE"),
        ("simulate", "simulate"),
    ],
)
def test_a_bad_request_gets_one_line_and_leaves_nothing(command, line, words):
    status, shown, message = command(line)
    assert status == 2 and not shown
    assert words in message and message.count("\n") == 1
    assert not list(Path().iterdir())


def test_damaged_and_newer_models_are_named(command):
    Path("broken.npz").write_bytes(b"PK\x03\x04 and no more")
    assert "broken.npz cannot be read" in command("sample --checkpoint=broken.npz")[2]
    atomic.write_archive(Path("new.npz"), {"format_version": 99}, {})
    assert "new.npz has format version 99" in command("sample --checkpoint=new.npz")[2]


@pytest.mark.parametrize("name", flags.COMMANDS)
def test_help_and_the_manual_cover_each_flag(name, capsys):
    assert main.execute([name, "--help"]) == 0
    shown, manual = (
        capsys.readouterr().out,
        (Path(__file__).parents[2] / "docs/commands.md").read_text(),
    )
    assert all(
        f"--{flag}" in shown and f"--{flag}" in manual for flag in flags.COMMANDS[name].flags
    )
    words = shown.partition("Example: ")[2].splitlines()[0].split()[2:]
    given, arguments = flags.parse(name, words)
    assert [*arguments, *(f"--{flag}={value}" for flag, value in given.items())] == words
    # The example must also be a request that the library takes.
    assert len(inputs.ensembles(given)) == {"mcmc": 11, "train": 21, "sample": 2}.get(
        name, 32 if name in ("run", "compare") else 1
    )


def test_help_imports_no_numerical_library():
    code = "import sys; from xyjax.cli import main; main.execute(['--help']);"
    code += "assert 'numpy' not in sys.modules"
    assert "Usage" in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_measuring_a_refused_run_does_not_make_it_a_result(command):
    quench = "--size=4 --temperatures=0.89293687 --samples=4096 --updates=3 --resample"
    assert command(f"anneal {quench} --save_samples --out=a")[0] == 3
    status, shown, _ = command("measure a --out=m")
    assert status == 3 and "before a resampling" in shown
