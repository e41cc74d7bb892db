"""Figure 2.2, and how far the thesis's own sampler is from decorrelated chains."""

import functools

import xyjax
from experiments.thesis import chains, plots, scoring
from experiments.thesis.workspace import Workspace, launch, rows_of
from xyjax import Ensembles, Result

# In single-site steps (§6.2.1).
_BURN_IN, _BETWEEN_SAMPLES = 200_000, 400


def _thesis_chain(burn_in: int, target: Ensembles, samples: int) -> Result:
    """One chain of random-site Metropolis at each temperature, rounded to whole sweeps."""
    thin, warmup = (round(n / target.model.lattice.volume) for n in (_BETWEEN_SAMPLES, burn_in))
    return xyjax.monte_carlo(
        target, samples, algorithm="random_site", thin=thin, warmup=warmup, chains=1
    )


def run(workspace: Workspace) -> None:
    burn_in = _BURN_IN // (20 if workspace.quick else 1)
    thesis = scoring.Method(
        functools.partial(_thesis_chain, burn_in), workspace.folder("random_site")
    )
    methods = {"random_site": thesis, "exact": scoring.exact(workspace)}
    panels, rows, scores = {}, [], []
    for size in chains.sizes(workspace):
        target = chains.ensembles(workspace, size)
        truth = scoring.truth(workspace, target)
        panels[f"L = {size}"] = {plots.TRUTH: truth}
        times = xyjax.load_result(chains.reference(workspace, target)).table["tau_int"]
        rows += rows_of(truth | {"tau_int": times}, size=size)
        scores += [scoring.score(workspace, *named, target, 10_000) for named in methods.items()]
    workspace.write("monte_carlo.csv", rows)
    shown = ("method", "size", *scoring.DISTANCES)
    workspace.write("monte_carlo_samplers.csv", [score.summary() for score in scores], shown)
    plots.observables(workspace.result("monte_carlo.png"), "Figure 2.2: Monte Carlo", panels)


if __name__ == "__main__":
    launch(run)
