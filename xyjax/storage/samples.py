"""`samples.h5`, written as a run goes, and its stand-in for runs that have no folder."""

import math
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from xyjax.errors import RequestError
from xyjax.memory import require_memory
from xyjax.storage import atomic

PROBLEM = np.dtype("S256")


class Dataset(NamedTuple):
    shape: tuple[int, ...]  # `(rows, samples, ...)`
    dtype: np.dtype


def total_bytes(datasets: Mapping[str, Dataset]) -> int:
    return sum(math.prod(shape) * dtype.itemsize for shape, dtype in datasets.values())


def require_room(folder: Path | None, datasets: Mapping[str, Dataset], runs: int) -> None:
    """Refuses samples that would not fit in the folder, or with no folder in memory."""
    needed = runs * total_bytes(datasets)
    request = "`samples` with `save_samples`" if "configurations" in datasets else "`samples`"
    if folder is None:
        require_memory(needed, request)
        return
    existing = next(path for path in (folder, *folder.resolve().parents) if path.exists())
    written = sum(path.stat().st_size for path in folder.glob("*samples.h5*"))
    free = shutil.disk_usage(existing).free
    if needed > free + written:
        raise RequestError(
            f"{request} needs {needed / 2**30:.3g} GiB at `output`={folder}, "
            f"and {free / 2**30:.3g} GiB is free."
        )


class MemoryStore:
    def __init__(self, datasets: Mapping[str, Dataset]) -> None:
        self.arrays = {name: np.empty(*dataset) for name, dataset in datasets.items()}

    def write(self, start: int, values: Mapping[str, np.ndarray]) -> None:
        """Stores arrays `(rows, count, ...)` from sample `start`."""
        for name, array in self.arrays.items():
            array[:, start : start + values[name].shape[1]] = values[name]

    def flush(self) -> None:
        pass

    def finish(self, table: Mapping[str, np.ndarray]) -> None:
        pass


class FileStore:
    """HDF5 does not survive a kill while it updates its own structure. So the structure is written
    once, with room for every sample, and the values go straight to their offsets. The file takes
    its name when it is complete.
    """

    def __init__(
        self,
        path: Path,
        datasets: Mapping[str, Dataset],
        constants: Mapping[str, np.ndarray],
        attributes: Mapping[str, Any],
        resume: bool,
    ) -> None:
        self._path, self._datasets = path, datasets
        self.arrays: dict[str, np.ndarray] = {}  # It keeps none in memory.
        self._partial = atomic.temporary_name(path)
        if not resume:
            self._create(constants, attributes)
        elif path.exists():
            self._partial = path
        with atomic.reading(self._partial), h5py.File(self._partial, locking=False) as file:
            self._offsets = {name: file[name].id.get_offset() for name in file}
        # A run that an earlier release began has room only for what that one stored.
        self._datasets = {name: datasets[name] for name in datasets if name in self._offsets}

    def _create(self, constants: Mapping[str, np.ndarray], attributes: Mapping[str, Any]) -> None:
        with atomic.writing(self._path), h5py.File(self._partial, "w", locking=False) as file:
            file.attrs.update({"format_version": atomic.FORMAT_VERSION, **attributes})
            file.update(constants)
            for name, (shape, dtype) in self._datasets.items():
                layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
                layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
                file.create_dataset(name, shape, dtype, dcpl=layout, fill_time="never")

    def write(self, start: int, values: Mapping[str, np.ndarray]) -> None:
        """Stores arrays `(rows, count, ...)` from sample `start`."""
        with atomic.writing(self._path), self._partial.open("r+b") as file:
            for name, (shape, dtype) in self._datasets.items():
                sample_bytes = math.prod(shape[2:]) * dtype.itemsize
                for row, part in enumerate(values[name]):
                    file.seek(self._offsets[name] + (row * shape[1] + start) * sample_bytes)
                    file.write(np.ascontiguousarray(part, dtype).data)

    def flush(self) -> None:
        with atomic.writing(self._path), self._partial.open("r+b") as file:
            os.fsync(file.fileno())

    def finish(self, table: Mapping[str, np.ndarray]) -> None:
        """Records the `table`'s verdict on each row, so that it travels with the samples."""
        with atomic.writing(self._path), self._partial.open("r+b") as file:
            for name, dtype in (("problem", PROBLEM), ("ess_target", np.dtype(np.float64))):
                if name in table and name in self._offsets:
                    file.seek(self._offsets[name])
                    file.write(table[name].astype(dtype).data)
        self.flush()
        self._partial.replace(self._path)


def check_unfinished(path: Path) -> None:
    """Raises `RequestError` unless the samples that a checkpoint vouches for can be read."""
    read_samples(path if path.exists() else atomic.temporary_name(path), ())


def is_own(path: Path) -> bool:
    """Whether xyjax wrote this file."""
    if not (path.is_file() and h5py.is_hdf5(path)):
        return False
    with atomic.reading(path), h5py.File(path, locking=False) as file:
        return {"format_version", "ensembles"} <= set(file.attrs)


def read_samples(path: Path, names: Iterable[str], rows: Any = ...) -> dict[str, Any]:
    """Some datasets of a samples.h5, and its attributes.

    Args:
        path: Of the file.
        names: The datasets to read, where the file has them.
        rows: An index into the rows. By default, all.
    """
    with atomic.reading(path), h5py.File(path, locking=False) as file:
        atomic.check_version(path, file.attrs)
        return {name: file[name][rows] for name in names if name in file} | dict(file.attrs)


def sample_names(path: Path) -> list[str]:
    """The datasets that hold one number for each sample."""
    with atomic.reading(path), h5py.File(path, locking=False) as file:
        return [name for name in file if file[name].ndim == 2]


def read_problems(path: Path) -> np.ndarray:
    """Why the run that wrote `path` did not trust each row, or an empty string, `(rows,)`."""
    stored = read_samples(path, ("problem",))
    with atomic.reading(path):
        return stored["problem"].astype(str)
