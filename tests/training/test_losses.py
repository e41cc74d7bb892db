import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import xyjax
from tests.checks import assert_agrees, perturbed
from xyjax import devices
from xyjax.flows.cc_csf import CcCsf
from xyjax.flows.spectral import Spectral
from xyjax.training import losses, soap
from xyjax.training.losses import Batch
from xyjax.training.soap import scale_by_soap

KEY = jax.random.key(0)


def test_normalization_turns_the_magnetization_along_plus_x():
    angles = np.random.default_rng(0).vonmises(2.5, 0.5, (50, 4, 4))
    turned = np.asarray(losses.normalize_magnetization(jnp.asarray(angles)))
    np.testing.assert_allclose(
        np.exp(1j * turned).sum((1, 2)), np.abs(np.exp(1j * angles).sum((1, 2))), atol=1e-4
    )


def test_losses_follow_the_thesis():
    ensembles = xyjax.xy(4, [0.5] * 4 + [1.5] * 4)
    flow, couplings = CcCsf(ensembles.model, blocks=1, width=4), ensembles.couplings
    params = perturbed(flow.init(KEY), 0.2)
    angles, log_q = jax.jit(flow.sample_and_log_prob)(params, KEY, couplings)
    action = ensembles.model.action(angles, couplings)

    @jax.jit
    def both(params, batch):
        return (
            losses.tempered_reverse_kl(flow, params, KEY, batch, alpha=0.3, regularizer=0.05)[0],
            losses.forward_kl(flow, params, KEY, batch)[0],
            losses.forward_kl(flow, params, KEY, batch, magnetization_normalization=True)[0],
            -flow.log_prob(params, losses.normalize_magnetization(angles), couplings).mean(),
        )

    reverse, forward, normalized, expected = both(params, Batch(couplings, angles))
    augmented = (log_q + 0.7 * action + 0.05 * (angles**2).sum((1, 2))).mean()
    chex.assert_trees_all_close(
        (reverse, forward, normalized), (augmented, -log_q.mean(), expected), atol=1e-3
    )
    assert abs(normalized - forward) > 0.01


class Widened(Spectral):
    """At κ = λ = 0 the target is N(0, ½) at each site, and this is N(0, e^(2s)/2)."""

    def sample_and_log_prob(self, s, key, couplings):
        fields = jnp.exp(s) * self.model.sample_prior(key, couplings[0])[0]
        return fields, self.log_prob(s, fields, couplings)

    def log_prob(self, s, fields, couplings):
        return jax.scipy.stats.norm.logpdf(fields, 0, jnp.exp(s) / np.sqrt(2)).sum((1, 2))


def gradients(loss, s):
    ensembles = xyjax.phi4(2, [0.0] * 64, 0)
    flow, couplings = Widened(ensembles.model), jax.tree.map(jnp.asarray, ensembles.couplings)

    def gradient(key):
        batch = Batch(couplings, flow.sample(0.0, key, couplings)[0])
        return jax.grad(lambda s: loss(flow, s, key, batch)[0])(s)

    return np.asarray(jax.jit(jax.vmap(gradient))(jax.random.split(KEY, 2000)))


@pytest.mark.parametrize("loss", [losses.mean_work, losses.reverse_kl_by_score])
def test_reverse_gradients_are_those_of_the_divergence(loss):
    found = gradients(loss, 0.02)
    assert_agrees((found.mean(), found.std() / np.sqrt(2000)), 4 * np.expm1(0.04), precision=0.01)


def test_low_variance_gradients_are_quiet_near_the_optimum():
    plain = gradients(losses.forward_kl, 0.002)
    quiet = gradients(lambda *a: losses.forward_kl(*a, low_variance=True), 0.002)
    assert quiet.mean() == pytest.approx(-4 * np.expm1(-0.004), rel=0.03)
    assert quiet.std() < plain.std() / 20


def test_soap_undoes_correlated_inputs_better_than_adam():
    generator = np.random.default_rng(0)
    inputs = np.linalg.qr(generator.standard_normal((12, 12)))[0] * np.geomspace(1, 0.05, 12)
    goal = generator.standard_normal((3, 5, 12))

    def distance_after(scale):
        optimizer = optax.chain(
            scale, optax.scale_by_learning_rate(optax.linear_schedule(0.05, 0, 800))
        )

        def step(_, carry):
            gradient = jax.grad(lambda w: (((w - goal) @ inputs) ** 2).sum())(carry[0])
            updates, state = optimizer.update(gradient, carry[1])
            return carry[0] + updates, state

        start = jnp.zeros(goal.shape)
        return np.abs(
            jax.lax.fori_loop(0, 800, step, (start, optimizer.init(start)))[0] - goal
        ).mean()

    assert distance_after(scale_by_soap()) < distance_after(optax.scale_by_adam()) / 4


def test_soap_shared_among_devices_takes_the_same_steps():
    generator = np.random.default_rng(0)
    shapes = [(4, 4), (3, 4, 4), (2, 5, 5), (4, 4), (1,)]
    # Square gradients have full rank, so that their eigenvectors are well defined.
    gradients = [generator.standard_normal((25, *shape)).astype(np.float32) for shape in shapes]
    first = scale_by_soap().init([g[0] for g in gradients])

    def steps(state, shared):
        update = scale_by_soap(shared=shared).update
        return jax.lax.scan(lambda state, g: update(g, state)[::-1], state, gradients)

    def on_device(_):
        state, directions = steps(soap.own_state(first), shared=True)
        return soap.gather_state(state, first), directions

    together = jax.jit(jax.vmap(on_device, axis_name=devices.AXIS))(np.arange(3))
    alone = jax.jit(steps, static_argnums=1)(first, False)
    for device in range(3):
        found = jax.tree.map(lambda leaf, device=device: leaf[device], together)
        chex.assert_trees_all_close(found, alone, rtol=1e-3, atol=1e-3)
