import functools
import itertools

import chex
import distrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from xyjax.flows import spline

BINS = 5
forward = jax.jit(spline.forward_and_log_det)
inverse = jax.jit(spline.inverse_and_log_det)
both_ways = pytest.mark.parametrize("bijection", [forward, inverse], ids=["forward", "inverse"])


def draw(spread, dtype=np.float32, count=4096):
    rng = np.random.default_rng(0)
    angles = rng.uniform(-np.pi, np.pi, count)
    return angles.astype(dtype), rng.normal(0, spread, (3 * BINS, count)).astype(dtype)


def distance(a, b):
    return np.abs(np.angle(np.exp(1j * (np.asarray(a, float) - np.asarray(b, float)))))


def knots(raw, bijection):
    """`(bins + 1, count)`: where the pieces meet, on the axis that `bijection` starts from."""
    widths, heights, _ = np.split(np.asarray(spline._positive(raw), float), 3)
    ends = np.cumsum(widths if bijection is forward else heights, axis=0)
    return 2 * np.pi * (np.concatenate([0 * ends[:1], ends]) / ends[-1] - 0.5)


@functools.partial(jax.jit, static_argnums=0)
def gradients(bijection, angles, raw):
    def total(angles, raw):
        moved, log_det = bijection(angles, raw)
        return jnp.sum(jnp.sin(moved) + log_det)

    return jax.grad(total, (0, 1))(angles, raw)


def distrax_version(bijection):
    def apply(angles, raw):
        widths, heights, slopes = jnp.split(spline._positive(raw), 3)
        # distrax applies a softmax to the sizes and a shifted softplus to the slopes.
        floor = 1e-12
        slopes = jnp.log(jnp.expm1(slopes - floor)) - np.log(np.expm1(1 - floor))
        params = jnp.concatenate([jnp.log(widths), jnp.log(heights), slopes, slopes[:1]]).T
        peer = distrax.RationalQuadraticSpline(params, -np.pi, np.pi, "circular", floor, floor)
        method = peer.forward_and_log_det if bijection is forward else peer.inverse_and_log_det
        return method(angles)

    return jax.jit(apply)


@both_ways
def test_zero_parameters_are_the_identity(bijection):
    angles, raw = draw(0)
    chex.assert_trees_all_close(bijection(angles, raw), (angles, 0 * angles), atol=2e-6)


@both_ways
def test_values_and_gradients_match_distrax(bijection):
    with jax.enable_x64():
        inputs = draw(1.5, np.float64)
        ours, theirs = (
            jax.jit(lambda *inputs, f=f: (f(*inputs), gradients(f, *inputs)))
            .lower(*inputs)
            .compile({"xla_backend_optimization_level": 0})(*inputs)
            for f in (bijection, distrax_version(bijection))
        )
        chex.assert_type(ours[0], np.float64)
        chex.assert_trees_all_close(ours, theirs, atol=1e-7)


@both_ways
def test_log_det_matches_autodiff(bijection):
    with jax.enable_x64():
        angles, raw = draw(3, np.float64)
        derivative = jax.jit(jax.grad(lambda *inputs: bijection(*inputs)[0].sum()))(angles, raw)
        chex.assert_trees_all_close(bijection(angles, raw)[1], jnp.log(derivative), atol=1e-9)


@pytest.mark.parametrize(("there", "back"), list(itertools.permutations([forward, inverse])))
@pytest.mark.parametrize(("spread", "tolerance"), [(0.3, 2e-5), (3, 2e-3), (1e6, 5e-3)])
def test_float32_round_trip(there, back, spread, tolerance):
    angles, raw = draw(spread)
    moved, log_det = there(angles, raw)
    returned, log_det_back = back(moved, raw)
    chex.assert_type([moved, log_det], np.float32)
    assert distance(returned, angles).max() < tolerance
    assert np.abs(log_det + log_det_back).max() < 10 * tolerance


@both_ways
def test_any_angle_is_wrapped(bijection):
    angles, raw = draw(0.5)
    turns = np.arange(len(angles), dtype=np.float32) % 7 - 3
    moved, log_det = bijection(angles + np.float32(2 * np.pi) * turns, raw)
    expected, expected_log_det = bijection(angles, raw)
    assert np.all((moved >= -np.pi) & (moved < np.pi))
    assert distance(moved, expected).max() < 2e-4
    chex.assert_trees_all_close(log_det, expected_log_det, atol=1e-3)


@both_ways
def test_map_and_density_are_continuous_at_knots_and_across_the_ends(bijection):
    with jax.enable_x64():
        _, raw = draw(2, np.float64)
        for knot in knots(raw, bijection):
            below, above = bijection(knot - 1e-10, raw), bijection(knot + 1e-10, raw)
            assert distance(below[0], above[0]).max() < 1e-8
            chex.assert_trees_all_close(below[1], above[1], atol=1e-5)


@both_ways
@pytest.mark.parametrize("spread", [0, 1, 1e6])
def test_knots_and_ends_map_to_each_other_with_finite_gradients(bijection, spread):
    _, raw = draw(spread)
    other = inverse if bijection is forward else forward
    for knot, image in zip(knots(raw, bijection), knots(raw, other), strict=True):
        knot = knot.astype(np.float32)
        for angles in (np.nextafter(knot, -4), knot, np.nextafter(knot, 4)):
            moved, log_det = bijection(angles, raw)
            assert np.all((moved >= -np.pi) & (moved < np.pi))
            assert distance(moved, image).max() < 2e-5
            chex.assert_tree_all_finite((log_det, gradients(bijection, angles, raw)))


def test_gradient_at_a_knot_is_the_slope():
    angles = jnp.array([-np.pi, -np.pi / 2, 0, np.pi / 2, np.pi])
    for bijection in (forward, inverse):
        jacobian, _ = jax.jit(jax.jacrev(bijection))(angles, jnp.zeros((12, 5)))
        chex.assert_trees_all_close(jacobian, jnp.eye(5), atol=1e-5)


@pytest.mark.parametrize("shape", [(14, 4), (15, 3), (4, 15), (0, 4)])
def test_parameters_of_the_wrong_shape_are_refused(shape):
    with pytest.raises(ValueError, match=r"must be \(3 \* bins"):
        forward(jnp.zeros(4), jnp.zeros(shape))
