"""Writes api.md from the docstrings of the public names: `python -m docs.api`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xyjax

_HEAD = """# API reference

These names are public, and everything else may change. `python -m docs.api` writes this page
from their docstrings. [Extending xyjax](extending.md) shows how they fit together.
"""


def public_items() -> Iterator[tuple[str, Any]]:
    """Each public function and class once, under its shortest name."""
    root: Any = xyjax
    members = [getattr(root, name) for name in root.__all__]
    packages = [root, *(member for member in members if inspect.ismodule(member))]
    seen = set()
    for package in packages:
        for name in sorted(package.__all__, key=str.lower):
            item = getattr(package, name)
            is_ours = getattr(item, "__module__", "").startswith("xyjax") and callable(item)
            # The classes of couplings are made on demand, and have no docstring of their own.
            if is_ours and getattr(item, "__name__", "") == name and item not in seen:
                seen.add(item)
                yield f"{package.__name__}.{name}", item


def arguments(item: Any) -> list[str]:
    """In the order of a docstring, where a keyword-only argument comes last."""
    return list(inspect.signature(item).parameters)


def parse(item: Any) -> tuple[str, list[tuple[str, str]]]:
    """The docstring's prose, and each argument with its explanation."""
    prose, _, rest = (inspect.getdoc(item) or "").partition("\n\nArgs:\n")
    entries = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", rest.split("\n\n")[0], re.MULTILINE)
    return prose, [(name, " ".join(text.split())) for name, text in entries]


def _members(kind: type) -> Iterator[str]:
    for name, member in vars(kind).items():
        function = getattr(member, "fget", None) or getattr(member, "func", None)
        call = member.__func__ if isinstance(member, classmethod) else member
        if name.startswith("_") or not (function or inspect.isfunction(call)):
            continue
        if text := (function or call).__doc__:
            signature = "" if function else f"({', '.join(arguments(call)[1:])})"
            yield f"- `.{name}{signature}`: {' '.join(text.split())}"


def render() -> str:
    parts, package = [_HEAD], ""
    for name, item in public_items():
        if package != (package := name.rpartition(".")[0]):
            parts.append(f"## {package}\n")
        prose, explained = parse(item)
        parts.append(f"### {name.rpartition('.')[2]}\n\n{prose}\n")
        lines = [f"- `{argument}`: {text}" for argument, text in explained]
        lines += _members(item) if inspect.isclass(item) else ()
        parts += ["\n".join(lines) + "\n"] * bool(lines)
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render(), encoding="utf-8")
