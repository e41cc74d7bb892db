"""Where a job's output goes."""

import contextlib
import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from xyjax import devices
from xyjax.errors import RequestError
from xyjax.models import Model
from xyjax.report import progress
from xyjax.report.progress import Advance
from xyjax.storage import folders


@dataclasses.dataclass(frozen=True)
class Output:
    """What a job writes and shows. Repeating a call with the same folder resumes it.

    Args:
        folder: For the run's files. With none, a job returns its samples in memory.
        overwrite: Whether to replace the folder's run, unless it is this one and unfinished.
        save_samples: Whether to keep whole configurations, and not only their measurements.
        progress: Whether to show progress on standard error.
        inputs: Files that the job reads, which `overwrite` must spare.
    """

    folder: str | Path | None = None
    overwrite: bool = False
    save_samples: bool = False
    progress: bool = False
    inputs: tuple[Path, ...] = ()

    def path(self, name: str = "") -> Path | None:
        return None if self.folder is None else Path(self.folder) / name

    def writable(self, name: str = "") -> Path | None:
        """As `path`, on the one process that writes."""
        return self.path(name) if devices.is_writer() else None

    def finished(self, name: str) -> Path | None:
        """The path of a file that an earlier attempt at this run completed."""
        path = self.path(name)
        return path if path and devices.agree(path.exists()) else None

    def sparing(self, checkpoint: Any) -> "Output":
        """The same, but with the file of a job's `checkpoint` among the inputs."""
        if not isinstance(checkpoint, str | Path):
            return self
        paths = (Path(checkpoint), Path(checkpoint) / folders.MODEL)
        return dataclasses.replace(self, inputs=(*self.inputs, *paths))

    def device_count(self) -> int:
        """What defaults are sized for: the devices on which this run began, so that it resumes."""
        count, folder = devices.mesh().size, self.writable()
        if folder and (config := folders.own_config(folder)):
            is_replaced = self.overwrite and folders.is_finished(folder, config["settings"])
            count = count if is_replaced else config["device"]["count"]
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

    def claim(
        self, settings: Mapping[str, Any], model: Model | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """Holds the folder for a run of `model` with these settings, which all processes share."""
        stored = {**settings, "save_samples": self.save_samples}
        stored["float64"] = devices.float_dtype() == np.float64
        if not devices.all_same(json.dumps(stored)):
            raise RequestError(
                "The processes of this job have different settings: give each the same request, "
                "or run them apart."
            )
        if self.folder is None:
            return contextlib.nullcontext()
        return folders.claim(Path(self.folder), stored, self.overwrite, self.inputs, model)


NO_OUTPUT = Output()
