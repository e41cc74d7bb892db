"""Which probes a job runs: those that suit its model, and those that are asked for."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from xyjax.errors import RequestError, check_name
from xyjax.models import Model
from xyjax.observables.base import Probe
from xyjax.observables.chirality import Chirality
from xyjax.observables.correlators import SliceCorrelator, StructureFactor
from xyjax.observables.energy import Energy, FreeEnergy
from xyjax.observables.field import FieldResponse
from xyjax.observables.helicity import Helicity
from xyjax.observables.magnetization import Magnetization
from xyjax.observables.orders import FavouredOrder, Harmonic, WaveOrder
from xyjax.observables.overlap import Overlap
from xyjax.observables.own import Observable
from xyjax.observables.vortices import Vortices

# Functions or `Observable`s by name; or a list of the names below, and of probes.
Requested = Mapping[str, Any] | Iterable[str | Probe] | str | None

_USUAL = (
    *(Energy(), Magnetization(), FavouredOrder(), Chirality(), Vortices(), Helicity()),
    *(FieldResponse(), FreeEnergy()),
)
SHOWN = {name: column for probe in (*_USUAL, Overlap()) for name, column in probe.shown.items()}
# Each takes the text after a colon, if it needs any.
_BY_NAME: dict[str, Callable[[str], Probe]] = {
    "nematic": lambda _: Harmonic(2, name="nematic"),
    "harmonic:N": lambda text: Harmonic(int(text)),
    "order:KxK": lambda text: WaveOrder([float(turns) for turns in text.split("x")]),
    "structure_factor": lambda _: StructureFactor(),
    "correlator": lambda _: SliceCorrelator(),
    "field_response": lambda _: FieldResponse(),
}


def usual(model: Model) -> tuple[Probe, ...]:
    """The probes that every job runs on `model`."""
    has_field = "field" in model.coupling_names
    return tuple(p for p in _USUAL if p.supports(model) and (has_field or p != FieldResponse()))


def _named(text: str) -> Probe:
    name, colon, rest = text.strip().partition(":")
    makers = {known.partition(":")[:2]: make for known, make in _BY_NAME.items()}
    try:
        return makers[name, colon](rest)
    except (KeyError, ValueError):
        raise RequestError(
            f"`observables`: {text!r} is not one of {', '.join(_BY_NAME)}."
        ) from None


def requested(model: Model, observables: Requested) -> tuple[Probe, ...]:
    if isinstance(observables, str):
        observables = observables.split(",")
    if not isinstance(observables, Mapping):
        pairs = [("", item) for item in observables or ()]
    else:
        pairs = [(check_name("observables", name), item) for name, item in observables.items()]
    probes = []
    for name, item in pairs:
        item = _named(item) if isinstance(item, str) else item
        if isinstance(item, Probe):
            probe = dataclasses.replace(item, name=name) if name and hasattr(item, "name") else item  # type: ignore[call-arg]
        elif name and (callable(item) or isinstance(item, Observable)):
            probe = (Observable(item) if callable(item) else item).probe(name, model)
        else:
            raise RequestError('`observables` needs a name for each function: {"name": function}.')
        if not probe.supports(model):
            raise RequestError(
                f"`observables`: {name or probe} does not apply to this {model.name} model."
            )
        probes.append(probe)
    return tuple(probes)
