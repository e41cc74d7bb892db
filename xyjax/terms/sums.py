"""Reading a field along a group of placements, and summing over the lattice."""

import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.lattice import Group, take_rows
from xyjax.spaces import Components


def fenced(values: jax.Array) -> jax.Array:
    # The select changes nothing. It keeps the summand in XLA's own loop, gathers included, and
    # out of the CPU reduction library, which evaluates it several times more slowly.
    return jnp.where(values == -np.inf, -np.inf, values)


def site_sum(values: jax.Array) -> jax.Array:
    """`(sites, 1, batch)` to `(batch,)`."""
    return fenced(values).sum(axis=(0, 1))


def total(densities: Iterable[jax.Array]) -> jax.Array:
    """The sum `(batch,)` of arrays `(count, 1, batch)`, in one pass for each count."""
    by_count: dict[int, list[jax.Array]] = {}
    for density in densities:
        by_count.setdefault(len(density), []).append(density)
    sums = (site_sum(functools.reduce(jnp.add, alike)) for alike in by_count.values())
    return functools.reduce(jnp.add, sums)


def read(group: Group, components: Components) -> list[Components]:
    """The components at each site of the group's pattern, `(placements, 1, batch)`."""
    first = int(group.starts_everywhere)
    # Hidden tables keep each caller's gathers apart, to be fused rather than stored and shared.
    tables = jax.lax.optimization_barrier(list(group.sites[first:]))
    return [components] * first + [tuple(take_rows(c, t) for c in components) for t in tables]


def where_present(present: np.ndarray | jax.Array | None, values: jax.Array) -> jax.Array:
    """`values` `(count, 1, batch)`, with zeros where `present` `(count,)` is false."""
    return values if present is None else jnp.where(present[:, None, None], values, 0)
