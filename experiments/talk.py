"""The studies of Cellini's Lattice 2022 talk on stochastic flows: `python -m experiments.talk`."""

import itertools
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import app, flags
from matplotlib.axes import Axes

import xyjax
from xyjax import storage
from xyjax.report import figures
from xyjax.storage import Table

_STEPS = flags.DEFINE_integer("steps", 300, "Of each training, at batch 64.")
_SAMPLES = flags.DEFINE_integer("samples", 20_000, "For each ESS.")
_QUICK = flags.DEFINE_bool("quick", False, "Only the smallest samplers.")
_WORK = flags.DEFINE_string("work", "runs/talk", "For the trainings, which resume.")
_OUT = flags.DEFINE_string("out", "experiments/results/talk", "For the results.")


class Case(NamedTuple):
    blocks: int  # n_ab, or -1 for the spectral flow
    updates: int  # n_sb
    length: int = 16  # The lattice is length x 8.
    kappa: float = 0.2
    lam: float = 0.022

    def folder(self, work: Path) -> Path:
        return work / "_".join(map(str, self))


_COUPLINGS = ((0.1, 0.022), (0.2, 0.022), (0.24, 0.022), (0.2, 0.1))
_DEPTHS = [Case(a, s) for a in (0, 6, 12) for s in (0, 3, 6, 12, 24, 48) if a or s]
CASES = list(
    dict.fromkeys(
        [
            *_DEPTHS,
            Case(0, 100),
            *(Case(6, s, length) for length in (32, 64) for s in (0, 3, 6, 12, 24)),
            *(Case(a, s, n) for a, s in ((0, 24), (12, 12), (-1, 0)) for n in (16, 32, 64)),
            *(
                Case(a, s, 16, *c)
                for a, s in ((0, 12), (6, 0), (6, 6), (-1, 0))
                for c in _COUPLINGS
            ),
        ]
    )
)


def evaluate(case: Case, steps: int, samples: int, work: Path) -> dict[str, Any]:
    ensembles = xyjax.phi4((case.length, 8), case.kappa, case.lam)
    design: dict[str, Any] = {"flow": "snf", "blocks": case.blocks, "updates": case.updates}
    recipe = xyjax.Recipe(
        steps=steps * (case.blocks != 0), batch_size=64, **design if case.blocks >= 0 else {}
    )
    model = xyjax.train(ensembles, recipe, output=xyjax.Output(case.folder(work)))
    xyjax.sample(ensembles, 1, checkpoint=model)  # Compiles.
    started = time.process_time()
    table = xyjax.sample(ensembles, samples, checkpoint=model).table
    rate = samples / (time.process_time() - started)
    found = {name: table[name][0] for name in ("ess", "ess_target", "log_z", "log_z_err")}
    return (
        case._asdict()
        | found
        | {"samples_per_second": rate, "effective_per_second": rate * found["ess"]}
    )


def _name(blocks: int, updates: int) -> str:
    return "spectral flow" if blocks < 0 else f"({blocks}, {updates})"


def _curve(axes: Axes, table: Table, x: str, y: str, name: str, **fixed: float) -> None:
    """The rows with these values, at the talk's couplings unless `fixed` names others."""
    fixed = {k: v for k, v in (Case._field_defaults | fixed).items() if k != x}
    rows = np.flatnonzero(np.all([table[k] == v for k, v in fixed.items()], axis=0))
    rows = rows[np.argsort(table[x][rows])]
    axes.plot(table[x][rows], table[y][rows], "o-", markersize=4, label=name)


def draw(table: Table, curves: Table, path: Path) -> None:
    figure, panels = figures.grid(
        6, "φ⁴ at κ = 0.2 and λ = 0.022 on 16x8, unless shown; labels are (n_ab, n_sb)"
    )
    depth, training, volume, coupling, peak, cost = panels
    for blocks in (0, 6, 12):
        _curve(depth, table, "updates", "ess", f"n_ab = {blocks}", blocks=blocks)
        _curve(cost, table, "updates", "effective_per_second", f"n_ab = {blocks}", blocks=blocks)
    _curve(cost, table, "updates", "effective_per_second", "spectral flow", blocks=-1)
    for name, values in itertools.islice(curves.items(), 1, None):
        training.semilogy(curves["step"], values, label=name)
    for a, s in ((0, 24), (6, 0), (6, 6), (12, 12), (-1, 0)):
        _curve(volume, table, "length", "ess", _name(a, s), blocks=a, updates=s)
    for a, s in ((0, 12), (6, 0), (6, 6), (-1, 0)):
        _curve(coupling, table, "kappa", "ess", _name(a, s), blocks=a, updates=s)
    for length in (16, 32, 64):
        _curve(peak, table, "updates", "ess", f"{length}x8", blocks=6, length=length)
    peak.axvline(6, color="0.7", zorder=0)
    cost.set_yscale("log")
    x_names = ("n_sb", "step", "length of the lattice", "kappa", "n_sb", "n_sb")
    headings = (
        "ESS",
        "variance of the work",
        "ESS",
        "ESS",
        "ESS at n_ab = 6",
        "effective samples/s per core",
    )
    for axes, x, heading in zip(panels, x_names, headings, strict=True):
        figures.label(axes, x, heading)
        axes.legend(fontsize=8)
    figures.save(figure, path)


def training_curves(cases: list[Case], work: Path) -> Table:
    """The variance of the work, in means over ten steps."""
    curves: Table = {}
    for case in cases:
        if case[2:] == Case(0, 0)[2:] and case.blocks > 0 and case.updates in (0, case.blocks):
            curve = storage.read_table(case.folder(work) / "training.csv")
            whole = len(curve["step"]) // 10 * 10
            curves["step"] = curve["step"][9:whole:10]
            curves[_name(*case[:2])] = curve["log_weight_variance"][:whole].reshape(-1, 10).mean(1)
    return curves


def main(argv: list[str]) -> None:
    xyjax.prepare()
    cases = [Case(0, 6), Case(6, 6)] if _QUICK.value else CASES
    work, out = Path(_WORK.value), Path(_OUT.value)
    rows = [evaluate(case, _STEPS.value, _SAMPLES.value, work) for case in cases]
    table = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    curves = training_curves(cases, work)
    out.mkdir(parents=True, exist_ok=True)
    storage.write_table(out / "studies.csv", table)
    storage.write_table(out / "training.csv", curves)
    draw(table, curves, out / "studies.png")
    print(f"Saved in {out}")


if __name__ == "__main__":
    app.run(main)
