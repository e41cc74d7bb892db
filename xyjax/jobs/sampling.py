"""Sampling from a trained model."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import devices
from xyjax.errors import RequestError
from xyjax.flows.base import Sampler
from xyjax.flows.cc_csf import CcCsf
from xyjax.jobs import collecting, common, validation
from xyjax.jobs.collecting import Chunk, State
from xyjax.jobs.common import NO_OUTPUT, Output
from xyjax.jobs.corrections import WeightedStream
from xyjax.mcmc import chain
from xyjax.memory import require_memory
from xyjax.models.ensembles import Ensembles
from xyjax.models.phi4 import Phi4
from xyjax.report.results import Result
from xyjax.storage import folders
from xyjax.storage import trained as stored
from xyjax.storage.trained import Trained

Checkpoint = Trained | str | Path


def _draw_block(sampler: Sampler, width: int, keep_fields: bool, shared: Any, block: Any) -> Any:
    (params, key), (row, number, couplings) = shared, block
    couplings = jax.tree.map(lambda value: jnp.full(width, value), couplings)
    fields, log_weights = sampler.sample(params, common.block_key(key, row, number), couplings)
    model = sampler.model
    observed = chain.observe(model, model.to_components(fields), couplings, keep_fields=False)
    kept = {"configurations": fields} if keep_fields else {}
    return observed | kept | {"log_weights": log_weights}, fields[0]


def _train_command(ensembles: Ensembles, axis: np.ndarray, flow: str | None = None) -> str:
    """The command that trains a model for `axis`."""
    model, row = ensembles.model, ensembles.row(0)
    words = ["xyjax train", f"--size={model.lattice}"]
    words += ["--dimensions=1"] * (model.lattice.dimensions == 1)
    if isinstance(model, Phi4):
        words += ["--model=phi4", f"--lam={row['lam']:g}"]
    elif row["coupling"] != 1:
        words.append(f"--coupling={row['coupling']:g}")
    words += [f"--flow={flow}"] * (flow is not None)
    low, high = (f"{value:.8g}" for value in (axis.min(), axis.max()))
    return " ".join([*words, f"--{ensembles.argument}={low}" + f":{high}:32" * (low != high)])


def open_checkpoint(checkpoint: Checkpoint | None, ensembles: Ensembles) -> Trained:
    """The given model, or the shipped one, if it is a model of the same theory."""
    model = ensembles.model
    if checkpoint is None:
        checkpoint = stored.shipped_path(model)
        if not checkpoint.exists():
            raise RequestError(
                f"No trained model ships for {model.name} at `size`={model.lattice}: "
                "train one, and give it as `checkpoint`.",
                f"{_train_command(ensembles, ensembles.axis)} --out=DIR",
            )
    trained = (
        checkpoint if isinstance(checkpoint, Trained) else stored.load_model(checkpoint, model)
    )
    source = trained.sampler.model
    if source.lattice.dimensions != model.lattice.dimensions or model != dataclasses.replace(
        source, lattice=model.lattice
    ):
        raise RequestError(
            f"`checkpoint` is for another model: {source.name} on {source.lattice}, "
            f"not this {model.name} on {model.lattice}."
        )
    return trained


def sparing(checkpoint: Checkpoint | None, output: Output) -> Output:
    """`output`, which will not overwrite the file of `checkpoint`."""
    if not isinstance(checkpoint, str | Path):
        return output
    paths = (Path(checkpoint), Path(checkpoint) / folders.MODEL)
    return dataclasses.replace(output, inputs=(*output.inputs, *paths))


def _check_range(trained: Trained, ensembles: Ensembles) -> None:
    """Refuses couplings that training did not cover. For spins only T/J counts."""
    known, wanted = trained.ensembles.couplings, ensembles.couplings
    inside = np.all(
        [
            (new >= old.min() - 1e-6 * abs(old.min())) & (new <= old.max() + 1e-6 * abs(old.max()))
            for old, new in zip(known, wanted, strict=True)
        ],
        axis=0,
    )
    if inside.all():
        return
    old, new = trained.ensembles.row(0), ensembles.row(0)
    axis = trained.ensembles.axis * new.get("coupling", 1) / old.get("coupling", 1)
    if old.get("lam") != new.get("lam"):
        refusal, axis = f"`lam`={new['lam']:g} is not the trained {old['lam']:g}", axis[:0]
    else:
        refusal = (
            f"`{ensembles.argument}`={ensembles.axis[~inside][0]:g} is outside the trained range, "
            f"{axis.min():g} to {axis.max():g}"
        )
    command = _train_command(ensembles, np.append(axis, ensembles.axis), trained.sampler.name)
    raise RequestError(f"{refusal}: train for it.", command)


def default_correction(sampler: Sampler) -> str:
    """The CC-CSF's weights are too uneven to use."""
    return "none" if isinstance(sampler, CcCsf) else "reweight"


