"""The loop that saves a job's state every few seconds, and resumes from it."""

import contextlib
import errno
import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from xyjax import devices
from xyjax.errors import RequestError
from xyjax.storage import atomic, trees

Value = TypeVar("Value")
_LOG = logging.getLogger("xyjax")
_SECONDS = 2.0  # Between checkpoints, at least.
_SHARE = 0.03  # Of the running time that they take, at most.
_RENAMED_AFTER_VERSION_1 = {
    "state/width": "state/own/step_size",
    "state/slots/0/width": "state/slots/0/own/step_size",
}


def run_resumably(
    path: Path | None,
    steps: int,
    begin: Callable[[], Value],
    advance: Callable[[Value, int], tuple[Value, int]],
    *,
    contents: Callable[[Value], Mapping[str, Any]] | None = None,
    restore: Callable[[dict[str, np.ndarray]], Value] | None = None,
    check_rest: Callable[[Path], Any] = Path.exists,
    bar: contextlib.AbstractContextManager[Callable[[float], None]] | None = None,
    keep_last: bool = False,
) -> Value:
    """Advances a value through some steps, from its checkpoint if there is one.

    Args:
        path: Of the checkpoint. With none, nothing is saved.
        steps: How many in all.
        begin: Gives the value at step 0.
        advance: From the value and its step to a later value and step. If it raises
            `FloatingPointError`, the value that it was given is saved.
        contents: The arrays by name that hold a value. By default the value is a pytree of arrays.
        restore: The inverse of `contents`.
        check_rest: Takes the checkpoint's folder, and raises `RequestError` if another file that
            resuming needs is damaged. The work then starts again, as for a damaged checkpoint.
        bar: Entered once the value exists, to give a function that takes the step.
        keep_last: Whether to save the final value too.
    """
    if saved := _load(path, check_rest):
        step, arrays = saved
        value = (
            restore(arrays) if restore else trees.restore("state", jax.eval_shape(begin), arrays)
        )
        arrays.clear()  # Or the first value would stay in memory throughout.
    else:
        step, value = 0, begin()
    due = time.monotonic() + _SECONDS

    def save(force: bool) -> None:
        nonlocal due
        started = time.monotonic()
        if path and devices.agree(force or started >= due):
            _write(path, step, contents(value) if contents else trees.flatten("state", value))
            due = time.monotonic() + max(_SECONDS, (time.monotonic() - started) / _SHARE)

    with bar or contextlib.nullcontext(lambda _: None) as report:
        while step < steps:
            try:
                value, step = advance(value, step)
            except FloatingPointError:
                save(force=step > 0)
                raise
            save(force=keep_last and step >= steps)
            report(step)
    return value


def _write(path: Path, step: int, arrays: Mapping[str, Any]) -> None:
    if devices.is_writer():
        atomic.write_archive(path, {"step": step}, arrays)
    else:
        # The writer fetches one array at a time from the devices, and needs every process.
        for array in arrays.values():
            np.asarray(array)


def _load(
    path: Path | None, check_rest: Callable[[Path], Any]
) -> tuple[int, dict[str, np.ndarray]] | None:
    if path is None:
        return None
    saved = None
    if devices.is_writer() and path.exists():
        try:
            check_rest(path.parent)
            saved = atomic.read_archive(path)
        except RequestError as error:
            is_unreachable = getattr(error.__cause__, "errno", None) in (errno.EACCES, errno.EIO)
            if is_unreachable or isinstance(error, atomic.NewerFormatError):
                raise  # The file itself may be sound.
            aside = path.replace(path.with_suffix(".damaged"))
            _LOG.warning(f"{error} Starting this stage again; its checkpoint is now {aside}.")
    if not devices.agree(saved is not None):
        return None
    # A process that cannot see the writer's checkpoint fails to read it, and ends the job.
    header, arrays = saved or atomic.read_archive(path)
    renamed = _RENAMED_AFTER_VERSION_1 if header["format_version"] == 1 else {}
    return header["step"], {renamed.get(name, name): values for name, values in arrays.items()}
