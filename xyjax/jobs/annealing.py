"""Jarzynski evolutions as a job: the route through the ensembles, and how slowly to take it."""

import numpy as np

from xyjax import devices
from xyjax.analysis import weights
from xyjax.errors import RequestError, whole
from xyjax.jobs import blocks, collecting, seeds, streams, validation
from xyjax.jobs.corrections import WeightedStream
from xyjax.jobs.evolutions import Evolutions, share_out
from xyjax.jobs.output import NO_OUTPUT, Output
from xyjax.jobs.streams import Carry, Chunk
from xyjax.mcmc import algorithms
from xyjax.memory import require_memory
from xyjax.models import Ensembles
from xyjax.nonequilibrium import protocols
from xyjax.observables.catalogue import Requested
from xyjax.report.results import Result

DEFAULT_SAMPLES = 2048
MAX_UPDATES = 10_000_000
_PILOT_ESS = 0.6
_PILOT_SAMPLES = 128
_MOST_TESTED_ROWS = 8
_BACK_SHARE = 16  # Evolutions outwards for each one back.
_FEWEST_BACK = 128  # Evolutions from each tested row.
_MOST_PILOT_SITE_UPDATES = 2**23  # Of one evolution; past it the user must ask.


class AnnealStream(WeightedStream):
    """One evolution visits every row, from the prior outwards."""

    remedy = "raise `updates` or `samples`"

    def __init__(
        self,
        ensembles: Ensembles,
        samples: int,
        updates: int | None,
        protocol: protocols.Protocol,
        resample: bool,
        correction: str,
        seed: int,
        observables: Requested,
    ) -> None:
        model, rows = ensembles.model, len(ensembles)
        if resample and correction != "reweight":
            raise RequestError(
                "`resample` ties samples together, so it needs `correction`=reweight."
            )
        streams.require_no_field_on_vacancies(ensembles)
        kernel = algorithms.evolution_kernel(model)
        self._protocol, self._resample = protocols.tabulate(protocol), bool(resample)
        # Errors come from independent populations, so there must be a few dozen.
        most = int(np.clip(samples // 32, 32, 256)) if resample else 64
        lanes = blocks.block_lanes(model.lattice.volume, 2**20 if resample else 2**13, most)
        require_memory(
            (blocks.BYTES_PER_SITE + 8 * rows) * lanes * model.lattice.volume * devices.mesh().size,
            f"`size`={model.lattice} at {rows} `{ensembles.argument}`",
        )
        settings = {
            "command": "anneal",
            "updates": None if updates is None else whole("updates", updates, rows, MAX_UPDATES),
            "protocol": self._protocol,
            "resample": self._resample,
            "seed": seeds.check_seed(seed),
        }
        method = "Jarzynski evolution" + " with resampling" * self._resample
        population = lanes if resample else 1
        super().__init__(
            ensembles, observables, samples, correction, lanes, method, settings, population
        )
        self._targets: dict[tuple, np.ndarray] = {}
        self._evolutions = Evolutions(
            ensembles, kernel, self.measurements, lanes, int(seed), self._protocol
        )

    def _ess_target(self, purpose: str, legs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The ESS of evolutions that run back from Monte Carlo samples, in the `wanted` rows.

        Each row needs its own way back. Of many rows only some are tested, and the others take the
        value of the next one along, whose way is longer and holds theirs.
        """
        evolutions, lanes = self._evolutions, self._lanes
        stops = np.flatnonzero(wanted[evolutions.order])
        found = np.full(len(legs), np.nan)
        if not len(stops):
            return found
        count = min(len(stops), _MOST_TESTED_ROWS)
        tested = stops[::-1][np.arange(count) * len(stops) // count][::-1]
        samples = np.clip(self.binning.samples // (_BACK_SHARE * count), _FEWEST_BACK, 4096)
        samples = -(-max(samples, validation.FEWEST // count) // lanes) * lanes
        key = (*tested, samples)
        if key not in self._targets:
            rows = self.ensembles.select(evolutions.order[tested])
            parts = validation.target_samples(rows, samples, self.settings["seed"])
            self._targets = {
                key: validation.in_one_series(np.concatenate(list(parts), axis=1))[:, :samples]
            }
        ess = weights.ess_target(evolutions.back(purpose, legs, tested, self._targets[key]))
        found[evolutions.order[stops]] = ess[np.searchsorted(tested, stops)]
        return found

    def start(self, output: Output) -> Carry:
        """Unless told, doubles the updates until pilots both ways have even enough weights."""
        rows, volume = len(self.ensembles), self.ensembles.model.lattice.volume
        evolutions = self._evolutions
        legs = share_out(self.settings["updates"] or max(16, 2 * rows), evolutions.lengths)
        if self.settings["updates"]:
            return {"legs": legs}
        numbers = np.arange(-(-_PILOT_SAMPLES // self._lanes))
        with output.bar("Pilot runs"):
            while 2 * legs.sum() * volume <= _MOST_PILOT_SITE_UPDATES:
                drawn = evolutions.outwards("pilot", legs, numbers)
                log_weights = drawn["log_weights"].reshape(rows, -1)[evolutions.order]
                if (
                    weights.ess(log_weights).min() >= _PILOT_ESS
                    and self._ess_target("pilot", legs, np.ones(rows, bool)).min() >= _PILOT_ESS
                ):
                    break
                # A leg's variance falls as 1/updates. Quartiles ignore a few frozen defects.
                low, high = np.quantile(np.diff(log_weights, axis=0, prepend=0), [0.25, 0.75], 1)
                legs = share_out(2 * legs.sum(), (high - low) * np.sqrt(legs))
        return {"legs": legs}

    def plan(self, carry: Carry) -> str:
        return f"Running {self.binning.samples:,} evolutions of {carry['legs'].sum():,} updates"

    def blocks_per_chunk(self, carry: Carry) -> int:
        sites = self._lanes * self.ensembles.model.lattice.volume
        quick = max(1, 2**26 // (sites * int(carry["legs"].sum()))) * devices.work_scale()
        return max(devices.mesh().size, min(quick, super().blocks_per_chunk(carry)))

    def draw(self, carry: Carry, numbers: np.ndarray, keep_fields: bool) -> tuple[Carry, Chunk]:
        legs = carry["legs"]
        return carry, self._evolutions.outwards(
            "anneal", legs, numbers, self._resample, keep_fields
        )

    def extra_columns(self, carry: Carry) -> dict[str, np.ndarray]:
        return {"updates": carry["legs"].cumsum()[np.argsort(self._evolutions.order)]}

    def cross_check(self, carry: Carry, ess: np.ndarray, output: Output) -> dict[str, np.ndarray]:
        if self._correction == "none":
            return {}
        with output.bar("Validating"):
            ess_target = self._ess_target("back", carry["legs"], np.isfinite(ess))
            if self._resample and np.isfinite(ess).any():
                # The way back has no resampling, so it is judged beside a way out that has none.
                numbers = np.arange(
                    -(-max(self.binning.samples // _BACK_SHARE, validation.FEWEST) // self._lanes)
                )
                plain = self._evolutions.outwards("pilot", carry["legs"], numbers)["log_weights"]
                plain = weights.ess(plain.reshape(len(ess), -1))
                # Resampling at each halving of the ESS shares the shortfall among the stretches.
                ess_target = ess * (ess_target / plain) ** (1 / np.maximum(1, -np.log2(plain)))
        return {"ess_target": ess_target.clip(max=1)}


def anneal(
    ensembles: Ensembles,
    samples: int = DEFAULT_SAMPLES,
    *,
    updates: int | None = None,
    protocol: protocols.Protocol = protocols.LINEAR,
    resample: bool = False,
    correction: str = "reweight",
    observables: Requested = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> Result:
    """Observables and ln Z by Jarzynski's equality, with no training.

    Args:
        ensembles: The model and its rows, all of which one evolution visits.
        samples: The number of evolutions.
        updates: The sweeps in each. By default pilot runs choose them.
        protocol: Shapes each leg between one row and the next: the share that is covered at each
            time from 0 to 1, as a function or as its values at even times.
        resample: Whether to resample as the weights grow uneven, as in sequential Monte Carlo.
        correction: As for `sample`.
        observables: As for `monte_carlo`.
        seed: The same seed and settings give the same numbers.
        output: What to write and show.
    """
    stream = AnnealStream(
        ensembles, samples, updates, protocol, resample, correction, seed, observables
    )
    return collecting.execute(stream, output)
