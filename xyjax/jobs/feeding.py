"""How a training job's batch is cut into micro-batches, and what fills them."""

from typing import Any

import jax
import numpy as np

from xyjax import devices
from xyjax.jobs import streams
from xyjax.jobs.chain_blocks import state_in
from xyjax.jobs.chains import ChainStream
from xyjax.jobs.output import Output
from xyjax.mcmc import init_state, make_kernel
from xyjax.models.ensembles import MAX_ROWS, Ensembles
from xyjax.training.batches import ChainFeed, Feed, TableFeed
from xyjax.training.losses import GROUP, Batch

# A range is trained at this many points, so that the model holds between the user's own.
_TRAINING_POINTS = 128
_MOST_DEFAULT_SLOTS = 32


def _cut(batch_size: int, volume: int) -> tuple[int, int]:
    """The number and the size of the micro-batches. The batch grows to fill them."""
    largest = int(np.clip(2**14 // volume, 16, 64))
    slots = max(-(-batch_size // largest), min(2, -(-batch_size // GROUP)))
    size = -(-batch_size // (slots * GROUP)) * GROUP
    # Halves that still fill the vector lanes cost no more, and give more devices work.
    return (2 * slots, 32) if size == 64 and volume > 128 else (slots, size)


def batch_for_devices(batch_size: int, volume: int, device_count: int) -> int:
    """`batch_size`, or more if that would leave a device without a micro-batch."""
    slots, size = _cut(batch_size, volume)
    wanted = min(device_count, _MOST_DEFAULT_SLOTS)
    return batch_size if slots >= wanted else size * wanted


class Feeding:
    def __init__(
        self, ensembles: Ensembles, batch_size: int, data: np.ndarray | None, uses_chains: bool
    ) -> None:
        streams.require_one_realization(ensembles)
        model, self._uses_chains = ensembles.model, uses_chains
        self.slots, self.slot_size = _cut(batch_size, model.lattice.volume)
        # Groups of chains come in whole batches, as many as it takes to cover a range.
        groups = self.slots * self.slot_size // GROUP
        self._groups = groups * (-(-_TRAINING_POINTS // groups) if np.ptp(ensembles.axis) else 1)
        self._grid = ensembles.refined(min(self._groups, MAX_ROWS))
        self.chains = GROUP * self._groups * uses_chains
        self.feed: Feed = TableFeed(
            self.slot_size, tuple(np.flatnonzero(model.lattice.periodic).tolist())
        )
        self.shared = Batch((self._grid if data is None else ensembles).couplings, data)
        if uses_chains:
            # A scalar field's sweep holds a cluster, and so goes further.
            self.feed = ChainFeed(make_kernel(model), 2 if model.space.is_unit else 1)

    def warm_slots(self, seed: int, output: Output) -> Any:
        """Equilibrated chains and their couplings, `(slots, reservoirs, ..., slot size)`."""
        if not self._uses_chains:
            return ()
        grid = self._grid
        per_row = GROUP * -(-self._groups // len(grid))
        stream = ChainStream(
            grid, per_row, chains=per_row, seed=seed, tempering=False, purpose="feed"
        )
        warm = jax.tree.map(np.asarray, state_in(stream.start(output)))
        # Interleaving gives each micro-batch temperatures from all over the range.
        groups = np.arange(self._groups).reshape(self.slot_size // GROUP, -1, self.slots).T
        groups = groups * (len(grid) * per_row // GROUP) // self._groups
        lanes = (GROUP * groups[..., None] + np.arange(GROUP)).reshape(*groups.shape[:2], -1)
        rows, within = divmod(lanes, per_row)
        state = jax.tree.map(
            lambda v: np.moveaxis(stream.blocks.by_row(v)[rows, within], 2, -1), warm
        )
        return state, grid.couplings_at(rows)

    def slot_template(self) -> Any:
        """The structure of `warm_slots`, for a checkpoint to fill."""
        if not self._uses_chains:
            return ()
        model = self._grid.model
        fields = jax.ShapeDtypeStruct((1, *model.field_shape), devices.float_dtype())
        kernel, couplings = make_kernel(model), self._grid.couplings_at(np.zeros(1, int))
        return jax.eval_shape(
            lambda x, c: kernel.ready(init_state(model, x), c), fields, couplings
        ), couplings
