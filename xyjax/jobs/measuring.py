"""Observables of stored configurations."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from xyjax.analysis import autocorrelation
from xyjax.digests import array_digest
from xyjax.jobs import blocks, collecting, warmup
from xyjax.jobs.origins import Origin
from xyjax.jobs.output import NO_OUTPUT, Output
from xyjax.jobs.streams import Carry, Chunk, Stream
from xyjax.models import Ensembles
from xyjax.observables import Measurements
from xyjax.observables.catalogue import Requested
from xyjax.report.results import Result

_MOST_CHAINS_FOUND = 2**14


def _measure_block(measurements: Measurements, keep_fields: bool, _: Any, block: Any) -> Any:
    (_, couplings, fields), model = block, measurements.model
    components = model.to_components(jnp.asarray(fields))
    kept = {"configurations": model.to_fields(components)} if keep_fields else {}
    return measurements.measure(components, couplings) | kept


class StoredStream(Stream):
    remedy = "the file needs more independent configurations"

    def __init__(
        self,
        ensembles: Ensembles,
        fields: np.ndarray,
        origin: Origin | None,
        observables: Requested,
        keep_fields: bool,
    ) -> None:
        super().__init__(ensembles, observables)
        self._keep_fields = keep_fields
        self._fields = blocks.checked_fields("configurations", fields, ensembles)
        self._head: Chunk = {}  # The first samples' measurements, if they are already made.
        self._origin = origin or Origin(chains=self._find_chains())
        correction = self._origin.correction
        self._weighted = correction in ("reweight", "none")
        self.binning = self.make_binning(
            fields.shape[1],
            chains=self._origin.chains,
            population=self._origin.population,
            correlated=not self._weighted,
            reweighted=correction == "reweight",
            in_equilibrium=origin is not None and correction != "none",
            resolution=warmup.resolution(ensembles.model) * (origin is not None),
        )
        self.settings = {
            "command": "measure",
            "method": "stored configurations",
            **self.described,
            "data": array_digest(fields),
            "correction": correction,
        }
        if origin is None and self._origin.chains > 1:
            self.settings["method"] += f", read as {self._origin.chains} chains that take turns"

    def _measure(self, first: int, stop: int) -> Chunk:
        """`(rows, samples, ...)`."""
        if stop <= (self._head["excitation"].shape[1] if self._head else 0):
            return {name: values[:, first:stop] for name, values in self._head.items()}
        model = self.ensembles.model
        return blocks.map_fields(
            _measure_block,
            (self.measurements, self._keep_fields),
            (),
            self.ensembles,
            self._fields[:, first:stop],
            lanes=blocks.block_lanes(model.lattice.volume, most=32),
            cpu_capacity=int(np.clip(2**15 // model.lattice.volume, 1, 64)),
        )

    def _find_chains(self) -> int:
        """Chains that were saved step by step would pass for one chain with little memory."""
        count = min(self._fields.shape[1], max(4096, 4 * _MOST_CHAINS_FOUND // len(self.ensembles)))
        step = self.chunk_samples()
        parts = [self._measure(first, min(first + step, count)) for first in range(0, count, step)]
        self._head = {name: np.concatenate([p[name] for p in parts], axis=1) for name in parts[0]}
        values = self.measurements.with_powers(self._head)
        series = np.concatenate(
            [values[name] for name, _ in self.measurements.watched.values()], dtype=float
        )
        return autocorrelation.interleaved_chains(series.T)

    def advance(self, carry: Carry, step: int, keep_fields: bool) -> tuple[Carry, Chunk]:
        rows, chains, samples = len(self.ensembles), self.binning.chains, self.binning.samples
        steps = min(-(-self.chunk_samples() // chains), self.binning.steps - step)
        first, stop = step * chains, min((step + steps) * chains, samples)
        measured = self._measure(first, stop)
        if self._weighted:
            log_weights = np.broadcast_to(self._origin.log_weights, (rows, samples))
            measured["log_weights"] = log_weights[:, first:stop]
        if stop - first < steps * chains:  # The tally ignores what fills the last step.
            filled = np.arange(steps * chains).clip(max=stop - first - 1)
            measured = {name: values[:, filled] for name, values in measured.items()}
        return carry, {n: v.reshape(rows, steps, chains, *v.shape[2:]) for n, v in measured.items()}

    def extra_columns(self, carry: Carry) -> dict[str, np.ndarray]:
        problems, ess_target = self._origin.problems, self._origin.ess_target
        columns = {} if problems is None else {"problem": problems, "settled": problems == ""}
        return columns if ess_target is None else columns | {"ess_target": ess_target}


def measure(
    ensembles: Ensembles,
    configurations: np.ndarray,
    *,
    origin: Origin | None = None,
    observables: Requested = None,
    output: Output = NO_OUTPUT,
) -> Result:
    """Observables of given configurations.

    Args:
        ensembles: Where they were drawn.
        configurations: `(rows, samples, *field_shape)`, with angles in radians. Those of a `Result`
            keep their chains, weights and refusals. Others are taken as Markov chains, which may
            follow one another or take turns.
        origin: How they were drawn, if that is known.
        observables: As for `monte_carlo`.
        output: What to write and show.
    """
    origin = origin or getattr(configurations, "origin", None)
    stream = StoredStream(
        ensembles, np.asarray(configurations), origin, observables, output.save_samples
    )
    return collecting.execute(stream, output)
