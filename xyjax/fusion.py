"""Steering XLA's fusion."""

from typing import TypeVar

import jax
import jax.numpy as jnp

Tree = TypeVar("Tree")


def once(tree: Tree) -> Tree:
    """The same floating-point arrays, computed once however many consumers read them.

    XLA copies a chain of cheap operations into each of its consumers, random bits and all, and on
    a CPU it drops `optimization_barrier` before it fuses. It never copies a division, so this
    divides by a one that the barrier hides from the simplifier. A scalar one would not do: with it
    the sweeps are half as slow again.
    """
    return jax.tree.map(lambda x: x / jax.lax.optimization_barrier(jnp.ones_like(x)), tree)
