import re
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import xyjax
from examples import hmc, nematic, real_nvp, ring_exchange, u1_gauge
from experiments import reference
from experiments.coverage import exact
from tests.checks import assert_agrees

ROOT = Path(__file__).parent.parent


def run_page(name):
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / name).read_text("utf-8"), re.DOTALL):
        exec(block, names)
    return names


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_guide_to_extending_runs_and_its_pieces_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_page("docs/extending.md")
    chains = names["chains"]
    for other in (names["by_my_kernel"], names["by_my_flow"]):
        assert_agrees(other["energy"], *chains["energy"], precision=0.01)
    # The response is the slope of the magnetization.
    (low, _, high), response = (
        names["scan"]["magnetization_x"].value,
        names["scan"]["field_response"],
    )
    assert (high - low) / 0.2 == pytest.approx(response.value[1], rel=0.15)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_is_short(path):
    assert len(path.read_text("utf-8").splitlines()) <= 60


@pytest.mark.slow
def test_nematic_order_and_its_errors_match_the_exact_ring():
    result = nematic.main((8,), 0.6)
    for row, delta in enumerate(nematic.DELTAS):
        # Bonds that are drawn one by one are weighted by the last, which closes the ring.
        grid = np.linspace(-np.pi, np.pi, 4096, endpoint=False)
        weights = np.exp((delta * np.cos(grid) + (1 - delta) * np.cos(2 * grid)) / 0.6)
        steps = np.random.default_rng(row).choice(4096, (400_000, 8), p=weights / weights.sum())
        steps[:, 0] = 2048
        angles, closing = grid[steps].cumsum(axis=1), weights[(2048 - (steps - 2048).sum(1)) % 4096]
        order = np.abs(np.exp(2j * angles).mean(axis=1))
        first, second, fourth = (np.average(order**n, weights=closing) for n in (1, 2, 4))
        for name, truth in (("nematic", first), ("nematic_binder", fourth / second**2)):
            assert_agrees([part[row] for part in result[name]], truth, 0.001, precision=0.012)


@pytest.mark.slow
def test_pure_ring_exchange_has_nearly_independent_plaquettes():
    """Their angles sum to zero along each row and column, which at 4×4 matters at order I₁⁴."""
    result = xyjax.monte_carlo(ring_exchange.ring_exchange(4, [4.0], j=0, k=1), 40_000)
    # The duals are aₓ + b_y on each plaquette, with Z = Σ Π I(aₓ + b_y).
    a = np.stack(np.meshgrid(*[np.arange(-2, 3)] * 3, [0]), axis=-1).reshape(-1, 1, 4)

    def log_z(beta):
        rows = special.iv(a + np.arange(-4, 5)[:, None], beta).prod(axis=-1).sum(axis=-1)
        return np.log((rows**4).sum())

    assert_agrees(result["energy"], (log_z(0.2499) - log_z(0.2501)) / (16 * 2e-4), precision=0.0015)


def test_the_real_nvp_gives_the_known_log_z():
    found, (values, errors) = real_nvp.main(), reference.PHI4_LOG_Z[4]
    assert_agrees(found["log_z"], values[0], errors[0], precision=0.006)


def test_hmc_gives_the_free_field():
    ensembles, truth = xyjax.phi4(4, 0.22, 0), exact.free_field((4, 4), 0.22)
    result = xyjax.monte_carlo(ensembles, 30_000, algorithm=hmc.Hmc(ensembles.model))
    assert_agrees(result["action"], 0.5, precision=0.004)
    assert_agrees(result["susceptibility"], truth["susceptibility"], precision=0.05)


@pytest.mark.slow
def test_u1_gauge_theory_gives_the_exact_plaquette_and_susceptibility():
    result = u1_gauge.main(8, 2.0)
    orders = np.arange(-5, 6)
    shares = special.iv(orders, 2.0) ** 64 / (special.iv(orders, 2.0) ** 64).sum()
    plaquette = shares @ (special.ivp(orders, 2.0) / special.iv(orders, 2.0))
    assert_agrees(result["plaquette"], plaquette, precision=0.001)
    assert_agrees(result["action"], -plaquette, precision=0.001)  # β/2 for each link.
    # ⟨Q²⟩ = 1.23(2), from the notebook of arXiv:2101.08176.
    assert_agrees(result["topological_susceptibility"], 1.23 / 64, 0.02 / 64, precision=5e-4)


@pytest.mark.slow
def test_a_users_bond_agrees_between_metropolis_and_its_flow():
    ensembles = xyjax.spins(8, [0.6, 0.9, 1.2], bond=two_wells)
    chains = xyjax.monte_carlo(ensembles, algorithm="metropolis")
    flow = xyjax.sample(
        ensembles, 20_000, checkpoint=xyjax.train(ensembles, xyjax.Recipe(steps=400))
    )
    for name in ("energy", "magnetization", "helicity_modulus"):
        assert_agrees(flow[name], *chains[name], precision=0.03)


def two_wells(delta):
    return -0.6 * jnp.cos(delta) - 0.4 * jnp.cos(2 * delta)


def chiral(delta):
    return two_wells(delta) + 0.3 * jnp.sin(delta)


@pytest.mark.slow
@pytest.mark.parametrize(("bond", "sites"), [(two_wells, 16), (chiral, 9)])
def test_a_users_bond_gives_the_exact_ring(bond, sites):
    ensembles = xyjax.spins(sites, [0.4, 1.0], bond=bond, dimensions=1)
    rings = [exact.ring(sites, t, lambda d: np.asarray(bond(d), float)) for t in ensembles.axis]
    log_z, energy = ([ring[name] for ring in rings] for name in ("log_z", "energy"))
    assert_agrees(xyjax.monte_carlo(ensembles, 30_000)["energy"], energy, precision=0.003)
    assert_agrees(xyjax.anneal(ensembles, 10_000)["log_z"], log_z, precision=0.02)


@pytest.mark.slow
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
