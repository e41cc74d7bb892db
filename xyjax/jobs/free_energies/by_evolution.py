"""The difference of ln Z between two rows, from evolutions each way between their equilibria.

Where only a line or a plane of bonds changes, the work's variance grows with that and not with V.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.analysis import bennett
from xyjax.jobs import blocks, seeds, validation
from xyjax.jobs.free_energies.findings import Finding
from xyjax.jobs.output import Output
from xyjax.mcmc import Kernel, Mix, algorithms, init_state
from xyjax.models import Ensembles
from xyjax.nonequilibrium import annealing

_PILOT_SAMPLES, _FIRST_UPDATES = 128, 16
_ENOUGH_OVERLAP = 0.3
_MOST_SITE_UPDATES = 2**25  # Of one evolution.


def _evolve_block(kernel: Kernel, shared: Any, block: Any) -> jax.Array:
    """Each lane leaves its own row's couplings for the other row's."""
    (key, updates, both), (number, couplings, fields) = shared, block
    other = jax.tree.map(jnp.subtract, both, couplings)
    state = init_state(kernel.model, fields)
    return annealing.work_between(
        kernel, seeds.block_key(key, number), state, couplings, other, updates
    )


def _ratio(pair: Ensembles, parts: Any, updates: int, seed: int) -> bennett.Ratio:
    """From `parts` of both rows' chains, each `(2, steps, chains, *shape)`."""
    model, works, first = pair.model, [], 0
    sweep, lanes = (
        algorithms.evolution_kernel(model),
        blocks.block_lanes(model.lattice.volume, most=32),
    )
    # Crooks's relation needs the way back to undo each update, and this one is its own reverse.
    kernel = Mix(model, ((sweep, 1), (sweep.in_reverse(), 1)))
    both = jax.tree.map(np.sum, pair.couplings)
    shared = (seeds.key_data(seed, "anneal"), np.int32(updates), both)
    for fields in parts:
        series = validation.in_one_series(fields)
        done = blocks.map_fields(_evolve_block, (kernel,), shared, pair, series, lanes, 1, first)
        works.append(done.reshape(fields.shape[:3]))
        first += -(-done.size // lanes)
    forwards, back = np.concatenate(works, axis=1, dtype=np.float64)
    offset = np.diff(model.action_offset(pair.couplings))
    return bennett.ratio(-forwards - offset, back - offset)


def difference(pair: Ensembles, error: float, seed: int, output: Output) -> Finding:
    """ln Z of the second row of a `pair`, less that of the first."""
    pilot_seed, seed = (seeds.offspring(seed, number) for number in range(2))
    parts, updates = (
        list(validation.target_samples(pair, _PILOT_SAMPLES, pilot_seed)),
        _FIRST_UPDATES,
    )
    with output.bar("Pilot runs"):
        while (pilot := _ratio(pair, parts, updates, pilot_seed)).overlap < _ENOUGH_OVERLAP:
            if 4 * updates * pair.model.lattice.volume > _MOST_SITE_UPDATES:
                break
            updates *= 4 if pilot.overlap < _ENOUGH_OVERLAP / 4 else 2
    route = f"evolutions of {updates:,} updates each way"
    if pilot.overlap < _ENOUGH_OVERLAP / 10:
        problem = "the evolutions do not meet; put more rows between these"
        return Finding(np.nan, np.nan, route, overlap=pilot.overlap, problem=problem)
    samples = bennett.samples_for(pilot, _PILOT_SAMPLES, error)
    parts = validation.target_samples(pair, samples, seed, output)  # type: ignore[assignment]
    return Finding.of(_ratio(pair, parts, updates, seed), route, samples)
