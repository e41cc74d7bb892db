"""The ensembles of the audit, most of them corners where error bars are apt to fail."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

import xyjax
from experiments import reference
from experiments.coverage import exact, exact_magnets
from xyjax import Ensembles

# For each row, the true values by observable. A pair is a value with an error of its own.
Truths = Sequence[dict[str, Any]]


class Case(NamedTuple):
    method: str
    name: str
    run: Callable[[int], xyjax.Result]  # From a seed.
    truths: Truths
    in_manual: bool = False  # A default request like the manual's, which must not be refused.
    share_of_seeds: float = 1.0  # Below 1 only for slow cases that are there for their refusals.


class Solved(NamedTuple):
    name: str
    ensembles: Ensembles
    truths: Truths


_FULLY_FRUSTRATED = "--size=8x8 --flux=0.5 --temperatures=0.45"
BONDS: dict[str, Callable[[Any, Any], Any]] = {
    "two wells": lambda np, d: -0.6 * np.cos(d) - 0.4 * np.cos(2 * d),
    "chiral": lambda np, d: -np.cos(d - 0.3),
    "kink": lambda np, d: 2 * np.abs(np.sin(d / 2)),
    "step": lambda np, d: -1.0 * (np.cos(d) > np.cos(0.55)),
}


def ring(sites: int, *temperatures: float, bond: str = "") -> Solved:
    name = f"ring of {sites}{bond and ', '}{bond}"
    if not bond:
        truths = [exact.ring(sites, t) for t in temperatures]
        return Solved(name, xyjax.xy((sites,), temperatures), truths)
    ensembles = xyjax.spins((sites,), temperatures, bond=functools.partial(BONDS[bond], jnp))
    energy = functools.partial(BONDS[bond], np)
    return Solved(name, ensembles, [exact.ring(sites, t, energy) for t in temperatures])


def plaquette(*temperatures: float) -> Solved:
    return Solved("2x2", xyjax.xy(2, temperatures), [exact.plaquette(t) for t in temperatures])


def free_field(shape: tuple[int, ...], *kappas: float) -> Solved:
    truths = [exact.free_field(shape, kappa) for kappa in kappas]
    return Solved(f"free field {shape[0]}x{shape[1]}", xyjax.phi4(shape, kappas, 0), truths)


def tabulated(side: int, rows: slice = slice(None)) -> Solved:
    """The independent tables. Where they saw no vortex, they give no value."""
    temperatures, columns = reference.xy_monte_carlo(side)
    truths = [
        {name: (v[row], e[row]) for name, (v, e) in columns.items() if e[row]}
        for row in range(len(temperatures))
    ]
    return Solved(f"{side}x{side}", xyjax.xy(side, temperatures[rows]), truths[rows])


def torus_bonds(*sides: int, seed: int | None = None) -> np.ndarray:
    """Rows `i j J A` of a torus, with J = 1, or with Gaussian ones from a `seed`."""
    sites = np.arange(np.prod(sides)).reshape(sides)
    ends = np.concatenate([np.roll(sites, -1, axis).ravel() for axis in range(len(sides))])
    rows = np.column_stack([np.tile(sites.ravel(), len(sides)), ends, 1 + 0 * ends, 0.0 * ends])
    if seed is not None:
        rows[:, 2] = np.random.default_rng(seed).normal(size=len(rows))
    return rows


def each(name: str, ensembles: Ensembles, truth: Callable[[float], Any]) -> Solved:
    return Solved(name, ensembles, [truth(value) for value in ensembles.axis])


def _case(job: Callable[..., Any], solved: Solved, in_manual: bool = False, **options: Any) -> Case:
    shown = {name: value for name, value in options.items() if name != "checkpoint"}
    rows = ",".join(f"{value:.3g}" for value in solved.ensembles.axis[:5])
    name = " ".join([f"{solved.name} at {rows}", *(f"{k}={v}" for k, v in shown.items())])
    return Case(
        job.__name__,
        name,
        lambda seed: job(solved.ensembles, seed=seed, **options),
        solved.truths,
        in_manual,
    )


def measure(ensembles: Ensembles, seed: int, **options: Any) -> xyjax.Result:
    """A user's array of chains that were saved step by step."""
    saved = xyjax.Output(save_samples=True)
    samples = xyjax.monte_carlo(ensembles, seed=seed, output=saved, **options).samples
    assert samples is not None
    return xyjax.measure(ensembles, np.array(samples["configurations"]))


