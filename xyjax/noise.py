"""Random numbers that fuse into the update that uses them.

`jax.random` on a CPU writes its bits to memory from a loop and discards half of them. This is the
same Threefry-2x32 cipher (Salmon et al., SC11), unrolled, with both words kept, and with the 13
rounds from which its authors find it Crush-resistant.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
_KEY_PARITY = np.uint32(0x1BD11BDA)

Words = tuple[jax.Array, jax.Array]


@functools.partial(jax.jit, static_argnames="rounds")  # Traced once, however often it is used.
def threefry(key: Words, counter: Words, rounds: int = 13) -> Words:
    """Enciphers pairs of 32-bit words."""
    schedule = (*key, key[0] ^ key[1] ^ _KEY_PARITY)
    left, right = counter[0] + key[0], counter[1] + key[1]
    for done in range(1, rounds + 1):
        bits = _ROTATIONS[(done - 1) % 8]
        left = left + right
        right = ((right << bits) | (right >> (32 - bits))) ^ left
        if done % 4 == 0:
            injection = done // 4
            left = left + schedule[injection % 3]
            right = right + (schedule[(injection + 1) % 3] + np.uint32(injection))
    return left, right


def uniform_pair(
    key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike, stream: int | jax.Array = 0
) -> tuple[jax.Array, jax.Array]:
    """Two independent arrays, uniform on (0, 1) and symmetric about ½.

    One key gives independent pairs for each `stream`, which is cheaper than splitting it.
    """
    data = jax.random.key_data(key)
    # A sum of one iota per axis, as XLA would not fuse through the reshape of a flat one.
    index = sum(
        jax.lax.broadcasted_iota(jnp.uint32, shape, axis) * np.uint32(math.prod(shape[axis + 1 :]))
        for axis in range(len(shape))
    )
    words = threefry((data[0], data[1]), (jnp.asarray(index), jnp.asarray(stream, jnp.uint32)))
    return to_uniform(words[0], dtype), to_uniform(words[1], dtype)


def to_uniform(words: jax.Array, dtype: DTypeLike) -> jax.Array:
    return ((words >> 9).astype(jnp.int32).astype(dtype) + 0.5) / 2**23


def to_normal(uniform: jax.Array) -> jax.Array:
    """Standard normal numbers from uniform ones."""
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform - 1)


def draws(
    key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike, first: int = 0, stride: int = 1
) -> Callable[[int], tuple[jax.Array, jax.Array]]:
    """A function from n to the `uniform_pair` of the stream `first` + n `stride`."""
    return functools.cache(lambda n: uniform_pair(key, shape, dtype, first + n * stride))
