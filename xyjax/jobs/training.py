"""Training as a job: its data, its checkpoints, and the check of the result."""

from typing import Any

import jax
import numpy as np

from xyjax import devices
from xyjax.jobs import collecting, common, recipes, sampling, validation
from xyjax.jobs.chains import ChainStream
from xyjax.jobs.common import NO_OUTPUT, Output
from xyjax.jobs.recipes import DEFAULT_RECIPE, Recipe
from xyjax.mcmc import algorithms, kernel
from xyjax.memory import require_memory
from xyjax.models.ensembles import Ensembles
from xyjax.models.phi4 import Phi4
from xyjax.report import results
from xyjax.storage import folders, tables, trees
from xyjax.storage import trained as stored
from xyjax.storage.tables import Table
from xyjax.storage.trained import Trained
from xyjax.training import loop
from xyjax.training.batches import ChainFeed, Feed, TableFeed
from xyjax.training.loop import TrainState
from xyjax.training.losses import GROUP, Batch

# A range is trained at this many points, so that the model holds between the user's own.
_TRAINING_POINTS = 128
_VALIDATION_POINTS = 33
_CURVE_POINTS = 500


class Training:
    """A checked request to train."""

    def __init__(
        self,
        ensembles: Ensembles,
        recipe: Recipe = DEFAULT_RECIPE,
        data: np.ndarray | None = None,
        checkpoint: sampling.Checkpoint | None = None,
        seed: int = 0,
    ) -> None:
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
        # At least two micro-batches, so that a second core has work; the batch grows to fill them.
        largest = int(np.clip(2**14 // lattice.volume, 16, 64))
        self._slots = max(
            -(-options["batch_size"] // largest), min(2, -(-options["batch_size"] // GROUP))
        )
        self._slot_size = -(-options["batch_size"] // (self._slots * GROUP)) * GROUP
        options["batch_size"] = self._slots * self._slot_size
        if data is not None and options["loss"] != "forward_kl":
            raise ValueError("--data applies to --loss=forward_kl only.")
        self._data = None if data is None else collecting.checked_fields("--data", data, ensembles)
        self._uses_chains = options["loss"] == "forward_kl" and data is None
        self._is_range = bool(np.ptp(ensembles.axis) > 0)
        in_flight = self._slot_size * min(self._slots, devices.mesh().size) * lattice.volume
        require_memory(
            in_flight * self.sampler.training_bytes_per_site
            + collecting.BYTES_PER_SITE * lattice.volume * self._points * GROUP * self._uses_chains,
            f"Training at --size={lattice} with --batch_size={options['batch_size']}",
        )
        self.settings = {
            "command": "train",
            "method": f"{self.sampler.name} flow, trained by {options['loss']}",
            **ensembles.describe(),
            "flow": self.sampler.name,
            **stored.architecture(self.sampler),
            **options,
            "data": None if self._data is None else stored.digest(self._data),
            "checkpoint": self._start and self._start.digest,
            "seed": self._seed,
        }

    @property
    def _points(self) -> int:
        """How many groups of chains there are: whole batches of them, to cover a range."""
        groups = self._options["batch_size"] // GROUP
        return groups * (-(-_TRAINING_POINTS // groups) if self._is_range else 1)

    def _grid(self) -> Ensembles:
        return self.ensembles.refined(min(self._points, 1024))

    def _feed(self) -> tuple[Feed, Any]:
        """The feed, and the data that its slots share."""
        model = self.ensembles.model
        if self._uses_chains:
            return ChainFeed(algorithms.make_kernel(model), 1 if isinstance(model, Phi4) else 2), ()
        ensembles = self._grid() if self._data is None else self.ensembles
        return TableFeed(self._slot_size), Batch(ensembles.couplings, self._data)

    def _warm_slots(self, output: Output) -> Any:
        """Equilibrated chains and their couplings, `(slots, reservoirs, ..., slot size)`."""
        grid = self._grid()
        chains = GROUP * -(-self._points // len(grid))
        stream = ChainStream(grid, chains, chains=chains, seed=self._seed, purpose="feed")
        warm = stream.chains_in(stream.start(output))
        # Interleaving gives each micro-batch temperatures from all over the range.
        groups = np.arange(self._points).reshape(self._slot_size // GROUP, -1, self._slots).T
        lanes = (GROUP * groups[..., None] + np.arange(GROUP)).reshape(*groups.shape[:2], -1)
        lanes = (
            lanes // GROUP * (len(grid) * chains // GROUP) // self._points * GROUP + lanes % GROUP
        )
        rows, within = divmod(lanes, chains)
        state = jax.tree.map(lambda v: np.moveaxis(stream.by_row(v)[rows, within], 2, -1), warm)
        return state, grid.couplings_at(rows)

    def _slot_template(self) -> Any:
        """The structure of `_warm_slots`, for a checkpoint to fill."""
        model, couplings = self.ensembles.model, self.ensembles.couplings
        fields = jax.ShapeDtypeStruct((1, *model.lattice.shape), common.float_dtype())
        return jax.eval_shape(lambda x: kernel.init_state(model, x), fields), couplings

    def _first_params(self) -> Any:
        if self._start:
            params = self.sampler.adopt(self._start.sampler, self._start.params)
        else:
            initialize = jax.jit(lambda key: self.sampler.init(common.block_key(key)))
            params = initialize(common.key_data(self._seed, "init"))
        return jax.tree.map(lambda leaf: np.asarray(leaf, common.float_dtype()), params)

    def optimize(self, output: Output) -> tuple[Any, Table]:
        """The trained parameters and each step's metrics."""
        options, steps = self._options, self._options["steps"]
        optimizer = loop.make_optimizer(
            options["optimizer"], options["learning_rate"], max(steps, 1)
        )
        feed, shared = self._feed()
        run = loop.make_trainer(
            recipes.make_loss(self.sampler, options), feed, optimizer, self._slots, shared
        )
        params = self._first_params()
        state = TrainState(params, jax.device_get(jax.jit(optimizer.init)(params)), ())
        checkpoint = folders.Checkpoint(output.path(folders.TRAINING_STATE))
        step, curve = 0, {name: np.zeros(0) for name in loop.METRICS}
        if saved := checkpoint.load():
            template = state._replace(slots=self._slot_template() if self._uses_chains else ())
            state = trees.restore("state", template, saved[1])
            step, curve = saved[0]["step"], trees.restore("curve", curve, saved[1])
        elif self._uses_chains and steps:
            state = state._replace(slots=self._warm_slots(output))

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
                        "checkpoint stays. Train anew with a lower --learning_rate."
                    )
                state, step = moved, step + len(metrics["loss"])
                curve = {name: np.append(curve[name], metrics[name]) for name in curve}
                checkpoint.save(contents, force=step == steps)
                report(step)
        return state.params, curve

    def execute(self, output: Output, with_figure: bool = True) -> Trained:
        """Trains or resumes in a folder that is already claimed."""
        if done := output.finished(folders.MODEL):
            return stored.load_model(done, self.ensembles.model)
        params, curve = self.optimize(output)
        checked = self.ensembles.refined(
            min(2 * len(np.unique(self.ensembles.axis)) - 1, _VALIDATION_POINTS)
        )
        ess_target = validation.measure_ess_target(
            self.sampler, params, checked, seed=self._seed, output=output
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
    means = {name: np.add.reduceat(values, starts) / lengths for name, values in curve.items()}
    return {"step": starts + lengths, **means}


def train(
    ensembles: Ensembles,
    recipe: Recipe = DEFAULT_RECIPE,
    *,
    data: np.ndarray | None = None,
    checkpoint: sampling.Checkpoint | None = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> Trained:
    """Trains one model for the whole range of `ensembles`.

    Forward KL learns from `data`, `(rows, samples, *shape)`, or else from chains that it runs
    itself. `checkpoint` is a model to start from, which may be of a smaller lattice.
    """
    training = Training(ensembles, recipe, data, checkpoint, seed)
    with output.claim(training.settings):
        return training.execute(output)
