"""How any layer reports messages and progress. A command decides how they are shown."""

import contextlib
import contextvars
import logging
import threading
from collections.abc import Callable, Iterator

log = logging.getLogger("dempt_jax")

#: Called with the number of further items done, and perhaps a status to show.
Advance = Callable[..., None]

Bar = contextlib.AbstractContextManager[Advance]
DISPLAY = contextvars.ContextVar[Callable[[str, int, int, bool], Bar]]("display")


def ignore(*_: object) -> None:
    """An `Advance` that does nothing."""


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """Drops this thread's messages, for a first look at what will be read again."""
    thread = threading.get_ident()

    def is_from_another(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.addFilter(is_from_another)
    try:
        yield
    finally:
        log.removeFilter(is_from_another)


def progress_bar(title: str, total: int, done: int = 0, transient: bool = False) -> Bar:
    """Opens a bar for `total` items. A `transient` one vanishes when it closes."""
    return DISPLAY.get(lambda *_: contextlib.nullcontext(ignore))(title, total, done, transient)


def scaled(progress: Advance, total: int, steps: int) -> Advance:
    """Returns a function that counts up to `steps`, and so advances `progress` up to `total`."""
    done, steps = 0, steps or 1

    def advance(count: int) -> None:
        nonlocal done
        done += count
        progress(done * total // steps - (done - count) * total // steps)

    return advance
