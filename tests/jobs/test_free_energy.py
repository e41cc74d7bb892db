import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal, special

import xyjax
from experiments import reference
from experiments.coverage import exact, exact_magnets
from tests.checks import assert_agrees, assert_covers
from xyjax import mcmc
from xyjax.analysis import bennett
from xyjax.terms import OnSites


def gaussian_weights(seed, variance, shift=0.0):
    """ln w on each side for ln Z = 3. The target's samples are correlated, as a chain's are."""
    first, second = np.random.default_rng(seed).normal(size=(2, 1050, 4))
    second = signal.lfilter([0.6], [1, -0.8], second, axis=0)
    return (
        3 + sign * variance / 2 + np.sqrt(variance) * noise[50:] + shift * (sign > 0)
        for sign, noise in ((-1, first), (1, second))
    )


@pytest.mark.parametrize("variance", [0.01, 12])
def test_bennetts_errors_cover(variance):
    found = [bennett.ratio(*gaussian_weights(seed, variance)) for seed in range(200)]
    assert_covers([ratio[:2] for ratio in found], 3)
    assert not any(ratio.problem for ratio in found)


def test_bennetts_ratio_refuses_sides_that_do_not_meet_or_do_not_match():
    assert "overlap" in bennett.ratio(*gaussian_weights(0, 80)).problem
    assert "Crooks" in bennett.ratio(*gaussian_weights(0, 1, shift=1)).problem


def test_a_sweep_in_reverse_undoes_over_relaxation():
    ensembles, key = xyjax.xy(3, 1.0), jax.random.key(0)
    model, couplings = ensembles.model, ensembles.couplings_at(np.zeros(4, int))
    sweep = mcmc.Mix(model, ((mcmc.Overrelaxation(model), 2),))
    state = mcmc.init_state(model, jax.random.normal(key, (4, 3, 3)))
    both = mcmc.Mix(model, ((sweep, 1), (sweep.in_reverse(), 1)))
    chex.assert_trees_all_close(jax.jit(both.step)(key, state, couplings)[0], state, atol=1e-3)


def test_a_shipped_flow_serves_another_size_and_the_folder_reads_back(command):
    line = f"free_energy --size=4 --temperatures={reference.T_BKT!r},1.5 --error=log_z:0.01 --out=f"
    status, shown, _ = command(line)
    assert status == 0 and "Bennett" in shown and command(line)[1] == shown
    result = xyjax.load_result("f")
    log_z, energy = np.transpose([reference.XY_EXACT[4, t] for t in (reference.T_BKT, 1.5)])
    assert_agrees(result["log_z"], log_z, precision=0.012)
    assert_agrees(result["entropy"], log_z / 16 + energy / result["temperature"], precision=0.01)


def test_integration_passes_through_the_ising_transition():
    result = xyjax.free_energy(xyjax.ising(16, [1 / 0.44, 0.5]))
    assert_agrees(result["log_z"], [238.387247, 1024 + np.log(2)], precision=0.06)


@pytest.mark.slow
def test_integration_serves_field_theories():
    result = xyjax.free_energy(xyjax.phi4(4, 0.24, 0), 0.01)
    assert_agrees(result["log_z"], exact.free_field((4, 4), 0.24)["log_z"], precision=0.012)
    terms = {"well": OnSites(lambda angle: 100 - jnp.cos(angle))}
    model = xyjax.Model(xyjax.Lattice((8,)), xyjax.spaces.Circle(), terms)
    result = xyjax.free_energy(xyjax.Ensembles(model, {"well": 2.0}))
    assert_agrees(result["log_z"], 8 * (np.log(2 * np.pi * special.i0(2)) - 200), precision=0.02)


@pytest.mark.slow
def test_integration_from_a_flows_anchor_agrees_with_the_flow(monkeypatch):
    ensembles = xyjax.xy(8, 1.0)
    direct = xyjax.free_energy(ensembles)
    ratios = xyjax.jobs.free_energies.by_flow.FlowBridge.ratios

    def poor_at_the_row(self, rows, samples):
        found = ratios(self, rows, samples)
        return [found[0]._replace(overlap=0.0)] if rows.axis[0] == 1 else found

    monkeypatch.setattr("xyjax.jobs.free_energies.by_flow.FlowBridge.ratios", poor_at_the_row)
    anchored = xyjax.free_energy(ensembles)
    assert anchored["route"][0].endswith("ratio, then integration")
    assert_agrees(anchored["log_z"], *direct["log_z"], precision=0.02)
    assert "overlap" in xyjax.free_energy(ensembles, route="flow").problems[0]


@pytest.mark.slow
@pytest.mark.parametrize("flags", list(reference.GRAPHS)[::3])
def test_log_z_agrees_with_the_independent_table(command, flags):
    assert command(f"free_energy {flags} --out=f")[0] == 0
    assert_agrees(
        xyjax.load_result("f")["log_z"], *reference.GRAPHS[flags]["log_z"], precision=0.06
    )


@pytest.mark.slow
def test_the_antiperiodic_difference_of_ising_spins():
    result = xyjax.free_energy(xyjax.ising(16, 2.0, twist=[0, np.pi]), relative=True)
    assert_agrees([part[1] for part in result["log_z_difference"]], -3.819342, precision=0.05)


def test_differences_between_temperatures_keep_the_offset():
    result = xyjax.free_energy(xyjax.heisenberg((8,), [0.6, 0.3, 0.2]), 0.01, relative=True)
    log_z = np.array([exact_magnets.heisenberg_ring(8, t)["log_z"] for t in (0.6, 0.3, 0.2)])
    found = [part[1:] for part in result["log_z_difference"]]
    assert_agrees(found, log_z[1:] - log_z[0], precision=0.012)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--relative --temperatures=1", "two rows"),
        ("--error=0", "--error must be from"),
        ("--error=energy:1", "--error must be such as"),
        ("--model=ising --route=flow", "No flow ships"),
        ("--disorder=gaussian", "--realizations=1"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(command, flags, cause):
    status, _, error = command(f"free_energy {flags}")
    assert status == 2 and cause in error
