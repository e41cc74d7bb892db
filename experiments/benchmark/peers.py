"""xyjax beside the fastest peers, per core, in one run."""

from collections.abc import Iterator
from typing import Any

import xyjax
from experiments.benchmark import rivals, timing, workloads
from experiments.benchmark.workloads import T_BKT
from xyjax.flows import CcCsf

Row = dict[str, Any]
# The SNF authors' notebook at (6, 6) on 16x8, per million of spinmc's Metropolis updates on the
# same core: 18,800 samples/s, 8,800 of them effective, where spinmc made 28 million updates/s.
_NOTEBOOK = {"samples": 18_800 / 28e6, "effective samples": 8_800 / 28e6}


def row(
    work: str, unit: str, ours: float, peer: str, theirs: float, compiling: float = float("nan")
) -> Row:
    figures = {"per_second": ours, "peer": peer, "peer_per_second": theirs, "ratio": ours / theirs}
    return {"work": work, "unit": unit, **figures, "compile_seconds": compiling}


def metropolis(scale: float) -> Iterator[Row]:
    for side in (16, 64):
        ensembles = xyjax.xy(side, T_BKT)
        peer = ("spinmc Metropolis", rivals.spinmc(ensembles, "metropolis", scale) * side**2)
        for thin in (1, 10):
            name, samples = (
                f"Metropolis, L = {side}, thin = {thin}",
                int(scale * 1e9 / (side**2 * thin)),
            )
            options = {"algorithm": "metropolis", "thin": thin, "warmup": 100, "chains": 32}
            timed = timing.time_work(
                workloads.chains, ensembles, options, small=64, large=samples // 2
            )
            yield row(name, "updates", timed.rates["site sweeps"], *peer, timed.compile_seconds)
            flags = " ".join(f"--{flag}={value}" for flag, value in options.items())
            line = f"mcmc --size={side} --temperatures={T_BKT} {flags} --samples="
            usage = timing.time_command(f"{line}{2 * samples}", warm=f"{line}64")
            rate = 2 * samples * thin * side**2 / usage.cpu_seconds
            yield row(f"{name}, whole command", "updates", rate, *peer)


def spinmc_clusters(ensembles: xyjax.Ensembles, clusters: int, scale: float) -> dict[str, float]:
    """It keeps no time series, so its algorithm's τ is measured with our Wolff kernel."""
    warmup = 100 + 2 * int(ensembles.model.lattice.volume**0.5)
    options = {"algorithm": "wolff", "thin": 1, "warmup": warmup, "chains": 32}
    ours = timing.time_work(workloads.chains, ensembles, options, small=32, large=clusters).rates
    peer = rivals.spinmc(ensembles, "wolff", scale)
    return {name: rate / ours["clusters"] * peer for name, rate in ours.items()}


def independent_samples(scale: float) -> Iterator[Row]:
    for side, clusters in ((16, 200_000), (64, 50_000), (128, 30_000)):
        ensembles = xyjax.xy(side, T_BKT)
        theirs = spinmc_clusters(ensembles, int(scale * clusters), scale)
        samples = int(scale * max(3e8 / side**2, 30_000))
        timed = timing.time_work(workloads.chains, ensembles, {}, small=64, large=samples)
        for unit in ("independent energy", "independent magnetization_squared"):
            name = f"default chains, L = {side}"
            yield row(
                name, unit, timed.rates[unit], "spinmc Wolff", theirs[unit], timed.compile_seconds
            )
        if side == 16:
            timed = timing.time_work(
                workloads.sampling, ensembles, None, small=128, large=int(scale * 60_000)
            )
            unit, rate = "effective samples", theirs["independent energy"]
            yield row(
                "multiscale flow, L = 16",
                unit,
                timed.rates[unit],
                "spinmc Wolff",
                rate,
                timed.compile_seconds,
            )


def cc_csf(scale: float) -> Iterator[Row]:
    from experiments.benchmark.plain_cc_csf import PlainCcCsf  # distrax is slow to import.

    for task in ("sampling", "training"):
        ours, plain = (
            timing.time_work(
                workloads.bare_flow, kind, task, small=1, large=max(1, int(scale * calls))
            )
            for kind, calls in ((CcCsf, 20), (PlainCcCsf, 4))
        )
        rate, peer = ours.rates["samples"], ("plain distrax and Flax", plain.rates["samples"])
        yield row(f"CC-CSF {task}, L = 16", "samples", rate, *peer, ours.compile_seconds)


def phi4(scale: float) -> Iterator[Row]:
    ensembles = xyjax.phi4((16, 8))
    updates = rivals.spinmc(xyjax.xy(16, T_BKT), "metropolis", scale) * 256
    steps = max(1, int(scale * 1000))
    methods: dict[str, Any] = {
        "Jarzynski, 24 updates": (workloads.annealing, {"updates": 24}),
        "SNF (6, 6)": (workloads.sampling, xyjax.Recipe(flow="snf", steps=steps)),
        "spectral flow": (workloads.sampling, xyjax.Recipe(steps=steps)),
    }
    for name, (work, options) in methods.items():
        timed = timing.time_work(work, ensembles, options, small=128, large=int(scale * 200_000))
        for unit, share in _NOTEBOOK.items():
            peer = ("the authors' SNF, scaled by spinmc", share * updates)
            yield row(f"φ⁴ 16x8, {name}", unit, timed.rates[unit], *peer, timed.compile_seconds)
