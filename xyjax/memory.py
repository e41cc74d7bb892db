"""Refusing work that cannot fit in the host's memory, before it starts."""

import psutil

from xyjax.errors import RequestError


def require_memory(needed_bytes: float, request: str) -> None:
    """`request` is the subject of the message, and names the flags to change."""
    available = psutil.virtual_memory().available
    if needed_bytes > available:
        raise RequestError(
            f"{request} needs about {needed_bytes / 2**30:.3g} GiB of memory, "
            f"and {available / 2**30:.3g} GiB is available."
        )
