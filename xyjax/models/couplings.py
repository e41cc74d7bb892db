"""Couplings: the coefficients in which an action is linear."""

import collections
import functools
from typing import Any

# A named tuple with one coefficient for each of a model's names, each a scalar or `(batch,)`.
Couplings = Any


@functools.cache
def couplings_type(*names: str) -> Any:
    """The named tuple of some couplings. There is one for each list, so that pytrees match.

    Args:
        names: Of its fields.
    """
    make: Any = collections.namedtuple
    # A subclass has attributes, which `Model.with_tables` uses.
    kind: Any = type("Couplings", (make("Couplings", names),), {})
    kind.__reduce__ = lambda self: (_unpickled, (names, tuple(self)))
    return kind


def _unpickled(names: tuple[str, ...], values: tuple[Any, ...]) -> Couplings:
    return couplings_type(*names)(*values)
