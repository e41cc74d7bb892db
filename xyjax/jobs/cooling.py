"""Starts for chains that owe nothing to the ordered state: configurations cooled from T = ∞."""

import dataclasses

import numpy as np

from xyjax.jobs import blocks
from xyjax.jobs.evolutions import Evolutions, share_out
from xyjax.jobs.output import Output
from xyjax.mcmc import make_kernel
from xyjax.models import Ensembles
from xyjax.observables import Measurements

_POPULATIONS = 2
_POINTS = np.linspace(0, 1, 33)
_SECONDS = 1e-7  # Roughly, for each site and sweep on one core.


def cool(ensembles: Ensembles, most_sweeps: int | None, seed: int, output: Output) -> np.ndarray:
    """Configurations `(rows, lanes, *shape)` from one slow cooling through all the rows.

    A quench would freeze vortices and domain walls in, and chains that held them would disagree
    with the ordered ones for no good reason. Resampling by weight culls them, as their weights fall
    with T. It cannot cull a phase that has more entropy to set against its energy.
    """
    model, lanes = ensembles.model, blocks.block_lanes(ensembles.model.lattice.volume, most=32)
    # Defects meet by diffusion, so the time to lose them grows as the square of the side.
    sweeps = int(np.clip(2 * max(model.lattice.shape) ** 2, 256, 2**14))
    sweeps = sweeps if most_sweeps is None else min(sweeps, most_sweeps)
    output.announce_long(
        f"Cooling for {sweeps:,} sweeps", _SECONDS * lanes * sweeps * model.lattice.volume
    )
    evolutions = Evolutions(ensembles, make_kernel(model), Measurements(model), lanes, seed)
    # Even steps in the logarithm of the coupling, or a cold row would rush past the transition.
    ends = np.arcsinh(np.linalg.norm(evolutions.points - evolutions.points[0], axis=1))[:, None]
    path = np.sinh(ends[:-1] + np.diff(ends, axis=0) * _POINTS) - np.sinh(ends[:-1])
    shares = np.divide(path, path[:, -1:], out=_POINTS + 0 * path, where=path[:, -1:] != 0)
    evolutions = dataclasses.replace(evolutions, protocol=shares)
    legs = share_out(max(sweeps, len(ensembles)), evolutions.lengths)
    drawn = evolutions.outwards("cooling", legs, np.arange(_POPULATIONS), True, keep_fields=True)
    heaviest = drawn["log_weights"].max(axis=-1).argmax(axis=1)
    rows = np.arange(len(ensembles))
    # Resampling waits for uneven weights, so the population may still hold members that it doomed.
    log_weights = drawn["log_weights"][rows, heaviest]
    ranks = np.argsort(-log_weights, axis=1)[:, : max(1, lanes // 2)]
    return drawn["configurations"][rows[:, None], heaviest[:, None], ranks]
