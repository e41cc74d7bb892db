"""Training as a job: its data, its checkpoints, and the check of the result."""

import functools
from typing import Any

import jax
import numpy as np

from xyjax import devices
from xyjax.digests import array_digest
from xyjax.errors import RequestError, whole
from xyjax.flows.trained import Source, Trained
from xyjax.jobs import blocks, reach, recipes, seeds, validation
from xyjax.jobs.feeding import Feeding, batch_for_devices
from xyjax.jobs.output import NO_OUTPUT, Output
from xyjax.jobs.recipes import DEFAULT_RECIPE, Recipe
from xyjax.memory import require_memory
from xyjax.models import Ensembles, descriptions
from xyjax.report import results
from xyjax.storage import checkpoints, folders, models, tables, trees
from xyjax.storage.tables import Table
from xyjax.training import loop
from xyjax.training.loop import TrainState

_VALIDATION_POINTS = 33
_CURVE_POINTS = 500


class Training:
    """A checked request to train, whose steps `first_state` and `advance` take by hand.

    Args:
        ensembles: As for `train`.
        recipe: As for `train`.
        data: As for `train`.
        checkpoint: As for `train`.
        seed: As for `train`.
        samples: As for `train`.
        device_count: The devices that the default batch must fill.
    """

    def __init__(
        self,
        ensembles: Ensembles,
        recipe: Recipe = DEFAULT_RECIPE,
        data: np.ndarray | None = None,
        checkpoint: Source | None = None,
        seed: int = 0,
        samples: int | None = None,
        device_count: int = 1,
    ) -> None:
        self._samples = None if samples is None else whole("samples", samples, 1, 10**6)
        self.ensembles, self._seed, lattice = (
            ensembles,
            seeds.check_seed(seed),
            ensembles.model.lattice,
        )
        self._start = None if checkpoint is None else reach.open_trained(checkpoint, ensembles)
        self.sampler = recipes.make_sampler(
            recipe, ensembles.model, self._start.sampler if self._start else None
        )
        self._plan = recipes.complete(recipe, self.sampler, ensembles)
        self._options = options = self._plan.options
        if recipe.batch_size is None:
            options["batch_size"] = batch_for_devices(
                options["batch_size"], lattice.volume, device_count
            )
        forward = self._plan.needs_samples
        if data is not None:
            if not forward:
                raise RequestError("`data` applies to `loss`=forward_kl only.")
            data = blocks.checked_fields("data", data, ensembles)
        self._feeding = feeding = Feeding(
            ensembles, options["batch_size"], data, forward and data is None
        )
        options["batch_size"] = feeding.slots * feeding.slot_size
        in_flight = feeding.slot_size * min(feeding.slots, devices.mesh().size)
        per_site = (
            in_flight * self.sampler.training_bytes_per_site
            + feeding.chains * blocks.BYTES_PER_SITE
        )
        require_memory(
            per_site * lattice.volume + (0 if data is None else data.nbytes * devices.mesh().size),
            f"Training at `size`={lattice} with `batch_size`={options['batch_size']}",
        )
        design: dict[str, Any] = models.architecture(self.sampler)
        if program := models.describe_program(self.sampler, ensembles):
            design = {"architecture": design, **program}
        self.settings = {
            "command": "train",
            "method": f"{self.sampler.name} flow, trained by {options['loss']}",
            **descriptions.describe(ensembles),
            "flow": self.sampler.name,
            **design,
            **options,
            "data": None if data is None else array_digest(data),
            "checkpoint": self._start and self._start.digest,
            "seed": self._seed,
            "samples": self._samples,
        }

    def first_params(self) -> Any:
        if self._start:
            params = self.sampler.adopt(self._start.sampler, self._start.params)
        else:
            initialize = jax.jit(lambda key: self.sampler.init(seeds.block_key(key)))
            params = initialize(seeds.key_data(self._seed, "init"))
        return jax.tree.map(lambda leaf: np.asarray(leaf, devices.float_dtype()), params)

    def _state_with(self, slots: Any) -> TrainState:
        params = self.first_params()
        self._check_density(params)
        return TrainState(params, jax.device_get(jax.jit(self._plan.optimizer.init)(params)), slots)

    def first_state(self, output: Output = NO_OUTPUT) -> TrainState:
        return self._state_with(self._feeding.warm_slots(self._seed, output))

    @functools.cached_property
    def _trainer(self) -> loop.Trainer:
        plan, feeding = self._plan, self._feeding
        return loop.make_trainer(
            plan.loss, feeding.feed, plan.optimizer, feeding.slots, feeding.shared
        )

    def advance(self, state: TrainState, first: int, steps: int) -> tuple[TrainState, Table]:
        """Takes up to `steps` steps from the one numbered `first`, and gives each one's metrics."""
        sites = self._options["batch_size"] * self.ensembles.model.lattice.volume
        most = int(np.clip(2**20 * devices.work_scale() // sites, 1, loop.CHUNK_STEPS))
        state, metrics = self._trainer(
            state, seeds.key_data(self._seed, "training"), first, min(most, steps)
        )
        if not all(np.isfinite(v).all() for v in jax.tree.leaves((metrics["loss"], state.params))):
            raise FloatingPointError(
                f"The loss stopped being finite after step {first}, where the last "
                "checkpoint stays. Train anew with a lower `learning_rate`."
            )
        return state, metrics

    def optimize(self, output: Output) -> tuple[Any, Table]:
        """The trained parameters and each step's metrics."""
        steps, empty = self._options["steps"], {name: np.zeros(0) for name in loop.METRICS}

        def advance(both: tuple[TrainState, Table], step: int) -> tuple[Any, int]:
            state, metrics = self.advance(both[0], step, steps - step)
            curve = {name: np.append(both[1][name], metrics[name]) for name in loop.METRICS}
            return (state, curve), len(curve["loss"])

        def restore(arrays: dict[str, np.ndarray]) -> Any:
            template = self._state_with(self._feeding.slot_template())
            return trees.restore("state", template, arrays), trees.restore("curve", empty, arrays)

        state, curve = checkpoints.run_resumably(
            output.path(folders.TRAINING_STATE),
            steps,
            lambda: (self.first_state(output), empty),
            advance,
            contents=lambda both: trees.flatten("state", both[0]) | trees.flatten("curve", both[1]),
            restore=restore,
            bar=output.bar("Training", steps),
            keep_last=True,
        )
        return jax.device_get(state.params), curve

    def _check_density(self, params: Any) -> None:
        if not models.is_stock(self.sampler) and "forward_kl" in self.sampler.losses:
            validation.check_density(self.sampler, params, self.ensembles)

    def execute(self, output: Output, with_figure: bool = True, validate: bool = True) -> Trained:
        """Trains or resumes in a folder that is already claimed."""
        if done := output.finished(folders.MODEL):
            try:
                return models.load_model(done, self.ensembles.model, self.sampler)
            except RequestError as error:
                raise RequestError(f"{error} Delete it to train again.") from error
        params, curve = self.optimize(output)
        self._check_density(params)
        checked = self.ensembles.refined(
            min(2 * len(np.unique(self.ensembles.axis)) - 1, _VALIDATION_POINTS)
        )
        ess_target = np.full(len(checked), np.nan)
        if validate:
            ess_target = validation.measure_ess_target(
                self.sampler, params, checked, self._samples, self._seed, output
            )
        trained = Trained(self.sampler, params, checked, ess_target, self.settings)
        if folder := output.writable():
            curve = _averaged(curve)
            tables.write_table(folder / folders.CURVE, curve)
            if with_figure:
                from xyjax.report import figures  # Matplotlib is slow to import.

                figure = figures.draw_training(
                    results.title(self.settings), curve, trained.validation
                )
                figures.save(figure, folder / folders.REPORT)
            # Written last, this file marks the training as finished.
            models.save_model(trained, folder / folders.MODEL)
            (folder / folders.TRAINING_STATE).unlink(missing_ok=True)
        return trained


def _averaged(curve: Table) -> Table:
    """The means over at most `_CURVE_POINTS` runs of steps, each named by its last."""
    steps = len(curve["loss"])
    starts = np.arange(0, steps, max(1, -(-steps // _CURVE_POINTS)))
    lengths = np.diff(starts, append=steps)
    means = {name: np.add.reduceat(curve[name], starts) / lengths for name in loop.METRICS}
    return {"step": starts + lengths, **means}


def train(
    ensembles: Ensembles,
    recipe: Recipe = DEFAULT_RECIPE,
    *,
    data: np.ndarray | None = None,
    checkpoint: Source | None = None,
    samples: int | None = None,
    validate: bool = True,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> Trained:
    """Trains one flow for the whole range of some ensembles.

    Args:
        ensembles: The model, and the rows where training is to be densest.
        recipe: The flow, the loss and the optimizer.
        data: For forward KL, `(rows, samples, *field_shape)`. By default it runs its own chains.
        checkpoint: A trained flow to start from, which may be of a smaller lattice.
        samples: For each row, of the chains that then measure `ess_target`.
        validate: Whether to measure that now. Otherwise `sample` does, when it needs the weights.
        seed: The same seed and settings give the same parameters.
        output: What to write and show.
    """
    training = Training(ensembles, recipe, data, checkpoint, seed, samples, output.device_count())
    with output.sparing(checkpoint).claim(training.settings, ensembles.model):
        return training.execute(output, validate=validate)
