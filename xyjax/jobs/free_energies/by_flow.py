"""ln Z by Bennett's ratio between a flow's samples and the chains'.

Reweighting alone fails once the variance of ln w passes about 4. The overlap of the two sides falls
only as exp(-variance/8), so a flow serves on lattices far larger than its own.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import devices
from xyjax.analysis import bennett
from xyjax.flows.base import Sampler
from xyjax.flows.trained import Source, Trained
from xyjax.jobs import blocks, reach, seeds, validation
from xyjax.jobs.free_energies.findings import Finding
from xyjax.jobs.output import Output
from xyjax.models import Ensembles
from xyjax.storage import models

PILOT_SAMPLES = 128
LEAST_OVERLAP = 0.06  # Below it, integrating from a better temperature is quicker.


def _draw_block(sampler: Sampler, lanes: int, shared: Any, block: Any) -> jax.Array:
    (params, key), (number, couplings) = shared, block
    couplings = jax.tree.map(lambda value: jnp.full(lanes, value), couplings)
    return sampler.sample(params, seeds.block_key(key, number), couplings)[1]


def find_flow(checkpoint: Source | None, ensembles: Ensembles) -> Trained | None:
    """The given flow, or else the shipped one of the nearest size, if any can serve."""
    if checkpoint is not None:
        return reach.open_trained(checkpoint, ensembles)
    model, side = ensembles.model, np.sqrt(ensembles.model.lattice.volume)
    if any(length % 2 for length in model.lattice.shape):
        return None
    shipped = [s for s in models.shipped_sizes(model) if len(s) == model.lattice.dimensions]
    if not shipped:
        return None
    nearest = min(shipped, key=lambda shape: abs(np.log(shape[0] / side)))
    trained = models.shipped_model(model.resized(nearest))
    return trained if trained.sampler.model.resized(model.lattice.shape) == model else None


class FlowBridge:
    def __init__(self, trained: Trained, ensembles: Ensembles, seed: int, output: Output) -> None:
        self._sampler = dataclasses.replace(trained.sampler, model=ensembles.model)
        self._params = self._sampler.adopt(trained.sampler, trained.params)
        self._seed, self._output, self._calls = seed, output, 0

    def ratios(self, ensembles: Ensembles, samples: int) -> list[bennett.Ratio]:
        """For each row, from samples that no earlier call had."""
        model, rows = ensembles.model, len(ensembles)
        seed, self._calls = seeds.offspring(self._seed, self._calls), self._calls + 1
        lanes = blocks.block_lanes(model.lattice.volume, 2**14)
        row, sites = np.arange(rows).repeat(-(-samples // lanes)), lanes * model.lattice.volume
        drawn = devices.map_blocks(
            _draw_block,
            (self._sampler, lanes),
            (self._params, seeds.key_data(seed, "flow")),
            (np.arange(len(row)), ensembles.couplings_at(row)),
            block_sites=sites,
            cpu_capacity=int(np.clip(2**19 // sites, 1, 32)),
        )
        target = validation.target_log_weights(
            self._sampler, self._params, ensembles, samples, seed, self._output
        )
        couplings = ensembles.couplings_at(np.arange(rows)[:, None, None])
        sides = (drawn.reshape(rows, 1, -1), target)
        return list(map(bennett.ratio, *(model.absolute_log_weights(s, couplings) for s in sides)))

    def finish(self, row: Ensembles, pilot: bennett.Ratio, error: float) -> Finding:
        """The pilot only chooses the samples, so that stopping cannot bias the result."""
        samples = bennett.samples_for(pilot, PILOT_SAMPLES, error)
        route = f"{self._sampler.name} flow with Bennett's ratio"
        return Finding.of(self.ratios(row, samples)[0], route, samples)
