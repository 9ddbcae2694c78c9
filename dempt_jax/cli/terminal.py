"""Shows progress bars and messages on standard error."""

import contextlib
import datetime
import logging
import time
from collections.abc import Iterator

from rich import progress
from rich.console import Console

from dempt_jax.reporting import Advance, log

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_SECONDS_BETWEEN_LINES = 30


class MessageHandler(logging.Handler):
    """Prints log records above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        _console.print(label + record.getMessage())


def silence() -> None:
    """Mutes this process's progress bars and log messages."""
    _console.quiet = True


@contextlib.contextmanager
def show_progress(title: str, total: int, done: int, transient: bool) -> Iterator[Advance]:
    """Shows a progress bar, and yields `advance(count, status="")`.

    If standard error is not a terminal, it logs a line now and then instead.
    """
    bar = progress.Progress(
        progress.TextColumn(title),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.description}"),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=_console,
        transient=transient,
        redirect_stdout=False,
        speed_estimate_period=600,
        refresh_per_second=2,
    )
    task = bar.add_task("", total=total, completed=done)
    printed = time.monotonic()

    def advance(count: int, status: str = "") -> None:
        nonlocal printed
        bar.update(task, advance=count, description=status)
        if not _console.is_terminal and time.monotonic() - printed > _SECONDS_BETWEEN_LINES:
            printed, state = time.monotonic(), bar.tasks[0]
            seconds = state.time_remaining
            left = "" if seconds is None else f"{datetime.timedelta(seconds=seconds)} left"
            parts = f"{title} {state.completed:.0f}/{total}", status, left
            log.info("  ".join(filter(None, parts)))

    with bar if _console.is_terminal else contextlib.nullcontext():
        yield advance
