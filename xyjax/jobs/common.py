"""What every job takes: where its output goes, a seed, and counts that must be in range."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xyjax import devices
from xyjax.errors import RequestError, whole
from xyjax.models.ensembles import Ensembles
from xyjax.report import progress
from xyjax.report.progress import Advance
from xyjax.storage import folders

DEFAULT_SAMPLES = 10_000
MAX_SAMPLES = 2_000_000_000
# Each use of the seed has a stream of its own.
_PURPOSES = (
    "chains",
    "flow",
    "anneal",
    "pilot",
    "init",
    "training",
    "feed",
    "validation",
    "cooling",
    "back",
)


@dataclasses.dataclass(frozen=True)
class Output:
    """With no `folder`, a job writes nothing and returns its samples in memory."""

    folder: str | Path | None = None
    overwrite: bool = False
    save_samples: bool = False  # Keep whole configurations, not only their measurements.
    progress: bool = False
    inputs: tuple[Path, ...] = ()  # Files that the job reads, which `overwrite` must spare.

    def path(self, name: str = "") -> Path | None:
        return None if self.folder is None else Path(self.folder) / name

    def writable(self, name: str = "") -> Path | None:
        """As `path`, on the one process that writes."""
        return self.path(name) if devices.is_writer() else None

    def finished(self, name: str) -> Path | None:
        """The path of a file that an earlier attempt at this run completed."""
        path = self.path(name)
        return path if path and devices.agree(path.exists()) else None

    def device_count(self) -> int:
        """What defaults are sized for: the devices on which this run began, so that it resumes."""
        count, folder = devices.mesh().size, self.writable()
        config = folder and folders.own_config(folder)
        if (
            folder
            and config
            and not (self.overwrite and folders.is_finished(folder, config["settings"]))
        ):
            count = config["device"]["count"]
        return devices.agree(count)

    def announce(self, plan: str, seconds: float) -> None:
        """Says what comes next and how long it should take."""
        if devices.is_writer() and (self.progress or seconds > progress.LONG_SECONDS):
            progress.announce(plan, seconds)

    def announce_long(self, plan: str, seconds: float) -> None:
        """As `announce`, for a step that deserves a line only if it is long."""
        if seconds > progress.LONG_SECONDS:
            self.announce(plan, seconds)

    def bar(
        self, description: str, total: float | None = None
    ) -> contextlib.AbstractContextManager[Advance]:
        return progress.bar(description, total, self.progress and devices.is_writer())

    def claim(self, settings: Mapping[str, Any]) -> contextlib.AbstractContextManager[None]:
        stored = {**settings, "save_samples": self.save_samples}
        stored["float64"] = float_dtype() == np.float64
        if not devices.all_same(json.dumps(stored)):
            raise RequestError(
                "The processes of this job have different settings: give each the same request, "
                "or run them apart."
            )
        if self.folder is None:
            return contextlib.nullcontext()
        return folders.claim(Path(self.folder), stored, self.overwrite, self.inputs)


NO_OUTPUT = Output()


def float_dtype() -> np.dtype:
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64))


def check_seed(seed: int) -> int:
    return whole("seed", seed, 0, 2**32 - 1)


def key_data(seed: int, purpose: str) -> np.ndarray:
    """The words of a key. They are made on the host, as every process needs the same."""
    return np.array([_PURPOSES.index(purpose), seed], np.uint32)


def block_key(data: jax.Array, *numbers: jax.Array) -> jax.Array:
    key = jax.random.wrap_key_data(data, impl="threefry2x32")
    for number in numbers:
        key = jax.random.fold_in(key, number)
    return key


def block_width(volume: int, sites: int = 2**15, most: int = 128) -> int:
    """Configurations in a block of about this many sites.

    Below 32, XLA's CPU loops run three times slower, so only memory makes a block narrower.
    """
    wanted = 1 << int(np.log2(np.clip(sites // volume, 32, most)))
    return min(wanted, 1 << int(np.log2(max(2, 2**23 // volume))))


def map_fields(
    function: Callable[..., Any],
    static: tuple[Any, ...],
    shared: Any,
    ensembles: Ensembles,
    fields: np.ndarray,
    width: int,
    cpu_capacity: int,
    first: int = 0,
) -> Any:
    """Arrays `(rows, samples, ...)` from `fields` `(rows, samples, *shape)`, `width` at a time.

    `function` is as for `devices.map_blocks`, of blocks `(number, couplings, fields)` that are
    numbered from `first`.
    """
    rows, samples = fields.shape[:2]
    count = rows * samples
    row, at = divmod(np.arange(-(-count // width) * width).reshape(-1, width) % count, samples)
    found = devices.map_blocks(
        function,
        static,
        shared,
        (first + np.arange(len(row)), ensembles.couplings_at(row), fields[row, at]),
        block_sites=width * ensembles.model.lattice.volume,
        cpu_capacity=cpu_capacity,
    )
    return jax.tree.map(
        lambda v: v.reshape(-1, *v.shape[2:])[:count].reshape(rows, samples, *v.shape[2:]), found
    )
