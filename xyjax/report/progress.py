"""What a job says while it runs, on standard error."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

Advance = Callable[[float], None]  # Takes how much is done so far.
LONG_SECONDS = 15.0  # A wait that is announced even if no progress was asked for.
_LOG = logging.getLogger("xyjax")


def announce(plan: str, seconds: float) -> None:
    for unit, length in (("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= 2 * length or length == 1:
            _LOG.warning(f"{plan}: about {max(1, round(seconds / length))} {unit}.")
            return


class Pace:
    """Times the second stretch of some work, as the first compiles, and foretells the rest once."""

    def __init__(self, total: float, foretell: Callable[[float], None]) -> None:
        self._total, self._foretell = total, foretell
        self._marks: list[tuple[float, float]] = []

    def report(self, done: float) -> None:
        if len(self._marks) < 2 and done < self._total:
            self._marks.append((time.monotonic(), done))
            if len(self._marks) == 2:
                (then, before), (now, _) = self._marks
                self._foretell((self._total - done) * (now - then) / (done - before))


@contextlib.contextmanager
def bar(description: str, total: float | None, shown: bool) -> Iterator[Advance]:
    """A progress bar on a terminal. A pipe or a log gets a line now and then instead."""
    console = Console(stderr=True, quiet=not shown)
    if shown and not (console.is_terminal or console.is_jupyter):
        yield _lines(description, total)
        return
    columns = (
        progress.TextColumn("{task.description:<12}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        *columns, console=console, refresh_per_second=2, disable=not shown
    ) as bars:
        task = bars.add_task(description, total=total)
        yield lambda done: bars.update(task, completed=done)
        bars.update(task, total=1, completed=1)


def _lines(description: str, total: float | None) -> Advance:
    marks: list[tuple[float, float]] = []  # The time and the work done, at each line.

    def advance(done: float) -> None:
        now = time.monotonic()
        if not marks:
            marks.append((now, done))  # The first call has paid for compilation.
        elif total and now - marks[-1][0] > LONG_SECONDS * len(marks) and done > marks[0][1]:
            marks.append((now, done))
            rate = (done - marks[0][1]) / (now - marks[0][0])
            announce(f"{description}, {done / total:.0%} done; the rest", (total - done) / rate)

    return advance
