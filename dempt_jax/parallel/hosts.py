"""Communication between the processes of one job. With one process, all of it is trivial."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from dempt_jax.errors import DemptError


class SharedError(DemptError):
    """An error that every process raises at once, so that they can shut down together."""


def is_leader() -> bool:
    """Whether this is the process that writes logs and results."""
    return jax.process_index() == 0


def on_any_host(condition: bool) -> bool:
    """Returns whether the condition holds in any process. Every process must call it."""
    if jax.process_count() == 1:
        return condition
    return bool(multihost_utils.process_allgather(np.int32(condition)).any())


def gather(value: Any) -> list[Any]:
    """Collects a JSON-serialisable value from each process. Every process must call it."""
    content = json.dumps(value).encode()
    if jax.process_count() == 1:
        return [json.loads(content)]
    longest = int(multihost_utils.process_allgather(np.int32(len(content))).max())
    padded = np.frombuffer(content.ljust(1 << (longest + 4096).bit_length()), np.uint8)
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """Wraps work that each process does alone, and waits for all of them at its end.

    A `DemptError` or `OSError` in one process is raised in all, as a `SharedError`.
    """
    if jax.process_count() == 1:
        yield
        return
    problem = None
    try:
        yield
    except (DemptError, OSError) as error:
        problem = str(error)
    problems = gather(problem)
    for number, problem in enumerate(problems):
        if problem is not None:
            raise SharedError(problem if all(problems) else f"In process {number}: {problem}")
