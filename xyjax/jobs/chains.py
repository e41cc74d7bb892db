"""Markov chains as a job: how many, how long to warm up, and how much to thin."""

import math
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import devices
from xyjax.analysis import autocorrelation, trust
from xyjax.errors import whole
from xyjax.jobs import collecting, common, cooling
from xyjax.jobs.collecting import Chunk, State, Stream
from xyjax.jobs.common import NO_OUTPUT, Output
from xyjax.mcmc import algorithms, chain, kernel
from xyjax.mcmc.kernel import Kernel
from xyjax.memory import require_memory
from xyjax.models.base import Model
from xyjax.models.ensembles import Ensembles
from xyjax.report.results import Result

MAX_CHAINS = 2**20
MAX_SWEEPS = 2**32 - 1  # Of one chain: each sweep's number seeds its stream.
_PILOT_STEPS = 64  # Measurements in each round of warm-up.
_SETTLED = 12  # The last round must be this many autocorrelation times long.
_MOST_PILOT_THIN = 2**11
_STUCK_SWEEPS = 4096  # Chains that stay apart through a round this long are given up.
_COOLING_SECONDS = 1e-7  # Roughly, for each site and sweep on one core.
_CPU_SITES = 2**24  # Cores share one memory, and this many sites in flight take under 2 GB of it.


def _start_block(model: Model, key: jax.Array, block: Any, _: Any) -> Any:
    number, couplings, *cooled = block
    fields = model.ground_state(common.block_key(key, number), couplings)
    if cooled:
        fields = jnp.where(cooled[0], cooled[1], fields)
    return kernel.init_state(model, fields), ()


def _run_block(
    update: Kernel,
    capacity: int,
    tuning: bool,
    keep_fields: bool,
    shared: Any,
    block: Any,
    state: kernel.State,
) -> Any:
    (key, (first, thin, stop)), (number, couplings) = shared, block
    return chain.run_chain(
        update,
        jax.random.split(common.block_key(key, number))[1],
        state,
        couplings,
        capacity,
        thin=thin.astype(np.int32),
        first=first,
        stop=stop.astype(np.int32),
        tuning=tuning,
        keep_fields=keep_fields,
    )


