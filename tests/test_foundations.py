import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.extend.random import threefry_2x32
from scipy import stats

import xyjax
from docs import api
from xyjax import circle, noise
from xyjax.lattice import Lattice

LAYERS = (
    *("errors", "digests", "memory", "fusion", "circle", "noise", "devices", "frozen", "lattice"),
    *("spaces", "terms", "models", "observables", "analysis", "mcmc", "flows", "nonequilibrium"),
    *("training", "storage", "report", "jobs", "cli"),
)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.integers(2, 9), min_size=1, max_size=3))
def test_colours_partition_the_lattice_and_separate_neighbours(shape):
    lattice = Lattice(tuple(shape))
    np.testing.assert_array_equal(np.sort(np.concatenate(lattice.colours)), range(lattice.volume))
    for sites in lattice.colours:
        assert len(sites) and not np.isin(lattice.neighbours[:, sites], sites).any()


@pytest.mark.parametrize("shape", [(4, 6), (3, 4), (5,), (2, 3, 4)])
def test_a_lattice_numbered_by_colour_is_the_same_lattice(shape):
    plain, grouped = Lattice(shape), Lattice(shape, by_colour=True)
    np.testing.assert_array_equal(np.concatenate(grouped.colours), range(plain.volume))
    fields = jnp.arange(2.0 * plain.volume).reshape(2, *shape)
    columns = grouped.to_columns(fields)
    for axis, table in enumerate(grouped.neighbours[: len(shape)]):
        ahead = grouped.from_columns(columns[table])
        np.testing.assert_array_equal(ahead, np.roll(fields, -1, axis + 1))


def test_series_match_numpy():
    angles = np.linspace(-20, 20, 100_001, dtype=np.float32)
    exact = np.cos(angles, dtype=float), np.sin(angles, dtype=float)
    chex.assert_trees_all_close(circle.cos_sin(jnp.asarray(angles)), exact, atol=3e-6)
    for found in (
        circle.arctan2(*(jnp.asarray(3 * c) for c in exact[::-1])),
        circle.wrap(angles + jnp.zeros(1)),
    ):
        found = np.asarray(found, float)
        assert found.min() >= -np.pi and found.max() < np.pi
        np.testing.assert_allclose(np.angle(np.exp(1j * (found - angles))), 0, atol=3e-6)


def test_cipher_is_threefry():
    key, counter = np.array([0x13198A2E, 0x03707344], np.uint32), np.arange(16, dtype=np.uint32)
    ours = noise.threefry(jnp.asarray(key), (counter[:8], counter[8:]), rounds=20)
    np.testing.assert_array_equal(np.concatenate(ours), threefry_2x32(key, counter))


def test_streams_are_uniform_and_independent():
    draws = np.array(
        [noise.uniform_pair(jax.random.key(0), (500, 1, 64), jnp.float32, s) for s in (0, 1)]
    ).reshape(4, -1)
    assert draws.min() > 0 and draws.max() < 1
    assert all(stats.kstest(row, "uniform").pvalue > 1e-3 for row in draws)
    correlations = np.corrcoef(np.concatenate([draws, np.roll(draws, 1, axis=1)])) - np.eye(8)
    assert np.abs(correlations).max() < 4.5 / np.sqrt(draws.shape[1])


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    root = Path(xyjax.__file__).parent
    paths = [*root.glob(f"{layer}.py"), *root.glob(f"{layer}/**/*.py")]
    assert paths
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "xyjax":
                used = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                assert all(LAYERS.index(name) <= LAYERS.index(layer) for name in used), path


def test_imports_change_no_setting_and_chains_need_no_flow_library():
    code = (
        "import sys, jax; before = dict(jax.config.values); import xyjax; xyjax.monte_carlo;"
        "assert not {'distrax', 'flax', 'matplotlib'} & set(sys.modules);"
        "[getattr(xyjax, name) for name in xyjax.__all__];"
        "assert all(jax.config.values[name] == value for name, value in before.items())"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def sources(*folders):
    root = Path(xyjax.__file__).parent.parent
    for path in (path for folder in folders for path in (root / folder).rglob("*.py")):
        yield path, ast.parse(path.read_text(encoding="utf-8"))


def test_experiments_and_examples_use_only_public_names():
    for path, tree in sources("experiments", "examples"):
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "xyjax":
                package = node.module.removeprefix("xyjax").removeprefix(".")
                assert not package or package in xyjax.__all__, path
                public = importlib.import_module(node.module).__all__
                assert all(alias.name in public for alias in node.names), path
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("xyjax", "storage"):
                assert node.attr in {*xyjax.__all__, *xyjax.storage.__all__}, path


def test_no_code_asks_a_piece_for_its_class():
    bases = (xyjax.Model, xyjax.Kernel, xyjax.Sampler, xyjax.Lattice, xyjax.spaces.Space)
    bases += (xyjax.terms.Term, xyjax.observables.Probe)
    xyjax.train  # noqa: B018 (this defines the flows)

    def below(kind):
        return {name for sub in kind.__subclasses__() for name in (sub.__name__, *below(sub))}

    pieces = {name for base in bases for name in below(base)}
    for path, tree in sources("xyjax"):
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in (
                "isinstance",
                "issubclass",
            ):
                assert not pieces & set(
                    re.findall(r"(?<!numbers\.)\b\w+", ast.unparse(node.args[1]))
                ), path


def test_the_api_reference_is_current_and_explains_each_argument():
    assert (Path(api.__file__).with_name("api.md")).read_text("utf-8") == api.render()
    for name, item in api.public_items():
        documented = [argument for argument, _ in api.parse(item)[1]]
        assert documented == api.arguments(item), name
