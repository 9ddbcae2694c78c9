"""Holds translated files in memory until their clients fetch them."""

import secrets
import time
from concurrent.futures import Future
from dataclasses import dataclass, field

from dempt_jax.server.errors import Refusal

_KEPT_SECONDS = 3600
#: How long a server that is shutting down waits for a file to be fetched. DeepL's clients ask for
#: its status every 5 seconds.
_FETCH_SECONDS = 12


@dataclass
class Result:
    """A file that is being translated. `content` gives its bytes and its source's characters."""

    name: str
    content: Future[tuple[bytes, int]]
    key: str = field(default_factory=lambda: secrets.token_hex(32).upper())
    ended: float | None = None
    fetched: bool = False

    def __post_init__(self) -> None:
        self.content.add_done_callback(lambda _: setattr(self, "ended", time.monotonic()))

    def ended_within(self, seconds: float) -> bool:
        """Whether it ended in the last `seconds`, or is still running."""
        return self.ended is None or time.monotonic() - self.ended < seconds


class Results:
    """The latest `size` results, each under an id that cannot be guessed. One thread uses it."""

    def __init__(self, size: int) -> None:
        self._size, self._results = size, dict[str, Result]()

    @property
    def awaited(self) -> bool:
        """Whether a client is probably about to fetch a result."""
        return any(not r.fetched and r.ended_within(_FETCH_SECONDS) for r in self._results.values())

    def add(self, result: Result) -> str:
        self._results = {k: r for k, r in self._results.items() if r.ended_within(_KEPT_SECONDS)}
        ended = [name for name, own in self._results.items() if own.ended]
        ended.sort(key=lambda name: not self._results[name].fetched)
        for name in ended[: max(len(self._results) + 1 - self._size, 0)]:
            del self._results[name]
        self._results[name := secrets.token_hex(16).upper()] = result
        return name

    def get(self, name: str, key: str) -> Result:
        result = self._results.get(name)
        is_right = result and secrets.compare_digest(key.encode(), result.key.encode())
        if not result or not is_right or not result.ended_within(_KEPT_SECONDS):
            raise Refusal(404, "No document has this id and key. One is kept for an hour at most.")
        return result
