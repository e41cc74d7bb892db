"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of each gradient's covariance.

A conditional's inputs, the neighbouring spins, are strongly correlated, which Adam cannot undo.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

_REFRESH_STEPS = 20
_FLOOR = 1e-5


class _Matrices(NamedTuple):
    """The state for one stack of matrices `(..., rows, columns)`."""

    momentum: jax.Array
    variance: jax.Array  # In the eigenbasis.
    covariances: tuple[jax.Array, jax.Array]  # Of rows, and of columns.
    bases: tuple[jax.Array, jax.Array]


def _start(parameter: jax.Array) -> _Matrices:
    zeros = jnp.zeros_like(jnp.atleast_2d(parameter))
    *stack, rows, columns = zeros.shape
    left, right = (
        jnp.broadcast_to(jnp.eye(n, dtype=zeros.dtype), (*stack, n, n)) for n in (rows, columns)
    )
    return _Matrices(zeros, zeros, (0 * left, 0 * right), (left, right))


def _eigenvectors(matrices: jax.Array) -> jax.Array:
    # One at a time: a batched `eigh` waits for XLA's CPU threads, and so deadlocks when every one
    # of them is running a device.
    flat = matrices.reshape(-1, *matrices.shape[-2:])
    return jax.lax.map(lambda matrix: jnp.linalg.eigh(matrix)[1], flat).reshape(matrices.shape)


def _refresh(state: _Matrices) -> _Matrices:
    """New eigenbases, with the variances carried over to them."""
    left, right = map(_eigenvectors, state.covariances)
    variance = (left.mT @ state.bases[0]) ** 2 @ state.variance @ (state.bases[1].mT @ right) ** 2
    return state._replace(variance=variance, bases=(left, right))


def scale_by_soap(b1: float = 0.9, b2: float = 0.99) -> optax.GradientTransformation:
    """Treats the last two axes of each parameter as a matrix, and a vector as one row."""

    def init(params: Any) -> tuple[jax.Array, list[_Matrices]]:
        return jnp.zeros((), jnp.int32), [_start(leaf) for leaf in jax.tree.leaves(params)]

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        count, matrices = state[0] + 1, state[1]
        leaves, structure = jax.tree.flatten(gradients)
        directions, updated = [], []
        for leaf, old in zip(leaves, matrices, strict=True):
            gradient, (left, right) = jnp.atleast_2d(leaf), old.bases
            momentum = b1 * old.momentum + (1 - b1) * gradient
            variance = b2 * old.variance + (1 - b2) * (left.mT @ gradient @ right) ** 2
            # The floor keeps directions with no signal, where inputs repeat, from drifting.
            floor = _FLOOR * variance.mean(axis=(-2, -1), keepdims=True) + 1e-20
            scale = jnp.sqrt((variance + floor) / (1 - b2**count))
            direction = left @ (left.mT @ momentum @ right / scale) @ right.mT / (1 - b1**count)
            directions.append(direction.reshape(leaf.shape).astype(leaf.dtype))
            covariances = (
                b2 * old.covariances[0] + gradient @ gradient.mT,
                b2 * old.covariances[1] + gradient.mT @ gradient,
            )
            updated.append(_Matrices(momentum, variance, covariances, old.bases))
        due = count % _REFRESH_STEPS == 1
        updated = jax.lax.cond(due, lambda s: [_refresh(m) for m in s], lambda s: s, updated)
        return jax.tree.unflatten(structure, directions), (count, updated)

    return optax.GradientTransformation(init, update)
