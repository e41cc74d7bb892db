"""Observables against temperature, in the layout of the thesis's figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes

from experiments.thesis.scoring import OBSERVABLES, Score, truth
from experiments.thesis.workspace import Workspace
from xyjax import Ensembles
from xyjax.report import figures
from xyjax.storage import Table

_PANELS = (*OBSERVABLES, "magnetization_variance")
TRUTH = "Monte Carlo"


def beside_truth(
    workspace: Workspace, target: Ensembles, scores: Sequence[Score]
) -> dict[str, Table]:
    """The curves for one row of panels."""
    curves = {s.name + " (short)" * s.facts.get("shorter", 0): s.curves for s in scores}
    return {TRUTH: truth(workspace, target)} | curves


def _draw(axes: Axes, name: str, curves: Mapping[str, Table]) -> None:
    colours = (f"C{index}" for index in range(len(curves)))
    for method, table in curves.items():
        colour, temperature = "k" if method == TRUTH else next(colours), table["temperature"]
        if name in OBSERVABLES:
            values, spread = table[name], table[f"{name}_std"]
            band = (values - spread, values + spread)
            axes.fill_between(temperature, *band, color=colour, alpha=0.12, linewidth=0)
        else:
            values = table["magnetization_std"] ** 2
        style = "--" if method == TRUTH else "-"
        axes.plot(temperature, values, style, color=colour, label=method, zorder=2 + (style != "-"))


def observables(
    path: Path,
    heading: str,
    rows: Mapping[str, Mapping[str, Table]],
    shaded: Sequence[float] = (),
) -> None:
    """A row of panels for each of `rows`, and in each a curve for every method.

    Bands are one standard deviation of the samples. `shaded` is a range of T/J to mark.
    """
    figure, panels = figures.grid(len(rows) * len(_PANELS), heading, len(_PANELS))
    remaining = iter(panels)
    for row, curves in rows.items():
        for name, axes in zip(_PANELS, remaining, strict=False):
            _draw(axes, name, curves)
            if shaded:
                axes.axvspan(*shaded, color="0.92", zorder=0)
            if name == "vortex_density":  # Its cold corner is the emptiest.
                axes.legend(fontsize=7, loc="upper left", frameon=False)
            figures.label(axes, "T/J", f"{name.replace('_', ' ')}, {row}")
    figures.save(figure, path)
