"""Progress on standard error: a bar on a terminal, and a line a step elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from service.runners.progress import Progress, log_steps


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield log_steps
        return
    from rich import progress
    from rich.console import Console

    # A refreshing thread would take the processor from the benchmarks.
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
    ) as bar:
        task = bar.add_task("Starting")
        yield lambda step, done, total: bar.update(
            task, description=step, completed=done, total=total, refresh=True
        )
