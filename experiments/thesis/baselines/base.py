"""What both baselines offer, and how they are trained and sampled."""

import abc
import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

import xyjax
from experiments.thesis import chains, fitting
from experiments.thesis.scoring import Method
from experiments.thesis.workspace import Workspace, cpu_seconds
from xyjax import Ensembles, Model, Origin, Result
from xyjax.flows import Params
from xyjax.training import GROUP, Batch, TableFeed, normalize_magnetization

_TRAINING_SAMPLES = 5000
_BLOCK = 128  # Samples in one call of the generator.


@dataclasses.dataclass(frozen=True)
class Baseline(abc.ABC):
    """Settings, and pure functions of angles `(batch, L, L)` and T/J `(batch,)`."""

    steps: int = 30_000  # The sources give no length.
    batch_size: int = 256
    learning_rate: float = 1e-3
    momentum: float = 0.9
    magnetization_normalization: bool = False

    @abc.abstractmethod
    def init(self, key: jax.Array, model: Model) -> Params: ...

    @abc.abstractmethod
    def loss(
        self,
        params: Params,
        key: jax.Array,
        model: Model,
        angles: jax.Array,
        temperature: jax.Array,
    ) -> jax.Array:
        """A scalar whose gradient trains every network at once."""

    @abc.abstractmethod
    def generate(
        self, params: Params, key: jax.Array, model: Model, temperature: jax.Array
    ) -> jax.Array:
        """One configuration for each `temperature`."""


def train(workspace: Workspace, name: str, target: Ensembles, full: Baseline) -> Method:
    """Trains or resumes a baseline."""
    baseline = workspace.settings(name, full, steps=20, batch_size=8)
    if baseline.batch_size % GROUP:
        raise ValueError(f"The batch_size of {name} must be a multiple of {GROUP}.")
    samples, model = 256 if workspace.quick else _TRAINING_SAMPLES, target.model
    folder = workspace.folder(
        type(baseline).__name__.lower(), chains.describe(target), baseline, samples
    )

    def loss(params: Params, key: jax.Array, data: Any) -> jax.Array:
        batch_key, loss_key = jax.random.split(key)
        _, batch = TableFeed(baseline.batch_size, translated=(0, 1)).draw(
            data, (), batch_key, jnp.zeros(())
        )
        angles = jnp.asarray(batch.fields)
        if baseline.magnetization_normalization:
            angles = normalize_magnetization(angles)
        return baseline.loss(params, loss_key, model, angles, 1 / jnp.asarray(batch.couplings[0]))

    schedule = optax.cosine_decay_schedule(baseline.learning_rate, max(baseline.steps, 1), 0.1)
    params = fitting.fit(
        folder,
        lambda key: baseline.init(key, model),
        loss,
        optax.adam(schedule, baseline.momentum, 0.99),
        baseline.steps,
        lambda: Batch(target.couplings, chains.training_data(target, samples)),
    )

    @jax.jit
    def block(params: Params, row: int, number: int, temperature: float) -> jax.Array:
        key = jax.random.fold_in(jax.random.fold_in(jax.random.key(1), row), number)
        return baseline.generate(params, key, model, jnp.full(_BLOCK, temperature))

    def draw(target: Ensembles, samples: int) -> Result:
        numbers = range(-(-samples // _BLOCK))
        rows = [
            np.concatenate([block(params, row, number, temperature) for number in numbers])
            for row, temperature in enumerate(target.axis)
        ]
        raw = Origin(correction="none", log_weights=np.zeros((len(target), samples)))
        return xyjax.measure(target, np.stack(rows)[:, :samples], origin=raw)

    facts = vars(baseline) | {"shorter": int(baseline.steps < full.steps)}
    return Method(draw, folder, facts | {"training_seconds": cpu_seconds(folder)})
