"""Other spins, lattices, frustration and disorder, against exact and independent values."""

import dataclasses

import chex
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import xyjax
from experiments import reference
from experiments.coverage import exact, exact_magnets
from experiments.coverage.cases import torus_bonds
from tests.checks import assert_agrees, stop_at_first_checkpoint
from xyjax.errors import RequestError

PRECISION = {"energy": 0.008, "specific_heat": 0.08, "log_z": 0.03, "helicity_modulus": 0.1}


def assert_matches(result, truths, names=PRECISION, precision=None):
    for name in {*names} & truths[0].keys():
        if name != "log_z" or name in result:
            bound = precision or PRECISION[name]
            assert_agrees(result[name], [truth[name] for truth in truths], precision=bound)


def test_the_exact_solutions_give_the_published_values():
    for side, log_z in ((16, 238.387247), (32, 951.642126), (64, 3804.677559)):
        assert exact_magnets.ising_torus(side, 1 / 0.44)["log_z"] == pytest.approx(log_z, abs=1e-5)
    plain, twisted = (exact_magnets.ising_torus(16, 2.0, side)["log_z"] for side in (False, True))
    assert twisted - plain == pytest.approx(-3.819342, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("flags", reference.GRAPHS)
def test_defaults_agree_with_the_independent_table(command, flags):
    for job, names in (("mcmc", ("energy", "specific_heat")), ("anneal", ("energy", "log_z"))):
        assert command(f"{job} {flags} --out={job}")[0] == 0
        for name in names:
            truth = reference.GRAPHS[flags][name]
            assert_agrees(xyjax.load_result(job)[name], *truth, precision=PRECISION[name])


def test_ising_at_its_transition_and_frozen():
    result = xyjax.monte_carlo(xyjax.ising(16, [1 / 0.44, 0.3]))
    assert_matches(result, [exact_magnets.ising_torus(16, t) for t in (1 / 0.44, 0.3)])


@pytest.mark.parametrize("options", [{"algorithm": "metropolis"}, {"field": 1e-4}])
@pytest.mark.slow
def test_rare_walls_on_a_cold_ising_ring_are_found(options):
    field, algorithm = options.get("field"), options.get("algorithm", "auto")
    result = xyjax.monte_carlo(xyjax.ising((64,), 0.3, field=field), 100_000, algorithm=algorithm)
    bond, apart = np.tanh(1 / 0.3), np.arange(64)
    truth = np.mean(bond**apart + bond ** (64 - apart)) / (1 + bond**64)
    assert_agrees(result["magnetization_squared"], truth, precision=(1 - truth) / 8)


def test_a_kernel_that_moves_nothing_is_not_taken_for_frozen_spins():
    @dataclasses.dataclass(frozen=True)
    class Idle(xyjax.FieldKernel):
        def update(self, key, fields, own, couplings):
            return fields, jnp.zeros(len(fields))

    ensembles = xyjax.ising(2, 3.0)
    assert xyjax.monte_carlo(ensembles, algorithm=Idle(ensembles.model)).problems


@pytest.mark.slow
def test_an_antiperiodic_axis_costs_the_exact_interface():
    ensembles = xyjax.ising(16, 2.0, twist=[0, np.pi])
    truths = [exact_magnets.ising_torus(16, 2.0, side) for side in (False, True)]
    for job in (xyjax.monte_carlo, xyjax.anneal):
        assert_matches(job(ensembles), truths)


@pytest.mark.slow
def test_a_clock_of_four_states_is_two_ising_models():
    truth = exact_magnets.ising_torus(8, 2.2)
    assert_matches(xyjax.monte_carlo(xyjax.clock(8, 1.1, 4)), [truth], ["energy"])
    assert_matches(xyjax.anneal(xyjax.clock(8, 1.1, 4)), [{"log_z": 2 * truth["log_z"]}])


@pytest.mark.parametrize("temperature", [0.1, 150])
def test_the_heisenberg_ring(temperature):
    result = xyjax.monte_carlo(xyjax.heisenberg((8,), temperature), 400_000)
    assert_matches(result, [exact_magnets.heisenberg_ring(8, temperature)], ["energy"], 5e-4)


def test_a_scan_of_twists_on_a_ring():
    twists = [0, 1, 3, np.pi]
    result = xyjax.monte_carlo(xyjax.xy((8,), 0.3, twist=twists), 40_000)
    assert_matches(result, [exact_magnets.twisted_ring(8, 0.3, twist) for twist in twists])


def test_helicity_along_each_axis_of_separate_rings():
    result = xyjax.monte_carlo(xyjax.xy((6, 4), 0.5, coupling=[-2, 0]), 40_000)
    stiffness = 2 * exact.ring(6, 0.25)["helicity_modulus"]
    assert_agrees(result["helicity_modulus_x"], stiffness, precision=0.03)
    assert result["helicity_modulus_y"].value == 0


@pytest.mark.parametrize(("states", "sides"), [(2, (4, 4)), (3, (3, 3))])
@pytest.mark.slow
def test_tempering_solves_a_cold_glass_in_a_field(states, sides):
    bonds, temperatures = torus_bonds(*sides, seed=1), [0.15, 0.6]
    bonds[:, 3] = (states > 2) * np.arange(len(bonds))
    make = xyjax.ising if states == 2 else lambda *given, **rest: xyjax.clock(*given, 3, **rest)
    result = xyjax.monte_carlo(make(None, temperatures, bonds=bonds, field=0.1), 40_000)
    truths = [exact_magnets.enumerated(bonds, states, t, 0.1) for t in temperatures]
    assert_matches(result, truths)
    assert_matches(result, truths, ["magnetization_x", "glass_susceptibility"], 0.1)
    assert (result["swap_rate"] > 0.3).all() and (result["fewest_round_trips"] > 20).all()


def test_a_hub_with_many_bonds():
    couplings = np.linspace(-1.5, 1, 30)
    bonds = [(0, leaf + 1, coupling, leaf) for leaf, coupling in enumerate(couplings)]
    result = xyjax.monte_carlo(xyjax.xy(None, 0.7, bonds=bonds))
    energy = -couplings @ (special.i1(couplings / 0.7) / special.i0(couplings / 0.7)) / 31
    assert_agrees(result["energy"], energy, precision=0.002)


@pytest.mark.slow
def test_disorder_averages_with_no_bias_and_keeps_each_realization(tmp_path, monkeypatch):
    ensembles = xyjax.ising(
        (12,), [0.5, 1.0], boundary="open", disorder="gaussian", realizations=400
    )
    # So few samples would put a plain variance far too low.
    options = {"samples": 16, "thin": 40, "tempering": True}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at_first_checkpoint(patch)
        patch.setattr("xyjax.jobs.streams.Stream.chunk_samples", lambda self: 1)
        xyjax.monte_carlo(ensembles, **options, output=xyjax.Output(tmp_path))
    xyjax.monte_carlo(ensembles, **options, output=xyjax.Output(tmp_path))
    result, unbroken = xyjax.load_result(tmp_path), xyjax.monte_carlo(ensembles, **options)
    chex.assert_trees_all_close(result.realizations, unbroken.realizations, rtol=1e-9)
    truths = [exact_magnets.gaussian_chain(12, t) for t in (0.5, 1.0)]
    assert_matches(result, truths, ["energy", "specific_heat"], 0.01)
    assert_matches(result, truths, ["glass_susceptibility"], 0.1)
    # Each realization has the energy of its own bonds.
    couplings = ensembles.couplings_at(np.zeros(400, int))._replace(realization=np.arange(400.0))
    bonds = np.array(ensembles.model.links.table(couplings))[0, :11, 0]
    energies = result.realizations["energy"].reshape(2, 400)
    assert np.std(energies[0] + (bonds * np.tanh(2 * bonds)).sum(axis=0) / 12) < 0.03
    assert result["energy"].error[0] == pytest.approx(energies[0].std() / 20, rel=0.1)


@pytest.mark.slow
def test_the_nishimori_line():
    result = xyjax.monte_carlo(xyjax.xy(4, 0.25, disorder="phases:4", realizations=200), 100)
    assert_agrees(result["energy"], exact_magnets.nishimori(4)["energy"], precision=0.005)


@pytest.mark.slow
def test_vacancies_hold_no_spin_and_no_entropy():
    ensembles = xyjax.ising(
        4, 2.0, disorder="vacancies:0.3", realizations=1, disorder_seed=2**32 - 1
    )
    occupied = np.ravel(ensembles.model.occupied(ensembles.couplings))
    bonds = torus_bonds(4, 4)
    bonds = bonds[occupied[bonds[:, :2].astype(int)].all(axis=1)]
    bonds[:, :2] = (occupied.cumsum() - 1)[bonds[:, :2].astype(int)]
    bonds = np.vstack([bonds, (0, occupied.sum() - 1, 0, 0)])  # The last site may be alone.
    assert occupied.sum() < 16
    truth, result = exact_magnets.enumerated(bonds, 2, 2.0), xyjax.anneal(ensembles)
    assert_agrees(result["log_z"], truth["log_z"], precision=0.02)
    assert_agrees(result["magnetization"], truth["magnetization"] * occupied.mean(), precision=0.01)
    with pytest.raises(RequestError, match="`realizations`=1"):
        xyjax.anneal(xyjax.ising(4, 2.0, disorder="vacancies:0.3"))


@pytest.mark.slow
def test_a_row_beyond_a_first_order_transition_is_refused_under_tempering():
    ensembles = xyjax.spins(
        6, [1.4, 3.0], bond=lambda d: 2 * (1 - jnp.cos(d / 2) ** 100), dimensions=3
    )
    result = xyjax.monte_carlo(ensembles, 2000, tempering=True, thin=4)
    assert "tempering" in result["problem"][0] and np.isnan(result["energy"].value[0])


def test_values_that_a_site_cannot_hold_are_refused():
    with pytest.raises(RequestError, match="cannot hold"):
        xyjax.measure(xyjax.ising(2, 1.0), np.eye(2)[None, None])
