"""What every model, kernel and flow must do, with and without `jit`."""

import functools
import inspect

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized

import xyjax
from tests.checks import assert_agrees, mean_weight, perturbed
from tests.contracts.pieces import FLOWS, KERNELS, MODELS, action_by_definition, ensembles_of
from xyjax import mcmc
from xyjax.models import descriptions

KEY = jax.random.key(0)
variants = chex.variants(with_jit=True, without_jit=True, with_device=True)


def batch_of(ensembles, count):
    return jax.tree.map(jnp.asarray, ensembles.couplings_at(np.zeros(count, int)))


@functools.cache
def reweighted_prior(ensembles):
    """Fields, and log-weights whose mean weight is Z."""
    model, couplings = ensembles.model, batch_of(ensembles, 400_000)

    @jax.jit
    def draw(couplings):
        fields, log_z = model.sample_prior(KEY, couplings[0])
        return fields, log_z - model.action(fields, couplings)

    fields, log_weights = map(np.asarray, draw(couplings))
    if not model.space.is_unit:
        log_weights = log_weights + (fields**2).reshape(len(fields), -1).sum(axis=1)
    return fields, model.absolute_log_weights(log_weights, ensembles.couplings)


def exact_samples(ensembles, count):
    fields, log_weights = reweighted_prior(ensembles)
    weights = np.exp(log_weights - log_weights.max())
    assert weights.sum() ** 2 / (weights**2).sum() > 2 * count
    return fields[np.random.default_rng(0).choice(len(fields), count, p=weights / weights.sum())]


def concrete(base):
    for kind in base.__subclasses__():
        if not inspect.isabstract(kind) and kind.__module__.startswith(("xyjax", "examples")):
            yield kind
        yield from concrete(kind)


def test_no_piece_is_left_out():
    assert {*concrete(xyjax.Kernel)} == {*KERNELS, mcmc.Mix, mcmc.Tempering}
    assert {*concrete(xyjax.Sampler)} == {kind for kind, _, _ in FLOWS.values()}
    models = [ensembles_of(name).model for name in MODELS]
    assert {model.name for model in models} >= descriptions.STOCK.keys()
    assert {type(model.space) for model in models} == {*concrete(xyjax.spaces.Space)}


