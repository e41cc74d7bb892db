"""Streams of weighted samples, and the ways to make them exact."""

import abc
from typing import Any

import numpy as np

from xyjax.analysis import independence
from xyjax.errors import RequestError
from xyjax.jobs.streams import Carry, Chunk, Stream
from xyjax.models import Ensembles
from xyjax.observables.catalogue import Requested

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
        observables: Requested,
        samples: int,
        correction: str,
        lanes: int,
        method: str,
        settings: dict[str, Any],
        population: int = 1,
    ) -> None:
        super().__init__(ensembles, observables)
        self._lanes, self._correction = lanes, correction
        self.binning = self.make_binning(
            samples,
            correlated=correction == "metropolis",
            reweighted=correction == "reweight",
            population=population,
            in_equilibrium=correction != "none",
        )
        self.settings = {
            **settings,
            "method": describe(method, correction),
            **self.described,
            "samples": self.binning.samples,
            "correction": correction,
        }

    @abc.abstractmethod
    def draw(self, carry: Carry, numbers: np.ndarray, keep_fields: bool) -> tuple[Carry, Chunk]:
        """Those blocks of every row, as `(rows, blocks, lanes, ...)`."""

    def blocks_per_chunk(self, carry: Carry) -> int:
        return max(1, self.chunk_samples() // self._lanes)

    def advance(self, carry: Carry, step: int, keep_fields: bool) -> tuple[Carry, Chunk]:
        first, total = step // self._lanes, -(-self.binning.samples // self._lanes)
        numbers = np.arange(first, min(first + self.blocks_per_chunk(carry), total))
        carry, drawn = self.draw(carry, numbers, keep_fields)
        chunk = {name: v.reshape(len(v), -1, 1, *v.shape[3:]) for name, v in drawn.items()}
        couplings = self.ensembles.couplings_at(np.arange(len(self.ensembles))[:, None, None])
        chunk["log_weights"] = self.ensembles.model.absolute_log_weights(
            chunk["log_weights"], couplings
        )
        return self._accept(carry, chunk, numbers) if self.binning.correlated else (carry, chunk)

    def _accept(self, carry: Carry, chunk: Chunk, numbers: np.ndarray) -> tuple[Carry, Chunk]:
        """Runs the independence sampler over the proposals. Their weights stay, to give ln Z."""
        rows, proposed = len(self.ensembles), chunk["log_weights"]
        present = {name: v[:, :1] for name, v in chunk.items()} | carry.get("present", {})
        pool = {name: np.concatenate([present[name], v], axis=1) for name, v in chunk.items()}
        generators = (np.random.default_rng([self.settings["seed"], number]) for number in numbers)
        log_uniforms = -np.concatenate(
            [g.exponential(size=(self._lanes, rows)) for g in generators]
        )
        centred = pool["log_weights"][..., 0] - present["log_weights"][..., 0]
        chosen = np.asarray(independence.choose(centred.T, log_uniforms)).T
        chunk = {name: values[np.arange(rows)[:, None], chosen] for name, values in pool.items()}
        carry = carry | {"present": {name: values[:, -1:] for name, values in chunk.items()}}
        accepted = chosen == 1 + np.arange(chosen.shape[1])
        return carry, chunk | {"log_weights": proposed, "accepted": accepted[..., None]}
