"""Steering XLA's fusion."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

Tree = TypeVar("Tree")


def once(tree: Tree) -> Tree:
    """The same floating-point arrays, computed once however many consumers read them.

    XLA copies a chain of cheap operations into each of its consumers, random bits and all, and on
    a CPU it drops `optimization_barrier` before it fuses. It never copies a division, so this
    divides by a one that the barrier hides from the simplifier. A scalar one would not do: with it
    small lattices take about 1.5 times as long to sweep.
    """
    return jax.tree.map(lambda x: x / jax.lax.optimization_barrier(jnp.ones_like(x)), tree)


def apart(function: Callable[[Any], Tree], operand: Any) -> Tree:
    """`function(operand)`, which a CPU fuses with nothing before it and nothing after.

    A concatenation stops the loop that it is fused into from vectorizing. No fusion crosses a
    conditional, so this takes one, whose two branches are the same.
    """

    def branch(operand: Any) -> Tree:
        return jax.lax.cond(jax.lax.optimization_barrier(True), function, function, operand)

    return jax.lax.platform_dependent(operand, cpu=branch, default=function)
