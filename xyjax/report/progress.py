"""Progress bars, on standard error."""

import contextlib
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

Advance = Callable[[float], None]  # Takes how much is done so far.


@contextlib.contextmanager
def bar(description: str, total: float | None, shown: bool) -> Iterator[Advance]:
    columns = (
        progress.TextColumn("{task.description:<12}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    console = Console(stderr=True, quiet=not shown)
    with progress.Progress(
        *columns, console=console, refresh_per_second=2, disable=not shown
    ) as bars:
        task = bars.add_task(description, total=total)
        yield lambda done: bars.update(task, completed=done)
        bars.update(task, total=1, completed=1)
