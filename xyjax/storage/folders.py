"""Run folders: who may write to one, and its settings and checkpoints."""

import contextlib
import errno
import importlib.metadata
import json
import logging
import os
import platform
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

from xyjax import devices
from xyjax.errors import RequestError
from xyjax.storage import atomic

_LOG = logging.getLogger("xyjax")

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
# What a command writes beside its settings, and so all that overwriting may delete: first its
# checkpoint, then the file that marks it as finished.
_SAMPLING_FILES = (SAMPLING_STATE, OBSERVABLES, CORRELATION, SAMPLES, REPORT)
_FILES_BY_COMMAND = {
    "train": (TRAINING_STATE, MODEL, CURVE, REPORT),
    "run": (*_SAMPLING_FILES, TRAINING_STATE, MODEL, CURVE),
    "compare": (SUMMARY, COMPARISON),
}
_FINAL_FILES = {"train": MODEL, "compare": SUMMARY}
_CHECKPOINT_SECONDS = 2.0
_CHECKPOINT_SHARE = 0.03  # Of the running time, at most.


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    with atomic.reading(path):
        config = json.loads(path.read_bytes())
        atomic.check_version(path, config)
        if "xyjax" not in config["versions"] or "command" not in config["settings"]:
            raise ValueError("xyjax did not write it")
        device = {**config["device"], "count": int(config["device"]["count"])}
        return {**config, "settings": dict(config["settings"]), "device": device}


def own_config(folder: Path) -> dict[str, Any] | None:
    """The config of the run in `folder`, or None if xyjax cannot tell that it wrote one there."""
    try:
        return read_config(folder)
    except atomic.NewerFormatError:
        raise
    except RequestError:
        return None


def is_finished(folder: Path, settings: Mapping[str, Any]) -> bool:
    return (folder / _FINAL_FILES.get(settings["command"], OBSERVABLES)).exists()


def _paths(folder: Path, command: str) -> list[Path]:
    """Every file that `command` writes, with the settings last."""
    nested = _paths(folder / CHAINS, "mcmc") if command == "run" else []
    paths = [folder / name for name in (*_FILES_BY_COMMAND.get(command, _SAMPLING_FILES), CONFIG)]
    return nested + [p for path in paths for p in (atomic.temporary_name(path), path)]


def _changes(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """The names of the settings that differ."""
    wanted = json.loads(json.dumps(wanted))
    changed = [name for name in {**wanted, **stored} if stored.get(name) != wanted.get(name)]
    if changed == ["identity"] and "identity" not in stored and wanted["identity"]["smooth"]:
        # Version 1 could know a Hamiltonian by a few values alone, which miss where a step lies.
        return []
    return ["command"] if "command" in changed else changed


def _admit(
    folder: Path, settings: Mapping[str, Any], overwrite: bool, inputs: Sequence[Path]
) -> None:
    """Leaves `folder` fresh or holding this very run, or refuses and leaves it as it was."""
    config = own_config(folder)
    old_files = _paths(folder, config["settings"]["command"]) if config else []
    if config:
        changed = _changes(config["settings"], settings)
        # An interrupted run resumes even under `overwrite`, as its command is simply repeated.
        if not changed and not (overwrite and is_finished(folder, settings)):
            return
    for path in old_files:
        if any(path.exists() and source.exists() and path.samefile(source) for source in inputs):
            raise RequestError(f"`output`={folder} holds this job's input: choose another folder.")
    for path in _paths(folder, settings["command"]):
        if path not in old_files and os.path.lexists(path) and not path.name.startswith("."):
            raise RequestError(
                f"`output`={folder} already has a file {path.relative_to(folder)}, which is not "
                "of a run that xyjax can read there: move it, or choose another `output`."
            )
    if config and not overwrite:
        raise RequestError(
            f"`output`={folder} holds a run with other settings ({', '.join(changed[:4])}): "
            "choose another `output`, or set `overwrite`."
        )
    for path in old_files:
        path.unlink(missing_ok=True)
    libraries = ("xyjax", "jax", "jaxlib", "flax", "optax", "numpy")
    config = {
        "format_version": atomic.FORMAT_VERSION,
        "settings": settings,
        "versions": {"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in libraries},
        "device": {"kind": jax.devices()[0].device_kind, "count": devices.mesh().size},
    }
    atomic.write_text(folder / CONFIG, json.dumps(config, indent=1) + "\n")


@contextlib.contextmanager
def claim(
    folder: Path, settings: Mapping[str, Any], overwrite: bool, inputs: Sequence[Path] = ()
) -> Iterator[None]:
    """Holds `folder` for a run with these settings. The system frees it if the process dies.

    `inputs` are files that the run reads, which overwriting must spare.
    """
    with contextlib.ExitStack() as stack:
        if devices.is_writer():
            if folder.exists() and not folder.is_dir():
                raise RequestError(f"`output`={folder} is a file, not a folder.")
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(folder / ".lock", blocking=False))
            except filelock.Timeout:
                raise RequestError(f"`output`={folder} is in use by another run.") from None
            _admit(folder, settings, overwrite, inputs)
        # Other processes must not read checkpoints before the writer has admitted the run.
        devices.agree(True)
        yield


class Checkpoint:
    """Saves a job's state every few seconds. With no path it does nothing."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._due = time.monotonic() + _CHECKPOINT_SECONDS

    def load(
        self, check_rest: Callable[[], Any] = tuple
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
        """The header and the arrays, or None if the job must start from its beginning.

        `check_rest` raises `RequestError` if another file that resuming needs is damaged.
        """
        if self._path is None:
            return None
        saved = None
        if devices.is_writer() and self._path.exists():
            try:
                check_rest()
                saved = atomic.read_archive(self._path)
            except RequestError as error:
                if isinstance(error, atomic.NewerFormatError) or getattr(
                    error.__cause__, "errno", None
                ) in (errno.EACCES, errno.EIO):
                    raise  # The file itself may be sound.
                aside = self._path.replace(self._path.with_suffix(".damaged"))
                _LOG.warning(f"{error} Starting this stage again; its checkpoint is now {aside}.")
        if not devices.agree(saved is not None):
            return None
        # A process that cannot see the writer's checkpoint fails to read it, and ends the job.
        return saved or atomic.read_archive(self._path)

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
