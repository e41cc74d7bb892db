"""Short texts that tell data from other data."""

import hashlib

import numpy as np


def array_digest(*arrays: np.ndarray) -> str:
    state = hashlib.sha256()
    for array in arrays:
        state.update(np.ascontiguousarray(array).data)
    return state.hexdigest()[:16]


def text_digest(text: str) -> str:
    return array_digest(np.frombuffer(text.encode(), np.uint8))
