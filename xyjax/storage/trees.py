"""Pytrees as named arrays, and back."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from xyjax.errors import RequestError


def _name(prefix: str, path: Any) -> str:
    return "/".join([prefix, *(jax.tree_util.keystr((key,), simple=True) for key in path)])


def flatten(prefix: str, tree: Any) -> dict[str, Any]:
    """The leaves by name, wherever they are held."""
    return {_name(prefix, path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def restore(prefix: str, template: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """A tree of `template`'s structure from what `flatten` gave."""

    def stored(path: Any, _: Any) -> np.ndarray:
        if _name(prefix, path) not in arrays:
            raise RequestError(f"The stored arrays lack {_name(prefix, path)}.")
        return arrays[_name(prefix, path)]

    return jax.tree.map_with_path(stored, template)


def nest(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """As `restore`, for a tree of dicts, which needs no template."""
    tree: dict[str, Any] = {}
    for name, values in arrays.items():
        if name.startswith(f"{prefix}/"):
            *branches, leaf = name.removeprefix(f"{prefix}/").split("/")
            node = tree
            for branch in branches:
                node = node.setdefault(branch, {})
            node[leaf] = values
    return tree
