"""Figures of results and of training."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from xyjax.analysis.estimates import Estimate
from xyjax.observables.catalogue import SHOWN
from xyjax.report.results import Picture, Result, title
from xyjax.storage import atomic
from xyjax.storage.tables import Table

_AXES = {"temperature": "T", "kappa": "κ"}
_PANELS = 6  # Of the usual observables, as far as spare ones can fill them.
_MOST_CURVES = 6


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
    (x, y), (first, *others) = picture.positions.T, picture.vectors.T
    strengths, shown = picture.strengths, picture.strengths != 0
    is_mixed = (strengths < 0).any() and (strengths > 0).any()
    caption = ["negative bonds green"] * bool(is_mixed)
    colours = np.where((strengths[shown] < 0) & is_mixed, "green", "0.5")
    axes.add_collection(
        LineCollection(list(picture.bonds[shown]), colors=colours, lw=0.7, zorder=0)
    )
    size = 130 / max(np.ptp(y) + 1, 8)  # The points between neighbours, roughly.
    if others:
        # Planar spins are coloured by their angle, and Heisenberg spins by their height.
        is_planar = len(others) == 1
        shades = np.arctan2(others[0], first) / np.pi if is_planar else others[1]
        style: dict[str, Any] = {
            "cmap": "twilight_shifted" if is_planar else "coolwarm",
            "clim": (-1, 1),
        }
        axes.quiver(
            x,
            y,
            first,
            others[0],
            shades,
            pivot="mid",
            scale=1.15,
            width=size / 1400,
            scale_units="xy",
            **style,
        )
    else:
        axes.scatter(x, y, (0.8 * size * first) ** 2, first, cmap="gray", vmin=-1, vmax=1, lw=0)
    for sign, colour in ((1, "red"), (-1, "cyan")):
        centres = picture.centres[sign * picture.windings > 0].T
        axes.plot(*centres, "o", color=colour, markersize=min(4, size / 2))
    caption += ["vortices red, antivortices cyan"] * bool(len(picture.windings))
    axes.set(xticks=[], yticks=[], aspect="equal", facecolor="0.62")
    label(axes, "\n".join(caption), f"a sample at T = {picture.temperature:.3g}")


def _draw_array(axes: Axes, name: str, found: Estimate, symbol: str, x: np.ndarray) -> None:
    """A curve for each of a few rows, or for more axes an image of the middle row."""
    if found.value.ndim == 2:
        for row in np.unique(np.linspace(0, len(x) - 1, _MOST_CURVES).astype(int)):
            values, errors = (part[row] for part in found)
            axes.errorbar(
                range(len(values)), values, errors, fmt=".-", label=f"{symbol} = {x[row]:.4g}"
            )
        axes.legend(fontsize=8)
        label(axes, "index", name)
        return
    plane = found.value[len(x) // 2].reshape(*found.value.shape[1:3], -1)[..., 0]
    image = axes.imshow(plane.T, origin="lower", norm="log" if (plane > 0).all() else None)
    axes.figure.colorbar(image, ax=axes)
    label(axes, "first index", f"{name} at {symbol} = {x[len(x) // 2]:.4g}")


def draw_result(
    result: Result, chains: Result | None = None, picture: Picture | None = None
) -> Figure:
    """Observables against T or κ, with the `chains` as a line behind them."""
    table, (x_name, x) = result.table, next(iter(result.table.items()))
    usual = [name for name, column in SHOWN.items() if column.label and name in table]
    spare = [name for name in usual if SHOWN[name].spare]
    left_out = spare[max(0, _PANELS + ("log_z" in table) + len(spare) - len(usual)) :]
    names = [*(name for name in usual if name not in left_out), *result.requested, "ess"]
    count = len(names) + len(result.arrays) + (picture is not None)
    figure, panels = grid(count, title(result.settings))
    for axes, (name, found) in zip(panels[len(names) :], result.arrays.items(), strict=False):
        _draw_array(axes, name, found, _AXES.get(x_name, x_name), x)
    order, method = np.argsort(x), "flow" if chains else None
    for axes, name in zip(panels, names, strict=False):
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
            values, errors = result[name]
            axes.errorbar(x, values, errors, fmt="o", markersize=3.5, color="C0", label=method)
        label(
            axes,
            x_name,
            SHOWN[name].label
            if name in SHOWN
            else {"ess": "effective sample size"}.get(name, name),
        )
    if chains:
        panels[0].legend()
    if picture is not None:
        _draw_spins(panels[-1], picture)
    return figure


def draw_training(heading: str, curve: Table, validation: Mapping[str, np.ndarray]) -> Figure:
    figure, (loss, variance, quality) = grid(3, heading)
    loss.plot(curve["step"], curve["loss"])
    label(loss, "step", "loss")
    variance.plot(curve["step"], curve["log_weight_variance"])
    variance.set_yscale("log" if (curve["log_weight_variance"] > 0).any() else "linear")
    label(variance, "step", "variance of the log-weights")
    (x_name, x), (_, ess_target) = validation.items()
    quality.plot(x, ess_target, "o-", markersize=3.5)
    quality.set_ylim(0, 1.05)
    label(quality, x_name, "ESS on Monte Carlo samples")
    return figure