def chains() -> Iterator[Case]:
    job = xyjax.monte_carlo
    yield _case(job, ring(64, 0.02, 0.03, 0.04, 0.7))
    yield _case(job, plaquette(0.3, 0.45, 0.6, 1.5))
    yield _case(job, Solved("8x8", xyjax.xy(8, 1e-3), [exact.spin_waves(8, 1e-3)]))
    yield _case(job, tabulated(8), in_manual=True)
    yield _case(job, tabulated(16), in_manual=True)
    strip = [{"helicity_modulus": reference.STRIP_HELICITY}]
    yield _case(job, Solved("32x8", xyjax.xy((32, 8), 0.45), strip))
    for algorithm in ("metropolis", "wolff"):
        yield _case(job, ring(16, 0.12, 0.7), algorithm=algorithm)
    yield _case(job, plaquette(0.7), chains=8192)
    yield _case(job, ring(16, 0.7), samples=1000)
    for bond in BONDS:
        yield _case(job, ring(16, 0.1, 0.8, bond=bond))
    yield _case(job, free_field((4, 4), 0.1, 0.249))


def flows() -> Iterator[Case]:
    job = xyjax.sample
    rare = [{"vortex_density": reference.RARE_VORTICES}]
    yield _case(job, Solved("8x8", xyjax.xy(8, 0.45), rare))
    yield _case(job, tabulated(8), in_manual=True, samples=5000)
    yield _case(job, tabulated(8, slice(1, 4)), correction="metropolis", samples=5000)
    yield _case(job, tabulated(16, slice(1, 3)), in_manual=True, samples=5000)
    for solved, steps in ((ring(16, 0.1, 0.13, 0.7), 1000), (free_field((4, 4), 0.1, 0.249), 0)):
        model = xyjax.train(solved.ensembles, xyjax.Recipe(steps=steps))
        yield _case(job, solved, checkpoint=model)
    solved = ring(16, 0.4, 1.0)
    model = xyjax.train(solved.ensembles, xyjax.Recipe("snf", steps=100))
    yield _case(job, solved._replace(name="SNF, ring of 16"), checkpoint=model)
    # Where the shipped models are weakest.
    for side, share in ((32, 0.1), (64, 0.04)):
        hardest = Solved(f"{side}x{side}", xyjax.xy(side, 1.0), [{}])
        yield _case(job, hardest, in_manual=True)._replace(share_of_seeds=share)


def evolutions() -> Iterator[Case]:
    job = xyjax.anneal
    yield _case(job, ring(32, 0.7))
    for updates in (8, 16, 32):
        yield _case(job, ring(32, 0.7), updates=updates)
    yield _case(job, ring(32, 0.7), updates=8, resample=True)
    yield _case(job, ring(16, 0.1, 0.8, bond="chiral"))
    yield _case(job, plaquette(0.3, 0.45, 0.6, 1.5))
    yield _case(job, tabulated(8, slice(1, 4)), in_manual=True, samples=1000)
    yield _case(job, free_field((16, 8), 0.2), in_manual=True, updates=100)
    for resample in (False, True):
        yield _case(job, free_field((4, 4), 0.24), resample=resample)
        yield _case(job, free_field((4, 4), 0.249), resample=resample, updates=256)
    yield _case(job, free_field((2, 2), 0.249))


def files() -> Iterator[Case]:
    yield _case(measure, ring(64, 0.03, 0.7))
    yield _case(measure, tabulated(8))
    yield _case(measure, tabulated(8, slice(1, 4)), algorithm="metropolis", thin=4, chains=16)
    yield _case(measure, free_field((4, 4), 0.1, 0.249))


def _averaged(name: str, make: Callable[..., Ensembles], truths: Truths) -> Case:
    """Each seed has realizations of its own, as the truth is the mean over all of them."""
    return Case(
        "monte_carlo",
        name,
        lambda s: xyjax.monte_carlo(make(disorder_seed=s), seed=s),
        truths,
        True,
    )


