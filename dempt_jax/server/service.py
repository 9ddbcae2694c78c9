"""What all routes share: the language pairs with their engines, and the jobs under way."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from dempt_jax.artifacts.model import Model
from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.reporting import Advance, ignore
from dempt_jax.server.errors import Refusal
from dempt_jax.server.settings import Limits
from dempt_jax.server.sharing import Cancelled, Session, SharedEngine
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.languages import Languages, read_alike, serves
from dempt_jax.translation.document_translator import DocumentTranslator
from dempt_jax.translation.matching import Matcher

T = TypeVar("T")


@dataclass(frozen=True)
class Pair:
    """One direction of translation, with all that translates it."""

    shared: SharedEngine
    glossary: Glossary | None = None
    memory: Matcher | None = None
    #: Of an uploaded file, unless its request names one.
    encoding: str | None = None

    @property
    def model(self) -> Model:
        return self.shared.engine.model

    @property
    def languages(self) -> Languages:
        return self.model.settings.source_lang, self.model.settings.target_lang

    @property
    def side(self) -> Side:
        return Side("source", *self.languages, translating=True, guess_column=False)

    @property
    def reads_context(self) -> bool:
        context = self.model.settings.context
        return not context.empty and context.origin == "document"

    def within_context(self, texts: Iterable[str]) -> int:
        """Counts how many of the texts, nearest first, a sentence's context can reach into."""
        budget, encode = self.model.example_builder.longest_context, self.model.tokenizer
        totals = itertools.accumulate(len(encode.encode_sentences([text])[0]) for text in texts)
        starts = itertools.pairwise(itertools.chain([0], totals))
        return sum(1 for _ in itertools.takewhile(lambda span: span[0] < budget, starts))


class Job:
    """The translation of one request. Any thread may `cancel` it, which frees its rows."""

    def __init__(self, pair: Pair) -> None:
        self.pair, self._sessions, self._cancelled = pair, list[Session](), False

    def translator(
        self, memory: Matcher | None, candidates: int | None = None, progress: Advance = ignore
    ) -> DocumentTranslator:
        session, pair = Session(self.pair.shared, candidates), self.pair
        self._sessions.append(session)
        if self._cancelled:
            raise Cancelled
        return DocumentTranslator(
            pair.model, session.config, pair.glossary, progress, memory=memory, engine=session
        )

    def cancel(self) -> None:
        self._cancelled = True
        for session in list(self._sessions):
            session.close()


class Service:
    """Runs each job in a thread of its own, as far as the queue has room."""

    def __init__(self, pairs: Sequence[Pair], limits: Limits) -> None:
        self.pairs, self.limits = pairs, limits
        self.warm = threading.Event()
        #: Whether it takes no more jobs, and what stopped an engine, if anything did.
        self.draining = False
        self.failure: BaseException | None = None
        self.jobs: set[Job] = set()
        #: The characters and sentences that were translated for the protocols' routes.
        self.characters = self.sentences = 0
        self._lock = threading.Lock()
        self._workers = ThreadPoolExecutor(limits.max_queue, "job")

    def find_pair(self, source: str | None, target: str | None) -> Pair:
        """Returns the pair for these codes. One may be left out if that leaves no doubt."""
        found = [
            pair
            for pair in self.pairs
            if (not source or read_alike(pair.languages[0], source))
            and (not target or serves(pair.languages[1], target))
        ]
        for index, code in enumerate((source, target)):
            found = [p for p in found if p.languages[index].lower() == str(code).lower()] or found
        if len(found) == 1:
            return found[0]
        known = ", ".join(" to ".join(pair.languages) for pair in self.pairs)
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
        """Warms the engines up in the background, and then runs each in a thread."""
        engines = [self._thread(pair.shared.run) for pair in self.pairs]

        def warm_up() -> None:
            for pair in self.pairs:
                pair.shared.warm_up()
            for thread in engines:
                thread.start()
            self.warm.set()
            when_warm()

        self._thread(warm_up).start()
        try:
            yield
        finally:
            for pair in self.pairs:
                pair.shared.stop()
            self._workers.shutdown()
            for thread in filter(threading.Thread.is_alive, engines):
                thread.join()

    def _thread(self, work: Callable[[], None]) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except BaseException as error:  # The main thread raises it, once the server is down.
                self.failure = error

        return threading.Thread(target=run, daemon=True)
