"""A quick part of the audit of error bars, and the corners that it was built for."""

import numpy as np
import pytest

import xyjax
from experiments import reference
from experiments.coverage import audit, cases, exact
from tests.checks import assert_agrees


def test_the_exact_solutions_agree_with_independent_values():
    found = exact.plaquette(0.5)
    assert (found["log_z"], found["energy"]) == pytest.approx(reference.XY_EXACT[2, 0.5], abs=1e-6)
    angles = np.random.default_rng(0).uniform(-np.pi, np.pi, (2_000_000, 4))
    turns = np.angle(np.exp(1j * (angles - np.roll(angles, 1, axis=1))))
    weights, m = np.exp(np.cos(turns).sum(axis=1) / 2), np.abs(np.exp(1j * angles).mean(axis=1))
    found = exact.plaquette(4.0)
    for name, values in {
        "magnetization": m,
        "magnetization_squared": m**2,
        "binder_ratio": m**4 / found["magnetization_squared"] ** 2,
        "vortex_density": (np.abs(turns.sum(axis=1)) > 1) / 2,
    }.items():
        assert np.average(values, weights=weights) == pytest.approx(found[name], rel=0.008)


@pytest.mark.parametrize(
    ("section", "name", "most_refused"),
    [
        ("chains", "ring of 64", 0),
        ("chains", "2x2", 0),
        ("evolutions", "ring of 32 at 0.7 updates=8", 1),
        ("evolutions", "ring of 32 at 0.7 updates=32", 0.5),
        ("files", "ring of 64", 0),
        ("magnets", "Ising ring", 0),
    ],
)
@pytest.mark.slow
def test_few_trusted_cells_lie_beyond_three_errors(section, name, most_refused):
    case = next(case for case in cases.SECTIONS[section]() if case.name.startswith(name))
    found = audit.audit(case, range(40))
    pulls = np.concatenate(list(found.pulls.values()))
    assert found.refused <= most_refused
    assert (np.abs(pulls) > 3).sum() <= audit.MOST_BEYOND_THREE * len(pulls)
    assert all((np.abs(values) < 6).all() for values in found.pulls.values())


def test_the_audit_sees_errors_that_are_too_small():
    def overconfident(seed):
        result = xyjax.monte_carlo(solved.ensembles, seed=seed)
        result.table["energy_err"] /= 3
        return result

    solved = cases.plaquette(0.6, 1.5)
    pulls = audit.audit(cases.Case("", "", overconfident, solved.truths), range(20)).pulls
    assert np.mean(np.abs(pulls["energy"]) > 3) > 0.1


@pytest.mark.parametrize("seed", range(4))
def test_rare_windings_count_in_the_helicity(seed):
    ring = xyjax.monte_carlo(xyjax.xy((64,), 0.03), seed=seed)
    assert_agrees(ring["helicity_modulus"], 0.983365, precision=1e-4)
    strip = xyjax.monte_carlo(xyjax.xy((32, 8), 0.45), seed=seed)
    assert_agrees(strip["helicity_modulus"], *reference.STRIP_HELICITY, precision=4e-4)
    assert strip["helicity_modulus"].value < 0.8735  # Runs that see no winding would give 0.8740.


def test_an_error_allows_for_vortices_that_were_not_seen():
    found = xyjax.sample(xyjax.xy(8, [0.45, 0.05]), seed=16)["vortex_density"]
    assert_agrees(found, [reference.RARE_VORTICES[0], 0], precision=5e-6)
    assert (found.error > 1e-6).all()


@pytest.mark.parametrize("resample", [False, True])
@pytest.mark.slow
def test_annealing_finds_a_soft_mode_or_refuses(resample):
    _, ensembles, (truth,) = cases.free_field((4, 4), 0.249)
    result = xyjax.anneal(ensembles, 1024, resample=resample, seed=12)
    assert_agrees(result["log_z"], truth["log_z"], precision=0.06)
    assert_agrees(result["susceptibility"], truth["susceptibility"], precision=15)
    for seed in range(8):
        assert xyjax.anneal(ensembles, updates=64, resample=resample, seed=seed).problems


@pytest.mark.parametrize("algorithm", ["auto", "metropolis"])
def test_measuring_chains_that_take_turns_gives_their_own_errors(algorithm):
    ensembles, saved = xyjax.xy(8, 0.9), xyjax.Output(save_samples=True)
    run = xyjax.monte_carlo(ensembles, algorithm=algorithm, output=saved)
    fields = run.samples["configurations"]
    for given in (fields, np.array(fields)):
        np.testing.assert_allclose(xyjax.measure(ensembles, given)["energy"], run["energy"], 1e-3)
    one_by_one = fields[:, :9984].reshape(1, -1, 64, 8, 8).swapaxes(1, 2).reshape(1, -1, 8, 8)
    again = xyjax.measure(ensembles, one_by_one)
    assert "turns" not in str(again)
    np.testing.assert_allclose(again["energy"].error, run["energy"].error, rtol=0.2)


def test_measuring_a_results_own_configurations_heeds_their_weights():
    ensembles = xyjax.xy(4, 1.5)
    run = xyjax.anneal(ensembles, 10_000, updates=8, output=xyjax.Output(save_samples=True))
    again = xyjax.measure(ensembles, run.samples["configurations"])
    np.testing.assert_allclose(again["energy"], run["energy"], rtol=1e-3)
    assert_agrees(again["energy"], reference.XY_EXACT[4, 1.5][1], precision=0.02)


def test_thousands_of_chains_need_only_a_sample_or_two_each():
    ensembles = xyjax.xy(4, 1.5)
    result = xyjax.monte_carlo(ensembles, chains=8192)
    assert_agrees(result["energy"], reference.XY_EXACT[4, 1.5][1], precision=0.005)
    unsettled = xyjax.monte_carlo(ensembles, chains=8192, warmup=0, thin=1)
    assert "too short" in unsettled.problems[0]
