"""Observables of stored configurations."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.jobs import collecting, common
from xyjax.jobs.collecting import Chunk, State, Stream
from xyjax.jobs.common import NO_OUTPUT, Output
from xyjax.mcmc import chain
from xyjax.models.base import Model
from xyjax.models.ensembles import Ensembles
from xyjax.report.results import Result
from xyjax.storage import trained as stored


class Origin(NamedTuple):
    """How samples were drawn. By default they are one Markov chain, in order."""

    chains: int = 1
    population: int = 1
    correction: str = ""
    log_weights: np.ndarray | float = 0.0
    # Why the run that drew them did not trust each row. The samples alone may not show it.
    problems: np.ndarray | None = None


ONE_CHAIN = Origin()


def _measure_block(model: Model, keep_fields: bool, _: Any, block: Any) -> dict[str, jax.Array]:
    _, couplings, fields = block
    return chain.observe(model, model.to_components(jnp.asarray(fields)), couplings, keep_fields)


class StoredStream(Stream):
    remedy = "the file needs more independent configurations"

    def __init__(self, ensembles: Ensembles, fields: np.ndarray, origin: Origin) -> None:
        self.ensembles, self._origin = ensembles, origin
        self._fields = collecting.checked_fields("The configurations", fields, ensembles)
        self._weighted = origin.correction in ("reweight", "none")
        self.binning = collecting.make_binning(
            ensembles,
            fields.shape[1],
            chains=origin.chains,
            population=origin.population,
            correlated=not self._weighted,
            reweighted=origin.correction == "reweight",
        )
        self.settings = {
            "command": "measure",
            "method": "stored configurations",
            **ensembles.describe(),
            "data": stored.digest(fields),
            "correction": origin.correction,
        }

    def advance(self, state: State, step: int, keep_fields: bool) -> tuple[State, Chunk]:
        model, rows, chains = self.ensembles.model, len(self.ensembles), self.binning.chains
        steps = min(
            -(-collecting.chunk_samples(self.ensembles) // chains), self.binning.steps - step
        )
        numbers = np.arange(step * chains, (step + steps) * chains).clip(
            max=self.binning.samples - 1
        )
        measured = common.map_fields(
            _measure_block,
            (model, keep_fields),
            (),
            self.ensembles,
            self._fields[:, numbers],
            width=common.block_width(model.lattice.volume, most=32),
            cpu_capacity=int(np.clip(2**15 // model.lattice.volume, 1, 64)),
        )
        chunk = {n: v.reshape(rows, steps, chains, *v.shape[2:]) for n, v in measured.items()}
        if self._weighted:
            log_weights = np.broadcast_to(self._origin.log_weights, self._fields.shape[:2])
            chunk["log_weights"] = log_weights[:, numbers, None]
        return state, chunk

    def extra_columns(self, state: State) -> dict[str, np.ndarray]:
        return {} if self._origin.problems is None else {"problem": self._origin.problems}


def measure(
    ensembles: Ensembles,
    configurations: np.ndarray,
    *,
    origin: Origin = ONE_CHAIN,
    output: Output = NO_OUTPUT,
) -> Result:
    """Observables of `configurations` `(rows, samples, *shape)`, with angles in radians."""
    return collecting.execute(StoredStream(ensembles, np.asarray(configurations), origin), output)
