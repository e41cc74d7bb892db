"""Users' own observables and the shipped extras, through every job and file."""

import h5py
import jax.numpy as jnp
import numpy as np
import pytest

import xyjax
from experiments.coverage import exact
from tests.checks import assert_agrees
from xyjax.errors import RequestError
from xyjax.observables import Harmonic, WaveOrder

ENSEMBLES = xyjax.xy(8, [0.6, 1.2])


def magnetization(theta):
    return jnp.abs(jnp.exp(1j * theta).mean())


OWN = {
    "m": magnetization,
    "chi": xyjax.Observable(
        lambda theta: {"m": magnetization(theta), "m2": magnetization(theta) ** 2},
        lambda means, row: 64 * np.subtract(means["m2"], means["m"] ** 2) / row["temperature"],
    ),
    "rows": lambda theta: jnp.cos(theta - jnp.roll(theta, 1, 0)).mean(axis=1)[:3],
}


def measure(ensembles, **options):
    run = xyjax.monte_carlo(ensembles, 4000, output=xyjax.Output(save_samples=True))
    return xyjax.measure(ensembles, run.samples["configurations"], **options)


@pytest.mark.parametrize("job", [xyjax.monte_carlo, xyjax.sample, xyjax.anneal, measure])
def test_they_have_the_values_and_errors_of_the_built_in_ones(job):
    result = job(ENSEMBLES, observables=OWN)
    for own, built_in in (("m", "magnetization"), ("chi", "susceptibility")):
        np.testing.assert_allclose(result[own].value, result[built_in].value, rtol=1e-3)
        np.testing.assert_allclose(result[own].error, result[built_in].error, rtol=0.02)
    assert_agrees(result["rows"], -result["energy"].value[:, None] / 2, precision=0.02)
    np.testing.assert_allclose(result.samples["m"], result.samples["magnetization"], atol=1e-5)
    assert ("tau_int_m" in result) == ("tau_int" in result) and " chi " in str(result)
    assert result["ess"].shape == (2,)


def test_a_folder_holds_them_and_knows_when_they_change(tmp_path):
    def job(observables):
        return xyjax.monte_carlo(ENSEMBLES, observables=observables, output=xyjax.Output(tmp_path))

    first, again = job(OWN), job(dict(OWN))
    np.testing.assert_array_equal(again["rows"], first["rows"])
    assert str(again) == str(first) and (tmp_path / "arrays.csv").exists()
    with h5py.File(tmp_path / "samples.h5") as file:
        assert file["m"].shape == (2, 10_000)
    assert xyjax.compare(tmp_path, tmp_path).table["emd_m"].max() == 0
    changed = xyjax.Observable(
        OWN["chi"].function, lambda means, row: 2 * OWN["chi"].of_means(means, row)
    )
    for other in ({"m": lambda theta: magnetization(theta) > 0.7}, {"chi": changed}):
        with pytest.raises(RequestError, match="other settings"):
            job(OWN | other)


def test_a_function_that_reads_a_loops_variable_is_taken_at_its_present_values():
    def harmonic(theta):
        return jnp.cos(order * theta).mean()

    fields = np.random.default_rng(0).vonmises(0, 2, (1, 500, 4, 4))
    for order in (1, 2):
        found = xyjax.measure(xyjax.xy(4, 1), fields, observables={"h": harmonic})["h"]
        assert found.value == pytest.approx(np.cos(order * fields).mean(), abs=1e-6)


def test_an_event_that_never_happened_has_an_error_and_a_frozen_observable_is_refused():
    never = {
        "event": lambda theta: magnetization(theta) < 1e-4,
        "flag": lambda theta: 1.0 * (magnetization(theta) < 1e-4),
    }
    result = xyjax.monte_carlo(xyjax.xy(4, 0.5), observables=never)
    assert all(result[name].value == 0 and result[name].error > 1e-4 for name in never)
    # Cold local updates turn the whole lattice only slowly, though its energy has long settled.
    cold = {"algorithm": "metropolis", "thin": 10, "warmup": 100}
    assert not xyjax.monte_carlo(xyjax.xy(4, 0.001), **cold).problems
    slow = xyjax.monte_carlo(
        xyjax.xy(4, 0.001), observables={"x": lambda t: jnp.cos(t).mean()}, **cold
    )
    assert slow.problems


@pytest.mark.parametrize(
    ("observables", "words"),
    [
        ({"energy": magnetization}, "name energy is taken"),
        ({"ess": magnetization}, "name ess is taken"),
        ({"a b": magnetization}, "not a name"),
        ({"z": lambda theta: jnp.exp(1j * theta).mean()}, "must be real"),
        ({"z": lambda theta: np.cos(theta).mean()}, "jax.numpy"),
        ({"z": lambda theta: (theta.sum(), theta.max())}, "of_means"),
        ([magnetization], "needs a name"),
        (["nemtic"], "nematic"),
        (["order:0.5"], "does not apply"),
    ],
)
def test_a_slip_is_refused_before_any_work(observables, words):
    with pytest.raises(RequestError, match=words):
        xyjax.monte_carlo(ENSEMBLES, observables=observables)


def test_the_shipped_extras_follow_their_definitions():
    x = np.random.default_rng(0).vonmises(1.0, 1.5, (400, 6, 4))
    extras = [Harmonic(3), WaveOrder((0.5, 0.25)), "nematic", "structure_factor", "field_response"]
    result = xyjax.measure(xyjax.xy((6, 4), 0.8), x[None], observables=extras)
    power = sum(np.abs(np.fft.fft2(f(x))) ** 2 for f in (np.cos, np.sin)) / 24
    nematic = np.abs(np.exp(2j * x).mean(axis=(1, 2)))
    expected = {
        "harmonic_3": np.abs(np.exp(3j * x).mean(axis=(1, 2))).mean(),
        "order_squared": power[:, 3, 1].mean() / 24,
        "nematic": nematic.mean(),
        "nematic_susceptibility": 24 * nematic.var() / 0.8,
        "nematic_binder_ratio": (nematic**4).mean() / (nematic**2).mean() ** 2,
        "structure_factor": power.mean(axis=0),
        "magnetization_x": np.cos(x).mean(),
        "field_response": 24 * np.cos(x).mean(axis=(1, 2)).var() / 0.8,
    }
    for name, value in expected.items():
        np.testing.assert_allclose(result[name].value[0], value, rtol=1e-4)


def test_the_free_fields_mass_and_response_from_the_command_line(command):
    line = "mcmc --model=phi4 --size=8x4 --lam=0 --kappa=0.22 --field=0,0.1 --samples=40000"
    status, shown, _ = command(f"{line} --observables=correlator --out=r")
    assert status == 0 and "field" in shown
    result, response = xyjax.load_result("r"), 1 / (2 - 8 * 0.22)
    assert_agrees(result["field_response"], response, precision=0.1)
    assert_agrees(result["magnetization_x"], [0, 0.1 * response], precision=0.005)
    masses = [part[0, 1:] for part in result["effective_mass"]]
    assert_agrees(masses, np.arccosh(1 / 0.44 - 1), precision=0.03)
    # The slices' sums add up to the uniform mode.
    correlator = result["correlator"].value[0]
    total = (2 * correlator.sum() - correlator[0] - correlator[-1]) / 32
    assert total == pytest.approx(exact.free_field((8, 4), 0.22)["magnetization_squared"], rel=0.04)
