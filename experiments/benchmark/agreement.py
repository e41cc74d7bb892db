"""Whether the default device gives the CPU's weights, as reduced-precision products would not."""

from collections.abc import Iterator

import jax
import numpy as np

import xyjax
from experiments.benchmark import timing
from experiments.benchmark.peers import Row


def _largest_gap(side: int, samples: int) -> Row:
    ensembles = xyjax.xy(side)
    model = xyjax.shipped_model(ensembles.model)
    couplings = ensembles.couplings_at(np.arange(samples) % len(ensembles))
    fields, drawn = jax.device_get(
        jax.jit(model.sampler.sample)(model.params, jax.random.key(0), couplings)
    )
    with jax.default_device(jax.devices("cpu")[0]):
        weigh = jax.jit(model.sampler.log_weight)
        gaps = drawn - np.asarray(weigh(model.params, jax.random.key(0), fields, couplings))
    return {
        "size": side,
        "device": jax.devices()[0].device_kind,
        "mean_log_weight_gap": float(gaps.mean()),
        "largest_log_weight_gap": float(np.abs(gaps).max()),
    }


def weights(scale: float) -> Iterator[Row]:
    for side in (16, 64):
        yield timing.in_fresh_process(_largest_gap, side, 128)
