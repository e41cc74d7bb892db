"""A training request, completed by its flow's defaults."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from xyjax import devices, frozen
from xyjax.errors import RequestError, whole
from xyjax.flows.base import Sampler
from xyjax.models import Ensembles, Model
from xyjax.nonequilibrium.protocols import Protocol
from xyjax.storage import models
from xyjax.training import losses, optimizers
from xyjax.training.catalogue import STOCK
from xyjax.training.loop import Loss

MAX_STEPS = 1_000_000
_ARCHITECTURE = (
    "width",
    "depth",
    "neighbours",
    "components",
    "blocks",
    "bins",
    "updates",
    "protocol",
)
_LOSS_OPTIONS = ("magnetization_normalization", "alpha", "regularizer")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to train. Whatever is None takes the flow's default.

    Args:
        flow: "multiscale", "cc_csf", "spectral" or "snf", or a `Flow` of the ensembles' model.
        loss: "forward_kl" or "reverse_kl", or a function of `(flow, params, key, batch)` that gives
            a scalar, or a scalar and a dict of metrics. `batch.fields` are samples of the target.
        steps: Of the optimizer.
        batch_size: Configurations in a step, rounded up to fill equal micro-batches.
        learning_rate: The peak of a named optimizer's schedule.
        optimizer: "soap" or "adam", or any Optax optimizer.
        magnetization_normalization: For the CC-CSF's forward KL: turn the data along +x.
        alpha: For the CC-CSF's reverse KL: the tempering α.
        regularizer: For the CC-CSF's reverse KL: the λ of λΣθ².
        width: Of a named flow's hidden layers.
        depth: The multiscale flow's gated layers.
        neighbours: The known spins that each site of the multiscale flow sees.
        components: The von Mises densities in each of its mixtures.
        blocks: A named flow's groups of layers: n_ab, for "snf".
        bins: The pieces of each of the CC-CSF's splines.
        updates: The Monte Carlo sweeps of "snf", n_sb.
        protocol: For "snf", as for `anneal`.
    """

    flow: str | Sampler | None = None
    loss: str | Callable[..., Any] | None = None
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    optimizer: str | optax.GradientTransformation | None = None
    magnetization_normalization: bool | None = None
    alpha: float | None = None
    regularizer: float | None = None
    width: int | None = None
    depth: int | None = None
    neighbours: int | None = None
    components: int | None = None
    blocks: int | None = None
    bins: int | None = None
    updates: int | None = None
    protocol: Protocol | None = None

    def given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


DEFAULT_RECIPE = Recipe()


def _named_sampler(name: Any, model: Model, given: dict[str, Any]) -> Sampler:
    choices = {known: kind for known, kind in STOCK.items() if kind.supports(model)}
    if (name := name or next(iter(choices), "")) not in choices:
        advice = f"choose from {', '.join(choices)}" if choices else "none that ships is"
        raise RequestError(f"`flow`={name} is not for this {model.name} model: {advice}.")
    kind = choices[name]
    for option in given.keys() - {field.name for field in dataclasses.fields(kind)}:
        raise RequestError(f"`{option}` does not apply to `flow`={name}.")
    counts = {k: whole(k, v, *kind.limits[k]) for k, v in given.items() if k in kind.limits}
    return kind(model, **given | counts)


def make_sampler(recipe: Recipe, model: Model, start: Sampler | None) -> Sampler:
    """The recipe's flow, or that from which training starts."""
    given, flow = recipe.given(*_ARCHITECTURE), recipe.flow
    if isinstance(flow, Sampler):
        for option in given:
            raise RequestError(f"`{option}` is for a named flow: set it on your `flow` itself.")
        if flow.model != model or not flow.supports(model):
            raise RequestError("`flow` is for another model than that of `ensembles`.")
        if start and dataclasses.replace(start, model=model) != flow:
            raise RequestError("`flow` differs from that of `checkpoint`.")
        return flow
    if start is None:
        return _named_sampler(flow, model, given)
    known = {"flow": start.name, **models.architecture(start)}
    for option, value in recipe.given("flow", *_ARCHITECTURE).items():
        if value != known.get(option):
            raise RequestError(
                f"`{option}`={value} differs from `checkpoint`'s {known.get(option)}."
            )
    return dataclasses.replace(start, model=model)


class Plan(NamedTuple):
    loss: Loss
    needs_samples: bool  # Whether the loss reads samples of the target.
    optimizer: optax.GradientTransformation
    options: dict[str, Any]  # As JSON values.


