"""Starts for chains that owe nothing to the ordered state: configurations cooled from T = ∞."""

import dataclasses

import numpy as np

from xyjax.jobs import common
from xyjax.jobs.evolutions import Evolutions, share_out
from xyjax.mcmc import algorithms
from xyjax.models.ensembles import Ensembles

_POPULATIONS = 2
_POINTS = np.linspace(0, 1, 33)


def default_sweeps(ensembles: Ensembles) -> int:
    """Defects meet by diffusion, so the time to lose them grows as the square of the side."""
    return int(np.clip(2 * max(ensembles.model.lattice.shape) ** 2, 256, 2**14))


def cool(ensembles: Ensembles, sweeps: int, seed: int) -> np.ndarray:
    """Configurations `(rows, lanes, *shape)` from one slow cooling through all the rows.

    A quench would freeze vortices and domain walls in, and chains that held them would disagree
    with the ordered ones for no good reason. Resampling by weight culls them, as their weights fall
    with T. It cannot cull a phase that has more entropy to set against its energy.
    """
    lanes = common.block_width(ensembles.model.lattice.volume, most=32)
    evolutions = Evolutions(ensembles, algorithms.make_kernel(ensembles.model), lanes, seed)
    # Even steps in the logarithm of the coupling, or a cold row would rush past the transition.
    ends = np.arcsinh(np.linalg.norm(evolutions.points - evolutions.points[0], axis=1))[:, None]
    path = np.sinh(ends[:-1] + np.diff(ends, axis=0) * _POINTS) - np.sinh(ends[:-1])
    shares = np.divide(path, path[:, -1:], out=np.ones_like(path), where=path[:, -1:] != 0)
    evolutions = dataclasses.replace(evolutions, protocol=shares)
    legs = share_out(max(sweeps, len(ensembles)), evolutions.lengths)
    drawn = evolutions.outwards("cooling", legs, np.arange(_POPULATIONS), True, keep_fields=True)
    heaviest = drawn["log_weights"].max(axis=-1).argmax(axis=1)
    rows = np.arange(len(ensembles))
    # Resampling waits for uneven weights, so the population may still hold members that it doomed.
    log_weights = drawn["log_weights"][rows, heaviest]
    ranks = np.argsort(-log_weights, axis=1)[:, : max(1, lanes // 2)]
    return drawn["configurations"][rows[:, None], heaviest[:, None], ranks]
