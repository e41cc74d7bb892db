"""One set of configurations, in every container, layout and unit."""

import collections
import functools
import io
import pickle
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from xyjax import memory
from xyjax.storage.user_files import Reading, read_configurations, slabs

TAU = 2 * np.pi


@functools.cache
def chain(temperature, size=6, samples=40, ordered=False):
    """Unwrapped XY configurations from independent Metropolis chains, (samples, size, size)."""
    rng = np.random.default_rng(1)
    angles = np.zeros((samples, size, size))
    parity = np.indices((size, size)).sum(0) % 2
    for step in range(120):
        neighbours = np.stack(
            [np.roll(angles, shift, axis) for shift in (1, -1) for axis in (1, 2)]
        )
        proposed = angles + rng.normal(0, min(temperature**0.5, 1.5), angles.shape)
        gain = (np.cos(proposed - neighbours) - np.cos(angles - neighbours)).sum(0)
        accept = temperature * np.log(rng.random(angles.shape)) < gain
        angles = np.where(accept & (parity == step % 2), proposed, angles)
    return angles if ordered else angles + rng.uniform(0, TAU, (samples, 1, 1))


SET = np.stack([chain(0.7), chain(1.2)]) % TAU
ONE = SET[0]
FLAT = ONE.reshape(40, 36)


def pairs(angles, axis):
    return np.stack([np.cos(angles), np.sin(angles)], axis)


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def npz(**arrays):
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


def hdf5(**entries):
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file.update(entries)
    return stream.getvalue()


def text(separator=",", table=FLAT, row="{cells}\n"):
    return "".join(
        row.format(index=index, cells=separator.join(f"{value:.7f}" for value in values))
        for index, values in enumerate(table)
    )


def objects(nested):
    array = np.empty((len(nested), len(nested[0])), object)
    for index in np.ndindex(array.shape):
        array[index] = nested[index]
    return array


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="data", **flags):
        if isinstance(content, np.ndarray):
            content = npy(content)
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_configurations(path, Reading(**flags))

    return write_and_read


@pytest.fixture
def refusal(read, tmp_path):
    def message(content, name="data", **flags):
        with pytest.raises(ValueError) as caught:
            read(content, name, **flags)
        assert str(caught.value).startswith(f"{tmp_path / name}: ")
        assert "\n" not in str(caught.value)
        return str(caught.value).removeprefix(str(tmp_path))

    return message


def assert_angles(result, expected):
    assert result.shape == expected.shape
    assert result.dtype == np.float32
    assert -np.pi <= float(result.min()) and float(result.max()) < np.pi
    np.testing.assert_allclose(np.exp(1j * result), np.exp(1j * expected), atol=2e-6)


def cases(names, table):
    return pytest.mark.parametrize(names, table.values(), ids=table.keys())


@cases(
    "content",
    {
        "npy": SET,
        "fortran order": np.asfortranarray(SET),
        "big endian": SET.astype(">f4"),
        "object npy": objects(SET),
        "npy of a dict": np.array({"angles": SET, "size": 6}),
        "npz": npz(angles=SET, temperatures=[0.7, 1.2]),
        "object npz": npz(angles=objects(SET), note="xy"),
        "hdf5": hdf5(**{"run/angles": SET, "temperatures": [0.7, 1.2]}),
        "pickled floats": pickle.dumps(SET.tolist()),
        "flat": SET.reshape(2, 40, 36),
        "channel": SET[..., None],
        "pairs first": pairs(SET, 2),
        "pairs last": pairs(SET, -1),
        "flat pairs first": pairs(SET, 2).reshape(2, 40, 72),
        "flat pairs last": pairs(SET, -1).reshape(2, 40, 72),
    },
)
def test_containers_and_layouts(read, content):
    assert_angles(read(content, rows=2), SET)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickle_protocols(read, protocol):
    labels = {"size": np.int64(6), "names": np.array(["a"]), "seen": {1}, "none": np.zeros(0)}
    permuted = SET.transpose(1, 0, 2, 3).copy().transpose(1, 0, 2, 3)
    for stored in [list(row) for row in SET], np.asfortranarray(SET), SET.astype(">f8"), permuted:
        content = pickle.dumps(collections.OrderedDict(run={"angles": stored}, **labels), protocol)
        assert_angles(read(content, "data.pkl", rows=2), SET)


def test_pickle_from_numpy_1(read):
    content = pickle.dumps(list(ONE), 2).replace(b"numpy._core", b"numpy.core")
    assert b"numpy.core.multiarray" in content
    assert_angles(read(content), ONE[None])


def test_pickle_runs_nothing(refusal, tmp_path):
    marker = tmp_path / "made"
    assert "os.mkdir" in refusal(f"cos\nmkdir\n(V{marker}\ntR.", "data.pkl")
    assert not marker.exists()
    assert "numpy.load" in refusal(npy(np.array([np.load], object)))
    assert "corrupt" in refusal(b"cnumpy\nndarray\n((I1\ntVO\nVAAAAAAAA\ntR.", "data.pkl")


