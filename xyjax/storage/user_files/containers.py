"""Gets the one array to read out of a file of any supported format."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from numpy.lib import format as npy_format

from xyjax.memory import require_memory
from xyjax.storage.user_files.nested import first_leaf, stack
from xyjax.storage.user_files.pickles import load_pickle, unwrap
from xyjax.storage.user_files.text import read_table

_PICKLE_SUFFIXES = (".pkl", ".pickle", ".pck", ".p")  # Protocols 0 and 1 have no signature.
_BINARY_SUFFIXES = (".npy", ".npz", ".h5", ".hdf5")


def load_array(path: Path, dataset: str | None) -> np.ndarray:
    """The array as stored. The format is told by the file's first bytes."""
    suffix, file_bytes = path.suffix.lower(), path.stat().st_size
    with path.open("rb") as stream:
        signature = stream.read(len(npy_format.MAGIC_PREFIX))
        stream.seek(0)
        if not signature:
            raise ValueError("the file is empty")
        if signature == npy_format.MAGIC_PREFIX:
            return _select(_load_npy(stream, file_bytes, mappable=path), dataset)
        if signature.startswith((b"PK\x03\x04", b"PK\x05\x06")):
            return _load_npz(stream, dataset)
        if h5py.is_hdf5(path):
            return _load_hdf5(path, dataset)
        if signature.startswith(b"\x80") or suffix in _PICKLE_SUFFIXES:
            require_memory(file_bytes, "reading it")
            return _select(load_pickle(stream), dataset)
    if suffix in _BINARY_SUFFIXES:
        raise ValueError(f"does not start as a {suffix} file does; it is truncated or corrupt")
    return _select(read_table(path), dataset)


def _choose(is_candidate: dict[str, bool], dataset: str | None) -> str:
    """The name of the entry to read: the one asked for, or the only one that could be meant."""
    if dataset in is_candidate:
        return dataset
    candidates = [name for name, could_be in is_candidate.items() if could_be]
    if dataset is None and len(candidates) == 1:
        return candidates[0]
    names = candidates or list(is_candidate)
    if not names:
        raise ValueError("holds no arrays")
    listed = ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")
    if dataset is not None:
        raise ValueError(f"has no array {dataset!r}; --dataset can be {listed}")
    raise ValueError(f"choose the array to read with --dataset: {listed}")


def _select(loaded: Any, dataset: str | None) -> np.ndarray:
    if isinstance(loaded, dict):
        entries = dict(_named_entries(loaded, "", set()))
        ranks = {name: len(first_leaf(entry)[0]) for name, entry in entries.items()}
        loaded = entries[_choose({name: rank > 1 for name, rank in ranks.items()}, dataset)]
    elif dataset is not None:
        raise ValueError("holds no named arrays; leave out --dataset")
    return stack(loaded)


def _named_entries(group: dict[Any, Any], prefix: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The leaves of nested dicts, named like HDF5 paths."""
    seen.add(id(group))
    for key, entry in group.items():
        entry = unwrap(entry)
        if not isinstance(entry, dict):
            yield f"{prefix}{key}", entry
        elif id(entry) not in seen:
            yield from _named_entries(entry, f"{prefix}{key}/", seen)


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    try:
        if npy_format.read_magic(stream) == (1, 0):
            return npy_format.read_array_header_1_0(stream)
        return npy_format.read_array_header_2_0(stream)
    except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
        raise ValueError("the npy header is truncated or corrupt") from error


def _load_npy(stream: IO[bytes], stream_bytes: int, mappable: Path | None = None) -> Any:
    shape, _, dtype = _npy_header(stream)
    if dtype.hasobject:
        require_memory(stream_bytes, "reading it")
        return load_pickle(stream)
    expected, present = math.prod(shape) * dtype.itemsize, stream_bytes - stream.tell()
    if present < expected:
        raise ValueError(f"is truncated: shape {shape} needs {expected} bytes and has {present}")
    if present > expected:
        raise ValueError("more data follows the first array; save one array of all the samples")
    if mappable and expected:
        return np.load(mappable, mmap_mode="r")
    require_memory(expected, "reading it")
    stream.seek(0)
    return npy_format.read_array(stream)


def _load_npz(stream: IO[bytes], dataset: str | None) -> np.ndarray:
    try:
        with zipfile.ZipFile(stream) as archive:
            is_candidate = {}
            for name in archive.namelist():
                if name.endswith(".npy"):
                    with archive.open(name) as member:
                        shape, _, dtype = _npy_header(member)
                    # An object array's items have axes of their own.
                    is_candidate[name.removesuffix(".npy")] = len(shape) + dtype.hasobject > 1
            chosen = archive.getinfo(f"{_choose(is_candidate, dataset)}.npy")
            with archive.open(chosen) as member:
                return _select(_load_npy(member, chosen.file_size), None)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"the npz archive is truncated or corrupt ({error})") from error


def _load_hdf5(path: Path, dataset: str | None) -> np.ndarray:
    try:
        with h5py.File(path, "r") as file:
            links: dict[str, Any] = {}
            file.visititems_links(links.__setitem__)
            external = [name for name, link in links.items() if isinstance(link, h5py.ExternalLink)]
            is_candidate = dict.fromkeys(external, True)
            for name, link in links.items():
                if isinstance(link, h5py.HardLink) and isinstance(file[name], h5py.Dataset):
                    is_candidate[name] = file[name].ndim > 1
            name = _choose(is_candidate, dataset and dataset.lstrip("/"))
            if name in external or file[name].external or file[name].is_virtual:
                raise ValueError(f"{name} is stored in another file; read that file instead")
            require_memory(file[name].nbytes if file[name].shape else 0, "reading it")
            return np.asarray(file[name][()])
    except (OSError, KeyError, RuntimeError, TypeError) as error:
        raise ValueError(f"the HDF5 file is truncated, corrupt or in use ({error})") from error
