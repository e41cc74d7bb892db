"""Sampling from a trained flow."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import devices
from xyjax.flows.base import Sampler
from xyjax.flows.trained import Source, Trained
from xyjax.jobs import blocks, collecting, reach, seeds, streams, validation
from xyjax.jobs.corrections import WeightedStream
from xyjax.jobs.output import NO_OUTPUT, Output
from xyjax.jobs.streams import Carry, Chunk
from xyjax.memory import require_memory
from xyjax.models import Ensembles
from xyjax.observables import Measurements
from xyjax.observables.catalogue import Requested
from xyjax.report.results import Result
from xyjax.storage import models


def _draw_block(
    sampler: Sampler,
    measurements: Measurements,
    lanes: int,
    keep_fields: bool,
    shared: Any,
    block: Any,
) -> Any:
    (params, key), (row, number, couplings) = shared, block
    couplings = jax.tree.map(lambda value: jnp.full(lanes, value), couplings)
    fields, log_weights = sampler.sample(params, seeds.block_key(key, row, number), couplings)
    observed = measurements.measure(sampler.model.to_components(fields), couplings)
    kept = {"configurations": fields} if keep_fields else {}
    return observed | kept | {"log_weights": log_weights}, fields[0]


class FlowStream(WeightedStream):
    remedy = "raise `samples`, train with more `steps`, or use Markov chains"

    def __init__(
        self,
        ensembles: Ensembles,
        trained: Trained,
        samples: int,
        correction: str | None,
        seed: int,
        observables: Requested,
    ) -> None:
        model, self._trained = ensembles.model, trained
        reach.check_reach(trained, ensembles)
        self._sampler = dataclasses.replace(trained.sampler, model=model)
        self._params = self._sampler.adopt(trained.sampler, trained.params)
        settings = {
            "command": "sample",
            "checkpoint": trained.digest,
            "seed": seeds.check_seed(seed),
        }
        settings |= models.describe_program(self._sampler, ensembles)
        lanes = blocks.block_lanes(model.lattice.volume)
        require_memory(
            8 * blocks.BYTES_PER_SITE * lanes * model.lattice.volume * devices.mesh().size,
            f"`size`={model.lattice}",
        )
        correction, method = correction or self._sampler.correction, f"{self._sampler.name} flow"
        super().__init__(ensembles, observables, samples, correction, lanes, method, settings)

    def start(self, output: Output) -> Carry:
        # What training measured says nothing about another lattice.
        if self._sampler.model == self._trained.sampler.model:
            known = reach.known_ess_target(self._trained, self.ensembles)
            if np.isfinite(known).all():
                return {"ess_target": known}
        if self._correction == "none":
            return {}
        measured = validation.measure_ess_target(
            self._sampler, self._params, self.ensembles, seed=self.settings["seed"], output=output
        )
        return {"ess_target": measured}

    def draw(self, carry: Carry, numbers: np.ndarray, keep_fields: bool) -> tuple[Carry, Chunk]:
        rows, places = (index.ravel() for index in np.indices((len(self.ensembles), len(numbers))))
        sites = self._lanes * self._sampler.model.lattice.volume
        drawn, firsts = devices.map_blocks(
            _draw_block,
            (self._sampler, self.measurements, self._lanes, keep_fields),
            (self._params, seeds.key_data(self.settings["seed"], "flow")),
            (rows, numbers[places], self.ensembles.couplings_at(rows)),
            block_sites=sites,
            cpu_capacity=int(np.clip(2**19 // sites, 1, 32)),
        )
        chunk = {name: v.reshape(-1, len(numbers), *v.shape[1:]) for name, v in drawn.items()}
        return {"example": firsts[places == 0]} | carry, chunk

    def extra_columns(self, carry: Carry) -> dict[str, np.ndarray]:
        return {name: carry[name] for name in ("ess_target",) if name in carry}


def sample(
    ensembles: Ensembles,
    samples: int = streams.DEFAULT_SAMPLES,
    *,
    checkpoint: Source | None = None,
    correction: str | None = None,
    observables: Requested = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> Result:
    """Observables and ln Z from a trained flow.

    Args:
        ensembles: The model and its rows.
        samples: For each row.
        checkpoint: What `train` returned, or its folder. By default, the shipped flow.
        correction: "reweight", "metropolis" or "none". It defaults to the first, except for the
            CC-CSF, whose results are then marked approximate.
        observables: As for `monte_carlo`.
        seed: The same seed and settings give the same numbers.
        output: What to write and show.
    """
    trained = reach.open_trained(checkpoint, ensembles)
    stream = FlowStream(ensembles, trained, samples, correction, seed, observables)
    return collecting.execute(stream, output.sparing(checkpoint))
