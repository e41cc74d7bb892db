"""Every kernel, flow, loss, estimator and file operation, over sizes, and how jobs scale."""

from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
from absl import flags

import xyjax
from experiments.benchmark import timing, workloads
from experiments.benchmark.peers import Row
from experiments.benchmark.workloads import T_BKT
from xyjax import Ensembles, Recipe

_CHAINS = flags.DEFINE_integer("chains", 32, "Run at once by each kernel: raise it for a GPU.")


def _bond(delta: Any) -> Any:
    return -0.6 * jnp.cos(delta) - 0.4 * jnp.cos(2 * delta)


def _row(name: str, unit: str, ensembles: Ensembles, timed: timing.Timing) -> Row:
    return {
        "work": name,
        "size": str(ensembles.model.lattice),
        "rows": len(ensembles),
        "unit": unit,
        "nanoseconds_each": 1e9 / timed.rates[unit],
        "compile_seconds": timed.compile_seconds,
        "peak_megabytes": timed.peak_megabytes,
    }


def _count(ensembles: Ensembles, sites: float, least: int = 128) -> int:
    """Samples of each row, in whole blocks."""
    count = sites / (len(ensembles) * ensembles.model.lattice.volume)
    return max(least, int(count) // least * least)


def kernels(scale: float) -> Iterator[Row]:
    sizes: list[Any] = [8, 16, 18, 32, 33, 48, 64, 128, 256, 512, 1024, (16, 16, 16), (1024,)]
    cases = [("metropolis", xyjax.xy(size, T_BKT)) for size in sizes]
    cases += [("auto", xyjax.xy(size, T_BKT)) for size in (16, 33, 64, 256)]
    cases += [("auto", xyjax.xy(16))]
    others = ("random_site", "heatbath", "overrelaxation", "wolff")
    cases += [(algorithm, xyjax.xy(16, T_BKT)) for algorithm in others]
    cases += [(algorithm, xyjax.phi4(16, 0.27)) for algorithm in ("auto", "heatbath", "metropolis")]
    cases += [("auto", xyjax.spins(16, T_BKT, bond=_bond))]
    for algorithm, ensembles in cases:
        lanes = min(_CHAINS.value, max(32, 2**26 // ensembles.model.lattice.volume))
        chains = max(1, lanes // len(ensembles))
        options = {"algorithm": algorithm, "thin": 4, "warmup": 0, "chains": chains}
        sites = scale * (4e7 if algorithm == "metropolis" else 1e7)
        timed = timing.time_work(
            workloads.chains,
            ensembles,
            options,
            small=chains,
            large=_count(ensembles, sites, 4 * lanes),
        )
        yield _row(f"{ensembles.model.name} {algorithm}", "site sweeps", ensembles, timed)


def flows(scale: float) -> Iterator[Row]:
    plane, scalar = xyjax.xy(16, T_BKT), xyjax.phi4(16)
    cases = [
        ("multiscale", xyjax.xy(side, T_BKT), "reweight", 4e6) for side in (8, 16, 18, 48, 64, 128)
    ]
    cases += [
        ("multiscale", xyjax.xy(16), "reweight", 4e6),
        ("multiscale", plane, "metropolis", 4e6),
    ]
    cases += [("cc_csf", plane, "none", 5e5), ("snf", plane, "reweight", 4e6)]
    cases += [("spectral", xyjax.phi4(side), "reweight", 2e7) for side in (16, 64, 256)]
    cases += [("snf", scalar, "reweight", 1e7)]
    for flow, ensembles, correction, sites in cases:
        arguments = (ensembles, Recipe(flow=flow, steps=0), correction)
        timed = timing.time_work(
            workloads.sampling, *arguments, small=1, large=_count(ensembles, scale * sites)
        )
        yield _row(f"sample {ensembles.model.name} {flow}, {correction}", "sites", ensembles, timed)
    for ensembles, resample in ((plane, False), (plane, True), (scalar, False)):
        options = {"updates": 100, "resample": resample}
        count = _count(ensembles, scale * 5e5, 1024)
        timed = timing.time_work(workloads.annealing, ensembles, options, small=1024, large=count)
        yield _row(
            f"anneal {ensembles.model.name}{', resampled' * resample}",
            "site sweeps",
            ensembles,
            timed,
        )


def losses(scale: float) -> Iterator[Row]:
    spins, scalar, both = xyjax.xy(16), xyjax.phi4(16), ("forward_kl", "reverse_kl")
    cases = [(flow, loss, spins) for flow in ("multiscale", "cc_csf") for loss in both]
    cases += [("spectral", both[0], scalar), ("snf", both[1], scalar)]
    for flow, loss, ensembles in cases:
        steps = max(1, int(scale * (10 if flow == "cc_csf" else 50)))
        timed = timing.time_work(
            workloads.training, ensembles, Recipe(flow, loss), small=1, large=steps
        )
        yield _row(f"train {ensembles.model.name} {flow}, {loss}", "sites", ensembles, timed)


def files(scale: float) -> Iterator[Row]:
    for operation in ("measure", "write", "compare", "read npy", "read h5", "read csv"):
        timed = timing.time_work(workloads.files, operation, small=1, large=max(1, int(2 * scale)))
        yield _row(operation, "sites", xyjax.xy(16, T_BKT), timed)


def two_cores(scale: float) -> Iterator[Row]:
    plane = xyjax.xy(16, T_BKT)
    cases: dict[str, tuple[Any, tuple, str, int, int]] = {
        "chains": (workloads.chains, (plane, {}), "sweeps", 64, 1_000_000),
        "sampling": (workloads.sampling, (plane, None), "samples", 256, 40_000),
        "training": (workloads.training, (xyjax.xy(16), Recipe()), "steps", 1, 200),
    }
    for name, (work, arguments, unit, small, large) in cases.items():
        one, two = (
            timing.time_work(
                work, *arguments, small=small, large=int(scale * large), cores=cores
            ).rates[unit]
            for cores in (1, 2)
        )
        yield {"work": name, "unit": unit, "one_core": one, "two_cores": two, "ratio": two / one}


def commands(scale: float) -> Iterator[Row]:
    """Whole commands on two cores, after the same or a shorter one has filled the cache."""
    sample, chains = "sample --size=16 --temperatures=0.9", "mcmc --size=16 --temperatures=0.9"
    # The default algorithm and chains. More samples or sweeps take no more memory.
    large = "mcmc --size=1024 --temperatures=0.9 --chains=16 --thin=1 --warmup=2 --samples=64"
    lines: dict[str, str | None] = {"--help": None, large: None}
    for line in (f"{sample} --samples=1000", chains, "anneal --model=phi4 --size=16x8"):
        lines[line] = line
    for start, samples in ((chains, 300_000), (sample, 20_000)):
        for factor in (1, 10):
            saving = f"{start} --save_samples --samples="
            lines[f"{saving}{int(scale * samples * factor)}"] = (
                f"{saving}1000" if factor == 1 else None
            )
    for line, warm in lines.items():
        yield {"command": f"xyjax {line}", **timing.time_command(line, 2, warm)._asdict()}
