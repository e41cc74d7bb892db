"""The error that means a mistake in a request, as against a fault in xyjax."""

import keyword
import numbers
from typing import Any


class RequestError(ValueError):
    """A request that cannot be met, or a file that cannot be read.

    The message names arguments in backticks, and the command line shows those as flags.

    Args:
        message: The cause, and what to do about it.
        command: A command line that would help, which only the command line shows.
    """

    def __init__(self, message: str, command: str = "") -> None:
        super().__init__(message)
        self.command = command


def whole(argument: str, value: Any, low: int, high: int) -> int:
    """`value` as an int, if it is a whole number from `low` to `high`."""
    if not (isinstance(value, numbers.Real) and low <= value <= high and value == int(value)):  # type: ignore[operator, call-overload]
        raise RequestError(
            f"`{argument}` must be a whole number from {low:,} to {high:,}, not {value}."
        )
    return int(value)  # type: ignore[call-overload]


def check_name(argument: str, name: Any) -> str:
    """A name of a user's, which will be a field of a named tuple and a column of a table."""
    is_word = isinstance(name, str) and name.isascii() and name.isidentifier()
    if not is_word or keyword.iskeyword(name) or name.startswith("_"):
        raise RequestError(f"`{argument}`: {name!r} is not a name of letters, digits and _.")
    return name
