"""Users' own kernels, flows, losses, optimizers and subclasses, through the jobs."""

import dataclasses

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import xyjax
from examples.hmc import Hmc
from experiments.coverage import exact
from tests.checks import assert_agrees, stop_at_first_checkpoint
from tests.contracts.pieces import Conditioner
from xyjax import mcmc, terms
from xyjax.errors import RequestError
from xyjax.flows import CcCsf, Multiscale
from xyjax.jobs.streams import Stream

FREE = xyjax.phi4(2, 0.05, 0)
LOG_Z = exact.free_field((2, 2), 0.05)["log_z"]


@dataclasses.dataclass(frozen=True)
class Gaussian(xyjax.Flow):
    """Its parameters are a list, which is no tree of dicts."""

    start: float = 0.3
    name = "gaussian"

    def init(self, key):
        return [jnp.full((), self.start), jnp.zeros(())]

    def log_prob(self, params, fields, couplings):
        return jax.scipy.stats.norm.logpdf(fields, params[1], jnp.exp(params[0])).sum((1, 2))

    def sample_and_log_prob(self, params, key, couplings):
        normal = jax.random.normal(key, (len(couplings[0]), *self.model.field_shape))
        fields = params[1] + jnp.exp(params[0]) * normal
        return fields, Gaussian.log_prob(self, params, fields, couplings)


def recipe(**options):
    return xyjax.Recipe(
        **{"flow": Gaussian(FREE.model), "steps": 150, "optimizer": optax.adam(0.02)} | options
    )


def test_a_flow_is_validated_checkpointed_resumed_reloaded_and_sampled(tmp_path, monkeypatch):
    noisy = recipe(optimizer=optax.chain(optax.add_noise(1e-6, 0.5, key=0), optax.adamw(0.02)))
    unbroken = xyjax.train(FREE, noisy)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at_first_checkpoint(patch)
        xyjax.train(FREE, noisy, output=xyjax.Output(tmp_path))
    with pytest.raises(RequestError, match=r"other settings \(optimizer"):
        xyjax.train(FREE, recipe(), output=xyjax.Output(tmp_path))
    xyjax.train(FREE, noisy, output=xyjax.Output(tmp_path))
    loaded = xyjax.load_model(tmp_path)
    chex.assert_trees_all_equal(loaded.params, unbroken.params)
    assert loaded.sampler == noisy.flow and loaded.ess_target > 0.8
    assert_agrees(xyjax.sample(FREE, checkpoint=tmp_path)["log_z"], LOG_Z, precision=0.005)
    # Changed code is validated again, and a class that is not defined is asked for.
    monkeypatch.setattr(Gaussian, "log_prob", lambda self, p, x, c: -(x**2).sum((1, 2)))
    assert np.isnan(xyjax.load_model(tmp_path).ess_target).all()
    monkeypatch.setattr("xyjax.storage.models._defined", lambda kind: [])
    with pytest.raises(RequestError, match="own flow, Gaussian"):
        xyjax.load_model(tmp_path)


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "reverse_kl"},
        {"loss": xyjax.training.mean_work},
        {
            "loss": lambda flow, params, key, batch: (
                -flow.log_prob(params, batch.fields, batch.couplings).mean()
            )
        },
        {"optimizer": optax.lbfgs(), "steps": 10, "batch_size": 512},
    ],
    ids=["named", "exported", "own", "line search"],
)
def test_any_loss_and_optimizer_find_the_width(options):
    log_width, _ = xyjax.train(FREE, recipe(**options), validate=False).params
    assert log_width == pytest.approx(np.log(0.5) / 2, abs=0.07)


def test_a_flow_that_contradicts_itself_is_refused():
    @dataclasses.dataclass(frozen=True)
    class Inconsistent(Gaussian):
        def log_prob(self, params, fields, couplings):
            return super().log_prob(params, 1.1 * fields, couplings)

    with pytest.raises(RequestError, match="disagrees with itself"):
        xyjax.train(FREE, recipe(flow=Inconsistent(FREE.model)))
    with pytest.raises(RequestError, match="another model"):
        xyjax.train(xyjax.phi4(4), recipe())
    with pytest.raises(RequestError, match="`learning_rate` is for a named optimizer"):
        xyjax.train(FREE, recipe(learning_rate=0.1))


