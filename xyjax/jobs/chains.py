"""Markov chains as a job: how many, and how much to thin."""

import math
from typing import Any

import jax
import numpy as np

from xyjax import devices, frozen
from xyjax.analysis import trust
from xyjax.errors import RequestError, whole
from xyjax.jobs import blocks, chain_blocks, collecting, cooling, ladders, pictures, seeds, streams
from xyjax.jobs import warmup as warmups
from xyjax.jobs.chain_blocks import ChainBlocks
from xyjax.jobs.output import NO_OUTPUT, Output
from xyjax.jobs.streams import Carry, Chunk, Stream
from xyjax.mcmc import Kernel, init_state, make_kernel
from xyjax.models import Ensembles
from xyjax.observables.catalogue import Requested
from xyjax.report.results import Result

MAX_CHAINS = 2**20
MAX_SWEEPS = 2**32 - 1  # Of one chain: each sweep's number seeds its stream.
_SAMPLES_OF_A_REALIZATION = 500
_MOST_OPTIONAL_RUNGS = 16
_RESPACINGS = (128, 384)  # The sweeps after which a ladder's rungs move.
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


def _wants_tempering(ensembles: Ensembles) -> bool:
    model = ensembles.model
    if not model.needs_tempering:
        return False
    # With a known ground state, chains from both sides do the work of a long ladder far sooner.
    has_ground_state = model.order is not None and model.order.is_lowest and len(model.terms) == 1
    is_clean = has_ground_state and model.space.is_continuous and not model.bond_parameters
    return not is_clean or ladders.likely_rungs(ensembles) <= _MOST_OPTIONAL_RUNGS


