"""Kills runs at random moments and checks that each resumes to the unbroken run's result.

`python -m experiments.kills`
"""

import itertools
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from absl import app, flags

_KILLS = flags.DEFINE_integer("kills", 7, "For each kind of run.")
_SEED = flags.DEFINE_integer("seed", 0, "Of the moments.")

_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
_LINES = (
    "mcmc --size=16 --temperatures=0.5,0.9 --samples=50000 --thin=40 --save_samples",
    "sample --size=16 --temperatures=0.5,0.9 --samples=90000 --correction=metropolis",
    "train --size=8 --temperatures=0.5,0.9 --steps=2000",
)


def _start(line: str, folder: Path) -> subprocess.Popen:
    words = [sys.executable, "-m", "xyjax", *line.split(), f"--out={folder}", "--noprogress"]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _contents(folder: Path) -> dict[str, bytes]:
    found = {path.name: path.read_bytes() for path in folder.glob("*.csv")}
    if (folder / "model.npz").exists():
        with np.load(folder / "model.npz") as arrays:
            return found | {name: values.tobytes() for name, values in arrays.items()}
    with h5py.File(folder / "samples.h5") as file:
        return found | {name: file[name][:].tobytes() for name in file}


def _survives(line: str, scratch: Path, generator: np.random.Generator) -> bool:
    broken, unbroken = scratch / "broken", scratch / "unbroken"
    started, statuses = time.monotonic(), [_start(line, unbroken).wait()]
    # Moments late enough to pass start-up and a checkpoint, and early enough to leave work.
    latest, kills, resumed = (time.monotonic() - started) / 3, 0, 0
    for number in itertools.islice(itertools.cycle(_SIGNALS), _KILLS.value):
        resumed += any(broken.glob("*_state.npz"))
        process = _start(line, broken)
        time.sleep(generator.uniform(0.2, 1) * latest)
        process.send_signal(number)
        kills += process.wait() != 0
    statuses.append(_start(line, broken).wait())
    same = statuses == [0, 0] and _contents(broken) == _contents(unbroken)
    verdict = "identical" if same else "DIFFERENT"
    print(
        f"xyjax {line}: {kills} kills, {resumed} with a checkpoint to resume: {verdict}", flush=True
    )
    return same


def main(_: list[str]) -> int:
    signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # Or a background job's runs ignore it.
    generator, survived = np.random.default_rng(_SEED.value), []
    for line in _LINES:
        with tempfile.TemporaryDirectory() as scratch:
            survived.append(_survives(line, Path(scratch), generator))
    return 0 if all(survived) else 1


if __name__ == "__main__":
    app.run(main)
