"""Running the peers' own programs."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from experiments.benchmark import timing
from experiments.benchmark.timing import Work
from xyjax import Ensembles
from xyjax.analysis import variance_of_sum

INDEPENDENT = "independent magnetization_squared"
_SPINMC = """
[grid]
dimensions = {sides}
sublattices = 1
spin_magnitudes = [1.0]
periodic_boundary = {periodic}
[simulation]
model = "{model}"
algorithm = "{algorithm}"
temperatures = [{temperature}]
boltzmann_constant = 1
initial_state = "random"
equilibration_steps = 2000
measurement_steps = {steps}
num_threads = 1
[output]
savefile = "result.txt"
energy = true
magnetization_abs = true
[[exchange]]
from_sublattice = 0
to_sublattice = 0
offsets = {offsets}
strength = 1.0
"""


def spinmc(ensembles: Ensembles, algorithm: str, scale: float) -> float:
    """Sweeps or clusters per second. The difference of two runs leaves out start-up and warm-up."""
    lattice = ensembles.model.lattice
    forwards = [[*offset, 0][:3] for _, _, offset in lattice.cell.bonds]
    settings = {
        "sides": [*lattice.shape, 1][:3],
        "periodic": str([*lattice.periodic, False][:3]).lower(),
        "offsets": [*forwards, *np.negative(forwards).tolist()],
        "model": ensembles.model.name,
        "algorithm": algorithm,
        "temperature": ensembles.axis[0],
    }
    steps, seconds = max(2000, int(scale * 1e8 / lattice.volume)), []
    with tempfile.TemporaryDirectory() as folder:
        for count in (100, 100 + steps):
            (Path(folder) / "run.toml").write_text(_SPINMC.format(**settings, steps=count))
            words = [str(Path(sys.executable).with_name("spinmc")), "run", "-i", "run.toml"]
            seconds.append(timing.time_program(words, folder).cpu_seconds)
    return steps / (seconds[1] - seconds[0])


def mcising(side: int, temperature: float, algorithm: str, thin: int) -> Work:
    """Its compiled core alone, with none of its Python analysis."""
    from mcising import IsingSimulation

    simulation = IsingSimulation(side, 1.0, 0.0, 0.0, 0.0, 0, algorithm)
    simulation.sweep(5000, temperature=temperature)

    def work(samples: int) -> dict[str, float]:
        found = simulation.production_sweeps(
            samples, thin, temperature=temperature, store_configs=False
        )
        squares = np.square(found["magnetizations"])[:, None]
        independent = float(samples**2 * squares.var() / variance_of_sum(squares))
        return {"site sweeps": samples * thin * side**2, INDEPENDENT: independent}

    return work


def peapods(side: int, temperature: float, clusters: str) -> Work:
    """A Metropolis sweep and a cluster update in turn."""
    from peapods import Ising

    model = Ising((side, side), temperatures=np.array([temperature]))
    options = {"cluster_update_interval": 1, "cluster_mode": clusters, "warmup_ratio": 0}
    model.sample(20_000, autocorrelation_max_lag=100, **options | {"warmup_ratio": 0.1})
    tau = float(model.mags2_tau[0])

    def work(samples: int) -> dict[str, float]:
        model.sample(samples, **options)
        return {INDEPENDENT: samples / (2 * tau)}

    return work
