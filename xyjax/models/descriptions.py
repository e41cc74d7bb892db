"""Ensembles as JSON values, and back. A user's model is code, which files know by a digest."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from xyjax.digests import text_digest
from xyjax.errors import RequestError
from xyjax.models.base import Model
from xyjax.models.ensembles import Ensembles, argument_of
from xyjax.models.magnets import clock, heisenberg, ising, magnet, xy
from xyjax.models.phi4 import phi4

# The models that a name suffices for. Their functions' arguments are the command line's flags.
STOCK: dict[str, Callable[..., Ensembles]] = {
    function.__name__: function
    for function in (xy, phi4, heisenberg, ising, clock)  # type: ignore[misc]
}
_STOCK_PARAMETERS = ("temperature", "coupling", "kappa", "lam", "field", "twist")


def arguments_of(name: str) -> tuple[str, ...]:
    """What the function of a stock model takes."""
    own, shared = (tuple(inspect.signature(f).parameters) for f in (STOCK[name], magnet))
    return own[:-1] + shared[shared.index("coupling") :] if own[-1] == "options" else own


def default_of(name: str, argument: str) -> Any:
    return inspect.signature(STOCK[name]).parameters[argument].default


def parameters_of(described: Mapping[str, Any]) -> dict[str, list[float]]:
    """The lists that make the rows."""
    stock = {name: described[name] for name in _STOCK_PARAMETERS if name in described}
    return stock | described.get("coefficients", {})


def stock_arguments(described: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments with which a stock model's function gives the described ensembles."""
    known = {argument_of(name): value for name, value in described.items()}
    found = {name: known[name] for name in arguments_of(described["model"]) if name in known}
    rows = {argument_of(name) for name in parameters_of(described)}
    single = {name: found[name][0] for name in rows & found.keys() if not np.ptp(found[name])}
    first = argument_of(next(iter(parameters_of(described))))
    # Rows that are all alike still need one list to count them.
    found |= single | ({first: found[first]} if len(single) == len(rows) else {})
    if "coupling_ratios" in described:
        found["coupling"] = [found["coupling"] * ratio for ratio in described["coupling_ratios"]]
    return found | ({"size": None} if "bonds" in found else {})


def describe(ensembles: Ensembles) -> dict[str, Any]:
    """All that defines `ensembles`."""
    model = ensembles.model
    lists = {name: values.tolist() for name, values in ensembles.parameters.items()}
    described = {"model": model.name, "size": list(model.lattice.shape), **ensembles.options}
    described |= {name: lists.pop(name) for name in _STOCK_PARAMETERS if name in lists}
    described |= {"coefficients": lists} if lists else {}
    described |= {"sites": model.lattice.volume} if len(model.lattice.cell.basis) > 1 else {}
    return described if _stock_model(described) == model else described | identity(model)


def volume_of(described: Mapping[str, Any]) -> int:
    return int(described.get("sites", np.prod(described["size"])))


def _stock_model(described: Mapping[str, Any]) -> Model | None:
    try:
        return STOCK[described["model"]](**stock_arguments(described)).model
    except (KeyError, RequestError):
        return None


def identity(model: Model) -> dict[str, Any]:
    """Tells a theory from any other, whatever the size of its lattice."""
    terms = [(name, term.identity) for name, term in model.terms]
    text = repr((type(model).__qualname__, model.space, *model.lattice.identity, terms))
    return {"identity": text_digest(text)}


def theory_of(described: Mapping[str, Any]) -> dict[str, Any]:
    """What a description says besides its parameters. `described` may hold a job's settings too."""
    stock = arguments_of(described["model"]) if described["model"] in STOCK else ()
    names = ("model", "size", "identity", "coupling_ratios", *stock)
    return {n: described[n] for n in names if n in described and n not in _STOCK_PARAMETERS}


def from_description(described: Mapping[str, Any], own: Model | None = None) -> Ensembles:
    """The inverse of `describe`. A user's model must be given again as `own`, on any lattice."""
    if "identity" not in described and "fingerprint" not in described:
        return STOCK[described["model"]](**stock_arguments(described))
    if own is None or not is_described(own, described):
        raise RequestError("it is for a user's own Hamiltonian, which Python must give unchanged")
    options = {
        name: described[name] for name in ("realizations", "disorder_seed") if name in described
    }
    return Ensembles(own.resized(tuple(described["size"])), parameters_of(described), options)


def is_described(model: Model, described: Mapping[str, Any]) -> bool:
    if "identity" in described:
        return identity(model)["identity"] == described["identity"]
    # Version 1 knew a bond and an on-site energy by 15 values each.
    values = np.zeros((2, 15))
    for name, term in model.terms:
        if name != "beta" or term.fingerprint is None or not model.lattice.is_hypercubic:
            return False
        values += term.fingerprint
    return np.allclose(values.ravel(), described["fingerprint"], rtol=1e-6, atol=1e-5)
