"""The best ordered state among those with one value on each of two sublattices."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.lattice import Lattice
from xyjax.spaces import Space
from xyjax.terms import Term

Terms = Sequence[tuple[str, Term]]


def _candidates(lattice: Lattice, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Values `(2, candidates, *shape)`, and each site's choice between the two."""
    count = len(space.landmarks)
    if lattice.sublattices.max() == 1:
        return space.landmarks[np.indices((count, count)).reshape(2, -1)], lattice.sublattices
    return space.landmarks[np.tile(np.arange(count), (2, 1))], 0 * lattice.sublattices


def _energies(lattice: Lattice, space: Space, term: Term, dtype: Any) -> jax.Array:
    """The term per site in each candidate, `(candidates,)`."""
    values, sides = _candidates(lattice, space)
    pair = [space.encode(jnp.asarray(side, dtype)) for side in values]
    found = jnp.zeros(values.shape[1], dtype)
    for group in term.groups(lattice):
        bits = 2 ** np.arange(len(group.sites))
        kinds = np.bincount(bits @ sides[group.sites], group.present) / lattice.volume
        for kind in np.flatnonzero(kinds):
            sites = (pair[int(kind & bit > 0)] for bit in bits)
            found += float(kinds[kind]) * term.energy(space, *sites)
    return found


def least_energy(lattice: Lattice, space: Space, terms: Terms) -> float:
    """Per site and in float64, for terms that share one coupling."""
    with jax.ensure_compile_time_eval(), jax.enable_x64():
        program = jax.jit(lambda: sum(_energies(lattice, space, t, np.float64) for _, t in terms))
        return float(np.min(np.asarray(program())))


def best(lattice: Lattice, space: Space, terms: Terms, couplings: Any) -> jax.Array:
    """Values `(sites, batch, *shape)`."""
    values, sides = _candidates(lattice, space)
    dtype = jnp.asarray(couplings[0]).dtype
    actions = sum(
        _energies(lattice, space, term, dtype)[:, None] * getattr(couplings, name)
        for name, term in terms
    )
    return jnp.asarray(values, dtype)[:, jnp.argmin(jnp.asarray(actions), axis=0)][sides]