def complete(recipe: Recipe, sampler: Sampler, ensembles: Ensembles) -> Plan:
    """The loss and the optimizer, checked."""
    loss = recipe.loss or sampler.losses[0]
    if not callable(loss) and loss not in sampler.losses:
        raise RequestError(
            f"`loss` must be {' or '.join(sampler.losses)} for `flow`={sampler.name}."
        )
    name = "your own" if callable(loss) else loss
    options = {"loss": name, **sampler.default_recipe(name)}
    for option in _LOSS_OPTIONS:
        if getattr(recipe, option) and option not in options:
            raise RequestError(
                f"`{option}` does not apply to `flow`={sampler.name} with `loss`={name}."
            )
    options |= recipe.given(*(option for option in options if option != "loss"))
    options["steps"] = whole("steps", options["steps"], 0, MAX_STEPS)
    options["batch_size"] = whole("batch_size", options["batch_size"], 1, 2**20)
    if not 0 < options["learning_rate"] < np.inf:
        raise RequestError("`learning_rate` must be positive and finite.")
    if not 0 <= options.get("alpha", 0) < 1:
        raise RequestError("`alpha` must be at least 0 and below 1.")
    if not 0 <= options.get("regularizer", 0) < np.inf:
        raise RequestError("`regularizer` must be finite and not negative.")
    optimizer = _optimizer(recipe, sampler, options)
    if not callable(loss):
        return Plan(_named_loss(sampler, options), loss == "forward_kl", optimizer, options)
    function, needs_samples, digest = _own_loss(loss, sampler, ensembles)
    return Plan(function, needs_samples, optimizer, options | {"loss_program": digest})


def _optimizer(recipe: Recipe, sampler: Sampler, options: dict[str, Any]) -> Any:
    """Puts a digest of a user's optimizer in its place among the `options`."""
    chosen = options["optimizer"]
    if chosen in optimizers.NAMES:
        return optimizers.make_optimizer(chosen, options["learning_rate"], max(options["steps"], 1))
    if not isinstance(chosen, optax.GradientTransformation):
        raise RequestError(f"`optimizer` must be soap, adam or one of Optax's, not {chosen}.")
    if recipe.learning_rate is not None:
        raise RequestError("`learning_rate` is for a named optimizer: give it to your `optimizer`.")
    optimizer = optimizers.storable(chosen)

    def first_step(key: jax.Array) -> Any:
        params = sampler.init(key)
        extra = {"value": 0.0, "grad": params, "value_fn": optax.tree.sum}
        return optimizer.update(params, optimizer.init(params), params, **extra)

    traced, _ = frozen.trace("optimizer", first_step, jax.random.key(0))
    options |= {"optimizer": f"optax {frozen.program_digest(traced)}", "learning_rate": None}
    return optimizer


def _own_loss(
    loss: Callable[..., Any], sampler: Sampler, ensembles: Ensembles
) -> tuple[Loss, bool, str]:
    def function(params: Any, key: jax.Array, batch: losses.Batch) -> losses.LossValue:
        found = loss(sampler, params, key, batch)
        return found if isinstance(found, tuple) else (found, {})

    def example(fields: jax.Array, key: jax.Array, couplings: Any) -> jax.Array:
        return function(sampler.init(key), key, losses.Batch(couplings, fields))[0]

    fields = np.zeros((losses.GROUP, *sampler.model.field_shape), devices.float_dtype())
    couplings = ensembles.couplings_at(np.zeros(losses.GROUP, int))
    traced, value = frozen.trace("loss", example, fields, jax.random.key(0), couplings)
    if value.shape:
        raise RequestError(f"`loss` must give a scalar, not an array of shape {value.shape}.")
    reads_fields = any(v is traced.jaxpr.invars[0] for step in traced.eqns for v in step.invars)
    return function, reads_fields, frozen.program_digest(traced)


def _named_loss(sampler: Any, options: dict[str, Any]) -> Loss:
    extras = {name: options[name] for name in _LOSS_OPTIONS if name in options}
    if options["loss"] == "forward_kl":
        low_variance = sampler.learns_from_weights
        return functools.partial(losses.forward_kl, sampler, low_variance=low_variance, **extras)
    if sampler.learns_from_weights:
        return functools.partial(losses.reverse_kl_by_score, sampler)
    return functools.partial(losses.tempered_reverse_kl, sampler, **extras)
