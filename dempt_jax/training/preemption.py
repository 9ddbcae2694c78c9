"""Lets SIGTERM, sent to any one process, stop them all at the same point."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator

from dempt_jax.parallel import hosts


class Preempted(Exception):
    """Some process of the job has received SIGTERM."""


@contextlib.contextmanager
def watch() -> Iterator[Callable[[], None]]:
    """Gives a function that raises `Preempted` after SIGTERM. All hosts must call it together."""
    received: list[int] = []

    def check() -> None:
        if hosts.on_any_host(bool(received)):
            raise Preempted

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
            stack.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield check