class FlowStream(WeightedStream):
    remedy = "raise `samples`, train with more `steps`, or use Markov chains"

    def __init__(
        self,
        ensembles: Ensembles,
        trained: Trained,
        samples: int,
        correction: str | None,
        seed: int,
    ) -> None:
        model, self._trained = ensembles.model, trained
        if model.lattice != trained.sampler.model.lattice and not trained.sampler.fits_any_size:
            raise RequestError(
                f"`checkpoint` is for `size`={trained.sampler.model.lattice}: "
                "train from it at this size.",
                f"{_train_command(ensembles, ensembles.axis)} --checkpoint=DIR",
            )
        _check_range(trained, ensembles)
        self._sampler = dataclasses.replace(trained.sampler, model=model)
        self._params = self._sampler.adopt(trained.sampler, trained.params)
        settings = {
            "command": "sample",
            "checkpoint": trained.digest,
            "seed": common.check_seed(seed),
        }
        width = common.block_width(model.lattice.volume)
        require_memory(
            8 * collecting.BYTES_PER_SITE * width * model.lattice.volume * devices.mesh().size,
            f"`size`={model.lattice}",
        )
        correction = correction or default_correction(self._sampler)
        super().__init__(
            ensembles, samples, correction, width, f"{self._sampler.name} flow", settings
        )

    def start(self, output: Output) -> State:
        trained, ensembles = self._trained, self.ensembles
        if self._sampler.model == trained.sampler.model:
            known = trained.ensembles.couplings[0]
            order = np.argsort(known)
            wanted = ensembles.couplings[0]
            return {"ess_target": np.interp(wanted, known[order], trained.ess_target[order])}
        if self._correction == "none":
            return {}
        # What training measured says nothing about another lattice.
        measured = validation.measure_ess_target(
            self._sampler, self._params, ensembles, seed=self.settings["seed"], output=output
        )
        return {"ess_target": measured}

    def draw(self, state: State, numbers: np.ndarray, keep_fields: bool) -> tuple[State, Chunk]:
        rows, blocks = (index.ravel() for index in np.indices((len(self.ensembles), len(numbers))))
        sites = self._width * self._sampler.model.lattice.volume
        drawn, firsts = devices.map_blocks(
            _draw_block,
            (self._sampler, self._width, keep_fields),
            (self._params, common.key_data(self.settings["seed"], "flow")),
            (rows, numbers[blocks], self.ensembles.couplings_at(rows)),
            block_sites=sites,
            cpu_capacity=int(np.clip(2**19 // sites, 1, 32)),
        )
        chunk = {name: v.reshape(-1, len(numbers), *v.shape[1:]) for name, v in drawn.items()}
        return {"example": firsts[blocks == 0]} | state, chunk

    def extra_columns(self, state: State) -> dict[str, np.ndarray]:
        return {name: state[name] for name in ("ess_target",) if name in state}


def sample(
    ensembles: Ensembles,
    samples: int = common.DEFAULT_SAMPLES,
    *,
    checkpoint: Checkpoint | None = None,
    correction: str | None = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> Result:
    """Draws from a trained model: what `train` returned, its folder, or else the shipped one.

    `correction` is "reweight", "metropolis" or "none". It defaults to the first, except for the
    CC-CSF, whose results are then marked approximate.
    """
    trained = open_checkpoint(checkpoint, ensembles)
    return collecting.execute(
        FlowStream(ensembles, trained, samples, correction, seed), sparing(checkpoint, output)
    )
