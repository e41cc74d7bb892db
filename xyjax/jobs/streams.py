"""A stream: a checked request for samples, from which `collecting` draws them chunk by chunk."""

import abc
import dataclasses
from typing import Any

import numpy as np

from xyjax import devices
from xyjax.analysis.tally import Binning
from xyjax.errors import RequestError, whole
from xyjax.jobs.output import Output
from xyjax.memory import require_memory
from xyjax.models import Ensembles, descriptions
from xyjax.observables import Measurements, preview
from xyjax.observables.catalogue import Requested

DEFAULT_SAMPLES = 10_000
MAX_SAMPLES = 2_000_000_000
# What a stream carries from one chunk to the next: host or resident arrays, or dicts of them.
Carry = dict[str, Any]
# Measurements `(rows, steps, chains, ...)`, with `log_weights` if the sampler has them.
Chunk = dict[str, np.ndarray]


def require_one_realization(ensembles: Ensembles) -> None:
    if ensembles.realizations > 1:
        raise RequestError(
            "Only Markov chains average over disorder: give `realizations`=1, and choose that one "
            "by `disorder_seed`."
        )


def require_no_field_on_vacancies(ensembles: Ensembles) -> None:
    """The unseen spin on a vacant site would feel it, and add to ln Z."""
    model = ensembles.model
    if model.links and model.links.has_vacancies and len(model.terms) > 1:
        raise RequestError("ln Z is not available with both vacancies and a `field`.")


class Stream(abc.ABC):
    """What it yields depends on its settings alone."""

    binning: Binning
    settings: dict[str, Any]  # With `method`, in words, and `correction` for a weighted sampler.
    remedy: str  # What to do about a row that cannot be trusted.
    averages_disorder = False  # Whether it can serve several realizations.

    def __init__(
        self, ensembles: Ensembles, observables: Requested, replicas: bool = False
    ) -> None:
        if not self.averages_disorder:
            require_one_realization(ensembles)
        self.ensembles = ensembles
        found = Measurements.of(ensembles.model, observables)
        self.measurements = dataclasses.replace(found, replicas=replicas)
        self.described = descriptions.describe(ensembles)
        self.described |= preview.describe_extra(self.measurements, ensembles)

    def make_binning(self, samples: int, **layout: Any) -> Binning:
        rows, size = len(self.ensembles), self.measurements.size
        bins = min(int(np.clip(2**15 // rows, 256, 2048)), max(256, 2**21 // size))
        binning = Binning(whole("samples", samples, 1, MAX_SAMPLES), bins=bins, **layout)
        # The jackknife of one row makes several copies of its bins.
        needed = 8 * (rows + 12) * size * binning.chains * -(-binning.steps // binning.bin_steps)
        require_memory(needed, f"Summing the `observables` of {binning.chains:,} chains")
        return binning

    def chunk_samples(self) -> int:
        """How many samples of each row make a chunk: under a second's work, in little memory."""
        per_core = min(2**15, 2**23 // self.ensembles.model.lattice.volume)
        most = min(2**21, 2**26 // self.measurements.size)
        return max(1, min(per_core * devices.work_scale(), most) // len(self.ensembles))

    def start(self, output: Output) -> Carry:
        """Whatever must come before the first sample, such as warm-up."""
        return {}

    @abc.abstractmethod
    def advance(self, carry: Carry, step: int, keep_fields: bool) -> tuple[Carry, Chunk]:
        """Some steps from `step`. It may overshoot the last."""

    def extra_columns(self, carry: Carry) -> dict[str, np.ndarray]:
        """Columns `(rows,)` that only the stream knows. A `problem` among them is final."""
        return {}

    def cross_check(self, carry: Carry, ess: np.ndarray, output: Output) -> dict[str, np.ndarray]:
        """More columns, from costly tests. `ess` is NaN in the rows that have already failed."""
        return {}

    def plan(self, carry: Carry) -> str:
        """What `start` chose, in words."""
        return f"Drawing {self.binning.samples:,} samples a row"

    def picture(self, carry: Carry) -> Any:
        """A sample for the figure, or None."""
        return None
