"""Which ensembles a trained flow may serve, and what to do about the others."""

import numpy as np

from xyjax.errors import RequestError
from xyjax.flows.trained import Source, Trained
from xyjax.models import Ensembles, descriptions
from xyjax.models.ensembles import argument_of
from xyjax.storage import models
from xyjax.training.catalogue import STOCK


def train_command(ensembles: Ensembles, axis: np.ndarray, flow: str | None = None) -> str:
    """The command that trains a flow for `axis`, or none if flags cannot say it."""
    model, described = ensembles.model, descriptions.describe(ensembles)
    is_served = any(kind.supports(model) for kind in STOCK.values())
    if not is_served or {"identity", "coupling_ratios"} & described.keys():
        return ""
    flags: dict[str, object] = {
        "size": model.lattice,
        "dimensions": 1 if model.lattice.dimensions == 1 else None,
    }
    flags |= {"model": None if model.name == "xy" else model.name, **ensembles.options}
    for name, value in ensembles.row(0).items():
        if name != ensembles.axis_name and value != model.parameter_defaults[name]:
            flags[argument_of(name)] = f"{value:g}"
    low, high = (f"{value:.8g}" for value in (axis.min(), axis.max()))
    flags |= {"flow": flow, ensembles.argument: low + f":{high}:32" * (low != high)}
    return " ".join(["xyjax train", *(f"--{k}={v}" for k, v in flags.items() if v is not None)])


def open_trained(source: Source | None, ensembles: Ensembles) -> Trained:
    """The given trained flow, or else the shipped one, if it is of the same theory."""
    model = ensembles.model
    if source is None:
        source = models.shipped_model(model) if models.shipped_path(model).exists() else None
        if source is None or source.sampler.model != model:
            command = train_command(ensembles, ensembles.axis)
            raise RequestError(
                f"No trained model ships for this {model.name} model at `size`={model.lattice}: "
                "train one, and give it as `checkpoint`. The job free_energy needs none.",
                command and f"{command} --out=DIR",
            )
    trained = source if isinstance(source, Trained) else models.load_model(source, model)
    known = trained.sampler.model
    if (
        known.lattice.dimensions != model.lattice.dimensions
        or known.resized(model.lattice.shape) != model
    ):
        raise RequestError(
            f"`checkpoint` is for another model: {known.name} on {known.lattice}, "
            f"not this {model.name} on {model.lattice}."
        )
    return trained


def _nearest(known: Ensembles, wanted: Ensembles) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order of the known rows, each wanted row's place along them, and whether it is on them.

    Only couplings count, so a flow for spins serves any J at the same T/J.
    """
    order = np.argsort(known.axis)
    starts = known.points[order]
    steps, offsets = np.diff(starts, axis=0, append=starts[-1:]), wanted.points[:, None] - starts
    shares = ((offsets * steps).sum(-1) / np.maximum((steps**2).sum(-1), 1e-300)).clip(0, 1)
    misses = np.linalg.norm(offsets - shares[..., None] * steps, axis=-1)
    best = misses.argmin(axis=1)
    inside = misses.min(axis=1) <= 1e-6 * np.linalg.norm(
        wanted.points[:, : len(known.model.linear_names)], axis=1
    )
    return order, best + shares[np.arange(len(best)), best], inside


def known_ess_target(trained: Trained, ensembles: Ensembles) -> np.ndarray:
    """What training measured, interpolated to these rows."""
    order, places, _ = _nearest(trained.ensembles, ensembles)
    return np.interp(places, np.arange(len(order)), trained.ess_target[order])


def check_reach(trained: Trained, ensembles: Ensembles) -> None:
    """Refuses a lattice or couplings that training did not cover."""
    known, sampler = trained.ensembles, trained.sampler
    if ensembles.model.lattice != sampler.model.lattice and not sampler.fits_any_size:
        command = train_command(ensembles, ensembles.axis)
        raise RequestError(
            f"`checkpoint` is for `size`={sampler.model.lattice}: train from it at this size.",
            command and f"{command} --checkpoint=DIR",
        )
    if known.disorder_seed != ensembles.disorder_seed:
        raise RequestError(f"`checkpoint` is for `disorder_seed`={known.disorder_seed}.")
    outside = np.flatnonzero(~_nearest(known, ensembles)[2])
    if not len(outside):
        return
    row = ensembles.row(outside[0])
    scale = row.pop("coupling", 1) / known.row(0).get("coupling", 1)
    spans = {name: scale * known.parameters[name] for name in row}
    beyond = [
        n for n, v in spans.items() if not np.isclose(np.clip(row[n], v.min(), v.max()), row[n])
    ]
    name = (beyond or [ensembles.axis_name])[0]
    low, high = spans[name].min(), spans[name].max()
    trained_for = (
        f"not the trained {low:g}"
        if low == high
        else f"outside the trained range, {low:g} to {high:g}"
    )
    axis = np.append(spans[name] if name == ensembles.axis_name else [], ensembles.axis)
    raise RequestError(
        f"`{argument_of(name)}`={row[name]:g} is {trained_for}: train for it.",
        train_command(ensembles, axis, sampler.name),
    )
