"""Users' functions, cut loose from the variables that they read."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle, devices
from xyjax.digests import array_digest, text_digest
from xyjax.errors import RequestError

_SERIES = {
    "cos": jax.jit(lambda angle: circle.cos_sin(angle)[0]),
    "sin": jax.jit(lambda angle: circle.cos_sin(angle)[1]),
}


class Frozen:
    """`function` as it computes now, whatever later becomes of its globals and its closure.

    JAX keeps compiled programs by a function's identity. A function that reads a variable of a loop
    would so be compiled for that variable's first value alone. This holds the traced computation
    instead, in both precisions, and two are equal if they compute alike.

    Args:
        argument: The name of the argument that gave `function`, for messages.
        function: Takes real arrays, and gives a pytree of arrays.
        shapes: Of each of its arguments.

    Attributes:
        result: The pytree that it gives, of shapes and dtypes.
        digest: Tells this computation from any other, under one version of JAX.
    """

    def __init__(
        self, argument: str, function: Callable[..., Any], *shapes: tuple[int, ...]
    ) -> None:
        devices.use_all_cores()  # The function may start JAX, after which it is too late.
        self._programs = {}
        for dtype in (np.dtype(np.float64), np.dtype(np.float32)):
            with jax.enable_x64(dtype == np.float64):
                examples = (jax.ShapeDtypeStruct(shape, dtype) for shape in shapes)
                traced, self.result = trace(argument, function, *examples)
                constants = [np.array(constant) for constant in traced.consts]
                self._programs[dtype] = _with_series(traced.jaxpr), constants
            if dtype == np.float64:
                self.digest = program_digest(traced)
            # While a trace lives, JAX reuses its conversions of the NumPy arrays that it read.
            del traced

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Frozen) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __call__(self, *arguments: jax.Array) -> Any:
        leaves = jax.core.eval_jaxpr(*self._programs[arguments[0].dtype], *arguments)
        return jax.tree.unflatten(jax.tree.structure(self.result), leaves)


def trace(argument: str, function: Callable[..., Any], *examples: Any) -> tuple[Any, Any]:
    """The computation of a user's function, and the shapes that it gives."""
    try:
        # A new lambda, or JAX would return an earlier trace of `function`.
        return jax.make_jaxpr(
            lambda *given: jax.tree.map(jnp.asarray, function(*given)), return_shape=True
        )(*examples)
    except (TypeError, ValueError, IndexError) as error:
        cause = str(error).partition("\n")[0]
        raise RequestError(
            f"`{argument}` fails when JAX traces it; it must be written with jax.numpy. {cause}"
        ) from error


def program_digest(traced: Any) -> str:
    """Tells a traced computation from others, by its operations and all its constants."""
    parts = [re.sub(r"0x[0-9a-f]+", "", str(traced))]
    for constant in _constants(traced):
        is_key = jnp.issubdtype(jnp.result_type(constant), jax.dtypes.prng_key)
        parts.append(
            array_digest(np.asarray(jax.random.key_data(constant) if is_key else constant))
        )
    return text_digest(" ".join(parts))


def _constants(program: Any) -> Iterator[Any]:
    """The text of a program leaves out its arrays, and those of the programs that it calls."""
    yield from getattr(program, "consts", ())
    for equation in getattr(program, "eqns", ()):
        yield from (operand.val for operand in equation.invars if hasattr(operand, "val"))
        for inner in jax.tree.leaves(list(equation.params.values())):
            yield from _constants(inner)


def _with_series(jaxpr: Any) -> Any:
    """One library cosine stops a CPU kernel from vectorizing, so this puts in `circle`'s series."""

    def replaced(equation: Any) -> Any:
        if equation.primitive.name not in _SERIES or equation.invars[0].aval.dtype != np.float32:
            return equation
        angle = jax.ShapeDtypeStruct(equation.invars[0].aval.shape, np.float32)
        (call,) = jax.make_jaxpr(_SERIES[equation.primitive.name])(angle).eqns
        return equation.replace(primitive=call.primitive, params=call.params)

    return jaxpr.replace(eqns=[replaced(equation) for equation in jaxpr.eqns])
