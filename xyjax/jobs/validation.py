"""A sampler's ESS on Monte Carlo samples of the target, which sees the regions that it misses."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from xyjax.analysis import weights
from xyjax.errors import RequestError
from xyjax.flows.base import Params, Sampler
from xyjax.jobs import blocks, seeds
from xyjax.jobs.chains import ChainStream
from xyjax.jobs.output import NO_OUTPUT, Output
from xyjax.models import Ensembles

FEWEST = 256


def _weigh_block(sampler: Sampler, shared: Any, block: Any) -> jax.Array:
    (params, key), (number, couplings, fields) = shared, block
    return sampler.log_weight(params, seeds.block_key(key, number, number), fields, couplings)


def target_samples(
    ensembles: Ensembles,
    samples: int,
    seed: int,
    output: Output = NO_OUTPUT,
) -> Iterator[np.ndarray]:
    """At least `samples` configurations for each row, in parts `(rows, steps, chains, *shape)`."""
    stream = ChainStream(ensembles, samples, seed=seed, purpose="validation")
    carry, step = stream.start(NO_OUTPUT), 0
    with output.bar("Validating", stream.binning.steps) as report:
        while step < stream.binning.steps:
            carry, chunk = stream.advance(carry, step, keep_fields=True)
            fields = chunk["configurations"][:, : stream.binning.steps - step]
            yield fields
            step += fields.shape[1]
            report(step)


def in_one_series(fields: np.ndarray) -> np.ndarray:
    """`(rows, steps, chains, ...)` to `(rows, samples, ...)`."""
    return fields.reshape(len(fields), -1, *fields.shape[3:])


def target_log_weights(
    sampler: Sampler,
    params: Params,
    ensembles: Ensembles,
    samples: int,
    seed: int,
    output: Output = NO_OUTPUT,
) -> np.ndarray:
    """The sampler's log-weights of fresh chains' samples, `(rows, steps, chains)`."""
    lanes, first, parts = blocks.block_lanes(ensembles.model.lattice.volume, 2**14), 0, []
    shared = (params, seeds.key_data(seed, "validation"))
    for fields in target_samples(ensembles, samples, seed, output):
        weighed = blocks.map_fields(
            _weigh_block, (sampler,), shared, ensembles, in_one_series(fields), lanes, 4, first
        )
        parts.append(weighed.reshape(fields.shape[:3]))
        first += -(-weighed.size // lanes)
    return np.concatenate(parts, axis=1)


def measure_ess_target(
    sampler: Sampler,
    params: Params,
    ensembles: Ensembles,
    samples: int | None = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> np.ndarray:
    """1/(⟨w⟩⟨1/w⟩) for each row, over fresh chains.

    Args:
        sampler: Gives the weights w.
        params: Its parameters.
        ensembles: The model and its rows.
        samples: For each row. By default from 256 to 4,096, fewer for a larger job.
        seed: Of the chains.
        output: Whether to show progress.
    """
    lattice, rows = ensembles.model.lattice, len(ensembles)
    if samples is None:
        samples = int(np.clip(2**23 // (rows * lattice.volume), FEWEST, 4096))
    found = target_log_weights(sampler, params, ensembles, max(samples, FEWEST), seed, output)
    return weights.ess_target(in_one_series(found))


def check_density(flow: Any, params: Params, ensembles: Ensembles) -> None:
    """Refuses a flow whose `log_prob` is not the density that it gives with its own samples."""

    @jax.jit
    def mismatch(params: Params, couplings: Any) -> jax.Array:
        fields, log_prob = flow.sample_and_log_prob(params, jax.random.key(0), couplings)
        return flow.log_prob(params, fields, couplings) - log_prob

    couplings = ensembles.couplings_at(np.arange(64) * len(ensembles) // 64)
    # The median, as float32 may lose the way back through a few extreme samples.
    typical = np.median(np.abs(mismatch(jax.device_get(params), couplings)))
    if not typical < 0.01 + 1e-5 * ensembles.model.lattice.volume:
        raise RequestError(
            f"`flow` disagrees with itself: its two log-densities differ by {typical:.2g}."
        )
