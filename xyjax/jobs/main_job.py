"""The main job: train a flow, sample it, and run Monte Carlo beside it."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from xyjax.flows.trained import Source, Trained
from xyjax.jobs import collecting, corrections, pictures, sampling, streams
from xyjax.jobs.chains import ChainStream
from xyjax.jobs.output import NO_OUTPUT, Output
from xyjax.jobs.recipes import DEFAULT_RECIPE, Recipe
from xyjax.jobs.streams import Carry
from xyjax.jobs.training import Training
from xyjax.models import Ensembles
from xyjax.observables.catalogue import Requested
from xyjax.report.results import Result
from xyjax.storage import folders


class Run(NamedTuple):
    flow: Result
    chains: Result
    trained: Trained


def _draw(ensembles: Ensembles, flow: Result, chains: Result, carry: Carry) -> Any:
    from xyjax.report import figures  # Matplotlib is slow to import.

    picture = None
    if pictures.can_draw(ensembles.model):
        example = carry["example"][pictures.row_to_draw(ensembles)]
        picture = pictures.of_components(ensembles, example, by_colour=False)
    return figures.draw_result(flow, chains, picture)


def run(
    ensembles: Ensembles,
    recipe: Recipe = DEFAULT_RECIPE,
    samples: int | None = None,
    *,
    correction: str | None = None,
    data: np.ndarray | None = None,
    checkpoint: Source | None = None,
    observables: Requested = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
    **chain_options: Any,
) -> Run:
    """Trains a flow, samples it, and runs chains beside it. Gives `flow`, `chains` and `trained`.

    Args:
        ensembles: The model and its rows.
        recipe: As for `train`.
        samples: For each row, of the flow and of the chains.
        correction: As for `sample`.
        data: As for `train`.
        checkpoint: As for `train`.
        observables: As for `monte_carlo`.
        seed: The same seed and settings give the same numbers.
        output: What to write and show.
        chain_options: The `algorithm`, `thin`, `warmup`, `chains` and `tempering` of `monte_carlo`.
    """
    streams.require_one_realization(ensembles)
    device_count = output.device_count()
    training = Training(ensembles, recipe, data, checkpoint, seed, device_count=device_count)
    correction = correction or training.sampler.correction
    if samples is None:
        # Raw samples gain little from a small error, and the CC-CSF draws them slowly.
        samples = 2000 if correction == "none" else streams.DEFAULT_SAMPLES
    chain_stream = ChainStream(
        ensembles,
        samples,
        seed=seed,
        observables=observables,
        device_count=device_count,
        **chain_options,
    )
    collecting.require_room(chain_stream, output, runs=2)
    settings = (
        training.settings
        | chain_stream.described
        | {
            "command": "run",
            "method": corrections.describe(f"{training.sampler.name} flow", correction),
            "correction": correction,
            **{
                name: chain_stream.settings[name]
                for name in ("samples", "algorithm", "thin", "warmup", "chains", "tempering")
            },
        }
    )
    with output.sparing(checkpoint).claim(settings, ensembles.model):
        trained = training.execute(output, with_figure=False)
        beside = dataclasses.replace(output, folder=output.path(folders.CHAINS), overwrite=False)
        chains = collecting.execute(chain_stream, beside)
        stream = sampling.FlowStream(ensembles, trained, samples, correction, seed, observables)
        flow = collecting.collect(
            stream, output, lambda r, carry: _draw(ensembles, r, chains, carry)
        )
    return Run(flow, chains, trained)
