"""Training as a job: its data, its checkpoints, and the check of the result."""

from typing import Any

import jax
import numpy as np

from xyjax import devices
from xyjax.errors import RequestError, whole
from xyjax.jobs import collecting, common, recipes, sampling, validation
from xyjax.jobs.common import NO_OUTPUT, Output
from xyjax.jobs.feeding import Feeding, batch_for_devices
from xyjax.jobs.recipes import DEFAULT_RECIPE, Recipe
from xyjax.memory import require_memory
from xyjax.models.ensembles import Ensembles
from xyjax.report import results
from xyjax.storage import folders, tables, trees
from xyjax.storage import trained as stored
from xyjax.storage.tables import Table
from xyjax.storage.trained import Trained
from xyjax.training import loop
from xyjax.training.loop import TrainState

_VALIDATION_POINTS = 33
_CURVE_POINTS = 500


class Training:
    """A checked request to train. The default batch is large enough for `device_count`."""

    def __init__(
        self,
        ensembles: Ensembles,
        recipe: Recipe = DEFAULT_RECIPE,
        data: np.ndarray | None = None,
        checkpoint: sampling.Checkpoint | None = None,
        seed: int = 0,
        samples: int | None = None,
        device_count: int = 1,
    ) -> None:
        self._samples = None if samples is None else whole("samples", samples, 1, 10**6)
        self.ensembles, self._seed, lattice = (
            ensembles,
            common.check_seed(seed),
            ensembles.model.lattice,
        )
        self._start = (
            None if checkpoint is None else sampling.open_checkpoint(checkpoint, ensembles)
        )
        self.sampler = recipes.make_sampler(
            recipe, ensembles.model, self._start.sampler if self._start else None
        )
        self._options = options = recipes.complete(recipe, self.sampler)
        if recipe.batch_size is None:
            options["batch_size"] = batch_for_devices(
                options["batch_size"], lattice.volume, device_count
            )
        forward = options["loss"] == "forward_kl"
        if data is not None:
            if not forward:
                raise RequestError("`data` applies to `loss`=forward_kl only.")
            data = collecting.checked_fields("`data`", data, ensembles)
        self._feeding = feeding = Feeding(
            ensembles, options["batch_size"], data, forward and data is None
        )
        options["batch_size"] = feeding.slots * feeding.slot_size
        in_flight = feeding.slot_size * min(feeding.slots, devices.mesh().size)
        per_site = (
            in_flight * self.sampler.training_bytes_per_site
            + feeding.chains * collecting.BYTES_PER_SITE
        )
        require_memory(
            per_site * lattice.volume + (0 if data is None else data.nbytes * devices.mesh().size),
            f"Training at `size`={lattice} with `batch_size`={options['batch_size']}",
        )
        self._optimizer = loop.make_optimizer(
            options["optimizer"], options["learning_rate"], max(options["steps"], 1)
        )
        self.settings = {
            "command": "train",
            "method": f"{self.sampler.name} flow, trained by {options['loss']}",
            **ensembles.describe(),
            "flow": self.sampler.name,
            **stored.architecture(self.sampler),
            **options,
            "data": None if data is None else stored.digest(data),
            "checkpoint": self._start and self._start.digest,
            "seed": self._seed,
            "samples": self._samples,
        }

    def first_params(self) -> Any:
        if self._start:
            params = self.sampler.adopt(self._start.sampler, self._start.params)
        else:
            initialize = jax.jit(lambda key: self.sampler.init(common.block_key(key)))
            params = initialize(common.key_data(self._seed, "init"))
        return jax.tree.map(lambda leaf: np.asarray(leaf, common.float_dtype()), params)

    def _state_with(self, slots: Any) -> TrainState:
        params = self.first_params()
        return TrainState(params, jax.device_get(jax.jit(self._optimizer.init)(params)), slots)

    def first_state(self, output: Output) -> TrainState:
        return self._state_with(self._feeding.warm_slots(self._seed, output))

    def trainer(self) -> loop.Trainer:
        loss, feeding = recipes.make_loss(self.sampler, self._options), self._feeding
        return loop.make_trainer(loss, feeding.feed, self._optimizer, feeding.slots, feeding.shared)

    def optimize(self, output: Output) -> tuple[Any, Table]:
        """The trained parameters and each step's metrics."""
        options, steps, run = self._options, self._options["steps"], self.trainer()
        checkpoint = folders.Checkpoint(output.path(folders.TRAINING_STATE))
        step, curve = 0, {name: np.zeros(0) for name in loop.METRICS}
        if saved := checkpoint.load():
            state = trees.restore(
                "state", self._state_with(self._feeding.slot_template()), saved[1]
            )
            step, curve = saved[0]["step"], trees.restore("curve", curve, saved[1])
        else:
            state = self.first_state(output)

        def contents() -> tuple[dict[str, int], dict[str, np.ndarray]]:
            return {"step": step}, trees.flatten("state", state) | trees.flatten("curve", curve)

        sites = options["batch_size"] * self.ensembles.model.lattice.volume
        chunk = int(np.clip(2**20 * devices.work_scale() // sites, 1, loop.CHUNK_STEPS))
        key = common.key_data(self._seed, "training")
        with output.bar("Training", steps) as report:
            while step < steps:
                moved, metrics = run(state, key, step, min(chunk, steps - step))
                if not all(
                    np.isfinite(v).all() for v in jax.tree.leaves((metrics["loss"], moved.params))
                ):
                    checkpoint.save(contents, force=step > 0)
                    raise FloatingPointError(
                        f"The loss stopped being finite after step {step}, where the last "
                        "checkpoint stays. Train anew with a lower `learning_rate`."
                    )
                state, step = moved, step + len(metrics["loss"])
                curve = {name: np.append(curve[name], metrics[name]) for name in curve}
                checkpoint.save(contents, force=step == steps)
                report(step)
        return jax.device_get(state.params), curve

    def execute(self, output: Output, with_figure: bool = True) -> Trained:
        """Trains or resumes in a folder that is already claimed."""
        if done := output.finished(folders.MODEL):
            try:
                return stored.load_model(done, self.ensembles.model)
            except RequestError as error:
                raise RequestError(f"{error} Delete it to train again.") from error
        params, curve = self.optimize(output)
        checked = self.ensembles.refined(
            min(2 * len(np.unique(self.ensembles.axis)) - 1, _VALIDATION_POINTS)
        )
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
            stored.save_model(trained, folder / folders.MODEL)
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
    checkpoint: sampling.Checkpoint | None = None,
    samples: int | None = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> Trained:
    """Trains one model for the whole range of `ensembles`.

    Forward KL learns from `data`, `(rows, samples, *shape)`, or else from chains that it runs
    itself. `checkpoint` is a model to start from, which may be of a smaller lattice. `samples` for
    each row then measure `ess_target`.
    """
    training = Training(ensembles, recipe, data, checkpoint, seed, samples, output.device_count())
    with sampling.sparing(checkpoint, output).claim(training.settings):
        return training.execute(output)
