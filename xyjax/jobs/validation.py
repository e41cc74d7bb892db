"""A sampler's ESS on Monte Carlo samples of the target, which sees the regions that it misses."""

from typing import Any

import jax
import numpy as np

from xyjax.analysis import weights
from xyjax.flows.base import Params, Sampler
from xyjax.jobs import common
from xyjax.jobs.chains import ChainStream
from xyjax.jobs.common import NO_OUTPUT, Output
from xyjax.models.ensembles import Ensembles

_FEWEST = 256


def _weigh_block(sampler: Sampler, shared: Any, block: Any) -> jax.Array:
    (params, key), (number, couplings, fields) = shared, block
    return sampler.log_weight(params, common.block_key(key, number, number), fields, couplings)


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
        samples = int(np.clip(2**23 // (rows * lattice.volume), _FEWEST, 4096))
    stream = ChainStream(ensembles, max(samples, _FEWEST), seed=seed, purpose="validation")
    width, chains = common.block_width(lattice.volume, 2**14), stream.binning.chains
    state, step, blocks, parts = stream.start(NO_OUTPUT), 0, 0, []
    shared = (params, common.key_data(seed, "validation"))
    with output.bar("Validating", stream.binning.steps) as report:
        while step < stream.binning.steps:
            state, chunk = stream.advance(state, step, keep_fields=True)
            fields = chunk["configurations"][:, : stream.binning.steps - step]
            fields = fields.reshape(rows, -1, *lattice.shape)
            log_weights = common.map_fields(
                _weigh_block, (sampler,), shared, ensembles, fields, width, 4, first=blocks
            )
            parts.append(log_weights)
            step += fields.shape[1] // chains
            blocks += -(-log_weights.size // width)
            report(step)
    with np.errstate(all="ignore"):
        return np.nan_to_num(weights.ess_target(np.concatenate(parts, axis=1)))
