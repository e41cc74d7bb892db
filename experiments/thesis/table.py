"""Table 6.1 and Figures 6.1 and 6.2: every method at L = 8 and 16, beside the thesis's figures."""

from collections.abc import Iterator

from experiments.thesis import chains, flows, plots, published, scoring
from experiments.thesis.baselines import base, implicit_gan
from experiments.thesis.baselines.hg_vae import HgVae
from experiments.thesis.scoring import Method, Score
from experiments.thesis.workspace import Workspace, launch
from xyjax import Ensembles, Recipe
from xyjax.report import render

_FIGURES = {"forward_kl": "6.1", "reverse_kl": "6.2"}
_CORRECTIONS = {"raw": "none", "reweighted": "reweight", "metropolis": "metropolis"}


def _methods(workspace: Workspace, target: Ensembles) -> Iterator[tuple[str, Method]]:
    size = chains.side(target)
    for name, baseline in (("hg_vae", HgVae()), ("implicit_gan", implicit_gan.for_size(size))):
        yield name, base.train(workspace, f"{name}_{size}", target, baseline)
    for loss in flows.THESIS_STEPS:
        recipe, data_set = flows.thesis_recipe(loss, size), loss == "forward_kl"
        yield loss, flows.train(workspace, f"{loss}_{size}", target, recipe, data_set=data_set)
        if not workspace.quick:
            yield f"tuned_{loss}", flows.tuned(workspace, loss, size)
    if size == 8 and not workspace.quick:
        yield "library_default", flows.train(workspace, "library_default", target, Recipe("cc_csf"))
    for name, correction in _CORRECTIONS.items():
        yield f"multiscale_{name}", flows.multiscale(workspace, target, correction)
    yield "exact", scoring.exact(workspace)


def _draw(workspace: Workspace, targets: list[Ensembles], scores: list[Score]) -> None:
    for loss, number in _FIGURES.items():
        shown = ("hg_vae", "implicit_gan", loss, f"tuned_{loss}", "multiscale_raw")
        rows = {}
        for target in targets:
            size = chains.side(target)
            chosen = [score for score in scores if score.size == size and score.name in shown]
            rows[f"L = {size}"] = plots.beside_truth(workspace, target, chosen)
        heading = f"Figure {number}: the baselines, and the CC-CSF by {loss}"
        plots.observables(workspace.result(f"table_{loss}.png"), heading, rows)


def run(workspace: Workspace) -> None:
    targets = [chains.ensembles(workspace, size) for size in chains.sizes(workspace)]
    scores = [
        scoring.score(workspace, name, method, target)
        for target in targets
        for name, method in _methods(workspace, target)
    ]
    scoring.write(workspace, "table", scores)
    verdicts = published.verdicts([score.summary() for score in scores])
    workspace.write("table_targets.csv", verdicts)
    theirs = [
        (name, str(size), *(f"{values[column]:g}" for column in scoring.DISTANCES))
        for (name, size), values in published.TABLE.items()
    ]
    print(render(("the thesis", "size", *scoring.DISTANCES), theirs))
    _draw(workspace, targets, scores)


if __name__ == "__main__":
    launch(run)
