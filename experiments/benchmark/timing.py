"""Timing one piece of work in a fresh, pinned process, with compilation and memory apart."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax

# Does about so many units of work, and gives the amounts done by name, such as `samples`.
Work = Callable[[int], dict[str, float]]


class Timing(NamedTuple):
    rates: dict[str, float]  # Per second, once compiled.
    compile_seconds: float  # What the first call takes beyond the second, tracing included.
    peak_megabytes: float  # Of the host process.


def _pin(cores: int, pid: int = 0) -> None:
    os.sched_setaffinity(pid, sorted(os.sched_getaffinity(0))[:cores])


def _peak_megabytes(pid: int | str = "self") -> float:
    # Unlike `getrusage`, this does not inherit the peak of the process that started it.
    status = Path(f"/proc/{pid}/status").read_text()
    return (
        int((status + "VmHWM: 0").partition("VmHWM:")[2].split()[0]) / 1024
    )  # 0 once it has ended.


def _time_here(
    prepare: Callable[..., Work], arguments: tuple, small: int, large: int, cores: int
) -> Timing:
    _pin(cores)
    jax.config.update("jax_num_cpu_devices", cores)
    jax.config.update("jax_enable_compilation_cache", False)
    # CPU time ignores other jobs on the core, but cannot see waiting for a device or a core.
    clock = (
        time.process_time if cores == 1 and jax.default_backend() == "cpu" else time.perf_counter
    )
    work, seconds = prepare(*arguments), []
    for count in (small, small, large):
        started = clock()
        amounts = work(count)
        seconds.append(clock() - started)
    rates = {name: amount / seconds[2] for name, amount in amounts.items()}
    return Timing(rates, max(seconds[0] - seconds[1], 0), _peak_megabytes())


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_work(
    prepare: Callable[..., Work], *arguments: Any, small: int, large: int, cores: int = 1
) -> Timing:
    """Runs `prepare(*arguments)` twice at `small`, to compile it, and times it at `large`."""
    return in_fresh_process(_time_here, prepare, arguments, small, large, cores)


class Usage(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def time_program(words: Sequence[str], folder: str, cores: int = 1) -> Usage:
    """A whole program, start-up included. Exit status 3 is a finished run."""
    started, before, peak = time.perf_counter(), os.times(), 0.0
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(words, cwd=folder, stdout=log, stderr=log)
        _pin(cores, process.pid)  # `preexec_fn` can deadlock beside JAX's threads.
        while process.poll() is None:
            peak = max(peak, _peak_megabytes(process.pid))
            time.sleep(0.02)
        if process.returncode not in (0, 3):
            log.seek(0)
            raise subprocess.CalledProcessError(process.returncode, words, log.read())
    after = os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])
    return Usage(time.perf_counter() - started, cpu, peak)


def time_command(line: str, cores: int = 1, warm: str | None = None) -> Usage:
    """`xyjax LINE` in an empty folder, after `xyjax WARM` has filled the compilation cache."""
    for words in (warm, line):
        if words is not None:
            with tempfile.TemporaryDirectory() as folder:
                usage = time_program([sys.executable, "-m", "xyjax", *words.split()], folder, cores)
    return usage