def test_self_containing_pickle(refusal):
    loop = []
    loop.append(loop)
    assert "other than arrays" in refusal(pickle.dumps(loop))


@cases(
    "content",
    {
        "spaces": text("  "),
        "tabs": text("\t"),
        "comma and space": text(", "),
        "windows": "\ufeff" + text(row="{cells},\r\n\r\n"),
        "headers": "XY model, L = 6\n# T 0.7\n"
        + ",".join(f"s{i}" for i in range(36))
        + "\n"
        + text(),
        "pandas": "," + ",".join(map(str, range(36))) + "\n" + text(row="{index},{cells}\n"),
        "numbered columns": ",".join(map(str, range(36))) + "\n" + text(),
        "decimal commas": text(";").replace(".", ","),
        "decimal commas and spaces": text(" ").replace(".", ","),
        "quoted decimal commas": text('","', row='"{cells}"\n').replace(".", ","),
        "fortran": text("D+00 "),
        "lists": text(", ", row="[{cells}]\n"),
        "pairs": text(table=pairs(FLAT, -1).reshape(40, 72)),
    },
)
def test_text(read, content):
    assert_angles(read(content), ONE[None])


@pytest.mark.parametrize("temperature", [0.3, 0.9, 2.0])
@cases(
    "convert",
    {
        "centred": lambda angles: (angles + np.pi) % TAU - np.pi,
        "positive": lambda angles: angles % TAU,
        "unwrapped": lambda angles: angles,
        "wound": lambda angles: (
            angles + TAU * np.random.default_rng(2).integers(-28, 28, angles.shape)
        ),
        "degrees": lambda angles: np.degrees(angles) % 360,
        "centred degrees": lambda angles: (np.degrees(angles) + 180) % 360 - 180,
        "unwrapped degrees": np.degrees,
        "turns": lambda angles: angles / TAU % 1,
    },
)
def test_units_need_no_flag(read, convert, temperature):
    angles = chain(temperature)
    assert_angles(read(convert(angles)), angles[None])


def test_whole_degrees(read):
    degrees = np.degrees(ONE).astype(np.int16)
    assert_angles(read(degrees), np.radians(degrees.astype(float))[None])


@cases(
    "stored, units, period",
    {
        "radians within a turn": (0.5 + chain(0.02, ordered=True), "radians", TAU),
        "degrees within 2 pi": (3 + np.degrees(chain(1e-4, ordered=True)), "degrees", 360),
        "cold degrees": (20 + np.degrees(chain(1e-3, ordered=True)), "degrees", 360),
        "cold turns": (0.5 + chain(0.1, ordered=True) / TAU, "turns", 1),
        "hot unwrapped": (np.random.default_rng(3).normal(0, 30, ONE.shape), "radians", TAU),
    },
)
def test_ambiguous_units(read, refusal, stored, units, period):
    assert "--units" in refusal(stored)
    assert_angles(read(stored, units=units), stored[None] * TAU / period)


def test_wrapping_keeps_precision_and_range(read):
    stored = np.array([[[np.pi, -np.pi], [np.pi - 1e-12, 1e6 * TAU + 0.25]]])
    assert_angles(read(stored, units="radians"), stored[None])


def test_unit_length_tells_pairs_from_two_temperatures(read, refusal):
    two = pairs(ONE[:2], 1)
    assert_angles(read(two, units="degrees"), ONE[None, :2])
    assert read(two, rows=2, layout="angles", units="radians") == pytest.approx(two, abs=1e-6)
    assert "--temperatures" in refusal(SET[:, :2])


def test_square_table_needs_size(read, refusal):
    assert "6x6 or 36x36 lattices; say which with --size" in refusal(FLAT[:36])
    assert_angles(read(FLAT[:36], shape=(6, 6)), ONE[None, :36])
    assert_angles(read(FLAT[:36], shape=(36, 36)), FLAT[None, None, :36])


def test_one_list_of_several_temperatures(read, refusal):
    blocks = SET.reshape(80, 36)
    assert "--layout=blocks" in refusal(blocks, rows=2)
    assert_angles(read(blocks, rows=2, layout="blocks"), SET)
    assert_angles(read(SET.swapaxes(0, 1).reshape(80, 36), rows=2, layout="interleaved"), SET)


@pytest.mark.parametrize("shape", [(36,), (4, 9), (3, 3, 4)])
def test_other_lattices(read, shape):
    expected = FLAT.reshape(1, 40, *shape)
    for stored in FLAT, expected, pairs(expected, -1):
        assert_angles(read(stored, shape=shape), expected)


