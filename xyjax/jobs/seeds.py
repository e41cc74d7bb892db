"""From a job's seed to the key of each of its blocks."""

import jax
import numpy as np

from xyjax.errors import whole

# Each use of the seed has a stream of its own. Stored runs depend on this order.
_PURPOSES = (
    *("chains", "flow", "anneal", "pilot", "init", "training", "feed", "validation"),
    *("cooling", "back"),
)


def check_seed(seed: int) -> int:
    return whole("seed", seed, 0, 2**32 - 1)


def offspring(seed: int, *numbers: int) -> int:
    """A seed for one of the smaller jobs that make up a job."""
    return int(np.random.SeedSequence(seed, spawn_key=numbers).generate_state(1)[0])


def key_data(seed: int, purpose: str) -> np.ndarray:
    """The words of a key. They are made on the host, as every process needs the same."""
    return np.array([_PURPOSES.index(purpose), seed], np.uint32)


def block_key(data: jax.Array, *numbers: jax.Array) -> jax.Array:
    key = jax.random.wrap_key_data(data, impl="threefry2x32")
    for number in numbers:
        key = jax.random.fold_in(key, number)
    return key
