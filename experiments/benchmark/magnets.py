"""Other spins, lattices and bonds, beside the peers and beside the uniform kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import xyjax
from experiments.benchmark import peers, rivals, timing, workloads
from experiments.benchmark.peers import Row
from experiments.benchmark.rivals import INDEPENDENT

T_ISING, T_HEISENBERG, T_TRIANGULAR = 2 / np.log(1 + np.sqrt(2)), 1 / 0.693003, 1.42
_PROPOSED = 15 / 16  # Only this share of an Ising sweep proposes a flip, and only that is counted.


def _sweeps(ensembles: xyjax.Ensembles, updates: float, thin: int = 10) -> timing.Timing:
    options = {"algorithm": "metropolis", "thin": thin, "warmup": 100, "chains": 32}
    samples = max(128, int(updates / (thin * ensembles.model.lattice.volume)))
    return timing.time_work(workloads.chains, ensembles, options, small=64, large=samples)


def spins(scale: float) -> Iterator[Row]:
    cube = xyjax.heisenberg((16, 16, 16), T_HEISENBERG)
    for name, ensembles in (
        ("Heisenberg, 16x16x16", cube),
        ("XY, triangular 32x32", xyjax.xy(32, T_TRIANGULAR, lattice="triangular")),
    ):
        theirs = rivals.spinmc(ensembles, "metropolis", scale) * ensembles.model.lattice.volume
        for thin in (1, 10):
            ours = _sweeps(ensembles, scale * 5e8, thin=thin).rates["site sweeps"]
            yield peers.row(f"Metropolis, {name}, thin = {thin}", "updates", ours, "spinmc", theirs)
    ours = _PROPOSED * _sweeps(xyjax.ising(32, T_ISING), scale * 2e9).rates["site sweeps"]
    arguments = (32, T_ISING, "metropolis", 10)
    peer = timing.time_work(rivals.mcising, *arguments, small=10, large=int(scale * 1e5)).rates
    name = "Metropolis, Ising 32x32, thin = 10"
    yield peers.row(name, "updates", ours, "mcising", peer["site sweeps"])


def critical_spins(scale: float) -> Iterator[Row]:
    cube, plane = xyjax.heisenberg((16, 16, 16), T_HEISENBERG), xyjax.ising(64, T_ISING)
    for name, ensembles in (("Heisenberg, 16x16x16", cube), ("Ising, 64x64", plane)):
        wolff = peers.spinmc_clusters(ensembles, int(scale * 100_000), scale)
        theirs = {"spinmc Wolff": wolff[INDEPENDENT]}
        if ensembles is plane:
            others: dict[str, tuple[Any, ...]] = {
                "mcising Wolff": (rivals.mcising, 64, T_ISING, "wolff", 2),
                "mcising Swendsen-Wang": (rivals.mcising, 64, T_ISING, "swendsen_wang", 1),
                "peapods Wolff": (rivals.peapods, 64, T_ISING, "wolff"),
                "peapods Swendsen-Wang": (rivals.peapods, 64, T_ISING, "sw"),
            }
            for peer, work in others.items():
                timed = timing.time_work(*work, small=100, large=int(scale * 50_000))
                theirs[peer] = timed.rates[INDEPENDENT]
        timed = timing.time_work(workloads.chains, ensembles, {}, small=64, large=int(scale * 1e5))
        for peer, rate in theirs.items():
            ours = timed.rates[INDEPENDENT]
            yield peers.row(f"default chains, {name}", INDEPENDENT, ours, peer, rate)


def bonds(scale: float) -> Iterator[Row]:
    """The same Metropolis kernel on 32x32, as the bonds become less alike."""
    ends = xyjax.Lattice((32, 32)).bond_ends.T
    table = np.column_stack([ends, np.random.default_rng(0).normal(size=(len(ends), 2))])
    cases = {
        "uniform": xyjax.xy(32, 0.9),
        "per axis": xyjax.xy(32, 0.9, coupling=[1, 0.4]),
        "flux": xyjax.xy(32, 0.9, flux=0.25),
        "a list of J and A": xyjax.xy(temperatures=0.9, bonds=table),
        "gaussian": xyjax.xy(32, 0.9, disorder="gaussian", realizations=1),
        "phases": xyjax.xy(32, 0.9, disorder="phases:0", realizations=1),
    }
    rates = {name: _sweeps(case, scale * 5e8).rates["site sweeps"] for name, case in cases.items()}
    for name, rate in rates.items():
        yield {"bonds": name, "nanoseconds": 1e9 / rate, "over_uniform": rates["uniform"] / rate}


def _glass(realizations: int) -> timing.Work:
    def work(samples: int) -> dict[str, float]:
        short: dict[str, Any] = {} if samples > 8 else {"thin": 1, "warmup": 0}
        count = 2 if short else realizations
        ensembles = xyjax.xy(8, 0.4, disorder="phases:0", realizations=count)
        xyjax.monte_carlo(ensembles, samples, **short)
        return {"realizations": count}

    return work


def realizations(scale: float) -> Iterator[Row]:
    """The 8x8 gauge glass at T = 0.4, with the default tempering, warm-up and samples."""
    for count in (100, 1000):
        timed = timing.time_work(_glass, count, small=8, large=500, cores=2)
        yield {
            "realizations": count,
            "seconds_each": 1 / timed.rates["realizations"],
            "peak_megabytes": timed.peak_megabytes,
        }


def tempering(scale: float) -> Iterator[Row]:
    """The 16x16 gauge glass at T = 0.2, with warm-up in both times.

    Plain chains that never mix show too short a τ, so the gain is then only a lower bound.
    """
    plain = {"tempering": False, "chains": 32, "thin": 200, "warmup": int(scale * 50_000)}
    for seed in range(3):
        glass = xyjax.xy(16, 0.2, disorder="phases:0", realizations=1, disorder_seed=seed)
        ours, theirs = (
            timing.time_work(workloads.chains, glass, options, small=64, large=int(scale * count))
            for options, count in (({}, 40_000), (plain, 40_000))
        )
        for unit in ("independent energy", "independent overlap_squared"):
            name = f"tempering, disorder_seed = {seed}"
            yield peers.row(name, unit, ours.rates[unit], "plain chains", theirs.rates[unit])
