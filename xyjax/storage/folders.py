"""Run folders: who may write to one, and its settings and checkpoints."""

import contextlib
import importlib.metadata
import json
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax

from xyjax import devices
from xyjax.errors import RequestError
from xyjax.models import Model, descriptions
from xyjax.storage import atomic

CONFIG = "config.json"
OBSERVABLES = "observables.csv"
CORRELATION = "correlation.csv"
ARRAYS = "arrays.csv"
REALIZATIONS = "realizations.csv"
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
    "free_energy": (OBSERVABLES, REPORT),
}
_FINAL_FILES = {"train": MODEL, "compare": SUMMARY}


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


def _paths(folder: Path, settings: Mapping[str, Any]) -> list[Path]:
    """Every file that a run writes, with its settings last."""
    command, has_arrays = settings["command"], any(settings.get("observables", {}).values())
    nested = _paths(folder / CHAINS, {**settings, "command": "mcmc"}) if command == "run" else []
    optional = (ARRAYS,) * has_arrays + (REALIZATIONS,) * (settings.get("realizations", 1) > 1)
    names = (*_FILES_BY_COMMAND.get(command, _SAMPLING_FILES), *optional, CONFIG)
    paths = [folder / name for name in names]
    return nested + [p for path in paths for p in (atomic.temporary_name(path), path)]


def _changes(stored: dict[str, Any], wanted: Mapping[str, Any], model: Model | None) -> list[str]:
    """The names of the settings that differ."""
    wanted = json.loads(json.dumps(wanted))
    # Version 1 knew a Hamiltonian by a few values, which suffice unless it has steps or kinks.
    is_smooth = model is not None and all(term.smoothness == 2 for _, term in model.terms)
    if "fingerprint" in stored and model and is_smooth and descriptions.is_described(model, stored):
        stored = {name: value for name, value in stored.items() if name != "fingerprint"}
        stored |= descriptions.identity(model)
    changed = [name for name in {**wanted, **stored} if stored.get(name) != wanted.get(name)]
    return ["command"] if "command" in changed else changed


def _admit(
    folder: Path,
    settings: Mapping[str, Any],
    overwrite: bool,
    inputs: Sequence[Path],
    model: Model | None,
) -> None:
    """Leaves `folder` fresh or holding this very run, or refuses and leaves it as it was."""
    config = own_config(folder)
    old_files = _paths(folder, config["settings"]) if config else []
    if config:
        changed = _changes(config["settings"], settings, model)
        # An interrupted run resumes even under `overwrite`, as its command is simply repeated.
        if not changed and not (overwrite and is_finished(folder, settings)):
            return
    for path in old_files:
        if any(path.exists() and source.exists() and path.samefile(source) for source in inputs):
            raise RequestError(f"`output`={folder} holds this job's input: choose another folder.")
    for path in _paths(folder, settings):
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
    folder: Path,
    settings: Mapping[str, Any],
    overwrite: bool,
    inputs: Sequence[Path] = (),
    model: Model | None = None,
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
            _admit(folder, settings, overwrite, inputs, model)
        # Other processes must not read checkpoints before the writer has admitted the run.
        devices.agree(True)
        yield