def test_a_subclass_of_a_flow_and_a_swapped_conditioner_are_not_reloaded_as_ours(tmp_path):
    @dataclasses.dataclass(frozen=True)
    class Mine(Multiscale):
        pass

    ensembles, flows = xyjax.xy(2, 2.0), {}
    flows["subclass"] = Mine(ensembles.model, width=4, depth=1)
    flows["swapped"] = CcCsf(ensembles.model, blocks=1, bins=3, conditioner=Conditioner())
    for name, flow in flows.items():
        options = {"validate": False, "output": xyjax.Output(tmp_path / name)}
        xyjax.train(ensembles, xyjax.Recipe(flow, "reverse_kl", steps=0), **options)
        assert xyjax.load_model(tmp_path / name, flow=flow).sampler == flow
    assert type(xyjax.load_model(tmp_path / "subclass").sampler) is Mine
    with pytest.raises(RequestError, match="as `flow`"):
        xyjax.load_model(tmp_path / "swapped")


def test_a_kernel_in_a_mix_is_tuned_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(Stream, "chunk_samples", lambda _: 256)

    def job(folder=None, leaps=4):
        parts = ((mcmc.Metropolis(FREE.model), 1), (Hmc(FREE.model, leaps), 2))
        return xyjax.monte_carlo(
            FREE, algorithm=mcmc.Mix(FREE.model, parts), output=xyjax.Output(folder)
        )

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at_first_checkpoint(patch)
        job(tmp_path)
    assert np.load(tmp_path / "sampling_state.npz")["state/own/1.leap"].min() > 0.2
    assert str(job(tmp_path)) == str(job())
    assert_agrees(job()["action"], 0.5, precision=0.006)
    with pytest.raises(RequestError, match=r"other settings \(algorithm"):
        job(tmp_path, leaps=5)
    with pytest.raises(RequestError, match="another model"):
        xyjax.monte_carlo(xyjax.phi4(4), algorithm=Hmc(FREE.model))


def test_a_subclass_that_kernels_would_ignore_is_refused():
    for method in ("action", "component_action", "excitation", "local_action"):
        with pytest.raises(RequestError, match="its `terms`"):
            type("Mine", (type(xyjax.xy(4).model),), {method: lambda *_: 0})
    with pytest.raises(RequestError, match="subclass Term"):
        type("Mine", (terms.Exchange,), {"__module__": __name__})


def test_a_stock_model_with_other_terms_is_not_taken_for_the_stock_one(tmp_path):
    plain = xyjax.xy(8, 1.0)
    twice = dataclasses.replace(plain.model, terms={"beta": terms.Exchange(2.0)})
    ensembles = xyjax.Ensembles(twice, {"temperature": 2.0})
    found, expected = (
        xyjax.monte_carlo(ensembles, output=xyjax.Output(tmp_path)),
        xyjax.monte_carlo(plain),
    )
    for name in ("energy", "helicity_modulus"):
        assert_agrees(np.divide(found[name], 2), *expected[name], precision=0.005)
    with pytest.raises(RequestError, match="No trained model ships"):
        xyjax.sample(ensembles)
    with pytest.raises(RequestError, match="other settings"):
        xyjax.monte_carlo(xyjax.xy(8, 2.0), output=xyjax.Output(tmp_path))


@pytest.mark.slow
def test_a_scan_of_coefficients_compiles_once(caplog):
    def job(coefficients):
        own = {"k": terms.OnBonds(lambda a, b: -jnp.cos(a - b))}
        return xyjax.monte_carlo(
            xyjax.spins((4,), 1.0, terms=own, coefficients={"k": coefficients})
        )

    job([0.5, 1.0])
    with jax.log_compiles():
        result = job([0.7, 2.0])
    assert "on_device" not in caplog.text and next(iter(result.table)) == "k"
    rings = [exact.ring(4, 1.0, lambda d, k=k: -k * np.cos(d)) for k in (0.7, 2.0)]
    for name in ("energy", "specific_heat", "helicity_modulus"):
        assert_agrees(result[name], [ring[name] for ring in rings], precision=0.02)
    np.testing.assert_allclose(
        result["term_k"].value * result["k"], result["energy"].value, rtol=1e-5
    )
