"""A dry run of the probes that a user asked for, so that a slip shows before the work is done."""

import collections
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from xyjax.errors import RequestError
from xyjax.models import Ensembles
from xyjax.observables.measurements import ALTERNATIVE, Measurements

# What tables, tallies and samples.h5 use for themselves.
_RESERVED = (
    *("samples", "ess", "ess_target", "tau_int", "r_hat", "start_gap", "pareto_k", "acceptance"),
    *("lowest_ess", "effective_populations", "thin", "warmup", "updates", "settled"),
    *("swap_rate", "round_trips", "fewest_round_trips", "rungs", "realization", "realizations"),
    *("problem", "note", "approximate", "count", "norm", "weight", "weight_squared", "accepted"),
    *("chain", "chance", "log_weights", "configurations", "log_z", "free_energy", "entropy"),
)


@np.errstate(all="ignore")
def describe_extra(measurements: Measurements, ensembles: Ensembles) -> dict[str, Any]:
    """For a run's settings: the shape of each extra column, and a digest of each extra probe."""
    if not measurements.extra:
        return {}
    model, row = measurements.model, ensembles.row(0)
    fields = jax.ShapeDtypeStruct((1, *model.field_shape), np.float32)
    couplings = ensembles.couplings_at(np.zeros(1, int))

    def each_probe(fields: jax.Array) -> list[dict[str, jax.Array]]:
        parts: list[dict[str, jax.Array]] = []
        for probe in measurements.probes:
            earlier = dict(collections.ChainMap(*parts))
            parts.append(probe.measure(model, model.to_components(fields), couplings, earlier))
        return parts

    taken = {*_RESERVED, *row}
    means: dict[str, np.ndarray] = {}
    shapes: dict[str, list[int]] = {}
    examples = []
    for probe, part in zip(measurements.probes, jax.eval_shape(each_probe, fields), strict=True):
        own = {name: np.full(leaf.shape[1:], 0.7 + len(means) / 16) for name, leaf in part.items()}
        own |= probe.powers(own)
        means |= own
        columns: Mapping[str, Any] = probe.estimate(model, means, row)
        for name in {*own, *columns}:
            if name in taken or name.startswith((ALTERNATIVE, "tau_int")) or name.endswith("_err"):
                raise RequestError(f"`observables`: the name {name} is taken; choose another.")
        taken |= {*own, *columns}
        if probe in measurements.extra:
            shapes |= {name: list(np.shape(value)) for name, value in columns.items()}
            # A function of means may read variables, which only its value shows.
            total = sum(np.nansum(value) for value in columns.values())
            examples.append(f"{probe.identity} {total:.9g}")
    return {"observables": shapes, "probes": examples}
