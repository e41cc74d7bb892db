"""Both ESS of the shipped models, between their training temperatures too.

`python -m experiments.shipped`
"""

from pathlib import Path

import numpy as np
from absl import app, flags

import xyjax
from xyjax import measure_ess_target, storage

_SIZES = flags.DEFINE_list("sizes", ["8", "16", "32", "64"], "Which models.")
_SAMPLES = flags.DEFINE_integer("samples", 2048, "For each temperature and each ESS.")
_OUT = flags.DEFINE_string("out", "experiments/results/shipped.csv", "For the table.")

# Dense where the flows are weakest.
TEMPERATURES = (
    0.05,
    0.08,
    0.3,
    0.6,
    0.75,
    0.85,
    0.8929,
    0.93,
    0.97,
    1.01,
    1.05,
    1.1,
    1.2,
    1.5,
    2.05,
)


def main(_: list[str]) -> None:
    xyjax.prepare()
    parts = []
    for side in map(int, _SIZES.value):
        ensembles = xyjax.xy(side, TEMPERATURES)
        model = xyjax.shipped_model(ensembles.model)
        own = xyjax.sample(ensembles, _SAMPLES.value, seed=1).table["ess"]
        target = measure_ess_target(model.sampler, model.params, ensembles, _SAMPLES.value, seed=1)
        print(f"L = {side}: lowest ess {own.min():.3f}, ess_target {target.min():.3f}", flush=True)
        parts.append([np.full(len(own), side), ensembles.axis, own, target])
    names = ("size", "temperature", "ess", "ess_target")
    columns = map(np.concatenate, zip(*parts, strict=True))
    storage.write_table(Path(_OUT.value), dict(zip(names, columns, strict=True)))


if __name__ == "__main__":
    app.run(main)