class TestVariants(chex.TestCase):
    @variants
    @parameterized.parameters(*MODELS)
    def test_a_models_action_follows_its_definition(self, name):
        ensembles = ensembles_of(name)
        model, fields = ensembles.model, reweighted_prior(ensembles)[0][:8]
        action = self.variant(model.action)(fields, batch_of(ensembles, 8))
        offset = model.action_offset(ensembles.couplings)
        chex.assert_trees_all_close(action + offset, action_by_definition(name, fields), atol=2e-5)

    @variants
    @parameterized.parameters(*KERNELS)
    def test_a_kernel_is_a_pure_function_of_its_key(self, kind):
        ensembles = next(e for e in map(ensembles_of, ("phi4", "xy")) if kind.supports(e.model))
        kernel, couplings = kind(ensembles.model), batch_of(ensembles, 8)
        state = kernel.ready(mcmc.init_state(kernel.model, exact_samples(ensembles, 8)), couplings)
        moved, info = self.variant(kernel.step)(KEY, state, couplings)
        chex.assert_trees_all_equal_shapes_and_dtypes(moved, state)
        chex.assert_trees_all_close(
            moved, jax.jit(kernel.step)(KEY, state, couplings)[0], atol=1e-4
        )
        assert info.acceptance.shape == (8,) and 0 < info.acceptance.mean() <= 1
        chex.assert_trees_all_equal_shapes(kernel.adapt(moved.own, info, 1.0), state.own)

    @variants
    @parameterized.parameters(*FLOWS)
    def test_a_flow_gives_one_density_both_ways(self, name):
        flow, params, ensembles = random_flow(name)
        couplings = batch_of(ensembles, 8)
        fields, log_weights = self.variant(flow.sample)(params, KEY, couplings)
        chex.assert_shape([fields, log_weights], [(8, *flow.model.field_shape), (8,)])
        back = self.variant(flow.log_weight)(params, KEY, fields, couplings)
        chex.assert_tree_all_finite((log_weights, back))
        if "forward_kl" in flow.losses:
            chex.assert_trees_all_close(back, log_weights, atol=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_known_again_from_its_description(name):
    ensembles = ensembles_of(name)
    again = descriptions.from_description(
        descriptions.describe(ensembles), MODELS[name].make().model
    )
    assert again.model == ensembles.model and hash(again.model) == hash(ensembles.model)
    chex.assert_trees_all_equal(again.couplings, ensembles.couplings)


@pytest.mark.parametrize(
    "name", [n if n in ("xy", "phi4") else pytest.param(n, marks=pytest.mark.slow) for n in MODELS]
)
def test_every_kernel_moves_and_keeps_a_models_distribution(name):
    ensembles, count = ensembles_of(name), 16_000
    model, before = ensembles.model, exact_samples(ensembles, count)
    for kind in KERNELS:
        if not kind.supports(model):
            with pytest.raises(ValueError, match="does not support"):
                kind(model)
            continue

        @jax.jit
        def run(fields, couplings, kind=kind):
            state = mcmc.advance(kind(model), KEY, mcmc.init_state(model, fields), couplings, 0, 5)
            return mcmc.state_fields(model, state)

        after = np.asarray(run(before, batch_of(ensembles, count)))
        assert np.abs(after - before).mean() > 0.05, kind
        for statistic in (functools.partial(action_by_definition, name), first_site):
            change = statistic(after) - statistic(before)
            # Resampling repeats a few samples, which the factor allows for.
            error = 1.25 * change.std() / np.sqrt(count) + 1e-5
            assert_agrees((change.mean(), error), 0, precision=0.03)


def first_site(fields):
    return np.cos(fields.reshape(len(fields), -1)[:, 0] - 0.4)


@functools.cache
def random_flow(name):
    kind, fields, make = FLOWS[name]
    ensembles = make()
    flow = kind(ensembles.model, **fields)
    return flow, perturbed(jax.jit(flow.init)(KEY), 0.05), ensembles


@pytest.mark.parametrize("name", FLOWS)
@pytest.mark.slow
def test_a_flows_mean_weight_is_z(name):
    flow, params, ensembles = random_flow(name)
    _, log_weights = jax.jit(flow.sample)(params, KEY, batch_of(ensembles, 300_000))
    found = mean_weight(flow.model.absolute_log_weights(log_weights, ensembles.couplings))
    assert_agrees(found, *mean_weight(reweighted_prior(ensembles)[1]), precision=0.02)


def test_the_kernels_contract_catches_a_biased_kernel(monkeypatch):
    class TooCold(mcmc.Metropolis):
        def update(self, draw, sites, around, own, couplings):
            colder = jax.tree.map(lambda value: 1.1 * value, couplings)
            return super().update(draw, sites, around, own, colder)

    monkeypatch.setitem(globals(), "KERNELS", (TooCold,))
    with pytest.raises(AssertionError, match="pulls"):
        test_every_kernel_moves_and_keeps_a_models_distribution("xy")


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_chains_and_annealing_serve_every_model(name):
    ensembles = ensembles_of(name)
    fields, log_weights = reweighted_prior(ensembles)
    weights, actions = np.exp(log_weights - log_weights.max()), action_by_definition(name, fields)
    mean = np.average(actions, weights=weights)
    error = np.sqrt(weights**2 @ (actions - mean) ** 2) / weights.sum()
    scale = ensembles.row(0).get("temperature", 1) / ensembles.model.lattice.volume
    column, annealed = (
        "energy" if ensembles.model.is_thermal else "action",
        xyjax.anneal(ensembles, 10_000),
    )
    for result in (xyjax.monte_carlo(ensembles, 20_000), annealed):
        assert_agrees(result[column], scale * mean, scale * error, precision=0.012)
    assert_agrees(annealed["log_z"], *mean_weight(log_weights), precision=0.01)
