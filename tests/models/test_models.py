import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xyjax
from xyjax.models import SpinCouplings

SHAPES = [(7,), (2, 2), (6, 3), (4, 3, 2)]


def differences(fields):
    return [fields - np.roll(fields, -1, axis) for axis in range(1, fields.ndim)]


def total(values):
    return values.reshape(len(values), -1).sum(axis=1)


def full_action(ensembles, fields):
    couplings = ensembles.couplings_at(np.zeros(len(fields), int))
    model = ensembles.model
    return jax.jit(model.action)(fields, couplings) + model.action_offset(couplings)


@pytest.mark.parametrize("shape", SHAPES)
def test_actions_follow_their_definitions(shape):
    x = np.random.default_rng(0).uniform(-3, 3, (5, *shape))
    expected = -0.5 * total(sum(np.cos(d) for d in differences(x))) / 0.7
    chex.assert_trees_all_close(
        full_action(xyjax.xy(shape, 0.7, coupling=0.5), x), expected, atol=1e-4
    )
    hopping = sum(x * (x - d) for d in differences(x))
    expected = total(-0.6 * hopping + 0.8 * x**2 + 0.1 * x**4)
    chex.assert_trees_all_close(full_action(xyjax.phi4(shape, 0.3, 0.1), x), expected, rtol=1e-5)
    own = xyjax.spins(shape, 2, bond=lambda d: jnp.sin(d + 1), onsite=lambda a: jnp.cos(2 * a))
    expected = total(sum(np.sin(d + 1) for d in differences(x)) + np.cos(2 * x)) / 2
    chex.assert_trees_all_close(full_action(own, x), expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(7,), (6, 5), (4, 3, 2)])
def test_observables_follow_their_definitions(shape):
    temperature, coupling, volume = 0.8, 0.5, np.prod(shape)
    x = np.random.default_rng(1).vonmises(1.0, 1.5, (400, *shape))
    result = xyjax.measure(xyjax.xy(shape, temperature, coupling=coupling), x[None])
    energy = -coupling * total(sum(np.cos(d) for d in differences(x))) / volume
    m = np.abs(total(np.exp(1j * x))) / volume
    wave = np.exp(2j * np.pi * np.indices(shape)[0] / shape[0])
    power = sum(np.abs(total(f(x) * wave)) ** 2 for f in (np.cos, np.sin)).mean() / volume**2
    stiffness = [
        coupling * total(np.cos(d)).mean()
        - coupling**2 * (total(np.sin(d)) ** 2).mean() / temperature
        for d in differences(x)
    ]
    expected = {
        "energy": energy.mean(),
        "specific_heat": volume * energy.var() / temperature**2,
        "magnetization": m.mean(),
        "magnetization_squared": (m**2).mean(),
        "magnetization_variance": m.var(),
        "susceptibility": volume * m.var() / temperature,
        "binder_ratio": (m**4).mean() / (m**2).mean() ** 2,
        "helicity_modulus": np.mean(stiffness) / volume,
        "correlation_length": np.sqrt((m**2).mean() / power - 1) / (2 * np.sin(np.pi / shape[0])),
    }
    if len(shape) == 2:
        first, second = (np.angle(np.exp(-1j * d)) for d in differences(x))
        turns = first + np.roll(second, -1, 1) - np.roll(first, -1, 2) - second
        expected["vortex_density"] = (turns > np.pi).mean()
    assert ("vortex_density" in result.table) == (len(shape) == 2)
    chex.assert_trees_all_close({n: result.table[n][0] for n in expected}, expected, rtol=2e-5)


def test_a_users_xy_bond_measures_as_the_xy_model():
    x = np.random.default_rng(2).vonmises(0, 1, (1, 300, 4, 4))
    built_in = xyjax.measure(xyjax.xy(4, 0.9), x).table
    own = xyjax.measure(xyjax.spins(4, 0.9, bond=lambda d: -jnp.cos(d)), x).table
    for name in ("energy", "helicity_modulus", "vortex_density", "specific_heat"):
        np.testing.assert_allclose(own[name], built_in[name], rtol=1e-4)


def test_small_angles_keep_their_energy_in_float32():
    x = np.random.default_rng(3).normal(2.0, 1e-3, (3, 16, 16)).astype(np.float32)
    expected = total(sum(2 * np.sin(d / 2) ** 2 for d in differences(x.astype(float))))
    action = xyjax.xy((16, 16)).model.action(x, SpinCouplings(1.0))
    np.testing.assert_allclose(action, expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (lambda: xyjax.xy(8, [0.5, 0]), "`temperatures` must be positive and finite"),
        (lambda: xyjax.xy(8, np.nan), "`temperatures` must be positive and finite"),
        (lambda: xyjax.xy(8, []), "`temperatures` must be a list"),
        (lambda: xyjax.xy(8, 1, coupling=0), "`coupling`"),
        (lambda: xyjax.xy(1), "`size`=1x1 has a side below 2"),
        (lambda: xyjax.xy(8.5), "`size` must be whole"),
        (lambda: xyjax.phi4(8, 0.25, 0), "Z exists only for κ < 0.25"),
        (lambda: xyjax.phi4(8, 0.2, 0, dimensions=3), "Z exists only"),
        (lambda: xyjax.phi4(8, 0.1, -0.1), "Z does not exist"),
        (lambda: xyjax.spins(8, 1, bond=lambda d: d**2), "`bond` must be periodic"),
    ],
)
def test_impossible_ensembles_are_refused(request_, words):
    with pytest.raises(ValueError, match=words):
        request_()
