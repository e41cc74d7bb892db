import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.stats import qmc

import xyjax
from xyjax.flows import spline
from xyjax.flows.cc_csf import CcCsf
from xyjax.lattice import Lattice
from xyjax.models import SpinCouplings

KEY = jax.random.key(0)
# Compiling is most of these tests' time, and checks of the mathematics need no fast code.
quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
forward = jax.jit(CcCsf.forward_and_log_det, static_argnums=0)
inverse = jax.jit(CcCsf.inverse_and_log_det, static_argnums=0)
log_prob = jax.jit(CcCsf.log_prob, static_argnums=0)


def small_flow(shape=(4, 6), blocks=2):
    return CcCsf(xyjax.xy(shape).model, blocks=blocks, width=6, bins=3)


@functools.cache
def initial_params(blocks=2):
    """Made on one lattice, and used on all."""
    return quick_jit(small_flow(blocks=blocks).init)(KEY)


def random_params(spread, dtype=np.float32, blocks=2):
    rng = np.random.default_rng(1)
    return jax.tree.map(
        lambda leaf: rng.normal(0, spread, leaf.shape).astype(dtype), initial_params(blocks)
    )


def draw(flow, batch=32, dtype=np.float32):
    angles = np.random.default_rng(2).uniform(-np.pi, np.pi, (batch, *flow.model.lattice.shape))
    return angles.astype(dtype), SpinCouplings(np.linspace(0.5, 2, batch, dtype=dtype))


def distance(a, b):
    return np.abs(np.angle(np.exp(1j * (np.asarray(a, float) - np.asarray(b, float)))))


