"""A sampler's ESS on Monte Carlo samples of the target, which sees the regions that it misses."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from xyjax.analysis import weights
from xyjax.flows.base import Params, Sampler
from xyjax.jobs import common
from xyjax.jobs.chains import ChainStream
from xyjax.jobs.common import NO_OUTPUT, Output
from xyjax.models.ensembles import Ensembles

FEWEST = 256


def _weigh_block(sampler: Sampler, shared: Any, block: Any) -> jax.Array:
    (params, key), (number, couplings, fields) = shared, block
    return sampler.log_weight(params, common.block_key(key, number, number), fields, couplings)


def target_samples(
    ensembles: Ensembles, samples: int, seed: int, output: Output = NO_OUTPUT
) -> Iterator[np.ndarray]:
    """At least `samples` configurations for each row, in parts `(rows, count, *shape)`."""
    stream = ChainStream(ensembles, samples, seed=seed, purpose="validation")
    state, step = stream.start(NO_OUTPUT), 0
    with output.bar("Validating", stream.binning.steps) as report:
        while step < stream.binning.steps:
            state, chunk = stream.advance(state, step, keep_fields=True)
            fields = chunk["configurations"][:, : stream.binning.steps - step]
            yield fields.reshape(len(fields), -1, *fields.shape[3:])
            step += fields.shape[1]
            report(step)


def measure_ess_target(
    sampler: Sampler,
    params: Params,
    ensembles: Ensembles,
    samples: int | None = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> np.ndarray:
    """1/(⟨w⟩⟨1/w⟩) for each row, over fresh chains."""
    lattice, rows = ensembles.model.lattice, len(ensembles)
    if samples is None:
        samples = int(np.clip(2**23 // (rows * lattice.volume), FEWEST, 4096))
    width, blocks, parts = common.block_width(lattice.volume, 2**14), 0, []
    shared = (params, common.key_data(seed, "validation"))
    for fields in target_samples(ensembles, max(samples, FEWEST), seed, output):
        parts.append(
            common.map_fields(
                _weigh_block, (sampler,), shared, ensembles, fields, width, 4, first=blocks
            )
        )
        blocks += -(-parts[-1].size // width)
    return weights.ess_target(np.concatenate(parts, axis=1))
