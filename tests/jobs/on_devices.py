"""Prints what `test_devices` compares between counts of devices and of processes."""

import json
import sys

import jax
import numpy as np

import xyjax
from xyjax import devices
from xyjax.cli import runtime

runtime.join_hosts()
ensembles = xyjax.xy(4, [0.9, 1.2, 1.5])
# Five blocks of chains, and five micro-batches: neither divides among two, three or four.
chains = xyjax.monte_carlo(
    ensembles, 5003, chains=50, thin=2, warmup=50, output=xyjax.Output(sys.argv[1])
)
annealed = xyjax.anneal(ensembles, 700, updates=30)
recipe = xyjax.Recipe(flow="snf", blocks=1, updates=1, steps=3, batch_size=320, optimizer="adam")
params, curve = xyjax.Training(ensembles, recipe).optimize(xyjax.Output())
# SOAP's matrices are shared among the devices, and so are the blocks of a flow's samples.
scalar = xyjax.phi4(4, [0.1, 0.2])
recipe = xyjax.Recipe(steps=25, batch_size=320, blocks=1, width=4)
trained = xyjax.train(scalar, recipe, validate=False)
untrained = xyjax.train(scalar, xyjax.Recipe(steps=0, blocks=1, width=4), validate=False)
drawn = xyjax.sample(scalar, 700, checkpoint=untrained, correction="none")
found = {
    "chains": chains["energy"].value,
    "annealed": annealed["log_z"].value,
    "drawn": drawn.samples["log_weights"].ravel(),
    "soap": xyjax.sample(scalar, 700, checkpoint=trained, correction="none")["ess"],
    "loss": curve["loss"],
    "params": params["output"].ravel(),
}
if devices.is_writer():
    print(
        json.dumps(
            [jax.device_count(), {name: np.asarray(v).tolist() for name, v in found.items()}]
        )
    )
