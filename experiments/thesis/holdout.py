"""The test that §2.4 promises: train without the critical region, and score inside it."""

from experiments.thesis import chains, flows, plots, scoring
from experiments.thesis.workspace import Workspace, launch

CRITICAL = (0.75, 1.25)  # In T/J.


def run(workspace: Workspace) -> None:
    target = chains.ensembles(workspace, 8)
    inside = (target.axis >= CRITICAL[0]) & (target.axis <= CRITICAL[1])
    recipe = flows.thesis_recipe("forward_kl")
    # A fixed data set, because live chains would fill the gap between its temperatures.
    methods = {
        name: flows.train(workspace, f"holdout_{name}", seen, recipe, data_set=True)
        for name, seen in (("without", target.along(target.axis[~inside])), ("with", target))
    }
    methods["exact"] = scoring.exact(workspace)
    scores = [scoring.score(workspace, *named, target) for named in methods.items()]
    rows = [
        {"region": region} | score.summary(where)
        for region, where in (("inside", inside), ("outside", ~inside))
        for score in scores
    ]
    workspace.write("holdout.csv", rows, ("region", *scoring.SHOWN))
    heading = "The CC-CSF, trained with and without the shaded temperatures"
    panels = {"L = 8": plots.beside_truth(workspace, target, scores[:-1])}
    plots.observables(workspace.result("holdout.png"), heading, panels, CRITICAL)


if __name__ == "__main__":
    launch(run)
