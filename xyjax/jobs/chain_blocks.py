"""Chains for every row of some ensembles, run as blocks on the devices."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import devices
from xyjax.jobs import blocks, seeds
from xyjax.jobs.streams import Carry, Chunk
from xyjax.mcmc import Kernel, State, chain, init_state
from xyjax.memory import require_memory
from xyjax.models import Ensembles
from xyjax.observables import Measurements


def _start_block(kernel: Kernel, key: jax.Array, block: Any, _: Any) -> Any:
    (number, couplings, *hot), model = block, kernel.model
    fields = model.ground_state(seeds.block_key(key, number), couplings)
    if hot:
        is_hot, *given = hot
        others = given or model.sample_prior(seeds.block_key(key, number, number), couplings[0])
        fields = jnp.where(is_hot.reshape(-1, *(1,) * (fields.ndim - 1)), others[0], fields)
    return kernel.ready(init_state(kernel.model, fields), couplings), ()


def _run_block(kernel: Kernel, options: tuple, shared: Any, block: Any, state: State) -> Any:
    (key, (first, thin, stop)), (number, couplings) = shared, block
    return chain.run_chain(
        kernel,
        jax.random.split(seeds.block_key(key, number))[1],
        state,
        couplings,
        thin=thin.astype(np.int32),
        first=first,
        stop=stop.astype(np.int32),
        **dict(options),
    )


class Layout(NamedTuple):
    parameters: dict[str, np.ndarray]  # `(blocks, lanes)`
    chain: np.ndarray  # `(blocks, lanes)`: each lane's number among the chains of its row.
    places: np.ndarray  # `(rows, chains)`: where each chain lies among all the lanes.


def side_by_side(ensembles: Ensembles, chains: int) -> Layout:
    """The first row's chains fill the first lanes, the next row's follow, and spare lanes pad."""
    lanes, rows = blocks.block_lanes(ensembles.model.lattice.volume, most=32), len(ensembles)
    places = np.arange(-(-rows * chains // lanes) * lanes).reshape(-1, lanes)
    row = (places // chains).clip(max=rows - 1)
    parameters = {name: values[row] for name, values in ensembles.parameters.items()}
    return Layout(parameters, places % chains, np.arange(rows * chains).reshape(rows, chains))


def require_room(ensembles: Ensembles, chains: int, count: int, lanes: int) -> None:
    sites = lanes * ensembles.model.lattice.volume
    require_memory(
        (32 * count + blocks.BYTES_PER_SITE * min(count, devices.mesh().size)) * sites,
        f"`size`={ensembles.model.lattice} with {chains:,} `chains` for {len(ensembles)} rows",
    )


class ChainBlocks:
    """A row's chains are shared equally among its realizations, in their order."""

    patience = 4096  # Chains that stay apart through a round of this many sweeps are given up.

    def __init__(
        self,
        ensembles: Ensembles,
        kernel: Kernel,
        measurements: Measurements,
        layout: Layout,
        key: np.ndarray,
    ) -> None:
        self.ensembles, self.kernel, self.measurements = ensembles, kernel, measurements
        (parameters, self._chain, self._places), self._key = layout, key
        model, (self._count, self._lanes) = ensembles.model, self._chain.shape
        self.chains, self._sites = self._places.shape[1], self._lanes * model.lattice.volume
        require_room(ensembles, self.chains, self._count, self._lanes)
        self._couplings = model.couplings(parameters, ensembles.disorder_seed)
        if model.is_disordered:
            realization = self._chain // (self.chains // ensembles.realizations)
            self._couplings = self._couplings._replace(realization=realization.astype(float))

    def _map(self, function: Any, static: tuple, shared: Any, state: Any, *more: Any) -> Any:
        each = (np.arange(self._count), self._couplings, *more)
        return devices.advance_blocks(
            function, static, shared, each, state, block_sites=self._sites
        )

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """`(blocks, ..., lanes)` to `(rows, chains, ...)`."""
        block, lane = divmod(self._places, self._lanes)
        return np.moveaxis(values, -1, 1)[block, lane]

    def first_chain(self, carry: Carry, row: int) -> np.ndarray:
        """Its components `(components, sites)`, one colour after another."""
        block, lane = divmod(self._places[row, 0], self._lanes)
        colours = jax.tree.map(lambda v: np.asarray(v)[block, :, 0, lane], state_in(carry).colours)
        return np.concatenate(colours, axis=1)

    def mixing(self, carry: Carry) -> tuple[Any, Any]:
        """For each row: whether warm-up may end, and whether it has got nowhere. See `Ladders`."""
        return True, False

    def start(self, two_sided: bool, hot: np.ndarray | None = None) -> Carry:
        """Ordered chains. If `two_sided`, odd ones are random or of `hot` `(rows, some, ...)`."""
        given = [self._chain % 2 == 1] * two_sided
        if hot is not None:
            row = np.zeros(self._chain.shape, int)
            row.flat[self._places] = np.arange(len(hot))[:, None]
            given.append(hot[row, self._chain // 2 % hot.shape[1]])
        state, _ = self._map(_start_block, (self.kernel,), self._key, (), *given)
        return _carried(state) | {"sweeps": np.int64(0)}

    def run(
        self, carry: Carry, steps: int, thin: int, tuning: bool = False, keep_fields: bool = False
    ) -> tuple[Carry, Chunk]:
        """At most `steps` steps, and fewer if that many would take long."""
        # The buffers' size does not depend on the request, so other runs reuse the program.
        capacity = int(np.clip(2**16 // self.measurements.size, 1, 256 if devices.on_cpu() else 16))
        if keep_fields:
            capacity = int(np.clip(2**24 // (self._count * self._sites), 1, capacity))
        # Many blocks take shorter turns, which bounds the memory and the time between checkpoints.
        turns = max(1, self._count // (16 * devices.work_scale()))
        capacity = min(capacity, max(8, 256 >> (turns - 1).bit_length()))
        steps = min(steps, capacity, max(1, 2**26 // (self._sites * thin * min(turns, 16))))
        state = state_in(carry)
        options = {
            "steps": capacity,
            "tuning": tuning and bool(state.own),
            "keep_fields": keep_fields,
            "measurements": self.measurements,
        }
        shared = (self._key, np.array([carry["sweeps"], thin, steps], np.uint32))
        state, series = self._map(_run_block, (self.kernel, tuple(options.items())), shared, state)
        chunk = {
            name: self.by_row(np.moveaxis(values[:, :steps], 2, -1)).swapaxes(1, 2)
            for name, values in series.items()
        }
        return carry | _carried(state) | {"sweeps": carry["sweeps"] + steps * thin}, chunk


def _carried(state: State) -> Carry:
    """As dicts, which a checkpoint can restore with no template."""
    colours = {
        str(colour): {str(index): values for index, values in enumerate(components)}
        for colour, components in enumerate(state.colours)
    }
    return {"colours": colours, "own": state.own}


def state_in(carry: Carry) -> State:
    def listed(numbered: dict[str, Any]) -> tuple:
        return tuple(numbered[str(index)] for index in range(len(numbered)))

    return State(tuple(map(listed, listed(carry["colours"]))), carry.get("own", {}))
