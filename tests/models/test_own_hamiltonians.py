import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xyjax
from experiments.coverage import cases, exact
from tests.checks import assert_agrees
from xyjax.errors import RequestError
from xyjax.terms.periodic import PeriodicEnergy


def ring(bond, temperature=0.8, **options):
    return xyjax.spins(16, temperature, bond=bond, dimensions=1, **options)


@pytest.mark.slow
def test_a_function_that_reads_a_loops_variable_is_taken_at_its_present_values():
    def bond(d):
        return -share * jnp.cos(d) - (1 - share) * jnp.cos(2 * d)

    made = []
    for share in (1, 0.2):  # noqa: B007 (`bond` reads it)
        made.append(ring(bond))
    for ensembles, energy in zip(made, (-0.5280, -0.3971), strict=True):
        assert_agrees(xyjax.monte_carlo(ensembles)["energy"], energy, precision=0.002)


def test_a_function_that_runs_as_written_is_frozen_too():
    edge = np.array([0.55])

    def step(d):
        return -1.0 * (jnp.cos(d) > jnp.cos(edge).sum())

    narrow = PeriodicEnergy("bond", step)
    edge[0] = 0.72
    wide = PeriodicEnergy("bond", step)
    assert narrow != wide and wide == PeriodicEnergy("bond", lambda d: step(-d))
    assert (jax.jit(narrow)(jnp.array(0.6)), jax.jit(wide)(jnp.array(0.6))) == (1, 0)


def test_a_folder_tells_two_steps_apart(tmp_path):
    def job(edge):
        ensembles = ring(lambda d: -1.0 * (jnp.cos(d) > np.cos(edge)))
        return xyjax.monte_carlo(ensembles, output=xyjax.Output(tmp_path))

    assert str(job(0.55)) == str(job(0.55))
    with pytest.raises(RequestError, match="other settings"):
        job(0.72)


def test_a_large_constant_hides_no_small_term():
    energy = PeriodicEnergy("bond", lambda d: 1e3 - jnp.cos(d) - 0.003 * jnp.cos(12 * d))
    angles = np.linspace(-7, 7, 1001)
    expected = 1.003 - np.cos(angles) - 0.003 * np.cos(12 * angles)
    chex.assert_trees_all_close(energy(jnp.asarray(angles)), expected, atol=5e-6)
    assert energy.is_series and energy.lowest == pytest.approx(998.997, abs=1e-8)
    with pytest.raises(RequestError, match="large constant"):
        ring(lambda d: jnp.hypot(1e6 + jnp.abs(jnp.sin(d / 2)), 1))


@pytest.mark.parametrize(
    ("energy", "is_series", "smoothness"),
    [
        (lambda d: 0.3 - jnp.cos(d) + 0.01 * jnp.sin(6 * d + 1), True, 2),
        (jnp.zeros_like, True, 2),
        (lambda d: jnp.cos(d) + 1e-5 * jnp.cos(30 * d), False, 2),
        (lambda d: 2 * (1 - jnp.cos(d / 2) ** 100), False, 2),
        (lambda d: jnp.abs(jnp.sin(d + 1)), False, 1),
        (lambda d: jnp.arccos(jnp.cos(d)) ** 2, False, 1),
        (lambda d: jnp.sqrt(jnp.abs(jnp.sin(d / 2))), False, 0),
        (lambda d: -jnp.cos(d) + 1e-3 * (jnp.sin(d) > 0.3), False, 0),
    ],
)
def test_an_energy_keeps_its_values_and_knows_its_smoothness(energy, is_series, smoothness):
    frozen, angles = PeriodicEnergy("bond", energy), np.linspace(-7, 7, 1001)
    assert (frozen.is_series, frozen.smoothness) == (is_series, smoothness)
    with jax.enable_x64():
        truth = np.asarray(energy(angles)) - frozen.lowest
        chex.assert_trees_all_close(frozen(jnp.asarray(angles)), truth, atol=1e-7)
    # In float32 a high power magnifies the last bit of a cosine, so judge the bulk of the angles.
    assert np.quantile(np.abs(frozen(jnp.asarray(angles)) - truth), 0.8) < 5e-6


@pytest.mark.parametrize(("bond", "precision"), [("chiral", 0.001), ("kink", 0.05)])
@pytest.mark.slow
def test_helicity_of_a_bond_with_a_current_or_a_kink(bond, precision):
    _, ensembles, (truth,) = cases.ring(16, 0.1, bond=bond)
    found = xyjax.monte_carlo(ensembles, 50_000)["helicity_modulus"]
    assert_agrees(found, truth["helicity_modulus"], precision=precision)


def test_a_step_has_no_helicity_and_its_flat_energy_has_an_error():
    _, ensembles, (truth,) = cases.ring(16, 0.07, bond="step")
    result = xyjax.monte_carlo(ensembles)
    assert not result.problems and np.isnan(result["helicity_modulus"]).all()
    assert "No helicity_modulus: the energy has a step" in str(result)
    assert_agrees(result["energy"], truth["energy"], precision=1e-4)
    assert_agrees(result["specific_heat"], truth["specific_heat"], precision=0.02)


@pytest.mark.slow
def test_a_metastable_phase_is_refused_and_the_rows_beside_it_are_not():
    def narrow(d):
        return 2 * (1 - jnp.cos(d / 2) ** 100)

    result = xyjax.monte_carlo(xyjax.spins(8, [1.61, 3.0], bond=narrow, dimensions=3), 4000)
    assert len(result.problems) == 1 and "1.61: chains that start ordered" in result.problems[0]
    # So hot that bonds are independent, but for loops of four.
    hot = 3 * exact.ring(64, 3.0, lambda d: 2 * (1 - np.cos(d / 2) ** 100))["energy"]
    assert result["energy"].value[1] == pytest.approx(hot, abs=0.01)
    assert result.table["thin"][0] < 20


@pytest.mark.slow
def test_a_cold_ferromagnet_gets_its_answer_from_both_sides():
    ensembles = xyjax.spins(16, [0.002, 0.02], bond=lambda d: cases.BONDS["two wells"](jnp, d))
    result = xyjax.monte_carlo(ensembles)
    assert not result.problems
    energy = [part[0] for part in result["energy"]]
    assert_agrees(energy, exact.spin_waves(16, 0.002)["energy"], precision=2e-6)
