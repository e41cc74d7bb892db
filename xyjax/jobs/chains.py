"""Markov chains as a job: how many, and how much to thin."""

import math

import jax
import numpy as np

from xyjax import devices, frozen
from xyjax.analysis import trust
from xyjax.errors import whole
from xyjax.jobs import blocks, collecting, cooling, seeds, streams, warmup
from xyjax.jobs.chain_blocks import ChainBlocks
from xyjax.jobs.output import NO_OUTPUT, Output
from xyjax.jobs.streams import Carry, Chunk, Stream
from xyjax.mcmc import Kernel, init_state, make_kernel
from xyjax.models import Ensembles
from xyjax.observables.catalogue import Requested
from xyjax.report.results import Result

MAX_CHAINS = 2**20
MAX_SWEEPS = 2**32 - 1  # Of one chain: each sweep's number seeds its stream.
_CPU_SITES = 2**24  # Cores share one memory, and this many sites in flight take under 2 GB of it.


def _default_chains(rows: int, samples: int, volume: int, device_count: int) -> int:
    """A block for each device and at least two, while the chains stay long enough to be judged.

    More are added only while warm-up stays a small part of the work.
    """
    lanes, count = blocks.block_lanes(volume, most=32), device_count
    if devices.on_cpu():
        count = min(count, _CPU_SITES // (lanes * volume))
    fill = max(
        min(-(-2 * lanes // rows), samples // 64), min(count * lanes // rows, samples // 128)
    )
    spare = 1 << int(np.log2(max(1, samples // 1024)))
    most = (64 * lanes * devices.work_scale() // devices.mesh().size) // rows
    return max(min(4, samples), fill, min(spare, most if lanes >= 32 else 0))


def _describe_kernel(kernel: Kernel, ensembles: Ensembles) -> str:
    """A user's kernel is code, which settings know by its name and a digest of its program."""

    def step(key: jax.Array, fields: jax.Array, couplings: tuple) -> tuple:
        return kernel.step(
            key, kernel.ready(init_state(kernel.model, fields), couplings), couplings
        )

    fields = np.zeros((2, *kernel.model.field_shape), devices.float_dtype())
    examples = (jax.random.key(0), fields, ensembles.couplings_at(np.zeros(2, int)))
    digest = frozen.program_digest(frozen.trace("algorithm", step, *examples)[0])
    return f"{type(kernel).__name__} {digest}"


class ChainStream(Stream):
    remedy = "raise `samples` or `thin`, or use `algorithm`=auto"

    def __init__(
        self,
        ensembles: Ensembles,
        samples: int = streams.DEFAULT_SAMPLES,
        algorithm: str | Kernel = "auto",
        thin: int | None = None,
        warmup: int | None = None,
        chains: int | None = None,
        seed: int = 0,
        observables: Requested = None,
        purpose: str = "chains",
        device_count: int = 1,
    ) -> None:
        super().__init__(ensembles, observables)
        model, self._seed = ensembles.model, seeds.check_seed(seed)
        kernel = make_kernel(model, algorithm)
        samples = whole("samples", samples, 1, streams.MAX_SAMPLES)
        if chains is None:
            chains = _default_chains(len(ensembles), samples, model.lattice.volume, device_count)
        chains = whole("chains", chains, 1, min(MAX_CHAINS, samples))
        two_sided = chains > 1 and not model.has_one_phase
        self.binning = self.make_binning(
            samples, chains=chains, correlated=True, two_sided=two_sided
        )
        most_thin = (MAX_SWEEPS // 2) // self.binning.steps
        self._thin = None if thin is None else whole("thin", thin, 1, most_thin)
        self._warmup = None if warmup is None else whole("warmup", warmup, 0, 2**30)
        key = seeds.key_data(self._seed, purpose)
        self.blocks = ChainBlocks(ensembles, kernel, self.measurements, chains, key)
        name = algorithm if isinstance(algorithm, str) else _describe_kernel(kernel, ensembles)
        self.settings = {
            "command": "mcmc",
            "method": f"Monte Carlo ({name.split()[0]})",
            **self.described,
            **{"algorithm": name, "samples": samples, "chains": chains, "seed": self._seed},
            **{"thin": self._thin, "warmup": self._warmup},
        }

    def start(self, output: Output) -> Carry:
        binning, rows = self.binning, len(self.ensembles)
        found = warmup.Settling(np.full(rows, 0.5), *np.zeros((2, rows), bool))
        with output.bar("Warming up"):
            hot = None
            if binning.two_sided:
                hot = cooling.cool(self.ensembles, self._warmup, self._seed, output)
            least = warmup.LEAST_SWEEPS if self._warmup is None else self._warmup
            carry = warmup.advance(self.blocks, self.blocks.start(hot), least)
            if self._warmup is None or self._thin is None:
                # Chains that need more warm-up than their own length fail on R̂, if they have one.
                has_r_hat = binning.steps >= 4
                longest = binning.steps * self._thin / 2 if self._thin and has_r_hat else np.inf
                carry, found = warmup.settle(self.blocks, carry, longest, binning.two_sided, output)
        # Thin until R̂ and the effective count clear their thresholds, but not past independence.
        needed = max(1 / 8, 100 / binning.steps, 800 / binning.samples)
        thin = self._thin or math.ceil(found.tau[~found.stuck].max(initial=0.5) * min(needed, 4))
        chosen = {"thin": np.int64(thin), "warmup": carry["sweeps"]}
        return carry | chosen | {"settled": found.settled, "stuck": found.stuck}

    def plan(self, carry: Carry) -> str:
        return (
            f"After {carry['warmup']:,} sweeps of warm-up, {self.binning.chains:,} chains a row "
            f"keep one sample in {carry['thin']:,} sweeps"
        )

    def advance(self, carry: Carry, step: int, keep_fields: bool) -> tuple[Carry, Chunk]:
        steps = min(
            max(1, 4 * self.chunk_samples() // self.binning.chains), self.binning.steps - step
        )
        return self.blocks.run(carry, steps, int(carry["thin"]), keep_fields=keep_fields)

    def extra_columns(self, carry: Carry) -> dict[str, np.ndarray]:
        rows = len(self.ensembles)
        columns = {name: np.full(rows, carry[name]) for name in ("thin", "warmup")}
        if np.any(carry.get("stuck")):
            advice = "the transition may be of first order: try a smaller `size`."
            columns["problem"] = np.where(carry["stuck"], f"{trust.TWO_PHASES}; {advice}", "")
        return columns | {"settled": carry.get("settled", np.zeros(rows, bool))}


def monte_carlo(
    ensembles: Ensembles,
    samples: int = streams.DEFAULT_SAMPLES,
    *,
    algorithm: str | Kernel = "auto",
    thin: int | None = None,
    warmup: int | None = None,
    chains: int | None = None,
    observables: Requested = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> Result:
    """Observables from Markov chains.

    Args:
        ensembles: The model and its rows.
        samples: Kept for each row, over all its chains.
        algorithm: "auto", "metropolis", "random_site", "heatbath", "overrelaxation" or "wolff",
            or a `Kernel` of the ensembles' model.
        thin: Sweeps per kept sample. By default it follows from the autocorrelation time.
        warmup: Sweeps before the first sample. By default, until the chains have settled.
        chains: For each row. By default they fill the devices.
        observables: More than the usual ones: a dict from names to functions of a configuration,
            or to `Observable`s; or a list of shipped ones, such as "nematic".
        seed: The same seed and settings give the same numbers.
        output: What to write and show.
    """
    options = (algorithm, thin, warmup, chains, seed, observables)
    stream = ChainStream(ensembles, samples, *options, device_count=output.device_count())
    return collecting.execute(stream, output)
