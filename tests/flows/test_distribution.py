import functools

import chex
import distrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import xyjax
from xyjax.flows.cc_csf import CcCsf
from xyjax.flows.distribution import FlowDistribution
from xyjax.models import SpinCouplings

KEY = jax.random.key(0)
FLOW = CcCsf(xyjax.xy((2, 4)).model, blocks=1, width=4, bins=2)


@pytest.fixture(scope="module")
def distribution():
    rng = np.random.default_rng(0)
    params = jax.tree.map(
        lambda leaf: rng.normal(0, 0.2, leaf.shape).astype(leaf.dtype),
        jax.eval_shape(FLOW.init, KEY),
    )
    return FlowDistribution(FLOW, params, SpinCouplings(1.25))


@pytest.mark.parametrize("shape", [(), (3, 2)])
def test_samples_of_any_shape_have_the_flows_density(distribution, shape):
    @functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
    def evaluate(distribution):
        x, density = distribution.sample_and_log_prob(seed=KEY, sample_shape=shape)
        flat = x.reshape(-1, 2, 4)
        own = FLOW.log_prob(distribution.params, flat, SpinCouplings(jnp.full(len(flat), 1.25)))
        again = distribution.sample(seed=KEY, sample_shape=shape)
        return x, again, density, distribution.log_prob(x), own.reshape(shape)

    x, again, *densities = evaluate(distribution)
    chex.assert_shape(x, (*shape, 2, 4))
    chex.assert_shape(densities, shape)
    chex.assert_trees_all_close(x, again, atol=1e-5)
    chex.assert_trees_all_close(*densities, atol=1e-4)


def test_it_can_be_built_under_jit_from_a_traced_coupling(distribution):
    @jax.jit
    def density(beta):
        built = FlowDistribution(FLOW, distribution.params, SpinCouplings(beta))
        return built.log_prob(jnp.ones((2, 4)))

    assert abs(density(0.5) - density(2.0)) > 0.01


def test_it_describes_itself_to_distrax(distribution):
    assert isinstance(distribution, distrax.Distribution)
    assert (distribution.event_shape, distribution.batch_shape) == ((2, 4), ())
    assert distribution.dtype == jnp.float32


def test_batched_couplings_are_refused(distribution):
    with pytest.raises(ValueError, match="must be scalars"):
        FlowDistribution(FLOW, distribution.params, SpinCouplings(np.ones(3)))


def test_configurations_of_another_lattice_are_refused(distribution):
    with pytest.raises(ValueError, match=r"must end in \(2, 4\)"):
        distribution.log_prob(jnp.zeros((4, 2)))
