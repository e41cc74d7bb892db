"""The loop that every sampling job shares: draw a chunk, tally it, store it, checkpoint."""

import abc
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from xyjax import devices
from xyjax.analysis import tally as tallies
from xyjax.analysis.tally import Binning, Tally
from xyjax.errors import RequestError, whole
from xyjax.jobs import common, summary
from xyjax.jobs.common import Output
from xyjax.jobs.origins import Origin, with_origin
from xyjax.lattice import Lattice
from xyjax.models import measurements
from xyjax.models.ensembles import Ensembles
from xyjax.report import progress
from xyjax.report.results import Result
from xyjax.storage import atomic, folders, samples, tables, trees
from xyjax.storage.samples import Column, FileStore, MemoryStore

State = dict[str, Any]  # Arrays, on the host or resident, or dicts of them.
# Measurements `(rows, steps, chains, ...)`, with `log_weights` if the sampler has them.
Chunk = dict[str, np.ndarray]
# Bytes of working memory for each site in flight, over all the temporaries of an update.
BYTES_PER_SITE = 64


class Stream(abc.ABC):
    """A checked request for samples. What it yields depends on its settings alone."""

    ensembles: Ensembles
    binning: Binning
    settings: dict[str, Any]  # With `method`, in words, and `correction` for a weighted sampler.
    remedy: str  # What to do about a row that cannot be trusted.

    def start(self, output: Output) -> State:
        """Whatever must come before the first sample, such as warm-up."""
        return {}

    @abc.abstractmethod
    def advance(self, state: State, step: int, keep_fields: bool) -> tuple[State, Chunk]:
        """Some steps from `step`. It may overshoot the last."""

    def extra_columns(self, state: State) -> dict[str, np.ndarray]:
        """Columns `(rows,)` that only the stream knows. A `problem` among them is final."""
        return {}

    def cross_check(self, state: State, ess: np.ndarray, output: Output) -> dict[str, np.ndarray]:
        """More columns, from costly tests. `ess` is NaN in the rows that have already failed."""
        return {}

    def plan(self, state: State) -> str:
        """What `start` chose, in words."""
        return f"Drawing {self.binning.samples:,} samples a row"


