"""Sharing out matrices among devices, inside a program that runs on each of them.

An *item* is a pytree of arrays `(..., rows, columns)` with the same leading axes. Items whose first
arrays end in the same shape are stacked, and each device takes an equal part of every stack.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from xyjax.devices import AXIS


def _groups(items: Sequence[Any]) -> list[list[int]]:
    shapes = [jax.tree.leaves(item)[0].shape[-2:] for item in items]
    return [[i for i, other in enumerate(shapes) if other == shape] for shape in sorted({*shapes})]


def own(items: Sequence[Any]) -> list[Any]:
    """This device's part of each stack, padded with zeros."""

    def part(*arrays: jax.Array) -> jax.Array:
        stack = jnp.concatenate([array.reshape(-1, *array.shape[-2:]) for array in arrays])
        devices = jax.lax.axis_size(AXIS)
        stack = jnp.pad(stack, ((0, -len(stack) % devices), (0, 0), (0, 0)))
        return stack.reshape(devices, -1, *stack.shape[1:])[jax.lax.axis_index(AXIS)]

    return [jax.tree.map(part, *(items[i] for i in group)) for group in _groups(items)]


def _cut(start: int, parts: jax.Array, like: jax.Array) -> jax.Array:
    """The matrices from `start` on, out of `(devices, share, rows, columns)`."""
    return jax.lax.collapse(parts, 0, 2)[start:].ravel()[: like.size].reshape(like.shape)


def gather(parts: Sequence[Any], like: Sequence[Any]) -> list[Any]:
    """The inverse of `own(like)`, in one exchange."""
    flat, unflatten = ravel_pytree(parts)
    stacks = jax.vmap(unflatten)(jax.lax.all_gather(flat, AXIS))
    items = list(like)
    for group, stack in zip(_groups(like), stacks, strict=True):
        counts = [math.prod(jax.tree.leaves(like[i])[0].shape[:-2]) for i in group]
        for i, start in zip(group, np.cumsum([0, *counts[:-1]]), strict=True):
            items[i] = jax.tree.map(functools.partial(_cut, start), stack, like[i])
    return items
