"""The ablations of §6.3 at L = 8: magnetization normalization, the tempering α, and λ."""

import dataclasses
from collections.abc import Sequence

from experiments.thesis import chains, flows, scoring
from experiments.thesis.workspace import Row, Workspace, launch
from xyjax import Recipe
from xyjax.report import figures

_SIZE = 8
# The thesis's λ‖x‖², read as a sum over the sites, then a quarter of that, their mean, and none.
_REGULARIZERS = {
    "sum": flows.THESIS_REGULARIZER,
    "quarter": flows.THESIS_REGULARIZER / 4,
    "mean": flows.THESIS_REGULARIZER / _SIZE**2,
    "none": 0.0,
}
_ALPHAS = (0.0, 0.1, 0.53)


def _recipes(quick: bool) -> dict[str, Recipe]:
    forward, reverse = map(flows.thesis_recipe, ("forward_kl", "reverse_kl"))
    recipes = {
        "normalized": forward,
        "unnormalized": dataclasses.replace(forward, magnetization_normalization=False),
    }
    for reading, regularizer in list(_REGULARIZERS.items())[: 1 if quick else None]:
        for alpha in _ALPHAS[-1:] if quick else _ALPHAS:
            recipe = dataclasses.replace(reverse, alpha=alpha, regularizer=regularizer)
            recipes[f"{reading}_alpha_{alpha:g}"] = recipe
    return recipes


def _draw(workspace: Workspace, rows: Sequence[Row]) -> None:
    short = " (short runs)" * any(row["shorter"] for row in rows)
    figure, panels = figures.grid(len(scoring.OBSERVABLES), "Reverse KL at L = 8: α and λ" + short)
    for axes, name in zip(panels, scoring.OBSERVABLES, strict=True):
        for reading in _REGULARIZERS:
            scan = [row for row in rows if row["method"].startswith(reading)]
            alphas, overlaps = ([row[key] for row in scan] for key in ("alpha", f"overlap_{name}"))
            axes.plot(alphas, overlaps, "o-", label=f"regularizer: {reading}")
        axes.set_ylim(0, 100)
        figures.label(axes, "α", f"% overlap, {name.replace('_', ' ')}")
    panels[-1].legend(loc="lower left", fontsize=8)
    figures.save(figure, workspace.result("ablations.png"))


def run(workspace: Workspace) -> None:
    target, rows = chains.ensembles(workspace, _SIZE), []
    for name, recipe in _recipes(workspace.quick).items():
        data_set = recipe.loss == "forward_kl"
        method = flows.train(workspace, f"ablation_{name}", target, recipe, data_set=data_set)
        rows.append(scoring.score(workspace, name, method, target).summary())
    workspace.write("ablations.csv", rows, scoring.SHOWN)
    _draw(workspace, rows)


if __name__ == "__main__":
    launch(run)
