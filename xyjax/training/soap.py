"""SOAP (Vyas et al., arXiv:2409.11321): Adam in the eigenbasis of each gradient's covariance.

A conditional's inputs, the neighbouring spins, are strongly correlated, which Adam cannot undo.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from xyjax.training import shares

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


def _are_matrices(node: Any) -> bool:
    return isinstance(node, list) and any(isinstance(item, _Matrices) for item in node)


def own_state(state: Any) -> Any:
    """An optimizer's state, with this device's share of SOAP's matrices in place of them all."""
    return jax.tree.map(
        lambda node: shares.own(node) if _are_matrices(node) else node, state, is_leaf=_are_matrices
    )


def gather_state(state: Any, like: Any) -> Any:
    """The inverse of `own_state(like)`."""
    return jax.tree.map(
        lambda node, old: shares.gather(node, old) if _are_matrices(node) else node,
        state,
        like,
        is_leaf=_are_matrices,
    )


def scale_by_soap(
    b1: float = 0.9, b2: float = 0.99, shared: bool = False
) -> optax.GradientTransformation:
    """Treats the last two axes of each parameter as a matrix, and a vector as one row.

    Args:
        b1: The decay of the momentum.
        b2: The decay of the variances and covariances.
        shared: Whether the training loop's devices share the work. `update` then takes and gives
            the state of `own_state`.
    """

    def init(params: Any) -> tuple[jax.Array, list[_Matrices]]:
        return jnp.zeros((), jnp.int32), [_start(leaf) for leaf in jax.tree.leaves(params)]

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        count, matrices = state[0] + 1, state[1]
        leaves, structure = jax.tree.flatten(gradients)
        stacks = [jnp.atleast_2d(leaf) for leaf in leaves]
        directions, updated = [], []
        for gradient, old in zip(shares.own(stacks) if shared else stacks, matrices, strict=True):
            left, right = old.bases
            momentum = b1 * old.momentum + (1 - b1) * gradient
            variance = b2 * old.variance + (1 - b2) * (left.mT @ gradient @ right) ** 2
            # The floor keeps directions with no signal, where inputs repeat, from drifting.
            floor = _FLOOR * variance.mean(axis=(-2, -1), keepdims=True) + 1e-20
            scale = jnp.sqrt((variance + floor) / (1 - b2**count))
            direction = left @ (left.mT @ momentum @ right / scale) @ right.mT / (1 - b1**count)
            directions.append(direction.astype(gradient.dtype))
            covariances = (
                b2 * old.covariances[0] + gradient @ gradient.mT,
                b2 * old.covariances[1] + gradient.mT @ gradient,
            )
            updated.append(_Matrices(momentum, variance, covariances, old.bases))
        due = count % _REFRESH_STEPS == 1
        updated = jax.lax.cond(due, lambda s: [_refresh(m) for m in s], lambda s: s, updated)
        directions = shares.gather(directions, stacks) if shared else directions
        directions = [d.reshape(leaf.shape) for d, leaf in zip(directions, leaves, strict=True)]
        return jax.tree.unflatten(structure, directions), (count, updated)

    return optax.GradientTransformation(init, update)
