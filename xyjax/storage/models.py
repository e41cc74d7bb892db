"""`model.npz`, which holds a trained flow's settings and parameters, and never its code."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xyjax import frozen
from xyjax.errors import RequestError
from xyjax.flows.base import Sampler
from xyjax.flows.trained import Trained
from xyjax.models import Ensembles, Model, descriptions
from xyjax.storage import atomic, folders, trees
from xyjax.training.catalogue import STOCK

_SHIPPED = Path(__file__).parent.parent / "pretrained"


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, bool | int | float | str)


def _fields(sampler: Sampler) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(sampler) if field.name != "model")
    return {name: value for name in names if (value := getattr(sampler, name)) is not None}


def architecture(sampler: Sampler) -> dict[str, Any]:
    """Its fields, as JSON values. One that is code, such as a Flax module, is null."""
    return {name: value if _is_plain(value) else None for name, value in _fields(sampler).items()}


def is_stock(sampler: Sampler) -> bool:
    """Whether its name and architecture suffice to build it again."""
    return STOCK.get(sampler.name) is type(sampler) and all(
        map(_is_plain, _fields(sampler).values())
    )


def describe_program(sampler: Sampler, ensembles: Ensembles) -> dict[str, str]:
    """For a user's flow: its class, and a digest of what it computes."""
    if is_stock(sampler):
        return {}

    def draw(key: jax.Array, couplings: Any) -> Any:
        return sampler.sample(sampler.init(key), key, couplings)

    couplings = ensembles.couplings_at(np.zeros(2, int))
    traced, (fields, log_weights) = frozen.trace("flow", draw, jax.random.key(0), couplings)
    if (fields.shape, log_weights.shape) != ((2, *sampler.model.field_shape), (2,)):
        raise RequestError(
            f"`flow` must give (batch, *{sampler.model.field_shape}) and (batch,). "
            f"For a batch of 2 it gives {fields.shape} and {log_weights.shape}."
        )
    return {"class": type(sampler).__qualname__, "program": frozen.program_digest(traced)}


def save_model(trained: Trained, path: Path) -> None:
    header = {
        "flow": trained.sampler.name,
        "architecture": architecture(trained.sampler),
        **describe_program(trained.sampler, trained.ensembles),
        "ensembles": descriptions.describe(trained.ensembles),
        "settings": trained.settings,
    }
    arrays = {"ess_target": trained.ess_target, **trees.flatten("params", trained.params)}
    atomic.write_archive(path, header, arrays)


def _defined(kind: Any) -> Iterator[type[Sampler]]:
    """The classes that this program has defined, oldest first."""
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _defined(subclass)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _own_sampler(header: dict[str, Any], model: Model, flow: Sampler | None) -> Sampler:
    stored = {name: _tuples(value) for name, value in header["architecture"].items()}
    if flow is None:
        kinds = [kind for kind in _defined(Sampler) if kind.__qualname__ == header["class"]]
        if not kinds or None in stored.values():
            raise RequestError(
                f"it is of a user's own flow, {header['class']}, which Python must give to "
                "load_model as `flow`"
            )
        return kinds[-1](model, **stored)
    if (type(flow).__qualname__, architecture(flow)) != (header["class"], stored):
        raise RequestError(f"it is of the flow {header['class']} with {stored}, and not of `flow`")
    return dataclasses.replace(flow, model=model)


def load_model(
    path: str | Path, model: Model | None = None, flow: Sampler | None = None
) -> Trained:
    """A trained flow. Files hold no code, so whatever was your own must be given again.

    Args:
        path: A run folder, or a model file.
        model: Your own Hamiltonian, if it was trained for one.
        flow: Your own flow. Its class alone is enough, once it is defined, unless a field is code.
    """
    path = Path(path)
    if path.is_dir():
        if (path / folders.TRAINING_STATE).exists() and not (path / folders.MODEL).exists():
            raise RequestError(f"`checkpoint`={path} has not finished training: run it again.")
        path = path / folders.MODEL
    header, arrays = atomic.read_archive(path)
    with atomic.reading(path):
        ensembles = descriptions.from_description(
            header["ensembles"], model or (flow.model if flow else None)
        )
        ess_target = arrays["ess_target"]
        if "class" not in header:
            sampler = STOCK[header["flow"]](ensembles.model, **header["architecture"])
            params = trees.nest("params", arrays)
        else:
            sampler = _own_sampler(header, ensembles.model, flow)
            params = trees.restore(
                "params", jax.eval_shape(sampler.init, jax.random.key(0)), arrays
            )
            if describe_program(sampler, ensembles)["program"] != header["program"]:
                ess_target = ess_target * np.nan  # The code has changed, so it is measured again.
        return Trained(sampler, params, ensembles, ess_target, header["settings"])


def shipped_path(model: Model) -> Path:
    return _SHIPPED / f"{model.name}_{model.lattice}.npz"


def shipped_sizes(model: Model) -> list[tuple[int, ...]]:
    """Those at which a flow ships for a model of this name."""
    parts = (path.stem.partition("_") for path in sorted(_SHIPPED.glob("*.npz")))
    return [tuple(map(int, size.split("x"))) for name, _, size in parts if name == model.name]


def shipped_model(model: Model) -> Trained:
    """The trained flow that ships in the package.

    Args:
        model: Whose flow it is, such as `xyjax.xy(16).model`.
    """
    return load_model(shipped_path(model))
