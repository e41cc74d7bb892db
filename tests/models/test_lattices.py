import itertools

import chex
import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.sparse import coo_array, csgraph

import xyjax
from experiments.coverage.cases import torus_bonds
from xyjax.errors import RequestError
from xyjax.lattice import graph
from xyjax.mcmc import flooding
from xyjax.observables import Measurements

LATTICES = ("square", "triangular", "honeycomb", "kagome")


def measured(ensembles, fields=None):
    """The measurements of one configuration: by default, the model's ordered one."""
    model, couplings = ensembles.model, ensembles.couplings_at(np.zeros(1, int))

    def run(couplings):
        chosen = (
            model.ground_state(jax.random.key(0), couplings) if fields is None else fields[None]
        )
        return Measurements(model).measure(model.to_components(chosen), couplings)

    found = {name: values[0] for name, values in jax.device_get(jax.jit(run)(couplings)).items()}
    return found | {"energy": found["excitation"] + model.ground_energy}


@pytest.mark.parametrize(
    ("name", "neighbours", "corners"),
    [("triangular", 6, [3, 3]), ("honeycomb", 3, [6]), ("kagome", 4, [3, 3, 6])],
)
def test_bonds_join_exactly_the_sites_that_lie_one_unit_apart(name, neighbours, corners):
    lattice = xyjax.xy((4, 5), lattice=name, boundary="open").model.lattice
    distances = np.linalg.norm(lattice.positions[:, None] - lattice.positions, axis=-1)
    pairs = {frozenset(pair) for pair in lattice.bond_ends.T[lattice.bond_is_present].tolist()}
    assert pairs == {frozenset(pair) for pair in np.argwhere(np.isclose(distances, 1)).tolist()}
    assert lattice.coordination == neighbours
    assert sorted(map(len, lattice.cell.plaquettes)) == corners


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.sampled_from(LATTICES),
    st.tuples(st.integers(2, 7), st.integers(2, 7)),
    st.tuples(*[st.sampled_from(["open", "periodic"])] * 2),
)
def test_no_bond_joins_one_colour(name, size, boundary):
    lattice = xyjax.xy(size, lattice=name, boundary=boundary).model.lattice
    for sites in lattice.colours:
        assert not np.isin(lattice.bond_ends[:, lattice.bond_is_present], sites).all(axis=0).any()


@pytest.mark.parametrize(
    "options",
    [
        {"size": 6},
        {"size": (5, 7)},
        {"size": (2, 4)},
        {"size": 5, "lattice": "kagome", "boundary": "open,periodic"},
        {"bonds": torus_bonds(3, 5)},
    ],
)
def test_a_flood_finds_the_connected_component(options):
    lattice, generator = xyjax.ising(**options).model.by_colour.lattice, np.random.default_rng(0)
    active = [generator.random((len(group.numbers), 1, 40)) < 0.55 for group in lattice.bonds]
    for flags, group in zip(active, lattice.bonds, strict=True):
        flags &= True if group.present is None else group.present[:, None, None]
    seeds = generator.integers(lattice.volume, size=40)
    found = np.asarray(jax.jit(flooding.flood, static_argnums=0)(lattice, seeds, active))
    ends = np.concatenate([group.sites for group in lattice.bonds], axis=1)
    for chain, flags in enumerate(np.concatenate(active)[:, 0].T):
        bonds = coo_array((np.ones(flags.sum()), ends[:, flags]), (lattice.volume,) * 2)
        labels = csgraph.connected_components(bonds, directed=False)[1]
        np.testing.assert_array_equal(found[:, 0, chain], labels == labels[seeds[chain]])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (
            {"coupling": -1},
            {"energy": -2, "order_parameter": 1, "magnetization": 0, "vortex_density": 0},
        ),
        ({"coupling": [1, -0.4]}, {"energy": -1.4, "order_parameter": 1, "stiffnesses": [1, 0.4]}),
        (
            {"flux": 0.5},
            {"energy": -(2**0.5), "order_parameter": 1, "chirality": 1, "vortex_density": 0.5},
        ),
        (
            {"lattice": "triangular", "coupling": -1},
            {"energy": -1.5, "order_parameter": 1, "chirality": 1},
        ),
        ({"lattice": "triangular", "flux": 0.5}, {"energy": -1.5, "chirality": 1}),
        ({"lattice": "triangular"}, {"energy": -3, "stiffness": 3**0.5}),
        ({"lattice": "honeycomb"}, {"energy": -1.5, "stiffness": 3**-0.5}),
        ({"twist": 1.2}, {"energy": -1 - np.cos(0.2), "vortex_density": 0}),
    ],
)
def test_the_ordered_state_has_the_known_values(options, expected):
    found = measured(xyjax.xy(6, 1e6, **options))
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, atol=2e-4, err_msg=name)


@pytest.mark.parametrize("lattice", LATTICES[:3])
def test_flux_is_uniform_and_vortices_balance_it(lattice):
    ensembles = xyjax.xy((4, 6), 1.0, lattice=lattice, flux="1/6")
    model, couplings = ensembles.model, ensembles.couplings_at(np.zeros(1, int))
    fields = np.random.default_rng(0).uniform(-np.pi, np.pi, (1, *model.field_shape))
    charges = np.array(
        xyjax.observables.vortices.charges(model, model.to_components(fields), couplings)
    )
    np.testing.assert_allclose((charges + 1 / 6 + 0.5) % 1, 0.5, atol=1e-4)
    windings = xyjax.observables.windings(model, model.to_components(fields), couplings)
    assert np.sum(windings) == charges.size / 6