class ChainStream(Stream):
    remedy = "raise `samples` or `thin`, or use `algorithm`=auto"
    averages_disorder = True

    def __init__(
        self,
        ensembles: Ensembles,
        samples: int | None = None,
        algorithm: str | Kernel = "auto",
        thin: int | None = None,
        warmup: int | None = None,
        chains: int | None = None,
        seed: int = 0,
        observables: Requested = None,
        tempering: bool | None = None,
        purpose: str = "chains",
        device_count: int = 1,
    ) -> None:
        model, groups, self._seed = ensembles.model, ensembles.realizations, seeds.check_seed(seed)
        is_glass = model.is_disordered or (model.is_frustrated and not model.lattice.is_regular)
        replicas = is_glass and model.space.is_unit and purpose == "chains"
        super().__init__(ensembles, observables, replicas)
        self._kernel, self._is_forced = make_kernel(model, algorithm), bool(tempering)
        if tempering and not (model.is_thermal and model.space.is_unit):
            raise RequestError("`tempering` needs spins at a temperature.")
        by_default = tempering is None and algorithm == "auto" and _wants_tempering(ensembles)
        self._may_temper = self._is_forced or by_default
        if samples is None:
            samples = streams.DEFAULT_SAMPLES if groups == 1 else _SAMPLES_OF_A_REALIZATION
        samples = whole("samples", samples, 1 + replicas, streams.MAX_SAMPLES // groups)
        if chains is None:
            chains = _default_chains(len(ensembles), samples, model.lattice.volume, device_count)
            if self._may_temper:  # Each pair of chains takes a block, and a long warm-up.
                chains = min(chains, ladders.PAIR * int(np.clip(device_count, 2, 8)))
            chains = 2 if groups > 1 else chains - chains % 2 * replicas
        chains = whole("chains", chains, 1, min(MAX_CHAINS // groups, samples))
        if replicas and chains % 2:
            raise RequestError(f"`chains` must be even, as replicas come in pairs, not {chains}.")
        self.binning = self.make_binning(
            samples if groups == 1 else groups * chains * -(-samples // chains),
            chains=groups * chains,
            realizations=groups,
            correlated=True,
            two_sided=chains > 1 and (self._may_temper or not model.has_one_phase),
            # A user's kernel that leaves the spins frozen may simply be failing to move them.
            resolution=warmups.resolution(model) * isinstance(algorithm, str),
        )
        most_thin = (MAX_SWEEPS // 2) // self.binning.steps
        self._thin = None if thin is None else whole("thin", thin, 1, most_thin)
        self._warmup = None if warmup is None else whole("warmup", warmup, 0, 2**30)
        self._key = seeds.key_data(self._seed, purpose)
        layout = chain_blocks.side_by_side(ensembles, self.binning.chains)
        self.blocks = ChainBlocks(ensembles, self._kernel, self.measurements, layout, self._key)
        self._ladders: ladders.Ladders | None = None
        name = (
            algorithm if isinstance(algorithm, str) else _describe_kernel(self._kernel, ensembles)
        )
        self.settings = {
            "command": "mcmc",
            "method": f"Monte Carlo ({name.split()[0]})",
            **self.described,
            **{"algorithm": name, "samples": samples, "chains": chains, "seed": self._seed},
            **{"thin": self._thin, "warmup": self._warmup, "tempering": tempering},
        }

    def _on_ladder(self, temperatures: np.ndarray) -> ladders.Ladders:
        if self._ladders is None or not np.array_equal(self._ladders.temperatures, temperatures):
            arguments = (self.ensembles, self._kernel, self.measurements, self.binning.chains)
            self._ladders = ladders.Ladders(*arguments, self._key, temperatures)
        return self._ladders

    def _chains(self, carry: Carry) -> ChainBlocks:
        return self._on_ladder(carry["ladder"]) if "ladder" in carry else self.blocks

    def _first_state(self, output: Output) -> Carry:
        ensembles, two_sided = self.ensembles, self.binning.two_sided
        if self._may_temper:
            pilot_key = seeds.key_data(self._seed, "pilot")
            temperatures, is_needed = ladders.plan(ensembles, self._kernel, pilot_key)
            if is_needed or self._is_forced:
                chains = self._on_ladder(temperatures)
                carry = chains.start(two_sided)
                for sweeps in _RESPACINGS:
                    if self._warmup is None or 2 * sweeps <= self._warmup:
                        carry = warmups.advance(chains, chains.recount(carry), sweeps)
                        chains = chains.respaced(carry)
                return chains.recount(carry)
        if not two_sided or self._may_temper or ensembles.model.is_disordered:
            return self.blocks.start(two_sided)
        return self.blocks.start(True, cooling.cool(ensembles, self._warmup, self._seed, output))

    def start(self, output: Output) -> Carry:
        binning, rows = self.binning, len(self.ensembles)
        found = warmups.Settling(np.full(rows, 0.5), *np.zeros((2, rows), bool))
        with output.bar("Warming up"):
            carry = self._first_state(output)
            chains = self._chains(carry)
            least = warmups.LEAST_SWEEPS if self._warmup is None else self._warmup
            carry = warmups.advance(chains, carry, least)
            if self._warmup is None or self._thin is None:
                # Chains that need more warm-up than their own length fail on R̂, if they have one.
                has_r_hat = binning.steps >= 4
                longest = binning.steps * self._thin / 2 if self._thin and has_r_hat else np.inf
                carry, found = warmups.settle(chains, carry, longest, binning.two_sided, output)
        # Thin until R̂ and the effective count clear their thresholds, but not past independence.
        needed = found.tau * min(4, max(1 / 8, 100 / binning.steps, 800 / binning.samples))
        if "ladder" in carry:
            ladder = self._on_ladder(carry["ladder"])
            needed = np.maximum(needed, ladder.sweeps_to_mix(carry) / binning.steps)
            carry = ladder.recount(carry)
        thin = self._thin or math.ceil(needed[~found.stuck].max(initial=0.5))
        chosen = {"thin": np.int64(thin), "warmup": carry["sweeps"]}
        if output.folder is not None and pictures.can_draw(self.ensembles.model):
            chosen["example"] = chains.first_chain(carry, pictures.row_to_draw(self.ensembles))
        return carry | chosen | {"settled": found.settled, "stuck": found.stuck}

    def plan(self, carry: Carry) -> str:
        ladder = f", tempered over {len(carry['ladder'])} rungs," if "ladder" in carry else ""
        return (
            f"After {carry['warmup']:,} sweeps of warm-up, {self.binning.chains:,} chains a row"
            f"{ladder} run with a thinning of {carry['thin']:,}"
        )

    def advance(self, carry: Carry, step: int, keep_fields: bool) -> tuple[Carry, Chunk]:
        steps = min(
            max(1, 4 * self.chunk_samples() // self.binning.chains), self.binning.steps - step
        )
        return self._chains(carry).run(carry, steps, int(carry["thin"]), keep_fields=keep_fields)

    def extra_columns(self, carry: Carry) -> dict[str, np.ndarray]:
        rows = len(self.ensembles)
        columns = {name: np.full(rows, carry[name]) for name in ("thin", "warmup")}
        cause, advice = trust.TWO_PHASES, "try a smaller `size`"
        if "ladder" in carry:
            columns |= self._on_ladder(carry["ladder"]).columns(carry)
            cause = "tempering does not carry the chains between this row and disorder"
        elif self.ensembles.model.is_thermal:
            advice += ", or `tempering`"
        if np.any(carry.get("stuck")):
            problem = f"{cause}; the transition may be of first order: {advice}."
            columns["problem"] = np.where(carry["stuck"], problem, "")
        return columns | {"settled": carry.get("settled", np.zeros(rows, bool))}

    def picture(self, carry: Carry) -> Any:
        if "example" not in carry:
            return None
        return pictures.of_components(self.ensembles, carry["example"], by_colour=True)


def monte_carlo(
    ensembles: Ensembles,
    samples: int | None = None,
    *,
    algorithm: str | Kernel = "auto",
    thin: int | None = None,
    warmup: int | None = None,
    chains: int | None = None,
    tempering: bool | None = None,
    observables: Requested = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> Result:
    """Observables from Markov chains.

    Args:
        ensembles: The model and its rows.
        samples: Kept for each row, over all its chains: 10,000 by default. With several
            realizations of disorder they are for each of those, and 500 by default.
        algorithm: "auto", "metropolis", "random_site", "heatbath", "overrelaxation" or "wolff",
            or a `Kernel` of the ensembles' model.
        thin: Sweeps per kept sample. By default it follows from the autocorrelation time.
        warmup: Sweeps before the first sample. By default, until the chains have settled.
        chains: For each row and realization. By default they fill the devices.
        tempering: Whether to use parallel tempering. By default "auto" does where it is needed.
        observables: More than the usual ones: a dict from names to functions of a configuration,
            or to `Observable`s; or a list of shipped ones, such as "nematic".
        seed: The same seed and settings give the same numbers.
        output: What to write and show.
    """
    options = (algorithm, thin, warmup, chains, seed, observables, tempering)
    stream = ChainStream(ensembles, samples, *options, device_count=output.device_count())
    return collecting.execute(stream, output)
