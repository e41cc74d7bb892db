"""Process-wide settings that suit a command, and that a library must not impose."""

import ctypes
import os
import platform
from pathlib import Path

import jax
from absl import logging

from xyjax import devices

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
    coordinator: str | None = None, processes: int | None = None, process_id: int | None = None
) -> None:
    """Starts `jax.distributed`, from the flags or from the SLURM step that holds this process."""
    if (coordinator, processes, process_id) == (None, None, None):
        if int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
            jax.distributed.initialize(
                cluster_detection_method="slurm", heartbeat_timeout_seconds=_HEARTBEAT_SECONDS
            )
        return
    if coordinator is None or processes is None or process_id is None:
        raise ValueError("--coordinator, --processes and --process_id go together.")
    if not coordinator.rpartition(":")[2].isdigit() or ":" not in coordinator:
        raise ValueError(f"--coordinator must be host:port, not {coordinator}.")
    if not 0 <= process_id < processes:
        raise ValueError(f"--process_id must be from 0 to {processes - 1}, not {process_id}.")
    jax.distributed.initialize(
        coordinator,
        processes,
        process_id,
        # By default the coordinator would listen on every interface.
        coordinator_bind_address=coordinator,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
    )


def prepare() -> None:
    """What every binary does before its first computation."""
    logging.set_verbosity(logging.WARNING)
    keep_freed_memory()
    cache_compilations()
    devices.use_all_cores()
