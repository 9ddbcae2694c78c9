"""What all routes share: the back end, its directions, and the jobs under way."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from dempt_jax.backends.interface import NO_STYLE, ModelBackend, Style
from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.server.errors import Refusal
from dempt_jax.server.settings import Limits
from dempt_jax.server.sharing import Cancelled, Session, SharedBackend
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.languages import Languages, read_alike, serves
from dempt_jax.translation.brief import Brief
from dempt_jax.translation.document_translator import DocumentTranslator
from dempt_jax.translation.matching import Matcher

T = TypeVar("T")


@dataclass(frozen=True)
class Direction:
    """One direction of translation, with all that translates it."""

    shared: SharedBackend
    languages: Languages
    glossary: Glossary | None = None
    memory: Matcher | None = None
    #: Of an uploaded file, unless its request names one.
    encoding: str | None = None
    style: Style = NO_STYLE

    @property
    def backend(self) -> ModelBackend:
        return self.shared.backend

    @property
    def side(self) -> Side:
        return Side("source", *self.languages, translating=True, guess_column=False)

    @property
    def reads_context(self) -> bool:
        return self.backend.abilities.context != "none"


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

    def __init__(self, directions: Sequence[Direction], limits: Limits) -> None:
        self.directions, self.limits, self.shared = directions, limits, directions[0].shared
        self.warm = threading.Event()
        #: Whether it takes no more jobs, and what stopped the back end, if anything did.
        self.draining = False
        self.failure: BaseException | None = None
        self.jobs: set[Job] = set()
        #: The characters and sentences that were translated for the protocols' routes.
        self.characters = self.sentences = 0
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(limits.max_queue, "job")

    def find_direction(self, source: str | None, target: str | None) -> Direction:
        """Returns the pair for these codes. One may be left out if that leaves no doubt."""
        found = [
            direction
            for direction in self.directions
            if (not source or read_alike(direction.languages[0], source))
            and (not target or serves(direction.languages[1], target))
        ]
        for index, code in enumerate((source, target)):
            found = [p for p in found if p.languages[index].lower() == str(code).lower()] or found
        if len(found) == 1:
            return found[0]
        known = ", ".join(" to ".join(direction.languages) for direction in self.directions)
        if found:
            raise DemptError(f"Name both languages, as none is detected. This server has {known}.")
        sides = [f"{word} {code}" for word, code in (("from", source), ("to", target)) if code]
        wanted = f"Translation {' '.join(sides)}"
        raise DemptError(f"{wanted} is not supported. This server translates {known}.")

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
            for direction in self.directions:
                direction.backend.warm_up(direction.languages)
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
