import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import xyjax
from examples import nematic
from experiments.coverage import exact
from tests.checks import assert_agrees

ROOT = Path(__file__).parent.parent


def run_page(name):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / name).read_text("utf-8"), re.DOTALL):
        exec(block, names)
    return names


def test_the_tutorial_runs_and_its_methods_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_page("docs/tutorial.md")
    assert_agrees(names["flow"]["log_z"], *names["annealed"]["log_z"], precision=0.01)
    means = np.asarray(names["per_device"]).mean(axis=1).ravel()
    energy, error = (part[1] for part in names["chains"]["energy"])
    assert_agrees((means.mean(), means.std() / np.sqrt(len(means))), energy, error, precision=0.003)
    assert not names["larger"].problems and np.isfinite(names["log_q"]).all()


def test_the_readme_runs():
    assert not run_page("README.md")["result"].problems


def test_the_nematic_example_agrees_between_metropolis_and_its_flow():
    chains, flow = nematic.main(steps=400)
    for name in ("energy", "magnetization", "helicity_modulus"):
        assert_agrees(flow[name], *chains[name], precision=0.03)
    assert len(Path(nematic.__file__).read_text("utf-8").splitlines()) <= 30


def chiral(delta):
    return nematic.bond(delta) + 0.3 * jnp.sin(delta)


@pytest.mark.parametrize(("bond", "sites"), [(nematic.bond, 16), (chiral, 9)])
def test_a_users_bond_gives_the_exact_ring(bond, sites):
    ensembles = xyjax.spins(sites, [0.4, 1.0], bond=bond, dimensions=1)
    rings = [exact.ring(sites, t, lambda d: np.asarray(bond(d), float)) for t in ensembles.axis]
    log_z, energy = ([ring[name] for ring in rings] for name in ("log_z", "energy"))
    assert_agrees(xyjax.monte_carlo(ensembles, 30_000)["energy"], energy, precision=0.003)
    assert_agrees(xyjax.anneal(ensembles, 10_000)["log_z"], log_z, precision=0.02)


def test_a_field_alone_is_solved_and_its_model_needs_its_hamiltonian(tmp_path):
    def free_spins(field):
        return xyjax.spins(2, 0.5, bond=jnp.zeros_like, onsite=lambda a: -field * jnp.cos(a - 1))

    ensembles, energy = free_spins(1.0), -special.i1(2) / special.i0(2)
    assert_agrees(xyjax.monte_carlo(ensembles)["energy"], energy, precision=0.005)
    xyjax.train(ensembles, xyjax.Recipe(steps=200, width=8, depth=1), output=xyjax.Output(tmp_path))
    result = xyjax.sample(free_spins(1.0), checkpoint=tmp_path)
    assert_agrees(result["log_z"], 4 * np.log(2 * np.pi * special.i0(2)), precision=0.003)
    for other in (free_spins(1.1), xyjax.xy(2, 0.5)):
        with pytest.raises(ValueError, match="own Hamiltonian"):
            xyjax.sample(other, checkpoint=tmp_path)
