"""Prints what `test_devices` compares between counts of devices and of processes."""

import json
import sys

import jax
import numpy as np

import xyjax
from xyjax import devices
from xyjax.cli import runtime
from xyjax.jobs.common import NO_OUTPUT
from xyjax.jobs.training import Training

runtime.join_hosts()
ensembles = xyjax.xy(4, [0.9, 1.2, 1.5])
# Five blocks of chains, and five micro-batches: neither divides among two, three or four.
chains = xyjax.monte_carlo(
    ensembles, 5003, chains=50, thin=2, warmup=50, output=xyjax.Output(sys.argv[1])
)
annealed = xyjax.anneal(ensembles, 700, updates=30)
recipe = xyjax.Recipe(flow="snf", blocks=1, updates=1, steps=3, batch_size=320, optimizer="adam")
params, curve = Training(ensembles, recipe).optimize(NO_OUTPUT)
found = {
    "chains": chains["energy"].value,
    "annealed": annealed["log_z"].value,
    "loss": curve["loss"],
    "params": params["output"].ravel(),
}
if devices.is_writer():
    print(
        json.dumps(
            [jax.device_count(), {name: np.asarray(v).tolist() for name, v in found.items()}]
        )
    )