def convolve(images, kernel):
    """Periodic, with `images` `(batch, rows, columns, in)` and `kernel` `(9, out, in)`."""
    shifts = [(1 - tap // 3, 1 - tap % 3) for tap in range(9)]
    patches = jnp.stack([jnp.roll(images, shift, (1, 2)) for shift in shifts])
    return jnp.einsum("tbxyi,toi->bxyo", patches, kernel, precision="highest")


def plain_transform(flow, params, angles, couplings, backwards):
    """The architecture on the whole lattice, with masks and ordinary autodiff."""
    bijection = spline.inverse_and_log_det if backwards else spline.forward_and_log_det
    colour = np.indices(angles.shape[1:]).sum(axis=0) % 2
    temperature = jnp.broadcast_to(1 / couplings.beta[:, None, None], angles.shape)

    def couple(angles, layer):
        turn, weights = layer
        frozen = colour != turn
        first = weights["hidden_kernel"].swapaxes(0, 1)
        second = jnp.zeros((9, 3 * flow.bins, flow.width))
        for taps, name in ((slice(0, 9, 2), "own"), (slice(1, 9, 2), "other")):
            kernel = weights[f"output_kernel_{name}"]
            second = second.at[taps].set(kernel.reshape(-1, *second.shape[1:]))
        first, second = (jnp.where(turn, kernel[::-1], kernel) for kernel in (first, second))
        inputs = jnp.stack([frozen * jnp.cos(angles), frozen * jnp.sin(angles), temperature], -1)
        hidden = jax.nn.leaky_relu(convolve(inputs, first) + weights["hidden_bias"])
        raw = convolve(hidden, second) + weights["output_bias"]
        moved, log_det = bijection(angles, jnp.moveaxis(raw, -1, 0))
        return jnp.where(frozen, angles, moved), jnp.where(frozen, 0, log_det).sum(axis=(1, 2))

    layers = (np.arange(2 * flow.blocks) % 2, params["params"])
    angles, log_dets = jax.lax.scan(couple, angles, layers, reverse=backwards)
    return angles, log_dets.sum(axis=0)


def test_starts_as_the_uniform_distribution():
    flow = small_flow()
    z, couplings = draw(flow)
    x, log_det = forward(flow, initial_params(), z, couplings)
    assert distance(x, z).max() < 1e-5
    chex.assert_trees_all_close(log_det, np.zeros(len(z)), atol=1e-4)


@pytest.mark.parametrize(("shape", "backwards"), [((4, 6), False), ((6, 2), True)])
def test_values_and_gradients_match_plain_convolutions(shape, backwards):
    flow = small_flow(shape)

    def evaluate(transform):
        def loss(*inputs):
            angles, log_det = transform(flow, *inputs)
            return jnp.sum(jnp.sin(angles)) + log_det.sum(), (angles, log_det)

        inputs = random_params(0.2, np.float64), *draw(flow, 3, np.float64)
        return quick_jit(jax.grad(loss, (0, 1, 2), has_aux=True))(*inputs)

    with jax.enable_x64():
        fast = evaluate(inverse if backwards else forward)
        plain = evaluate(functools.partial(plain_transform, backwards=backwards))
        chex.assert_trees_all_close(fast, plain, atol=1e-9)


@pytest.mark.parametrize("transform", [forward, inverse], ids=["forward", "inverse"])
def test_log_det_matches_autodiff(transform):
    flow = small_flow((2, 4))
    with jax.enable_x64():
        angles, couplings = draw(flow, 1, np.float64)
        apply = functools.partial(transform, flow, random_params(0.3), couplings=couplings)
        jacobian, log_det = quick_jit(jax.jacrev(apply, has_aux=True))(angles)
        chex.assert_trees_all_close(log_det[0], np.linalg.slogdet(jacobian.reshape(8, 8))[1])


def test_reverse_kl_trains_and_the_result_round_trips_in_float32():
    flow = small_flow()
    z, couplings = draw(flow)
    optimiser = optax.adam(0.02)

    def step(state, key):
        params, moments = state
        loss, gradient = jax.value_and_grad(lambda p: -flow.sample(p, key, couplings)[1].mean())(
            params
        )
        updates, moments = optimiser.update(gradient, moments)
        return (optax.apply_updates(params, updates), moments), loss

    start = initial_params(), optimiser.init(initial_params())
    (params, _), losses = jax.lax.scan(step, start, jax.random.split(KEY, 150))
    assert losses[-10:].mean() < losses[0] - 10

    x, log_det = forward(flow, params, z, couplings)
    returned, log_det_back = inverse(flow, params, x, couplings)
    assert distance(returned, z).max() < 5e-3
    chex.assert_trees_all_close(log_det, -log_det_back, atol=1e-2)


def test_extreme_parameters_round_trip_in_float32():
    # One block: each coupling may stretch rounding errors a thousandfold, so a deep stack of
    # saturated splines is invertible in no precision.
    flow = small_flow(blocks=1)
    params = random_params(100, blocks=1)
    z, couplings = draw(flow)
    x, log_det = forward(flow, params, z, couplings)
    returned, log_det_back = inverse(flow, params, x, couplings)
    assert np.all((x >= -np.pi) & (x < np.pi))
    assert distance(returned, z).max() < 2e-2
    chex.assert_trees_all_close(log_det, -log_det_back, atol=0.1)


def test_density_is_continuous_across_the_ends():
    flow, params = small_flow(), random_params(0.2)
    x, couplings = draw(flow)
    crossing = np.eye(len(x), x[0].size, dtype=bool).reshape(x.shape)
    below, above = (
        log_prob(flow, params, np.where(crossing, np.float32(edge), x), couplings)
        for edge in (np.pi - 1e-6, 1e-6 - np.pi)
    )
    chex.assert_trees_all_close(below, above, atol=5e-3)


def test_gradients_are_finite_at_knots_and_ends():
    flow = small_flow()
    x, couplings = draw(flow)
    x = np.resize(np.linspace(-np.pi, np.pi, flow.bins + 1, dtype=np.float32), x.shape)
    gradient = quick_jit(jax.grad(lambda *inputs: flow.log_prob(*inputs, couplings).sum(), (0, 1)))
    for params in (initial_params(), random_params(100)):
        chex.assert_tree_all_finite(gradient(params, x))


@pytest.mark.parametrize("shift", [(1, 1), (0, 2), (2, 0), (1, -1)])
def test_translations_that_keep_the_checkerboard_keep_the_density(shift):
    flow, params = small_flow(), random_params(0.2)
    x, couplings = draw(flow)
    chex.assert_trees_all_close(
        log_prob(flow, params, np.roll(x, shift, (1, 2)), couplings),
        log_prob(flow, params, x, couplings),
        atol=1e-3,
    )


def test_density_integrates_to_one():
    # A regular grid converges slowly, since its points line up with the splines' kinks.
    points = (2 * np.pi * (qmc.Sobol(4, seed=0).random(2**17) - 0.5)).astype(np.float32)
    couplings = SpinCouplings(np.ones(len(points), np.float32))
    flow = small_flow((2, 2))
    log_density = log_prob(flow, random_params(0.15), points.reshape(-1, 2, 2), couplings)
    assert log_density.std() > 0.5
    assert jnp.exp(log_density).mean() * (2 * np.pi) ** 4 == pytest.approx(1, abs=5e-3)


@pytest.mark.parametrize("shape", [(4,), (4, 5), (3, 4), (4, 4, 4)])
def test_lattices_without_a_planar_checkerboard_are_refused(shape):
    with pytest.raises(ValueError, match=f"`size`={Lattice(shape)} must have two even sides"):
        small_flow(shape)


def test_an_empty_flow_is_refused():
    with pytest.raises(ValueError, match="`blocks`=0"):
        small_flow(blocks=0)


def test_configurations_of_another_lattice_are_refused():
    with pytest.raises(ValueError, match=r"must be \(batch, \*\(4, 6\)\)"):
        log_prob(small_flow(), initial_params(), *draw(small_flow((6, 4))))
