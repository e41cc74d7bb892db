"""The circular rational-quadratic spline: a smooth bijection of the circle, one per angle.

`raw` has shape `(3 * bins, *angles.shape)` and holds the unconstrained widths of the bins, their
heights, and the slopes at their left knots. The last bin ends on the first one's slope, which makes
the density continuous across ±π. Zeros give the identity.
"""

import functools
import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp

from xyjax.circle import wrap
from xyjax.errors import RequestError
from xyjax.fusion import once

# Slopes, and widths and heights before they are normalized, stay within this factor of 1. A bin can
# still shrink about 50-fold, but never so much that float32 loses the way back.
LIMIT = 4.0
_REACH = (LIMIT - 1) / (LIMIT + 1)


class _Extent(NamedTuple):
    """Where a bin lies along one axis, in units in which the whole circle measures `total`."""

    start: jax.Array
    size: jax.Array
    total: jax.Array

    def fraction_at(self, turns: jax.Array) -> jax.Array:
        return (turns * self.total - self.start) / self.size

    def angle_at(self, fraction: jax.Array) -> jax.Array:
        return wrap(math.tau * ((self.start + fraction * self.size) / self.total - 0.5))


class _Bin(NamedTuple):
    """The piece of the spline that each angle falls in."""

    x: _Extent
    y: _Extent
    left_slope: jax.Array
    right_slope: jax.Array


def forward_and_log_det(angles: jax.Array, raw: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The images of any `angles`, in [−π, π), and the log-derivative at each.

    Args:
        angles: Of any shape.
        raw: The splines' parameters, `(3 * bins, *angles.shape)`.
    """
    turns = _turns(angles)
    piece = _find_bin(_by_kind(raw, angles), turns, False)
    _, left, right = slopes = _slopes(piece)
    across = piece.x.fraction_at(turns)
    up = across * (across + left * (1 - across)) / _denominator(across, left, right)
    return piece.y.angle_at(up), _log_derivative(across, *slopes)


def inverse_and_log_det(angles: jax.Array, raw: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The preimages of any `angles`, in [−π, π), and the inverse's log-derivative at each."""
    turns = _turns(angles)
    piece = _find_bin(_by_kind(raw, angles), turns, True)
    _, left, right = slopes = _slopes(piece)
    up = piece.y.fraction_at(turns)
    # The odds r = across / (1 - across) solve (1 - up) r² + linear r - up = 0. Of the two ways to
    # write the root, take the one in which nothing cancels.
    linear = left * (1 - up) - right * up
    root = (jnp.abs(linear) + jnp.sqrt(linear**2 + 4 * up * (1 - up))) / 2
    lower_half = linear >= 0
    across = jnp.where(lower_half, up, root) / (root + jnp.where(lower_half, up, 1 - up))
    return piece.x.angle_at(across), -_log_derivative(across, *slopes)


def _turns(angles: jax.Array) -> jax.Array:
    return (wrap(angles) + math.pi) / math.tau


def _by_kind(raw: jax.Array, angles: jax.Array) -> jax.Array:
    """`raw` as `(3, bins, *angles.shape)`, in the dtype of the angles."""
    if raw.shape[1:] != angles.shape or raw.ndim == 0 or len(raw) == 0 or len(raw) % 3:
        raise RequestError(f"Spline parameters {raw.shape} must be (3 * bins, *{angles.shape}).")
    return jnp.asarray(raw, jnp.result_type(angles)).reshape(3, len(raw) // 3, *angles.shape)


def _slopes(piece: _Bin) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A bin's mean slope, and the slopes at its two ends relative to that."""
    mean = (piece.y.size * piece.x.total) / (piece.x.size * piece.y.total)
    return mean, piece.left_slope / mean, piece.right_slope / mean


def _denominator(across: jax.Array, left: jax.Array, right: jax.Array) -> jax.Array:
    return 1 + (left + right - 2) * across * (1 - across)


def _log_derivative(
    across: jax.Array, mean: jax.Array, left: jax.Array, right: jax.Array
) -> jax.Array:
    rest = 1 - across
    numerator = right * across**2 + 2 * across * rest + left * rest**2
    return jnp.log(mean * numerator / _denominator(across, left, right) ** 2)


def _hypotenuse(raw: jax.Array) -> jax.Array:
    return jnp.sqrt(raw**2 + (2 * _REACH) ** 2)


def _positive(raw: jax.Array) -> jax.Array:
    """Like exp(raw) near zero, but levelling off at `LIMIT` and `1 / LIMIT`."""
    hypotenuse = _hypotenuse(raw)
    return (hypotenuse + _REACH * raw) / (hypotenuse - _REACH * raw)


def _select_bin(raw: jax.Array, turns: jax.Array, inverse: bool) -> tuple[_Bin, jax.Array]:
    """The bin that holds each of `turns`, along y if `inverse` and else along x, and its index."""
    widths, heights, slopes = (list(kind) for kind in _positive(raw))
    *knots, total = itertools.accumulate(heights if inverse else widths)
    index = sum(((turns * total >= knot).astype(raw.dtype) for knot in knots), 0 * turns)
    # Decide once: recomputed for each use, an angle on a knot could round into two different bins.
    index = once(index)

    def pick(options: list[jax.Array]) -> jax.Array:
        chosen = options[0]
        for number, option in enumerate(options[1:], start=1):
            chosen = jnp.where(index == number, option, chosen)
        return chosen

    def extent(sizes: list[jax.Array]) -> _Extent:
        *starts, total = jnp.zeros_like(turns), *itertools.accumulate(sizes)
        return _Extent(pick(starts), pick(sizes), total)

    piece = _Bin(extent(widths), extent(heights), pick(slopes), pick(slopes[1:] + slopes[:1]))
    return piece, index


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _find_bin(raw: jax.Array, turns: jax.Array, inverse: bool) -> _Bin:
    """`_select_bin`, with a gradient in one pass over `raw` in place of one per bin."""
    return _select_bin(raw, turns, inverse)[0]


def _find_bin_forward(
    raw: jax.Array, turns: jax.Array, inverse: bool
) -> tuple[_Bin, tuple[jax.Array, jax.Array]]:
    piece, index = _select_bin(raw, turns, inverse)
    return piece, (raw, index)


def _find_bin_backward(
    inverse: bool, saved: tuple[jax.Array, jax.Array], gradient: _Bin
) -> tuple[jax.Array, None]:
    raw, index = saved
    gradient = once(gradient)
    number = jax.lax.broadcasted_iota(raw.dtype, raw.shape[1:], 0)

    def by_size(extent: _Extent) -> jax.Array:
        inside = jnp.where(number == index, extent.size, 0)
        return extent.total + jnp.where(number < index, extent.start, inside)

    following = jnp.where(index == len(number) - 1, 0, index + 1)
    by_slope = jnp.where(number == index, gradient.left_slope, 0)
    by_slope += jnp.where(number == following, gradient.right_slope, 0)
    # Selects, because XLA does not vectorize a loop that has a concatenation fused into it.
    kind = jax.lax.broadcasted_iota(int, raw.shape, 0)
    by_positive = jnp.where(
        kind == 0, by_size(gradient.x), jnp.where(kind == 1, by_size(gradient.y), by_slope)
    )
    # Ending on a division makes XLA store the result, not recompute it for each of its readers.
    hypotenuse = _hypotenuse(raw)
    return (2 * _REACH) ** 3 * by_positive / (hypotenuse * (hypotenuse - _REACH * raw) ** 2), None


_find_bin.defvjp(_find_bin_forward, _find_bin_backward)
