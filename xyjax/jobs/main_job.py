"""The main job: train a flow, sample it, and run Monte Carlo beside it."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np

from xyjax.jobs import collecting, common, corrections, sampling
from xyjax.jobs.chains import ChainStream
from xyjax.jobs.collecting import State
from xyjax.jobs.common import NO_OUTPUT, Output
from xyjax.jobs.recipes import DEFAULT_RECIPE, Recipe
from xyjax.jobs.training import Training
from xyjax.models.ensembles import Ensembles
from xyjax.models.spins import SpinModel
from xyjax.report.results import Result
from xyjax.storage import folders
from xyjax.storage.trained import Trained

_PICTURE_BETA = 0.9  # Just above the transition, where there are a few vortices to see.


class Run(NamedTuple):
    flow: Result
    chains: Result
    trained: Trained


def _draw(ensembles: Ensembles, flow: Result, chains: Result, state: State) -> Any:
    from xyjax.report import figures  # Matplotlib is slow to import.

    model, picture = ensembles.model, None
    if isinstance(model, SpinModel) and model.lattice.dimensions == 2:
        row = np.abs(ensembles.couplings.beta - _PICTURE_BETA).argmin()
        angles = state["example"][row]
        windings = jax.jit(lambda x: model.windings(model.vectors(model.to_components(x))))(
            angles[None]
        )
        picture = figures.Picture(angles, np.reshape(windings, angles.shape), ensembles.axis[row])
    return figures.draw_result(flow, chains, picture)


def run(
    ensembles: Ensembles,
    recipe: Recipe = DEFAULT_RECIPE,
    samples: int | None = None,
    *,
    correction: str | None = None,
    data: np.ndarray | None = None,
    checkpoint: sampling.Checkpoint | None = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
    **chain_options: Any,
) -> Run:
    """`train`, `sample` and `monte_carlo`, whose options `chain_options` holds, in one folder."""
    device_count = output.device_count()
    training = Training(ensembles, recipe, data, checkpoint, seed, device_count=device_count)
    correction = correction or sampling.default_correction(training.sampler)
    if samples is None:
        # Raw samples gain little from a small error, and the CC-CSF draws them slowly.
        samples = 2000 if correction == "none" else common.DEFAULT_SAMPLES
    chain_stream = ChainStream(
        ensembles, samples, seed=seed, device_count=device_count, **chain_options
    )
    collecting.require_room(ensembles, 2 * samples, output)
    settings = training.settings | {
        "command": "run",
        "method": corrections.describe(f"{training.sampler.name} flow", correction),
        "correction": correction,
        **{
            name: chain_stream.settings[name]
            for name in ("samples", "algorithm", "thin", "warmup", "chains")
        },
    }
    with sampling.sparing(checkpoint, output).claim(settings):
        trained = training.execute(output, with_figure=False)
        beside = dataclasses.replace(output, folder=output.path(folders.CHAINS), overwrite=False)
        chains = collecting.execute(chain_stream, beside)
        stream = sampling.FlowStream(ensembles, trained, samples, correction, seed)
        flow = collecting.collect(
            stream, output, lambda r, state: _draw(ensembles, r, chains, state)
        )
    return Run(flow, chains, trained)