def test_real_fields_are_left_alone(read, refusal, monkeypatch):
    monkeypatch.setattr(slabs, "SLAB_VALUES", 250)
    fields = 10 * SET
    np.testing.assert_array_equal(read(fields, angles=False, rows=2), fields.astype(np.float32))
    assert "--kappa" in refusal(fields, angles=False, rows=3)


@pytest.mark.parametrize("store", [npz, hdf5, lambda **arrays: pickle.dumps(arrays)])
def test_dataset(read, refusal, store):
    content = store(cold=SET[0], hot=SET[1])
    assert "--dataset: cold, hot" in refusal(content)
    assert "no array 'warm'" in refusal(content, dataset="warm")
    assert_angles(read(content, dataset="hot"), SET[1:])


@pytest.mark.parametrize("content", [npy(ONE), npz(a=ONE), hdf5(a=ONE), pickle.dumps(ONE)], ids=len)
def test_truncated(refusal, content):
    for length in 20, len(content) // 2, len(content) - 1:
        assert "truncated" in refusal(content[:length])


@cases(
    "content, flags, cause",
    {
        "empty": (b"", {}, "empty"),
        "no samples": (ONE[:0], {}, "no configurations"),
        "nan": (changed(ONE, (3, 2, 1), np.nan), {}, "[3, 2, 1] is NaN"),
        "inf": (text(table=changed(FLAT, (0, 1), np.inf)), {}, "[0, 1] is infinite"),
        "complex": (np.exp(1j * ONE), {}, "np.angle"),
        "unfilled": (changed(ONE, -1, 0), {}, "partly filled"),
        "too many temperatures": (SET, {"rows": 3}, "--temperatures has 3"),
        "uneven temperatures": (ONE, {"rows": 3}, "--temperatures"),
        "rectangle": (ONE[:, :, :5], {}, "--size"),
        "one column": (FLAT[:4].ravel(), {}, "--size"),
        "other size": (ONE, {"shape": (8, 8)}, "8x8"),
        "short pairs": (pairs(ONE, -1) / 2, {}, "length 1"),
        "damaged pair": (changed(pairs(ONE, -1), (5, 0, 0), 0), {}, "length 0,"),
        "either axis": (np.full((3, 72), 0.5**0.5), {}, "--layout=pairs_first"),
        "clock states": (ONE.astype(int), {}, "--units"),
        "ragged": (pickle.dumps([list(ONE), list(ONE[1:])]), {"rows": 2}, "[1] has shape (39,"),
        "hole": (pickle.dumps([ONE[0], None]), {}, "[1] does not hold real numbers"),
        "appended arrays": (npy(ONE) * 2, {}, "more data follows"),
        "appended pickles": (pickle.dumps(ONE) * 2, {}, "more data follows"),
        "link": (hdf5(a=h5py.ExternalLink("other.h5", "a")), {}, "another file"),
        "needless dataset": (ONE, {"dataset": "a"}, "leave out --dataset"),
        "cut text": (text()[:-25], {}, "line 40 has 34 values"),
        "typo": ("x" + text(), {}, "line 1, column 1"),
        "error cell": ("#DIV/0!" + text()[9:], {}, "'#DIV/0!' is not a number"),
        "words": ("no numbers here", {}, "no rows"),
        "binary": (b"\xff\xfe1\x00", {}, "UTF-8"),
    },
)
def test_refusals_name_the_cause(refusal, content, flags, cause):
    assert cause in refusal(content, **flags)


def test_missing_file(tmp_path):
    with pytest.raises(ValueError, match="absent: No such file"):
        read_configurations(tmp_path / "absent", Reading())


@pytest.mark.parametrize(
    "content", [npy(ONE), npz(a=ONE), hdf5(a=ONE), pickle.dumps(list(ONE)), text()], ids=len
)
def test_too_large_for_memory(refusal, monkeypatch, content):
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=4000))
    assert "GiB of memory" in refusal(content)


@pytest.mark.parametrize(
    "flags", [{"units": "grads"}, {"layout": "rows"}, {"units": "turns", "angles": False}]
)
def test_bad_flags(flags):
    with pytest.raises(ValueError, match=f"--{next(iter(flags))}"):
        Reading(**flags)


@pytest.mark.parametrize("temperature", [0.05, 0.9, 3.0])
def test_stacked_blocks_are_not_taken_for_smaller_lattices(read, refusal, temperature):
    blocks = chain(temperature, size=16, samples=8) % TAU
    assert "16x16 blocks" in refusal(blocks.reshape(-1, 16), units="radians")
    assert_angles(read(blocks.reshape(-1, 16), shape=(16, 16), units="radians"), blocks[None])
    rows = chain(temperature, size=4, samples=128) % TAU
    assert_angles(read(rows.reshape(-1, 16), units="radians"), rows[None])
