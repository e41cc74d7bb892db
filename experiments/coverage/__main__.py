"""Audits the error bars of every method and observable against exact values.

`python -m experiments.coverage` exits with 1 if, for some method and observable, over 1% of the
trusted cells lie beyond three errors, or if over 2% of a request like the manual's are refused.
"""

import math
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import xyjax
from experiments.coverage import audit, cases
from xyjax import storage

_SECTIONS = flags.DEFINE_list("sections", list(cases.SECTIONS), "Which methods.")
_MATCH = flags.DEFINE_string("match", "", "Only the cases with this in their name.")
_SEEDS = flags.DEFINE_integer("seeds", 100, "For each case.")
_OUT = flags.DEFINE_string("out", "runs/coverage", "The folder for one CSV file per section.")
_MOST_REFUSED = 0.02


def _audit_section(name: str) -> tuple[list[dict[str, Any]], bool]:
    """A line for each case and observable, and whether all is well."""
    lines, cells, misses, sound = [], Counter[str](), Counter[str](), True
    for case in (case for case in cases.SECTIONS[name]() if _MATCH.value in case.name):
        started, seeds = time.monotonic(), math.ceil(_SEEDS.value * case.share_of_seeds)
        found = audit.audit(case, range(seeds))
        beyond = Counter({k: int((np.abs(v) > 3).sum()) for k, v in found.pulls.items()})
        counts = Counter({observable: len(pulls) for observable, pulls in found.pulls.items()})
        for observable, pulls in (found.pulls or {"": np.zeros(0)}).items():
            lines.append(
                {"case": case.name, "seeds": seeds, "refused": round(found.refused, 4)}
                | {
                    "observable": observable,
                    "cells": len(pulls),
                    "beyond_three": beyond[observable],
                }
                | {"within_one": int((np.abs(pulls) < 1).sum())}
            )
        cells, misses = cells + counts, misses + beyond
        sound &= not (case.in_manual and found.refused > _MOST_REFUSED)
        print(
            f"{case.method}, {case.name}: {found.refused:.1%} refused; {beyond.total()} of "
            f"{counts.total()} beyond three errors {dict((+beyond).most_common(3))}; "
            f"{time.monotonic() - started:.0f} s",
            flush=True,
        )
    shares = {observable: misses[observable] / count for observable, count in cells.items()}
    print(f"{name}:", ", ".join(f"{k} {share:.2%}" for k, share in shares.items()), end="\n\n")
    return lines, sound and max(shares.values(), default=0) <= audit.MOST_BEYOND_THREE


def main(_: list[str]) -> int:
    xyjax.prepare()
    folder, verdicts = Path(_OUT.value), []
    folder.mkdir(parents=True, exist_ok=True)
    for name in _SECTIONS.value:
        lines, sound = _audit_section(name)
        verdicts.append(sound)
        if lines:
            storage.write_table(
                folder / f"{name}.csv", {k: [v[k] for v in lines] for k in lines[0]}
            )
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    app.run(main)