@pytest.mark.parametrize(
    ("ensembles", "absent"),
    [
        (lambda: xyjax.ising(4), ["stiffness", "vortex_density", "chirality", "order_parameter"]),
        (lambda: xyjax.xy(4, flux=0.25), ["magnetization", "chirality"]),
        (lambda: xyjax.xy(6, lattice="kagome", coupling=-1), ["order_parameter", "correlation"]),
        (lambda: xyjax.xy(4, boundary="open"), ["stiffness", "correlation"]),
        (lambda: xyjax.xy(4, disorder="vacancies:0.2"), ["vortex_density"]),
    ],
)
def test_what_has_no_meaning_is_not_measured(ensembles, absent):
    assert not measured(ensembles()).keys() & absent


def test_a_cell_with_further_neighbours_has_stripes():
    steps = [(1, 0), (0, 1), (1, 1), (1, -1)]
    cell = xyjax.Cell([(1, 0), (0, 1)], bonds=[(0, 0, step) for step in steps])
    ensembles = xyjax.ising(xyjax.Lattice((4, 4), cell), 1.0, coupling=[0.5, 0.5, -1, -1])
    found = measured(ensembles, np.repeat([[1.0], [-1], [1], [-1]], 4, axis=1))
    assert ensembles.model.is_frustrated
    assert (found["energy"], found["order_parameter"]) == pytest.approx((-2, 1))


def links_of(disorder, numbers=(0, 1), **options):
    ensembles = xyjax.xy(64, 1.0, disorder=disorder, **options)
    couplings = ensembles.couplings_at(np.zeros(len(numbers), int))
    table = ensembles.model.links.table(couplings._replace(realization=np.float32(numbers)))
    return np.tensordot([1, 1j][: len(table)], np.array(table), 1)[:, 0].T


def test_disorder_has_its_distribution_and_follows_its_own_seed():
    assert stats.kstest(links_of("gaussian").ravel(), "norm").pvalue > 1e-3
    for concentration in (0.001, 2, 500):
        phases = np.angle(links_of(f"phases:{concentration}")).ravel()
        assert stats.kstest(phases, stats.vonmises(concentration).cdf).pvalue > 1e-3
    assert links_of("bimodal:0.3").mean() == pytest.approx(0.4, abs=0.03)
    assert links_of("vacancies:0.3").mean() == pytest.approx(0.49, abs=0.03)
    first, second = links_of("gaussian")
    chex.assert_trees_all_close(links_of("gaussian", [1], realizations=5)[0], second)
    for other in (second, *(links_of("gaussian", disorder_seed=seed)[0] for seed in (1, 2**16))):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.05


@pytest.mark.parametrize(
    "text",
    [
        "0 1 1.5\n1 2 -1 0.25\n",
        "\ufeffi,j,J,A\r\n0,1,1.5,\r\n1, 2, −1, 0.25\r\n\r\n",
        "# Two bonds\n0.0e+00\t1.0e+00\t1.5\t0\n  1;2;-1;.25  # The last",
    ],
)
def test_a_bond_file_reads_as_people_save_it(tmp_path, text):
    (tmp_path / "bonds.txt").write_bytes(text.encode())
    expected = xyjax.xy(bonds=[(0, 1, 1.5), (1, 2, -1, 0.25)])
    assert xyjax.xy(bonds=tmp_path / "bonds.txt").model == expected.model


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 1 1\n1 2", "line 2 .* is not i j J"),
        ("0 1 1,5", "line 1 .* decimal point"),
        ("0 1 1\n1 x 1", "line 2"),
        ("0 1 nan", "not finite"),
        ("0 1.5 1", "not a whole number"),
        ("0 -1 1", "not a whole number"),
        ("0 1 1\n1 1 1", "line 2 .* to itself"),
        ("0 1 1\n1 0 1", "line 2 .* repeats the bond of line 1"),
        ("1 2 1\n2 3 1", "leave out site 0"),
        ("", "no bond"),
    ],
)
def test_a_bad_bond_is_named(tmp_path, text, cause):
    (tmp_path / "bonds.txt").write_text(text)
    with pytest.raises(RequestError, match=cause):
        xyjax.xy(bonds=tmp_path / "bonds.txt")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--size=8 --flux=0.3", "does not fit the torus"),
        ("--size=8x7 --flux=0.5", "multiple of 1/7"),
        ("--lattice=kagome --flux=0.5", "all alike"),
        ("--model=heisenberg --flux=0.25", "Only planar spins"),
        ("--model=ising --twist=1", "0 or π"),
        ("--boundary=open --twist=1", "periodic first axis"),
        ("--boundary=open,open,open", "each of the 2 axes"),
        ("--lattice=honeycomb --size=4x4x4", "two dimensions"),
        ("--coupling=1x1x1", "2 directions"),
        ("--disorder=bimodal", "bimodal:P"),
        ("--disorder=vacancies:2", "from 0 to 1"),
        ("--realizations=4", "need --disorder"),
        ("--disorder=gaussian --chains=3", "must be even"),
        ("--states=3", "--model=clock"),
        ("--model=clock --states=100", "from 2 to 64"),
        ("--model=phi4 --tempering", "needs spins"),
        ("--bonds=missing.txt", "cannot be read"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(command, flags, cause):
    status, _, error = command(f"mcmc {flags}")
    assert status == 2 and cause in error


def test_too_dense_a_graph_is_refused():
    with pytest.raises(RequestError, match="too dense"):
        graph(list(itertools.combinations(range(70), 2)))
