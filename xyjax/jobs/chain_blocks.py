"""Chains for every row of some ensembles, run as blocks on the devices."""

from typing import Any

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
    number, couplings, *given = block
    fields = kernel.model.ground_state(seeds.block_key(key, number), couplings)
    if given:
        fields = jnp.where(given[0], given[1], fields)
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


class ChainBlocks:
    """The first row's chains fill the first lanes, the next row's follow, and spare lanes pad."""

    def __init__(
        self,
        ensembles: Ensembles,
        kernel: Kernel,
        measurements: Measurements,
        chains: int,
        key: np.ndarray,
    ) -> None:
        self.ensembles, self.kernel, self.measurements = ensembles, kernel, measurements
        self.chains, self._key, rows = chains, key, len(ensembles)
        volume = ensembles.model.lattice.volume
        self._lanes = blocks.block_lanes(volume, most=32)
        self._count, self._sites = -(-rows * chains // self._lanes), self._lanes * volume
        in_flight = self._sites * min(self._count, devices.mesh().size)
        require_memory(
            32 * self._count * self._sites + blocks.BYTES_PER_SITE * in_flight,
            f"`size`={ensembles.model.lattice} with {chains} `chains` for {rows} rows",
        )
        places = np.arange(self._count * self._lanes).reshape(self._count, -1)
        self._row, self._chain = (places // chains).clip(max=rows - 1), places % chains
        self._couplings = ensembles.couplings_at(self._row)

    def _map(self, function: Any, static: tuple, shared: Any, state: Any, *more: Any) -> Any:
        each = (np.arange(self._count), self._couplings, *more)
        return devices.advance_blocks(
            function, static, shared, each, state, block_sites=self._sites
        )

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """`(blocks, ..., lanes)` to `(rows, chains, ...)`."""
        lanes = np.moveaxis(values, -1, 1).reshape(-1, *values.shape[1:-1])
        rows = len(self.ensembles)
        return lanes[: rows * self.chains].reshape(rows, self.chains, *lanes.shape[1:])

    def start(self, hot: np.ndarray | None) -> Carry:
        """Ordered chains. Odd ones take `hot` configurations `(rows, some, ...)` if given any."""
        given = []
        if hot is not None:
            is_odd = (self._chain % 2 == 1).reshape(*self._chain.shape, *(1,) * (hot.ndim - 2))
            given = [is_odd, hot[self._row, self._chain // 2 % hot.shape[1]]]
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
        steps = min(steps, capacity, max(1, 2**26 // (self._sites * thin)))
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
