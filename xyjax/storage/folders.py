"""Run folders: who may write to one, and its settings and checkpoints."""

import contextlib
import importlib.metadata
import json
import platform
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

from xyjax import devices
from xyjax.storage import atomic

CONFIG = "config.json"
OBSERVABLES = "observables.csv"
CORRELATION = "correlation.csv"
SAMPLES = "samples.h5"
REPORT = "report.png"
MODEL = "model.npz"
CURVE = "training.csv"
COMPARISON = "comparison.csv"
SUMMARY = "summary.csv"
CHAINS = "mcmc"
SAMPLING_STATE = "sampling_state.npz"
TRAINING_STATE = "training_state.npz"
# All that a run writes, and so all that --overwrite may delete. The settings go last.
_OWN_FILES = (
    SAMPLING_STATE,
    TRAINING_STATE,
    OBSERVABLES,
    CORRELATION,
    SAMPLES,
    REPORT,
    MODEL,
    CURVE,
    COMPARISON,
    SUMMARY,
    CONFIG,
)
_CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_SHARE = 0.03  # Of the running time, at most.


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    with atomic.reading(path):
        config = json.loads(path.read_bytes())
        atomic.check_version(path, config)
        device = {**config["device"], "count": int(config["device"]["count"])}
        return {**config, "settings": dict(config["settings"]), "device": device}


def _own_files(folder: Path) -> list[Path]:
    """What an earlier run left in `folder`, with the chains that `xyjax run` keeps beside it."""
    paths = [folder / name for name in _OWN_FILES]
    nested = _own_files(folder / CHAINS) if _was_main_job(folder) else []
    return nested + [p for path in paths for p in (atomic.temporary_name(path), path) if p.exists()]


def _was_main_job(folder: Path) -> bool:
    try:
        return bool(read_config(folder)["settings"].get("command") == "run")
    except ValueError:
        return False


def _admit(folder: Path, settings: Mapping[str, Any], overwrite: bool) -> None:
    """Leaves `folder` fresh or holding this very run, or refuses."""
    advice = "choose another --out, or add --overwrite."
    if overwrite:
        for path in _own_files(folder):
            path.unlink()
    if (folder / CONFIG).exists():
        stored, wanted = read_config(folder)["settings"], json.loads(json.dumps(settings))
        changed = [name for name in wanted | stored if stored.get(name) != wanted.get(name)]
        if changed:
            names = "command" if "command" in changed else ", ".join(changed[:4])
            raise ValueError(f"--out={folder} holds a run with other settings ({names}): {advice}")
        return
    for name in _OWN_FILES:
        if (folder / name).exists():
            raise ValueError(f"--out={folder} already has a file {name}: {advice}")
    libraries = ("xyjax", "jax", "jaxlib", "flax", "optax", "numpy")
    config = {
        "format_version": atomic.FORMAT_VERSION,
        "settings": settings,
        "versions": {"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in libraries},
        "device": {"kind": jax.devices()[0].device_kind, "count": jax.device_count()},
    }
    atomic.write_text(folder / CONFIG, json.dumps(config, indent=1) + "\n")


@contextlib.contextmanager
def claim(folder: Path, settings: Mapping[str, Any], overwrite: bool) -> Iterator[None]:
    """Holds `folder` for a run with these settings. The system frees it if the process dies."""
    with contextlib.ExitStack() as stack:
        if devices.is_writer():
            if folder.exists() and not folder.is_dir():
                raise ValueError(f"--out={folder} is a file, not a folder.")
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(folder / ".lock", blocking=False))
            except filelock.Timeout:
                raise ValueError(f"--out={folder} is in use by another run.") from None
            _admit(folder, settings, overwrite)
        # Other processes must not read checkpoints before the writer has admitted the run.
        devices.agree(True)
        yield


class Checkpoint:
    """Saves a job's state every few seconds. With no path it does nothing."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._due = time.monotonic() + _CHECKPOINT_SECONDS

    def load(self) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        if self._path is None:
            return None
        # A process that cannot see the writer's checkpoint fails to read it, and ends the job.
        return atomic.read_archive(self._path) if devices.agree(self._path.exists()) else None

    def save(
        self, contents: Callable[[], tuple[Mapping[str, Any], Mapping[str, Any]]], force: bool
    ) -> None:
        """Stores the header and arrays that `contents` gives, if that is due."""
        started = time.monotonic()
        if self._path is None or not devices.agree(force or started >= self._due):
            return
        header, arrays = contents()
        if devices.is_writer():
            atomic.write_archive(self._path, header, arrays)
        else:
            # The writer fetches one array at a time from the devices, and needs every process.
            for array in arrays.values():
                np.asarray(array)
        finished = time.monotonic()
        self._due = finished + max(_CHECKPOINT_SECONDS, (finished - started) / _CHECKPOINT_SHARE)
