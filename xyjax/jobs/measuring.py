"""Observables of stored configurations."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.analysis import autocorrelation
from xyjax.jobs import collecting, common
from xyjax.jobs.collecting import Chunk, State, Stream
from xyjax.jobs.common import NO_OUTPUT, Output
from xyjax.jobs.origins import Origin
from xyjax.mcmc import chain
from xyjax.models.base import Model
from xyjax.models.ensembles import Ensembles
from xyjax.report.results import Result
from xyjax.storage import trained as stored

_MOST_CHAINS_FOUND = 2**14


def _measure_block(model: Model, keep_fields: bool, _: Any, block: Any) -> dict[str, jax.Array]:
    _, couplings, fields = block
    return chain.observe(model, model.to_components(jnp.asarray(fields)), couplings, keep_fields)


class StoredStream(Stream):
    remedy = "the file needs more independent configurations"

    def __init__(
        self, ensembles: Ensembles, fields: np.ndarray, origin: Origin | None, keep_fields: bool
    ) -> None:
        self.ensembles, self._keep_fields = ensembles, keep_fields
        self._fields = collecting.checked_fields("`configurations`", fields, ensembles)
        self._head: Chunk = {}  # The first samples' measurements, if they are already made.
        self._origin = origin or Origin(chains=self._find_chains())
        correction = self._origin.correction
        self._weighted = correction in ("reweight", "none")
        self.binning = collecting.make_binning(
            ensembles,
            fields.shape[1],
            chains=self._origin.chains,
            population=self._origin.population,
            correlated=not self._weighted,
            reweighted=correction == "reweight",
            in_equilibrium=origin is not None and correction != "none",
        )
        self.settings = {
            "command": "measure",
            "method": "stored configurations",
            **ensembles.describe(),
            "data": stored.digest(fields),
            "correction": correction,
        }
        if origin is None and self._origin.chains > 1:
            self.settings["method"] += f", read as {self._origin.chains} chains that take turns"

    def _measure(self, first: int, stop: int) -> Chunk:
        """`(rows, samples, ...)`."""
        if stop <= (self._head["excitation"].shape[1] if self._head else 0):
            return {name: values[:, first:stop] for name, values in self._head.items()}
        model = self.ensembles.model
        return common.map_fields(
            _measure_block,
            (model, self._keep_fields),
            (),
            self.ensembles,
            self._fields[:, first:stop],
            width=common.block_width(model.lattice.volume, most=32),
            cpu_capacity=int(np.clip(2**15 // model.lattice.volume, 1, 64)),
        )

    def _find_chains(self) -> int:
        """Chains that were saved step by step would pass for one chain with little memory."""
        count = min(self._fields.shape[1], max(4096, 4 * _MOST_CHAINS_FOUND // len(self.ensembles)))
        step = collecting.chunk_samples(self.ensembles)
        parts = [self._measure(first, min(first + step, count)) for first in range(0, count, step)]
        self._head = {name: np.concatenate([p[name] for p in parts], axis=1) for name in parts[0]}
        series = np.concatenate(
            [self._head["excitation"], self._head["magnetization"]], dtype=float
        )
        return autocorrelation.interleaved_chains(series.T)

    def advance(self, state: State, step: int, keep_fields: bool) -> tuple[State, Chunk]:
        rows, chains, samples = len(self.ensembles), self.binning.chains, self.binning.samples
        steps = min(
            -(-collecting.chunk_samples(self.ensembles) // chains), self.binning.steps - step
        )
        first, stop = step * chains, min((step + steps) * chains, samples)
        measured = self._measure(first, stop)
        if self._weighted:
            log_weights = np.broadcast_to(self._origin.log_weights, (rows, samples))
            measured["log_weights"] = log_weights[:, first:stop]
        if stop - first < steps * chains:  # The tally ignores what fills the last step.
            filled = np.arange(steps * chains).clip(max=stop - first - 1)
            measured = {name: values[:, filled] for name, values in measured.items()}
        return state, {n: v.reshape(rows, steps, chains, *v.shape[2:]) for n, v in measured.items()}

    def extra_columns(self, state: State) -> dict[str, np.ndarray]:
        problems, ess_target = self._origin.problems, self._origin.ess_target
        columns = {} if problems is None else {"problem": problems, "settled": problems == ""}
        return columns if ess_target is None else columns | {"ess_target": ess_target}


def measure(
    ensembles: Ensembles,
    configurations: np.ndarray,
    *,
    origin: Origin | None = None,
    output: Output = NO_OUTPUT,
) -> Result:
    """Observables of `configurations` `(rows, samples, *shape)`, with angles in radians.

    Those of a `Result` keep their chains, weights and refusals. Others are taken as Markov chains,
    which may follow one another or take turns.
    """
    origin = origin or getattr(configurations, "origin", None)
    stream = StoredStream(ensembles, np.asarray(configurations), origin, output.save_samples)
    return collecting.execute(stream, output)
