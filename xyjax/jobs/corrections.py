"""Streams of weighted samples, and the ways to make them exact."""

import abc
from typing import Any

import numpy as np

from xyjax.analysis import independence
from xyjax.errors import RequestError
from xyjax.jobs import collecting
from xyjax.jobs.collecting import Chunk, State, Stream
from xyjax.models.ensembles import Ensembles

CORRECTIONS = {
    "reweight": "reweighted",
    "metropolis": "with a Metropolis correction",
    "none": "uncorrected",
}


def describe(method: str, correction: str) -> str:
    if correction not in CORRECTIONS:
        raise RequestError(
            f"`correction` must be one of {', '.join(CORRECTIONS)}, not {correction}."
        )
    return f"{method}, {CORRECTIONS[correction]}"


class WeightedStream(Stream):
    """Independent draws, in blocks that are numbered along each row."""

    def __init__(
        self,
        ensembles: Ensembles,
        samples: int,
        correction: str,
        width: int,
        method: str,
        settings: dict[str, Any],
        population: int = 1,
    ) -> None:
        self.ensembles, self._width, self._correction = ensembles, width, correction
        self.binning = collecting.make_binning(
            ensembles,
            samples,
            correlated=correction == "metropolis",
            reweighted=correction == "reweight",
            population=population,
            in_equilibrium=correction != "none",
        )
        self.settings = {
            **settings,
            "method": describe(method, correction),
            **ensembles.describe(),
            "samples": self.binning.samples,
            "correction": correction,
        }

    @abc.abstractmethod
    def draw(self, state: State, numbers: np.ndarray, keep_fields: bool) -> tuple[State, Chunk]:
        """Those blocks of every row, as `(rows, blocks, width, ...)`."""

    def blocks_per_chunk(self, state: State) -> int:
        return max(1, collecting.chunk_samples(self.ensembles) // self._width)

    def advance(self, state: State, step: int, keep_fields: bool) -> tuple[State, Chunk]:
        first, total = step // self._width, -(-self.binning.samples // self._width)
        numbers = np.arange(first, min(first + self.blocks_per_chunk(state), total))
        state, drawn = self.draw(state, numbers, keep_fields)
        chunk = {name: v.reshape(len(v), -1, 1, *v.shape[3:]) for name, v in drawn.items()}
        ensembles = self.ensembles
        offset = ensembles.model.action_offset(ensembles.couplings)
        chunk["log_weights"] = chunk["log_weights"] - offset[:, None, None]
        return self._accept(state, chunk, numbers) if self.binning.correlated else (state, chunk)

    def _accept(self, state: State, chunk: Chunk, numbers: np.ndarray) -> tuple[State, Chunk]:
        """Runs the independence sampler over the proposals. Their weights stay, to give ln Z."""
        rows, proposed = len(self.ensembles), chunk["log_weights"]
        present = {name: v[:, :1] for name, v in chunk.items()} | state.get("present", {})
        pool = {name: np.concatenate([present[name], v], axis=1) for name, v in chunk.items()}
        generators = (np.random.default_rng([self.settings["seed"], number]) for number in numbers)
        log_uniforms = -np.concatenate(
            [g.exponential(size=(self._width, rows)) for g in generators]
        )
        centred = pool["log_weights"][..., 0] - present["log_weights"][..., 0]
        chosen = np.asarray(independence.choose(centred.T, log_uniforms)).T
        chunk = {name: values[np.arange(rows)[:, None], chosen] for name, values in pool.items()}
        state = state | {"present": {name: values[:, -1:] for name, values in chunk.items()}}
        accepted = chosen == 1 + np.arange(chosen.shape[1])
        return state, chunk | {"log_weights": proposed, "accepted": accepted[..., None]}
