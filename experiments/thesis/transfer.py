"""Figure 6.3: a CC-CSF from L = 8 used at L = 32, before and after fine-tuning, and ImplicitGAN."""

from experiments.thesis import chains, flows, plots, scoring
from experiments.thesis.baselines import base, implicit_gan
from experiments.thesis.workspace import Workspace, launch

_RANGE = (0.72, 2.80)  # In T/J. The thesis does not say how many temperatures it takes.
_TEMPERATURES = 16


def run(workspace: Workspace) -> None:
    # The quick mode ends on the table's ensembles, and so shares its chains and its GAN.
    sizes, span = ((4, 8), chains.MAIN_RANGE) if workspace.quick else ((8, 32), _RANGE)
    small, large = (chains.ensembles(workspace, size, span, _TEMPERATURES) for size in sizes)
    recipe = flows.thesis_recipe("forward_kl")
    source = flows.train(workspace, "transfer_source", small, recipe, data_set=True)
    methods = {
        "transferred": source,
        "fine_tuned": flows.train(
            workspace, "transfer_fine_tuned", large, recipe, data_set=True, start=source
        ),
        "implicit_gan": base.train(
            workspace, "transfer_implicit_gan", large, implicit_gan.for_size(sizes[1])
        ),
        "exact": scoring.exact(workspace),
    }
    scores = [scoring.score(workspace, *named, large) for named in methods.items()]
    scoring.write(workspace, "transfer", scores)
    rows = {f"L = {chains.side(large)}": plots.beside_truth(workspace, large, scores[:-1])}
    plots.observables(workspace.result("transfer.png"), "Figure 6.3: transfer learning", rows)


if __name__ == "__main__":
    launch(run)
