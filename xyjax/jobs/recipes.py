"""A training request, and the defaults that complete it for each flow."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from xyjax.errors import RequestError, whole
from xyjax.flows.base import Sampler
from xyjax.flows.cc_csf import CcCsf
from xyjax.flows.multiscale import Multiscale
from xyjax.flows.spectral import Spectral
from xyjax.models.base import Model
from xyjax.models.phi4 import Phi4
from xyjax.models.spins import SpinModel
from xyjax.nonequilibrium.protocols import Protocol
from xyjax.nonequilibrium.snf import StochasticFlow
from xyjax.storage import trained as stored
from xyjax.training import losses
from xyjax.training.loop import Loss

MAX_STEPS = 1_000_000
_MODELS = {Multiscale: SpinModel, CcCsf: SpinModel, Spectral: Phi4, StochasticFlow: Model}
_ARCHITECTURE = {
    "width": (1, 1024),
    "depth": (1, 32),
    "neighbours": (1, 128),
    "components": (1, 16),
    "blocks": (0, 1024),
    "bins": (2, 64),
    "updates": (0, 100_000),
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to train. Whatever is None takes the flow's default; docs/commands.md lists them."""

    flow: str | None = None  # multiscale, cc_csf, spectral or snf
    loss: str | None = None  # forward_kl or reverse_kl
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    optimizer: str | None = None  # soap or adam
    # The CC-CSF's losses.
    magnetization_normalization: bool | None = None
    alpha: float | None = None
    regularizer: float | None = None
    # The architecture.
    width: int | None = None
    depth: int | None = None
    neighbours: int | None = None
    components: int | None = None
    blocks: int | None = None
    bins: int | None = None
    updates: int | None = None
    protocol: Protocol | None = None


DEFAULT_RECIPE = Recipe()


def make_sampler(recipe: Recipe, model: Model, start: Sampler | None) -> Sampler:
    """The recipe's flow, or that of the model from which training starts."""
    default = start.name if start else Spectral.name if isinstance(model, Phi4) else Multiscale.name
    name = recipe.flow or default
    choices = {k: kind for k, kind in stored.SAMPLERS.items() if isinstance(model, _MODELS[kind])}
    if name not in choices:
        raise RequestError(
            f"`flow`={name} is not for the {model.name} model: choose from {', '.join(choices)}."
        )
    given = {k: v for k in (*_ARCHITECTURE, "protocol") if (v := getattr(recipe, k)) is not None}
    for option, value in given.items():
        if option not in {field.name for field in dataclasses.fields(choices[name])}:
            raise RequestError(f"`{option}` does not apply to `flow`={name}.")
        if option in _ARCHITECTURE:
            low, high = _ARCHITECTURE[option]
            given[option] = whole(option, value, max(low, name != "snf"), high)
    if start is None:
        return choices[name](model, **given)
    for option, value in {"flow": name, **given}.items():
        known = {"flow": start.name, **stored.architecture(start)}.get(option)
        if value != known:
            raise RequestError(f"`{option}`={value} differs from `checkpoint`'s {known}.")
    return dataclasses.replace(start, model=model)


def _defaults(sampler: Sampler, loss: str) -> dict[str, Any]:
    """Sized to take a few minutes on two cores at L = 16."""
    volume, forward = sampler.model.lattice.volume, loss == "forward_kl"
    if isinstance(sampler, CcCsf):
        options: dict[str, Any] = {"steps": 6000 if volume <= 64 else 2000, "batch_size": 64}
        options |= {"learning_rate": 1e-3, "optimizer": "adam"}
        if forward:
            return options | {"magnetization_normalization": True}
        return options | {"alpha": 0.1, "regularizer": 1 / (2 * math.pi**2)}
    steps, batch_size, learning_rate = {
        Multiscale: (5000, 128, 1e-2),
        Spectral: (1500, 128 if volume <= 1024 else 64, 1e-2),
        StochasticFlow: (1000, 128, 5e-3),
    }[type(sampler)]
    return {
        "steps": steps,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "optimizer": "soap",
    }


def complete(recipe: Recipe, sampler: Sampler) -> dict[str, Any]:
    """The loss's and the optimizer's settings, checked."""
    allowed = ("forward_kl", "reverse_kl")[isinstance(sampler, StochasticFlow) :]
    loss = recipe.loss or allowed[0]
    if loss not in allowed:
        raise RequestError(f"`loss` must be {' or '.join(allowed)} for `flow`={sampler.name}.")
    options = _defaults(sampler, loss)
    for name in ("magnetization_normalization", "alpha", "regularizer"):
        if getattr(recipe, name) and name not in options:
            raise RequestError(
                f"`{name}` does not apply to `flow`={sampler.name} with `loss`={loss}."
            )
    options |= {name: v for name in options if (v := getattr(recipe, name)) is not None}
    options["steps"] = whole("steps", options["steps"], 0, MAX_STEPS)
    options["batch_size"] = whole("batch_size", options["batch_size"], 1, 2**20)
    if options["optimizer"] not in ("soap", "adam"):
        raise RequestError(f"`optimizer` must be soap or adam, not {options['optimizer']}.")
    if not 0 < options["learning_rate"] < np.inf:
        raise RequestError("`learning_rate` must be positive and finite.")
    if not 0 <= options.get("alpha", 0) < 1:
        raise RequestError("`alpha` must be at least 0 and below 1.")
    if not 0 <= options.get("regularizer", 0) < np.inf:
        raise RequestError("`regularizer` must be finite and not negative.")
    return {"loss": loss, **options}


def make_loss(sampler: Sampler, options: dict[str, Any]) -> Loss:
    # Flows whose weights are usable can learn from them, and draw from mixtures, which have no
    # gradient through the samples.
    near_exact = isinstance(sampler, Multiscale | Spectral)
    if options["loss"] == "forward_kl":
        return functools.partial(
            losses.forward_kl,
            sampler,  # type: ignore[arg-type]
            magnetization_normalization=options.get("magnetization_normalization", False),
            low_variance=near_exact,
        )
    if near_exact:
        return functools.partial(losses.reverse_kl_by_score, sampler)  # type: ignore[arg-type]
    extras = {name: options.get(name, 0.0) for name in ("alpha", "regularizer")}
    return functools.partial(losses.reverse_kl, sampler, **extras)
