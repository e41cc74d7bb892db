"""A list of bonds, as rows `i j J` or `i j J A`, from a text file or an array."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from xyjax.errors import RequestError
from xyjax.lattice.lattice import MAX_SITES


def _lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Where each row is, and its cells. Comments and a heading are left out."""
    try:
        text = path.expanduser().read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise RequestError(f"`bonds`={path} cannot be read as UTF-8 text: {error}") from None
    is_first = True
    for number, line in enumerate(text.splitlines(), 1):
        if line := line.partition("#")[0].strip().rstrip(",;"):
            cells = re.split(r"\s*[,;]\s*|\s+", line.replace("−", "-"))
            if re.search(r"\d\s+[-+]?\d|;", line) and "," in line:
                cells = [line]  # Among other separators, a comma may be a decimal point.
            if not (is_first and all(re.match(r"\W?[^\W\d]", cell) for cell in cells)):
                yield f"line {number} of {path}", cells
            is_first = False


def read_bonds(bonds: Any) -> list[list[float]]:
    """Checked rows of four numbers."""
    is_file = isinstance(bonds, str | os.PathLike)
    given = _lines(Path(bonds)) if is_file else ((f"row {n}", row) for n, row in enumerate(bonds))
    rows, seen = [], dict[frozenset, str]()
    for where, cells in given:
        try:
            i, j, strength, phase = map(float, [*cells, 0] if len(cells) == 3 else cells)
        except (TypeError, ValueError):
            raise RequestError(
                f"`bonds`: {where} is not i j J or i j J A, in numbers with a decimal point."
            ) from None
        pair = frozenset((i, j))
        for is_wrong, cause in (
            (not np.isfinite(strength + phase), "has a J or an A that is not finite"),
            (
                not all(site.is_integer() and 0 <= site < MAX_SITES for site in pair),
                f"has a site that is not a whole number from 0 to {MAX_SITES - 1:,}",
            ),
            (i == j, "joins a site to itself"),
            (pair in seen, f"repeats the bond of {seen.get(pair)}: list each once, one way"),
        ):
            if is_wrong:
                raise RequestError(f"`bonds`: {where} {cause}.")
        seen[pair] = where
        rows.append([int(i), int(j), strength, phase])
    if not rows:
        raise RequestError("`bonds` holds no bond.")
    sites = {site for pair in seen for site in pair}
    if len(sites) <= max(sites):
        lonely = min(set(range(len(sites) + 1)) - sites)
        raise RequestError(
            f"`bonds` leave out site {lonely}. Sites count from 0; give a lone one a bond of J = 0."
        )
    return rows