def magnets() -> Iterator[Case]:
    enumerated, glass = exact_magnets.enumerated, torus_bonds(4, 4, seed=0)
    triangles = np.array([[i, (i + step) % 7, -1, 0] for i in range(7) for step in (1, 2)])
    spins = [
        each(
            "Ising 4x4",
            xyjax.ising(4, [0.6, 1.0, 2.3]),
            lambda t: enumerated(torus_bonds(4, 4), 2, t),
        ),
        each(
            "Ising ring",
            xyjax.ising((16,), [0.3, 0.4, 1.0]),
            lambda t: enumerated(torus_bonds(16), 2, t),
        ),
        each(
            "clock 3x3",
            xyjax.clock(3, [0.3, 1.0], 5),
            lambda t: enumerated(torus_bonds(3, 3), 5, t),
        ),
        each(
            "Heisenberg ring",
            xyjax.heisenberg((16,), [0.1, 0.7]),
            lambda t: exact_magnets.heisenberg_ring(16, t),
        ),
        each(
            "ring twisted by 3",
            xyjax.xy((16,), [0.05, 0.5], twist=3),
            lambda t: exact_magnets.twisted_ring(16, t, 3),
        ),
        each(
            "frustrated XY ring",
            xyjax.xy((9,), [0.1, 0.6], coupling=-1),
            lambda t: exact_magnets.twisted_ring(9, t, np.pi),
        ),
        each(
            "frustrated Ising",
            xyjax.ising(None, [0.2, 1.0], bonds=triangles),
            lambda t: enumerated(triangles, 2, t),
        ),
        each(
            "Ising glass 4x4",
            xyjax.ising(None, [0.15, 0.5], bonds=glass),
            lambda t: enumerated(glass, 2, t),
        ),
    ]
    for solved in spins:
        yield _case(xyjax.monte_carlo, solved, in_manual=True)
    for solved in (spins[0], spins[3], spins[7]):
        yield _case(xyjax.anneal, solved._replace(name=f"annealed {solved.name}"), in_manual=True)
    truth = reference.GRAPHS[_FULLY_FRUSTRATED]
    solved = Solved("fully frustrated 8x8", xyjax.xy(8, 0.45, flux=0.5), [truth])
    yield _case(xyjax.monte_carlo, solved, in_manual=True)
    yield _averaged(
        "XY with phases:5, 4x4 at 0.2",
        functools.partial(xyjax.xy, 4, 0.2, disorder="phases:5"),
        [exact_magnets.nishimori(5)],
    )
    yield _averaged(
        "Gaussian Ising chain at 0.2,1",
        functools.partial(xyjax.ising, (16,), [0.2, 1.0], boundary="open", disorder="gaussian"),
        [exact_magnets.gaussian_chain(16, t) for t in (0.2, 1.0)],
    )


def free_energies() -> Iterator[Case]:
    job, torus = xyjax.free_energy, exact_magnets.ising_torus
    solved = [{"log_z": reference.XY_EXACT[4, t][0]} for t in (reference.T_BKT, 1.5)]
    yield _case(job, Solved("flow, 4x4", xyjax.xy(4, [reference.T_BKT, 1.5]), solved), True)
    yield _case(job, ring(16, 0.1, 0.7), True)
    yield _case(job, each("Ising 8x8", xyjax.ising(8, [1.0, 2.3]), lambda t: torus(8, t)), True)
    yield _case(job, free_field((4, 4), 0.24), True)
    plain, twisted = (torus(6, 1.5, side)["log_z"] for side in (False, True))
    differences = [{}, {"log_z_difference": twisted - plain}]
    wall = Solved("Ising wall 6x6", xyjax.ising(6, 1.5, twist=[0, np.pi]), differences)
    yield _case(job, wall, True, relative=True)
    plain, twisted = (exact_magnets.twisted_ring(16, 0.1, twist)["log_z"] for twist in (0, 3))
    differences = [{}, {"log_z_difference": twisted - plain}]
    turn = Solved("twisted ring", xyjax.xy((16,), 0.1, twist=[0, 3]), differences)
    yield _case(job, turn, True, relative=True)


SECTIONS = {
    section.__name__: section
    for section in (chains, flows, evolutions, files, magnets, free_energies)
}
