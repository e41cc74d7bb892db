"""The flows' recipes, and their training by the library."""

import dataclasses
import math
import sys
from typing import Any

import numpy as np

import xyjax
from experiments.thesis import chains
from experiments.thesis.scoring import Method
from experiments.thesis.workspace import Workspace, cpu_seconds, timed
from xyjax import Ensembles, Recipe, Result

THESIS_STEPS = {"forward_kl": 6000, "reverse_kl": 15_000}
THESIS_ALPHA = {8: 0.53, 16: 0.55}
THESIS_REGULARIZER = 1 / (2 * math.pi**2)
_THESIS_SAMPLES = 10_000
# The thesis gives no width or batch size.
_THESIS = Recipe("cc_csf", batch_size=64, learning_rate=2e-4, optimizer="adam", blocks=15, width=32)
_TUNED: dict[tuple[str, int], dict[str, Any]] = {
    ("forward_kl", 8): {"steps": 2000, "learning_rate": 5e-3},
    ("forward_kl", 16): {"steps": 800, "learning_rate": 3e-3},
    ("reverse_kl", 8): {
        **{"steps": 10_000, "learning_rate": 2e-3},
        **{"alpha": 0.0, "regularizer": THESIS_REGULARIZER / 5},
    },
    ("reverse_kl", 16): {
        **{"steps": 3000, "learning_rate": 1e-3},
        **{"alpha": 0.0, "regularizer": THESIS_REGULARIZER / 8},
    },
}
# Cold samples give the largest gradients by reverse KL, so hot ones need more of each batch.
_CROWDED = 0.05 + 2 * np.linspace(0, 1, 32) ** 0.5
_QUICK = {"steps": 150, "batch_size": 16, "learning_rate": 2e-2, "optimizer": "adam", "blocks": 2}
_REPORTED = (
    *("loss", "steps", "optimizer", "learning_rate", "batch_size", "blocks", "width"),
    *("magnetization_normalization", "alpha", "regularizer"),
)


def thesis_recipe(loss: str, size: int = 8) -> Recipe:
    recipe = dataclasses.replace(_THESIS, loss=loss, steps=THESIS_STEPS[loss])
    if loss == "forward_kl":
        return dataclasses.replace(recipe, magnetization_normalization=True)
    return dataclasses.replace(recipe, alpha=THESIS_ALPHA[size], regularizer=THESIS_REGULARIZER)


def train(
    workspace: Workspace,
    name: str,
    target: Ensembles,
    recipe: Recipe,
    *,
    data_set: bool = False,
    start: Method | None = None,
) -> Method:
    """Trains or resumes a CC-CSF, from the parameters of `start` if that is given.

    Forward KL learns from a fixed `data_set`, as in the thesis, or else from live chains.
    """
    recipe = workspace.settings(name, recipe, **_QUICK)
    options = dataclasses.asdict(recipe)
    samples = (256 if workspace.quick else _THESIS_SAMPLES) * data_set
    checkpoint = start.folder if start else None
    folder = workspace.folder(
        "cc_csf", chains.describe(target), options, samples, checkpoint and checkpoint.name
    )
    if not (folder / "model.npz").exists():
        data = chains.training_data(target, samples) if data_set else None
        output = xyjax.Output(folder, progress=sys.stderr.isatty())
        with timed(folder):
            # Raw samples do not use the weights, so those are not validated.
            xyjax.train(
                target, recipe, data=data, checkpoint=checkpoint, validate=False, output=output
            )
    trained = xyjax.load_model(folder)

    def draw(target: Ensembles, samples: int) -> Result:
        return xyjax.sample(target, samples, checkpoint=trained, correction="none")

    settings = trained.settings
    facts = {option: settings[option] for option in _REPORTED if option in settings}
    facts["shorter"] = int(settings["steps"] < THESIS_STEPS[settings["loss"]])
    facts["training_seconds"] = cpu_seconds(folder)
    if start:
        facts["start_seconds"] = start.facts["training_seconds"]
    return Method(draw, folder, facts)


def multiscale(workspace: Workspace, target: Ensembles, correction: str) -> Method:
    """The shipped model."""

    def draw(target: Ensembles, samples: int) -> Result:
        return xyjax.sample(target, samples, correction=correction)

    digest = xyjax.shipped_model(target.model).digest
    return Method(draw, workspace.folder("multiscale", digest, correction), {"model": digest})


def tuned(workspace: Workspace, loss: str, size: int) -> Method:
    """The thesis's architecture, trained by SOAP. The larger lattice starts from the smaller."""
    recipe = dataclasses.replace(thesis_recipe(loss), optimizer="soap", **_TUNED[loss, size])
    start = None if size == 8 else tuned(workspace, loss, 8)
    target = chains.ensembles(workspace, size)
    if loss == "reverse_kl":
        target = target.along(_CROWDED)
    return train(workspace, f"tuned_{loss}_{size}", target, recipe, start=start)
