"""Process-wide settings that suit a command, and that a library must not impose."""

import ctypes
import logging
import os
import platform
import sys
from pathlib import Path

import jax
from absl import logging as absl_logging

from xyjax import devices
from xyjax.errors import RequestError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
_HEARTBEAT_SECONDS = 30


def keep_freed_memory() -> None:
    """XLA frees its large temporaries after every call, and faulting them back in costs 30%."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**28)
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**25)


def cache_compilations() -> None:
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "xyjax"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


def join_hosts(
    request: str = "",
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
) -> None:
    """Starts `jax.distributed`, from the flags or from the SLURM step that holds this process.

    SLURM tasks that differ in their `request` are a farm of separate jobs, and each goes on alone.
    """
    if (coordinator, processes, process_id) == (None, None, None):
        if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
            jax.distributed.initialize(
                cluster_detection_method="slurm", heartbeat_timeout_seconds=_HEARTBEAT_SECONDS
            )
            if not devices.all_same(request):
                jax.distributed.shutdown()
                # JAX cannot forget its peers, so the command starts again as a task on its own.
                os.execve(sys.executable, sys.orig_argv, os.environ | {"SLURM_STEP_NUM_TASKS": "1"})
        return
    if coordinator is None or processes is None or process_id is None:
        raise RequestError("--coordinator, --processes and --process_id go together.")
    if not coordinator.rpartition(":")[2].isdigit() or ":" not in coordinator:
        raise RequestError(f"--coordinator must be host:port, not {coordinator}.")
    if not 0 <= process_id < processes:
        raise RequestError(f"--process_id must be from 0 to {processes - 1}, not {process_id}.")
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        # By default the coordinator would listen on every interface.
        coordinator_bind_address=coordinator,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
    )


def prepare() -> None:
    """Sets the process up as the commands do: with a cache of compiled programs, on every core."""
    absl_logging.set_verbosity(absl_logging.WARNING)
    logging.getLogger("xyjax").propagate = False  # Notices then print without absl's prefix.
    keep_freed_memory()
    cache_compilations()
    devices.use_all_cores()
