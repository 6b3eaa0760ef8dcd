"""Report a run's progress to the log and, if asked, on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dubito.common.notes import LOGGER

_SECONDS_BETWEEN_LINES = 10.0


@contextmanager
def progress_bar(visible: bool, heading: str) -> Iterator[Callable[[float, str], None]]:
    """Yield a function that takes the fraction done and the name of the stage."""
    tenths = 0

    def report(done: float, stage: str) -> None:
        nonlocal tenths
        if int(10 * done) > tenths:
            tenths = int(10 * done)
            LOGGER.info("%s: %.0f%% done", stage, 100 * done)
        show(done, stage)

    LOGGER.info(heading)
    with _bar(visible, heading) as show:
        yield report


@contextmanager
def _bar(visible: bool, heading: str) -> Iterator[Callable[[float, str], None]]:
    if not visible:
        yield lambda done, stage: None
        return

    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, highlight=False, markup=False)
    console.print(heading)
    live = console.is_terminal or console.is_jupyter
    bar = progress.Progress(
        progress.TextColumn("{task.description:<10}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("at most"),
        progress.TimeRemainingColumn(compact=True),
        progress.TextColumn("left"),
        console=console,
        transient=True,
        speed_estimate_period=5,
        disable=not live,
    )
    task = bar.add_task("compiling", total=1.0)
    last_line = -_SECONDS_BETWEEN_LINES

    def show(done: float, stage: str) -> None:
        nonlocal last_line
        bar.update(task, completed=done, description=stage if done else "compiling")
        left = bar.tasks[0].time_remaining
        is_due = time.monotonic() - last_line > _SECONDS_BETWEEN_LINES
        if not live and done > 0.2 and left and is_due:
            last_line = time.monotonic()
            console.print(f"{stage}: {done:.0%} done, at most about {left:.0f} s left")

    if live:
        bar.start()
    try:
        yield show
    finally:
        if live:
            bar.stop()
