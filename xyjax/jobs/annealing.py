"""Jarzynski evolutions as a job: the route through the ensembles, and how slowly to take it."""

from typing import Any

import numpy as np

from xyjax import devices
from xyjax.analysis import weights
from xyjax.jobs import collecting, common
from xyjax.jobs.collecting import Chunk, State
from xyjax.jobs.common import NO_OUTPUT, Output
from xyjax.jobs.corrections import WeightedStream
from xyjax.mcmc import algorithms
from xyjax.mcmc.kernel import Kernel
from xyjax.memory import require_memory
from xyjax.models.ensembles import Ensembles
from xyjax.models.phi4 import Phi4
from xyjax.nonequilibrium import annealing, protocols
from xyjax.report.results import Result

DEFAULT_SAMPLES = 2048
MAX_UPDATES = 10_000_000
_PILOT_ESS = 0.3
_PILOT_SAMPLES = 128
_MOST_PILOT_SITE_UPDATES = 2**23  # Of one evolution; past it the user must ask.


def _evolve_block(
    kernel: Kernel, width: int, resample: bool, keep_fields: bool, shared: Any, number: Any
) -> Any:
    key, route = common.block_key(shared[0], number), shared[1]
    return annealing.evolve(kernel, key, route, width, resample=resample, keep_fields=keep_fields)


class AnnealStream(WeightedStream):
    """One evolution visits every row, from the prior outwards."""

    remedy = "raise --updates or --samples"

    def __init__(
        self,
        ensembles: Ensembles,
        samples: int,
        updates: int | None,
        protocol: protocols.Protocol,
        resample: bool,
        correction: str,
        seed: int,
    ) -> None:
        model, rows = ensembles.model, len(ensembles)
        if resample and correction != "reweight":
            raise ValueError("--resample ties samples together, so it needs --correction=reweight.")
        self._kernel = algorithms.make_kernel(
            model, "heatbath" if isinstance(model, Phi4) else "auto"
        )
        self._protocol, self._resample = protocols.tabulate(protocol), bool(resample)
        self._order = np.argsort(ensembles.couplings[0], kind="stable")
        # Errors come from independent populations, so there must be a few dozen.
        most = int(np.clip(samples // 32, 32, 256)) if resample else 64
        width = common.block_width(model.lattice.volume, 2**20 if resample else 2**13, most)
        require_memory(
            (collecting.BYTES_PER_SITE + 8 * rows)
            * width
            * model.lattice.volume
            * devices.mesh().size,
            f"--size={model.lattice} at {rows} {ensembles.flag}",
        )
        settings = {
            "command": "anneal",
            "updates": None
            if updates is None
            else common.whole("updates", updates, rows, MAX_UPDATES),
            "protocol": self._protocol,
            "resample": self._resample,
            "seed": common.check_seed(seed),
        }
        method = "Jarzynski evolution" + " with resampling" * self._resample
        population = width if resample else 1
        super().__init__(ensembles, samples, correction, width, method, settings, population)

    def _lengths(self) -> np.ndarray:
        """Of the legs, in a measure that is logarithmic at strong coupling."""
        stops = self.ensembles.couplings_at(self._order)
        points = np.arcsinh([self.ensembles.model.prior_couplings(), *zip(*stops, strict=True)])
        return np.linalg.norm(np.diff(points, axis=0), axis=1)

    def _evolve(
        self, purpose: str, legs: np.ndarray, numbers: np.ndarray, resample: bool, keep_fields: bool
    ) -> Chunk:
        sites = self._width * self.ensembles.model.lattice.volume
        stops = self.ensembles.couplings_at(self._order)
        route = annealing.Route(stops, legs, np.array(self._protocol))
        drawn = devices.map_blocks(
            _evolve_block,
            (self._kernel, self._width, resample, keep_fields),
            (common.key_data(self.settings["seed"], purpose), route),
            numbers,
            block_sites=sites * len(self.ensembles),
            cpu_capacity=int(np.clip(2**17 // sites, 1, 16)),
        )
        return {name: v.swapaxes(0, 1)[np.argsort(self._order)] for name, v in drawn.items()}

    def start(self, output: Output) -> State:
        """Unless told, doubles the updates until a pilot's weights are even enough in every row."""
        rows, volume = len(self.ensembles), self.ensembles.model.lattice.volume
        legs = _share(self.settings["updates"] or max(16, 2 * rows), self._lengths())
        if self.settings["updates"]:
            return {"legs": legs}
        blocks = np.arange(-(-_PILOT_SAMPLES // self._width))
        with output.bar("Pilot runs"):
            while 2 * legs.sum() * volume <= _MOST_PILOT_SITE_UPDATES:
                drawn = self._evolve("pilot", legs, blocks, False, False)
                log_weights = drawn["log_weights"].reshape(rows, -1)[self._order]
                if weights.ess(log_weights).min() >= _PILOT_ESS:
                    break
                # A leg's variance falls as 1/updates. Quartiles ignore a few frozen defects.
                low, high = np.quantile(np.diff(log_weights, axis=0, prepend=0), [0.25, 0.75], 1)
                legs = _share(2 * legs.sum(), (high - low) * np.sqrt(legs))
        return {"legs": legs}

    def blocks_per_chunk(self, state: State) -> int:
        sites = self._width * self.ensembles.model.lattice.volume
        quick = max(1, 2**26 // (sites * int(state["legs"].sum()))) * devices.work_scale()
        return max(devices.mesh().size, min(quick, super().blocks_per_chunk(state)))

    def draw(self, state: State, numbers: np.ndarray, keep_fields: bool) -> tuple[State, Chunk]:
        return state, self._evolve("anneal", state["legs"], numbers, self._resample, keep_fields)

    def extra_columns(self, state: State) -> dict[str, np.ndarray]:
        return {"updates": state["legs"].cumsum()[np.argsort(self._order)]}


def _share(updates: int, needs: np.ndarray) -> np.ndarray:
    """Exactly `updates`, in proportion to the legs' `needs`, and at least one for each."""
    covered = (needs + 1e-12).cumsum()
    spare = np.rint((updates - len(needs)) * covered / covered[-1]).astype(int)
    return 1 + np.diff(spare, prepend=0)


def anneal(
    ensembles: Ensembles,
    samples: int = DEFAULT_SAMPLES,
    *,
    updates: int | None = None,
    protocol: protocols.Protocol = protocols.LINEAR,
    resample: bool = False,
    correction: str = "reweight",
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> Result:
    """Jarzynski's equality, with no training: `samples` evolutions of `updates` sweeps each.

    `protocol` shapes each leg between one ensemble and the next. `resample` makes it sequential
    Monte Carlo.
    """
    stream = AnnealStream(ensembles, samples, updates, protocol, resample, correction, seed)
    return collecting.execute(stream, output)
