"""A user's function, cut loose from the variables that it reads."""

import hashlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from xyjax.errors import RequestError


class Frozen:
    """`function` as it computes now, whatever later becomes of its globals and its closure.

    JAX keeps compiled programs by a function's identity. A function that reads a variable of a loop
    would so be compiled for that variable's first value alone. This holds the traced computation
    instead, in both precisions, and two are equal if they compute alike.

    Args:
        argument: The name of the argument that gave `function`, for messages.
        function: Takes arrays of the `examples`' shapes, and gives one array.
        examples: One for each argument of `function`.
    """

    def __init__(self, argument: str, function: Callable[..., Any], *examples: np.ndarray) -> None:
        self._programs = {}
        state = hashlib.sha256()
        for dtype in (np.float32, np.float64):
            shapes = [jax.ShapeDtypeStruct(example.shape, dtype) for example in examples]
            try:
                with jax.enable_x64(dtype is np.float64):
                    # A new lambda, or JAX would return an earlier trace of `function`.
                    traced = jax.make_jaxpr(lambda *given: jax.numpy.asarray(function(*given)))(
                        *shapes
                    )
            except (TypeError, ValueError, IndexError) as error:
                raise RequestError(
                    f"`{argument}` cannot be traced by JAX; write it with jax.numpy. "
                    f"{str(error).splitlines()[0]}"
                ) from error
            constants = [np.array(constant) for constant in traced.consts]
            self._programs[np.dtype(dtype)] = traced.jaxpr, constants
            state.update(str(traced.jaxpr).encode() + b"".join(c.tobytes() for c in constants))
            # While a trace lives, JAX reuses its conversions of the NumPy arrays that it read.
            del traced
        self._digest = state.digest()

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Frozen) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __call__(self, *arguments: jax.Array) -> jax.Array:
        return jax.core.eval_jaxpr(*self._programs[arguments[0].dtype], *arguments)[0]
