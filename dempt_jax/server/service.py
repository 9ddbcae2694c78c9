"""What all routes share: the back end, its directions, and the jobs under way."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from dempt_jax.server.directions import Direction, Directions
from dempt_jax.server.errors import Refusal
from dempt_jax.server.settings import Limits
from dempt_jax.server.sharing import Cancelled, Session
from dempt_jax.text.detection import load_detector
from dempt_jax.translation.brief import Brief
from dempt_jax.translation.document_translator import DocumentTranslator
from dempt_jax.translation.matching import Matcher

T = TypeVar("T")


class Job:
    """The translation of one request. Any thread may `cancel` it, which frees its rows."""

    def __init__(self, direction: Direction) -> None:
        self.direction, self._sessions, self._cancelled = direction, list[Session](), False

    def translator(
        self, memory: Matcher | None, candidates: int | None = None
    ) -> DocumentTranslator:
        session, direction = Session(self.direction.shared), self.direction
        self._sessions.append(session)
        if self._cancelled:
            raise Cancelled
        brief = Brief(direction.languages, direction.glossary, memory, direction.style, candidates)
        return DocumentTranslator(session, brief)

    def cancel(self) -> None:
        self._cancelled = True
        for session in list(self._sessions):
            session.close()


class Service:
    """Runs each job in a thread of its own, as far as the queue has room."""

    def __init__(self, directions: Directions, limits: Limits) -> None:
        self.directions, self.limits, self.shared = directions, limits, directions.listed[0].shared
        self.warm = threading.Event()
        #: Whether it takes no more jobs, and what stopped the back end, if anything did.
        self.draining = False
        self.failure: BaseException | None = None
        self.jobs: set[Job] = set()
        #: The characters and sentences that were translated for the protocols' routes.
        self.characters = self.sentences = 0
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(limits.max_queue, "job")

    def check_ready(self) -> None:
        if self.draining or self.failure:
            raise Refusal(503, "The server is shutting down.")
        if not self.warm.is_set():
            raise Refusal(503, "The server is warming up. Try again when /health answers 200.")

    def check_room(self) -> None:
        """Refuses a new job, if it cannot start now."""
        self.check_ready()
        if len(self.jobs) >= self.limits.max_queue:
            raise Refusal(429, f"{len(self.jobs)} requests are under way, which is the limit.")

    def start(self, job: Job, work: Callable[[Job], T]) -> Future[T]:
        def run() -> T:
            try:
                return work(job)
            finally:
                job.cancel()
                self.jobs.discard(job)

        with self._lock:
            self.check_room()
            self.jobs.add(job)
        return self._workers.submit(run)

    def count(self, sources: Sequence[str]) -> None:
        with self._lock:
            self.characters += sum(map(len, sources))
            self.sentences += len(sources)

    @contextlib.contextmanager
    def running(self, when_warm: Callable[[], None]) -> Iterator[None]:
        """Warms the back end up in the background, and then runs it in a thread."""
        translating = self._thread(self.shared.run)

        def warm_up() -> None:
            for direction in self.directions.listed:
                direction.backend.warm_up(direction.languages)
            load_detector()
            translating.start()
            self.warm.set()
            when_warm()

        self._thread(warm_up).start()
        try:
            yield
        finally:
            self.shared.stop()
            self._workers.shutdown()
            if translating.is_alive():
                translating.join()

    def _thread(self, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except BaseException as error:  # The main thread raises it, once the server is down.
                self.failure = error

        return threading.Thread(target=run, daemon=True)
