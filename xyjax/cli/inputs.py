"""From flags and files to the library's arguments."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xyjax.cli import flags
from xyjax.errors import RequestError
from xyjax.jobs.origins import Origin
from xyjax.memory import require_memory
from xyjax.models import descriptions
from xyjax.models.ensembles import MAX_ROWS, Ensembles, argument_of
from xyjax.models.geometry import sides_of
from xyjax.report import results
from xyjax.storage import atomic, folders, samples, user_files

Given = Mapping[str, Any]
_DEFAULT_SIDE = 16
_LISTS = ("temperatures", "kappa", "lam", "field", "twist")  # Any one of them may make the rows.


def pick(given: Given, *names: str) -> dict[str, Any]:
    return {name: given[name] for name in names if name in given}


def numbers(flag: str, text: str) -> list[float]:
    """Values and ranges first:last:count, separated by commas."""
    values: list[float] = []
    for part in text.split(","):
        try:
            if ":" in part:
                first, last, count = part.split(":")
                if not 2 - (float(first) == float(last)) <= int(count) <= MAX_ROWS:
                    raise ValueError(count)
                with np.errstate(invalid="ignore"):
                    values += np.linspace(float(first), float(last), int(count)).tolist()
            else:
                values.append(float(part))
        except ValueError:
            raise RequestError(
                f"--{flag}: {part!r} is neither a number nor a range such as 0.5:1.5:11, "
                f"of 2 to {MAX_ROWS} values."
            ) from None
    return values


def _shape(given: Given) -> tuple[int, ...] | None:
    if "size" not in given:
        return None
    try:
        sides = [int(side) for side in given["size"].lower().replace("×", "x").split("x")]
    except ValueError:
        raise RequestError(
            f"--size={given['size']} is not of the form 16, 16x8 or 8x8x8."
        ) from None
    return sides_of(sides[0] if len(sides) == 1 else sides, given.get("dimensions"))


def _couplings(text: str) -> list[float]:
    try:
        return [float(part) for part in text.lower().replace("×", "x").split("x")]
    except ValueError:
        raise RequestError(f"--coupling={text} is not of the form 1, -1 or 1x0.4.") from None


def _model_name(given: Given, default: str = "xy") -> str:
    name = given.get("model", default)
    if name not in descriptions.STOCK:
        raise RequestError(f"--model must be one of {', '.join(descriptions.STOCK)}, not {name}.")
    for flag in pick(given, *flags.ENSEMBLE).keys() - {"model", *descriptions.arguments_of(name)}:
        models = [other for other in descriptions.STOCK if flag in descriptions.arguments_of(other)]
        raise RequestError(f"--{flag} is for --model={' or '.join(models)}, not --model={name}.")
    return str(name)


def ensembles(given: Given, fallback: Mapping[str, Any] | None = None) -> Ensembles:
    """What the flags ask for. `fallback`, as `descriptions.describe` gives, fills in the rest."""
    known = fallback or {}
    name = _model_name(given, known.get("model", "xy"))
    if "size" in given and "dimensions" not in given and "x" not in given["size"].lower() and known:
        given = {**given, "dimensions": len(known["size"])}
    options = descriptions.stock_arguments(known) if name == known.get("model") else {}
    stored = np.abs(options.get("coupling", 1)).max()
    options |= pick(given, *descriptions.arguments_of(name))
    if "coupling" in given:
        options["coupling"] = _couplings(given["coupling"])
        # The default range is one of T/J.
        scale = np.abs(options["coupling"]).max() / stored
        if "temperatures" not in given:
            usual = options.get("temperatures", descriptions.default_of(name, "temperatures"))
            options["temperatures"] = np.array(usual) * (scale if 0 < scale < np.inf else 1)
    options |= {flag: numbers(flag, text) for flag, text in pick(given, *_LISTS).items()}
    size = None if "bonds" in options else known.get("size", _DEFAULT_SIDE)
    options["size"] = _shape(given) or size
    return descriptions.STOCK[name](**options)


class Data(NamedTuple):
    ensembles: Ensembles
    configurations: np.ndarray
    origin: Origin | None  # Unknown for a user's file.


def own_samples(path: Path) -> Path | None:
    """The samples.h5 at `path`, if that is one or a run's folder."""
    if path.is_dir():
        return path / folders.SAMPLES
    return path if samples.is_own(path) else None


def _read_own(path: Path, given: Given) -> Data:
    header = samples.read_samples(path, ())
    with atomic.reading(path):
        stored = descriptions.from_description(json.loads(header["ensembles"]))
    asked = ensembles(given, descriptions.describe(stored))
    same = asked.model == stored.model and len(asked) == len(stored)
    if not (same and np.allclose(asked.couplings, stored.couplings, rtol=1e-5)):
        names = ", ".join(f"--{name}" for name in pick(given, *flags.ENSEMBLE))
        raise RequestError(f"{path} was not made with this {names}; it needs none of them.")
    require_memory(3 * path.stat().st_size, f"Reading {path}")
    arrays = samples.read_samples(path, ("configurations", "log_weights", "ess_target"))
    if "configurations" not in arrays:
        raise RequestError(f"{path} holds no configurations: make it with --save_samples.")
    counts = (int(header["chains"]), int(header["population"]))
    origin = Origin(
        *counts,
        header["correction"],
        arrays["log_weights"],
        samples.read_problems(path),
        arrays.get("ess_target"),
    )
    return Data(asked, arrays["configurations"], origin)


def read_data(name: str, given: Given) -> Data:
    """Configurations from one of our runs, which describes itself, or from a user's file."""
    path = Path(name).expanduser()
    if own := own_samples(path):
        return _read_own(own, given)
    if not path.exists():
        raise RequestError(f"{path} does not exist.")
    named = ensembles(given)
    listed = argument_of(next(iter(named.parameters)))
    if listed not in given:
        raise RequestError(f"--{listed} must say where the configurations in {path} were drawn.")
    if given.get("dimensions", 2) != 2 and "size" not in given:
        raise RequestError(f"--dimensions={given['dimensions']} needs --size to read {path}.")
    # Only the plain grids of numbers tell their own size.
    model = named.model
    is_plain = model.field_shape == model.lattice.shape and model.lattice.is_regular
    if not is_plain and "size" not in given and "bonds" not in given:
        raise RequestError(f"--size must say how many cells the configurations in {path} have.")
    reading = user_files.Reading(
        angles=model.space.is_angle,
        shape=_shape(given) if is_plain else model.field_shape,
        rows=len(named),
        **pick(given, *flags.READING),
    )
    configurations = user_files.read_configurations(path, reading)
    if is_plain:
        named = ensembles(given, descriptions.describe(named) | {"size": configurations.shape[2:]})
    return Data(named, configurations, None)


def training_data(data: Data) -> np.ndarray:
    """The configurations of a trusted run, resampled by their weights if they have any."""
    if data.origin is None:
        return data.configurations
    if data.origin.problems is not None:
        for line in results.by_row(
            data.ensembles.axis_name, data.ensembles.axis, data.origin.problems
        ):
            raise RequestError(f"--data is a run that is not trusted at {line}")
    if data.origin.correction != "reweight":
        return data.configurations
    log_weights = np.asarray(data.origin.log_weights)
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    positions = (np.arange(weights.shape[1]) + 0.5) / weights.shape[1]
    chosen = [np.searchsorted(row.cumsum() / row.sum(), positions) for row in weights]
    return data.configurations[np.arange(len(weights))[:, None], np.array(chosen)]