def make_binning(ensembles: Ensembles, count: int, **layout: Any) -> Binning:
    count = whole("samples", count, 1, common.MAX_SAMPLES)
    return Binning(count, bins=int(np.clip(2**15 // len(ensembles), 256, 2048)), **layout)


def checked_fields(name: str, fields: np.ndarray, ensembles: Ensembles) -> np.ndarray:
    """Refuses what is not finite configurations `(rows, samples, *shape)` of `ensembles`."""
    fields, rows, shape = np.asarray(fields), len(ensembles), ensembles.model.lattice.shape
    if (fields.shape[:1], fields.shape[2:]) != ((rows,), shape) or not fields.size:
        wanted = ", ".join(map(str, (rows, "samples", *shape)))
        raise RequestError(f"{name} must have shape ({wanted}), not {fields.shape}.")
    if fields.dtype.kind != "f" or not np.isfinite([fields.min(), fields.max()]).all():
        raise RequestError(f"{name} must hold finite real numbers.")
    return fields


def chunk_samples(ensembles: Ensembles) -> int:
    """How many samples of each row make a chunk: under a second's work, in little memory."""
    per_core = min(2**15, 2**23 // ensembles.model.lattice.volume)
    return max(1, min(per_core * devices.work_scale(), 2**21) // len(ensembles))


def _columns(ensembles: Ensembles, count: int, keep_fields: bool) -> dict[str, Column]:
    model, shape, real = ensembles.model, (len(ensembles), count), common.float_dtype()
    columns = {name: Column(shape, real) for name in model.histograms}
    columns["log_weights"] = Column(shape, np.dtype(np.float64))
    columns["chain"] = Column(shape, np.dtype(np.int32))
    if keep_fields:
        columns["configurations"] = Column((*shape, *model.lattice.shape), real)
    return columns


def require_room(ensembles: Ensembles, count: int, output: Output) -> None:
    samples.require_room(output.path(), _columns(ensembles, count, output.save_samples))


def _open_store(stream: Stream, output: Output, resume: bool) -> MemoryStore | FileStore:
    ensembles, path = stream.ensembles, output.writable(folders.SAMPLES)
    columns = _columns(ensembles, stream.binning.samples, output.save_samples)
    if path is None:
        return MemoryStore(columns if output.folder is None else {})
    correction = stream.settings.get("correction", "")
    attributes = {
        "ensembles": json.dumps(ensembles.describe()),
        "correction": correction,
        "approximate": correction == "none",
        "chains": stream.binning.chains,
        "population": stream.binning.population,
    }
    verdicts = {"problem": np.zeros(len(ensembles), samples.PROBLEM)}
    if correction in ("reweight", "metropolis"):
        verdicts["ess_target"] = np.full(len(ensembles), np.nan)
    return FileStore(path, columns, ensembles.parameters | verdicts, attributes, resume)


def _per_sample(stream: Stream, chunk: Chunk, step: int) -> dict[str, np.ndarray]:
    """The chunk's part of samples.h5, `(rows, samples, ...)`."""
    binning, ensembles = stream.binning, stream.ensembles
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
    values = ensembles.model.histogram_values(flat, ensembles.parameters)
    return flat | values | {"chain": np.broadcast_to(chain, shape)}


def _gather(stream: Stream, output: Output) -> tuple[State, Tally, MemoryStore | FileStore]:
    binning = stream.binning
    checkpoint = folders.Checkpoint(output.path(folders.SAMPLING_STATE))
    path = output.path(folders.SAMPLES)
    if saved := checkpoint.load(lambda: samples.check_unfinished(Path(path or ""))):
        step, state = saved[0]["step"], trees.nest("state", saved[1])
        tally = Tally(**trees.nest("tally", saved[1]))
        saved[1].clear()  # Or the chains' first state would stay in memory throughout.
    else:
        step, state = 0, stream.start(output)
        tally = tallies.empty_tally(len(stream.ensembles), binning)
    store = _open_store(stream, output, resume=saved is not None)

    def contents() -> tuple[dict[str, int], dict[str, np.ndarray]]:
        store.flush()  # The checkpoint vouches for every sample before `step`.
        return {"step": step}, trees.flatten("state", state) | trees.flatten("tally", tally)

    pace = progress.Pace(
        binning.steps, lambda seconds: output.announce(stream.plan(state), seconds)
    )
    with output.bar("Sampling", binning.steps) as report:
        while step < binning.steps:
            state, chunk = stream.advance(state, step, output.save_samples)
            chunk = {name: values[:, : binning.steps - step] for name, values in chunk.items()}
            store.write(step * binning.chains, _per_sample(stream, chunk, step))
            chunk.pop("configurations", None)
            log_weights = chunk.pop("log_weights", None)
            tally = tallies.add(tally, binning, step, chunk, log_weights)
            step += chunk["excitation"].shape[1]
            checkpoint.save(contents, force=False)
            pace.report(step)
            report(step)
    return state, tally, store


def load_result(folder: str | Path) -> Result:
    """The result of a finished run."""
    folder = Path(folder)
    settings = folders.read_config(folder)["settings"]
    with atomic.reading(folder / folders.CONFIG):
        rows = len(settings["kappa" if "kappa" in settings else "temperature"])
        pairs = rows * len(measurements.distances(Lattice(tuple(settings["size"]))))
    table = tables.read_table(folder / folders.OBSERVABLES, ("samples", "ess", "problem"), rows)
    correlation = tables.read_table(folder / folders.CORRELATION, ("correlation_err",), pairs)
    return Result(settings, table, correlation)


def collect(
    stream: Stream, output: Output, draw: Callable[[Result, State], Any] | None = None
) -> Result:
    """Runs or resumes `stream` in a folder that is already claimed. `draw` makes the figure."""
    if done := output.finished(folders.OBSERVABLES):
        try:
            return load_result(done.parent)
        except RequestError as error:
            raise RequestError(f"{error} Set `overwrite` to run it again.") from error
    state, tally, store = _gather(stream, output)
    parts = (stream.ensembles, tally, stream.binning, stream.settings.get("correction"))
    extra = stream.extra_columns(state)
    verdicts = summary.judge(*parts, extra, stream.remedy)
    ess = np.array([np.nan if verdict["problem"] else verdict["ess"] for verdict in verdicts])
    if checks := stream.cross_check(state, ess, output):
        verdicts = summary.judge(*parts, extra | checks, stream.remedy)
    table, correlation = summary.tabulate(*parts, verdicts)
    store.finish(table)
    kept = store.arrays if isinstance(store, MemoryStore) and output.folder is None else None
    if kept and "configurations" in kept:
        layout = (stream.binning.chains, stream.binning.population)
        correction = stream.settings.get("correction", "")
        origin = Origin(
            *layout, correction, kept["log_weights"], table["problem"], table.get("ess_target")
        )
        kept["configurations"] = with_origin(kept["configurations"], origin)
    result = Result(stream.settings, table, correlation, kept)
    if folder := output.writable():
        from xyjax.report import figures  # Matplotlib is slow to import.

        figure = draw(result, state) if draw else figures.draw_result(result)
        figures.save(figure, folder / folders.REPORT)
        tables.write_table(folder / folders.CORRELATION, correlation)
        # Written last, this file marks the run as finished.
        tables.write_table(folder / folders.OBSERVABLES, table)
        (folder / folders.SAMPLING_STATE).unlink(missing_ok=True)
    return result


def execute(stream: Stream, output: Output) -> Result:
    """Claims the folder and collects."""
    require_room(stream.ensembles, stream.binning.samples, output)
    with output.claim(stream.settings):
        return collect(stream, output)
