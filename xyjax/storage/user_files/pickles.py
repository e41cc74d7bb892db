"""Loads pickles so that only arrays, numbers and plain containers can be built.

NumPy's own constructors are never exposed: given an object dtype and a buffer, they would turn
a file's bytes into pointers. The stand-ins here rebuild numeric arrays with `np.frombuffer`.
"""

import math
import pickle
from collections.abc import Callable
from typing import IO, Any

import numpy as np


class _Dtype:
    def __init__(self, code: str, *_flags: bool) -> None:
        self.code = code
        self.byte_order: Any = "="

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = state[1]


class _Array:
    """Pickle creates an array empty and fills it later, so its value needs a holder."""

    value: Any = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, content = state[-4:]
        if isinstance(content, list):
            self.value = _nest(content, shape)
        else:
            self.value = _from_buffer(content, dtype, shape, "F" if is_fortran else "C")


def _nest(items: list[Any], shape: tuple[int, ...]) -> Any:
    """An object array's items, which are pickled in C order, as nested lists."""
    if math.prod(shape) != len(items):
        raise ValueError("an object array has the wrong number of items")
    return np.fromiter(items, object, len(items)).reshape(shape).tolist() if items else []


def _from_buffer(
    content: Any, dtype: _Dtype, shape: tuple[int, ...], order: Any, axis_order: Any = None
) -> np.ndarray | None:
    """The array, or None if it is not numeric, as the labels beside the data may be."""
    if dtype.code[0] not in "biufc":
        return None
    if isinstance(content, str):  # Python 2 pickled bytes as str.
        content = content.encode("latin1")
    values = np.frombuffer(content, np.dtype(dtype.code).newbyteorder(dtype.byte_order))
    if axis_order is not None:
        return values.reshape(shape).transpose(axis_order)
    return values.reshape(shape, order=order)


def _scalar(dtype: _Dtype, content: Any) -> Any:
    array = _from_buffer(content, dtype, (), "C")
    return None if array is None else array.item()


_STAND_INS: dict[str, Callable[..., Any]] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": lambda: None,  # Only ever an argument of _reconstruct.
    "numpy._core.multiarray._reconstruct": lambda *_placeholders: _Array(),
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": dict,
    # Older protocols have no opcodes for these.
    "_codecs.encode": lambda text, _encoding: text.encode("latin1"),
    "builtins.bytes": lambda: b"",
    "builtins.set": set,
    "builtins.frozenset": frozenset,
}


class _RefusedName(ValueError):
    pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Callable[..., Any]:
        named = f"{module}.{name}"
        current = named.replace("numpy.core.", "numpy._core.").replace("__builtin__", "builtins")
        if current not in _STAND_INS:
            raise _RefusedName(
                f"the pickle names {named}, which was not run; only NumPy arrays, numbers and "
                "plain containers are loaded"
            )
        # A fresh function, because a pickle can set attributes on whatever it is handed.
        return lambda *arguments: _STAND_INS[current](*arguments)


def load_pickle(stream: IO[bytes]) -> Any:
    """The pickled object. Pass whatever it contains through `unwrap` before use."""
    try:
        loaded = _Unpickler(stream, encoding="latin1").load()
    except _RefusedName:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(f"the pickle is truncated or corrupt ({error!r})") from error
    if stream.read(64).strip():
        raise ValueError("more data follows the first pickle; dump one list of all the samples")
    return unwrap(loaded)


def unwrap(item: Any) -> Any:
    """An array for a numeric array, nested lists for an object array, else the item itself."""
    return item.value if isinstance(item, _Array) else item
