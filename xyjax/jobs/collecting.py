"""The loop that every sampling job shares: draw a chunk, tally it, store it."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from xyjax import devices
from xyjax.analysis import tally as tallies
from xyjax.analysis.tally import Tally
from xyjax.errors import RequestError
from xyjax.jobs import results, summary
from xyjax.jobs.origins import Origin, with_origin
from xyjax.jobs.output import Output
from xyjax.jobs.streams import Carry, Chunk, Stream
from xyjax.report import progress
from xyjax.report.results import Result
from xyjax.storage import checkpoints, folders, samples, trees
from xyjax.storage.samples import Dataset, FileStore, MemoryStore

Gathered = tuple[Carry, Tally, MemoryStore | FileStore]


def _datasets(stream: Stream, keep_fields: bool) -> dict[str, Dataset]:
    shape, real = (len(stream.ensembles), stream.binning.samples), devices.float_dtype()
    datasets = {name: Dataset(shape, real) for name in stream.measurements.sample_names}
    datasets["log_weights"] = Dataset(shape, np.dtype(np.float64))
    datasets["chain"] = Dataset(shape, np.dtype(np.int32))
    if keep_fields:
        datasets["configurations"] = Dataset((*shape, *stream.ensembles.model.field_shape), real)
    return datasets


def require_room(stream: Stream, output: Output, runs: int = 1) -> None:
    samples.require_room(output.path(), _datasets(stream, output.save_samples), runs)


def _open_store(stream: Stream, output: Output, resume: bool) -> MemoryStore | FileStore:
    ensembles, path = stream.ensembles, output.writable(folders.SAMPLES)
    datasets = _datasets(stream, output.save_samples)
    if path is None:
        return MemoryStore(datasets if output.folder is None else {})
    correction = stream.settings.get("correction", "")
    attributes = {
        "ensembles": json.dumps(stream.described),
        "correction": correction,
        "approximate": correction == "none",
        "chains": stream.binning.chains,
        "population": stream.binning.population,
    }
    verdicts = {"problem": np.zeros(len(ensembles), samples.PROBLEM)}
    if correction in ("reweight", "metropolis"):
        verdicts["ess_target"] = np.full(len(ensembles), np.nan)
    return FileStore(path, datasets, ensembles.parameters | verdicts, attributes, resume)


def _per_sample(stream: Stream, chunk: Chunk, step: int) -> dict[str, np.ndarray]:
    """The chunk's part of samples.h5, `(rows, samples, ...)`."""
    binning = stream.binning
    first = step * binning.chains
    flat = {
        name: values.reshape(len(values), -1, *values.shape[3:])[:, : binning.samples - first]
        for name, values in chunk.items()
        if values.ndim == 3 or name == "configurations"
    }
    shape = flat["excitation"].shape
    number = first + np.arange(shape[1])
    chain = number // binning.population if binning.population > 1 else number % binning.chains
    # The states of a Markov chain weigh the same, whatever proposed them.
    if binning.correlated:
        flat["log_weights"] = np.zeros(shape)
    values = stream.measurements.sample_values(flat, stream.ensembles.parameters)
    return flat | values | {"chain": np.broadcast_to(chain, shape)}


def _gather(stream: Stream, output: Output) -> Gathered:
    binning, plan = stream.binning, [""]

    def begin() -> Gathered:
        carry, tally = stream.start(output), tallies.empty_tally(len(stream.ensembles), binning)
        return carry, tally, _open_store(stream, output, resume=False)

    def restore(arrays: dict[str, np.ndarray]) -> Gathered:
        carry, tally = trees.nest("state", arrays), Tally(**trees.nest("tally", arrays))
        return carry, tally, _open_store(stream, output, resume=True)

    def advance(gathered: Gathered, step: int) -> tuple[Gathered, int]:
        carry, tally, store = gathered
        carry, chunk = stream.advance(carry, step, output.save_samples)
        chunk = {name: values[:, : binning.steps - step] for name, values in chunk.items()}
        store.write(step * binning.chains, _per_sample(stream, chunk, step))
        chunk.pop("configurations", None)
        log_weights = chunk.pop("log_weights", None)
        tally = tallies.add(tally, binning, step, stream.measurements.moments(chunk), log_weights)
        step += chunk["excitation"].shape[1]
        plan[0] = stream.plan(carry)
        pace.report(step)
        return (carry, tally, store), step

    def contents(gathered: Gathered) -> dict[str, Any]:
        carry, tally, store = gathered
        store.flush()  # The checkpoint vouches for every sample so far.
        return trees.flatten("state", carry) | trees.flatten("tally", tally)

    pace = progress.Pace(binning.steps, lambda seconds: output.announce(plan[0], seconds))
    return checkpoints.run_resumably(
        output.path(folders.SAMPLING_STATE),
        binning.steps,
        begin,
        advance,
        contents=contents,
        restore=restore,
        check_rest=lambda folder: samples.check_unfinished(folder / folders.SAMPLES),
        bar=output.bar("Sampling", binning.steps),
    )


def _with_samples(result: Result, stream: Stream, kept: dict[str, np.ndarray]) -> Result:
    if "configurations" in kept:
        layout = (stream.binning.chains, stream.binning.population)
        verdicts = (result.table["problem"], result.table.get("ess_target"))
        origin = Origin(
            *layout, stream.settings.get("correction", ""), kept["log_weights"], *verdicts
        )
        kept["configurations"] = with_origin(kept["configurations"], origin)
    return dataclasses.replace(result, samples=kept)


def collect(
    stream: Stream, output: Output, draw: Callable[[Result, Carry], Any] | None = None
) -> Result:
    """Runs or resumes `stream` in a folder that is already claimed. `draw` makes the figure."""
    if done := output.finished(folders.OBSERVABLES):
        try:
            return results.load_result(done.parent)
        except RequestError as error:
            raise RequestError(f"{error} Set `overwrite` to run it again.") from error
    carry, tally, store = _gather(stream, output)
    extra = stream.extra_columns(carry)
    verdicts = summary.judge(stream, tally, extra)
    ess = np.array([np.nan if verdict["problem"] else verdict["ess"] for verdict in verdicts])
    if checks := stream.cross_check(carry, ess, output):
        verdicts = summary.judge(stream, tally, extra | checks)
    result = summary.tabulate(stream, tally, verdicts)
    store.finish(result.table)
    if folder := output.writable():
        from xyjax.report import figures  # Matplotlib is slow to import.

        figure = (
            draw(result, carry)
            if draw
            else figures.draw_result(result, picture=stream.picture(carry))
        )
        figures.save(figure, folder / folders.REPORT)
        results.save_tables(result, folder)
        (folder / folders.SAMPLING_STATE).unlink(missing_ok=True)
    return _with_samples(result, stream, store.arrays) if output.folder is None else result


def execute(stream: Stream, output: Output) -> Result:
    """Claims the folder and collects."""
    require_room(stream, output)
    with output.claim(stream.settings, stream.ensembles.model):
        return collect(stream, output)