def _default_chains(rows: int, samples: int, width: int, volume: int, device_count: int) -> int:
    """A block for each device and at least two, while the chains stay long enough to be judged.

    More are added only while warm-up stays a small part of the work.
    """
    blocks = device_count
    if devices.on_cpu():
        blocks = min(blocks, _CPU_SITES // (width * volume))
    fill = max(
        min(-(-2 * width // rows), samples // 64), min(blocks * width // rows, samples // 128)
    )
    spare = 1 << int(np.log2(max(1, samples // 1024)))
    most = (64 * width * devices.work_scale() // devices.mesh().size) // rows
    return max(min(4, samples), fill, min(spare, most if width >= 32 else 0))


class ChainStream(Stream):
    """Chains lie row after row along the lanes of equal blocks."""

    remedy = "raise `samples` or `thin`, or use `algorithm`=auto"

    def __init__(
        self,
        ensembles: Ensembles,
        samples: int = common.DEFAULT_SAMPLES,
        algorithm: str = "auto",
        thin: int | None = None,
        warmup: int | None = None,
        chains: int | None = None,
        seed: int = 0,
        purpose: str = "chains",
        device_count: int = 1,
    ) -> None:
        self.ensembles, rows, volume = ensembles, len(ensembles), ensembles.model.lattice.volume
        self.kernel = algorithms.make_kernel(ensembles.model, algorithm)
        samples = whole("samples", samples, 1, common.MAX_SAMPLES)
        self._width = common.block_width(volume, most=32)
        if chains is None:
            chains = _default_chains(rows, samples, self._width, volume, device_count)
        chains = whole("chains", chains, 1, min(MAX_CHAINS, samples))
        self.binning = collecting.make_binning(
            ensembles,
            samples,
            chains=chains,
            correlated=True,
            two_sided=chains > 1 and not ensembles.model.has_one_phase,
        )
        most_thin = (MAX_SWEEPS // 2) // self.binning.steps
        self._thin = None if thin is None else whole("thin", thin, 1, most_thin)
        self._warmup = None if warmup is None else whole("warmup", warmup, 0, 2**30)
        self._key = common.key_data(common.check_seed(seed), purpose)
        self._blocks = -(-rows * chains // self._width)
        in_flight = self._width * volume * min(self._blocks, devices.mesh().size)
        require_memory(
            32 * self._blocks * self._width * volume + collecting.BYTES_PER_SITE * in_flight,
            f"`size`={ensembles.model.lattice} with {chains} `chains` for {rows} rows",
        )
        lanes = np.arange(self._blocks * self._width).reshape(self._blocks, -1)
        self._couplings = ensembles.couplings_at((lanes // chains).clip(max=rows - 1))
        self.settings = {
            "command": "mcmc",
            "method": f"Monte Carlo ({algorithm})",
            **ensembles.describe(),
            **{"algorithm": algorithm, "samples": samples, "chains": chains, "seed": int(seed)},
            **{"thin": self._thin, "warmup": self._warmup},
        }

    def _map(self, function: Any, static: tuple, shared: Any, chains: Any, *more: Any) -> Any:
        blocks = (np.arange(self._blocks), self._couplings, *more)
        sites = self._width * self.ensembles.model.lattice.volume
        return devices.advance_blocks(function, static, shared, blocks, chains, block_sites=sites)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """`(blocks, ..., lanes)` to `(rows, chains, ...)`."""
        lanes = np.moveaxis(values, -1, 1).reshape(-1, *values.shape[1:-1])
        rows, chains = len(self.ensembles), self.binning.chains
        return lanes[: rows * chains].reshape(rows, chains, *lanes.shape[1:])

    def _run(
        self, state: State, steps: int, thin: int, tuning: bool = False, keep_fields: bool = False
    ) -> tuple[State, Chunk]:
        """At most `steps` steps, and fewer if that many would take long."""
        sites = self._width * self.ensembles.model.lattice.volume
        # The buffers' size does not depend on the request, so other runs reuse the program.
        capacity = 256 if devices.on_cpu() else 16
        if keep_fields:
            capacity = int(np.clip(2**24 // (self._blocks * sites), 1, capacity))
        steps = min(steps, capacity, max(1, 2**26 // (sites * thin)))
        static = (self.kernel, capacity, tuning, keep_fields)
        shared = (self._key, np.array([state["sweeps"], thin, steps], np.uint32))
        chains, series = self._map(_run_block, static, shared, self.chains_in(state))
        chunk = {
            name: self.by_row(np.moveaxis(values[:, :steps], 2, -1)).swapaxes(1, 2)
            for name, values in series.items()
        }
        return state | _stored(chains) | {"sweeps": state["sweeps"] + steps * thin}, chunk

    def chains_in(self, state: State) -> kernel.State:
        colours = (tuple(c[i] for i in sorted(c)) for _, c in sorted(state["colours"].items()))
        return kernel.State(tuple(colours), state["width"])

    def _pilot(self, state: State, thin: int, tuning: bool) -> tuple[State, np.ndarray, np.ndarray]:
        """One round of warm-up, and two autocorrelation times `(rows,)` in sweeps.

        The first is about the mean of all chains, and the second about each chain's own.
        """
        parts, done = [], 0
        while done < _PILOT_STEPS:
            state, chunk = self._run(state, _PILOT_STEPS - done, thin, tuning)
            parts.append(np.stack([chunk["excitation"], chunk["magnetization"]], axis=-1))
            done += parts[-1].shape[1]
        series = np.concatenate(parts, axis=1, dtype=np.float64).transpose(1, 2, 0, 3)

        def longest(series: np.ndarray) -> np.ndarray:
            independent = autocorrelation.variance_of_sum(series, correlated=False)
            ratio = autocorrelation.variance_of_sum(series) / np.maximum(independent, 1e-300)
            return thin * np.maximum(ratio.max(axis=-1) / 2, 0.5)

        return state, longest(series), longest(series - series.mean(axis=0))

    def _first_state(self, output: Output) -> State:
        """Ordered chains, and in turn with them cooled ones, unless one side is known to do."""
        ensembles, cooled = self.ensembles, []
        if self.binning.two_sided:
            sweeps = cooling.default_sweeps(ensembles)
            sweeps = sweeps if self._warmup is None else min(sweeps, self._warmup)
            site_updates = 32 * sweeps * ensembles.model.lattice.volume
            output.announce_long(f"Cooling for {sweeps:,} sweeps", site_updates * _COOLING_SECONDS)
            fields = cooling.cool(ensembles, sweeps, int(self._key[1]))
            lanes = np.arange(self._blocks * self._width).reshape(self._blocks, -1)
            rows, chain = divmod(lanes, self.binning.chains)
            is_odd = (chain % 2 == 1).reshape(*lanes.shape, *(1,) * (fields.ndim - 2))
            cooled = [is_odd, fields[rows.clip(max=len(fields) - 1), chain // 2 % fields.shape[1]]]
        chains, _ = self._map(_start_block, (ensembles.model,), self._key, (), *cooled)
        return _stored(chains) | {"sweeps": np.int64(0)}

    def start(self, output: Output) -> State:
        """Doubles the length of a round of warm-up until the chains have forgotten their start."""
        tuning, rows = algorithms.has_width(self.kernel), len(self.ensembles)
        with output.bar("Warming up"):
            state = self._first_state(output)
            least = _PILOT_STEPS // 2 if self._warmup is None else self._warmup
            while state["sweeps"] < least:
                state, _ = self._run(state, int(least - state["sweeps"]), 1, tuning)
            # Chains that need more warm-up than their own length fail on R̂, if they have one.
            judged = self._thin and self.binning.steps >= 4
            length = self.binning.steps * self._thin if self._thin and judged else np.inf
            stride, taus = 1, np.full(rows, 0.5)
            settled, stuck = np.zeros((2, rows), bool)
            while self._warmup is None or self._thin is None:
                started, sweeps = time.monotonic(), stride * _PILOT_STEPS
                state, taus, own_taus = self._pilot(state, stride, tuning)
                settled = sweeps >= _SETTLED * taus
                if self.binning.two_sided and sweeps >= _STUCK_SWEEPS:
                    # Each chain is at rest, yet they differ: waiting longer is hopeless.
                    stuck = ~settled & (sweeps >= 4 * _SETTLED * own_taus)
                    taus = np.where(stuck, own_taus, taus)
                if (settled | stuck).all() or sweeps >= length / 2 or stride == _MOST_PILOT_THIN:
                    break
                if stride > 1 or least:  # Or the round paid for compilation.
                    output.announce_long(
                        f"The chains have not settled after {state['sweeps']:,} sweeps. "
                        f"Warming up for {2 * sweeps:,} more",
                        2 * (time.monotonic() - started),
                    )
                stride *= 2
        # Thin until R̂ and the effective count clear their thresholds, but not past independence.
        needed = max(1 / 8, 100 / self.binning.steps, 800 / self.binning.samples)
        thin = self._thin or math.ceil(taus[~stuck].max(initial=0.5) * min(needed, 4))
        chosen = {"thin": np.int64(thin), "warmup": state["sweeps"]}
        return state | chosen | {"settled": settled, "stuck": stuck}

    def plan(self, state: State) -> str:
        return (
            f"After {state['warmup']:,} sweeps of warm-up, {self.binning.chains:,} chains a row "
            f"keep one sample in {state['thin']:,} sweeps"
        )

    def advance(self, state: State, step: int, keep_fields: bool) -> tuple[State, Chunk]:
        steps = max(1, 4 * collecting.chunk_samples(self.ensembles) // self.binning.chains)
        steps = min(steps, self.binning.steps - step)
        return self._run(state, steps, int(state["thin"]), keep_fields=keep_fields)

    def extra_columns(self, state: State) -> dict[str, np.ndarray]:
        rows = len(self.ensembles)
        columns = {name: np.full(rows, state[name]) for name in ("thin", "warmup")}
        if np.any(state.get("stuck")):
            advice = "the transition may be of first order: try a smaller `size`."
            columns["problem"] = np.where(state["stuck"], f"{trust.TWO_PHASES}; {advice}", "")
        return columns | {"settled": state.get("settled", np.zeros(rows, bool))}


def _stored(chains: kernel.State) -> State:
    colours = {
        str(colour): {str(index): values for index, values in enumerate(components)}
        for colour, components in enumerate(chains.colours)
    }
    return {"colours": colours, "width": chains.width}


def monte_carlo(
    ensembles: Ensembles,
    samples: int = common.DEFAULT_SAMPLES,
    *,
    algorithm: str = "auto",
    thin: int | None = None,
    warmup: int | None = None,
    chains: int | None = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> Result:
    """Markov chains, with `samples` kept for each row over all its chains.

    `thin` is in sweeps per kept sample and `warmup` in sweeps. Left out, both follow from the
    autocorrelation time that the chains show while they warm up.
    """
    stream = ChainStream(
        ensembles,
        samples,
        algorithm,
        thin,
        warmup,
        chains,
        seed,
        device_count=output.device_count(),
    )
    return collecting.execute(stream, output)
