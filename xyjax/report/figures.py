"""Figures of results and of training."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from xyjax.report.results import Result, title
from xyjax.storage import atomic
from xyjax.storage.tables import Table

_AXES = {"temperature": "T", "kappa": "κ"}
_PANELS = {
    "energy": "energy per site",
    "action": "action per site",
    "specific_heat": "specific heat",
    "magnetization": "magnetization",
    "susceptibility": "susceptibility",
    "vortex_density": "vortex density",
    "helicity_modulus": "helicity modulus",
    "binder_ratio": "Binder ratio",
    "correlation_length": "correlation length",
}


class Picture(NamedTuple):
    """One configuration of a 2D lattice of spins."""

    angles: np.ndarray
    windings: np.ndarray  # Of the plaquette whose first corner is each site.
    temperature: float


def grid(count: int, heading: str, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels. Fixed margins spare the second that a layout engine takes."""
    columns, rows = min(columns, count), -(-count // columns)
    width, height = 4.0 * columns, 3.0 * rows + 0.7
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(
        0.75 / width, 0.55 / height, 1 - 0.2 / width, 1 - 0.9 / height, 0.25, 0.38
    )
    warns = "APPROXIMATE" in heading
    figure.suptitle(heading, y=1 - 0.1 / height, color="C3" if warns else "k", parse_math=False)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def label(axes: Axes, x: str, heading: str) -> None:
    axes.set_xlabel(_AXES.get(x, x))
    axes.set_title(heading, fontsize=11, y=1)


def save(figure: Figure, path: Path) -> None:
    with atomic.replacing(path) as file:
        figure.savefig(file, format="png", dpi=90)


def _draw_spins(axes: Axes, picture: Picture) -> None:
    angles, windings = picture.angles[:32, :32], picture.windings[:32, :32]
    x, y = np.indices(angles.shape)
    arrows = (np.cos(angles), np.sin(angles), angles)
    axes.quiver(x, y, *arrows, cmap="twilight_shifted", pivot="mid", scale=1.15, scale_units="xy")
    axes.set_facecolor("0.62")
    for sign, colour in ((1, "red"), (-1, "cyan")):
        axes.plot(*(np.argwhere(windings == sign).T + 0.5), "o", color=colour, markersize=4)
    axes.set(xticks=[], yticks=[], aspect="equal")
    label(axes, "vortices red, antivortices cyan", f"a sample at T = {picture.temperature:.3g}")


def draw_result(
    result: Result, chains: Result | None = None, picture: Picture | None = None
) -> Figure:
    """Observables against T or κ, with the `chains` as a line behind them."""
    table, (x_name, x) = result.table, next(iter(result.table.items()))
    names = [name for name in _PANELS if name in table][:6]
    extras = [name for name in ("log_z", "ess") if name in table]
    figure, panels = grid(len(names) + len(extras) + (picture is not None), title(result.settings))
    order, method = np.argsort(x), "flow" if chains else None
    for axes, name in zip(panels, names + extras, strict=False):
        if name == "ess":
            for column, style in (("ess", "o"), ("ess_target", "-_")):
                if column in table:
                    axes.plot(x[order], table[column][order], style, markersize=3.5, label=column)
            axes.set_ylim(0, 1.05)
            axes.legend(loc="lower right")
        else:
            if chains and name in chains.table:
                values, errors = (column[order] for column in chains[name])
                axes.errorbar(
                    x[order], values, errors, fmt="-_", c="0.55", lw=1, label="Monte Carlo"
                )
            axes.errorbar(x, *result[name], fmt="o", markersize=3.5, color="C0", label=method)
        label(axes, x_name, _PANELS.get(name, {"log_z": "ln Z"}.get(name, "effective sample size")))
    if chains:
        panels[0].legend()
    if picture is not None:
        _draw_spins(panels[-1], picture)
    return figure


def draw_training(heading: str, curve: Table, validation: Mapping[str, np.ndarray]) -> Figure:
    figure, (loss, variance, quality) = grid(3, heading)
    loss.plot(curve["step"], curve["loss"])
    label(loss, "step", "loss")
    variance.semilogy(curve["step"], curve["log_weight_variance"])
    label(variance, "step", "variance of the log-weights")
    (x_name, x), (_, ess_target) = validation.items()
    quality.plot(x, ess_target, "o-", markersize=3.5)
    quality.set_ylim(0, 1.05)
    label(quality, x_name, "ESS on Monte Carlo samples")
    return figure
