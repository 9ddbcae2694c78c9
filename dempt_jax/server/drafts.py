"""Translates the stored documents' pending sentences in the background, a stretch at a time."""

import contextlib
import itertools
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Any

from dempt_jax.errors import DemptError
from dempt_jax.formats.review.schema import Sentence
from dempt_jax.reporting import log
from dempt_jax.server.corrections import Corrections
from dempt_jax.server.directions import Direction
from dempt_jax.server.glossaries import REVIEW, Glossaries
from dempt_jax.server.service import Job, Service
from dempt_jax.server.sharing import Cancelled
from dempt_jax.server.store import Store
from dempt_jax.text.documents import Document, clean
from dempt_jax.text.glossary import Glossary
from dempt_jax.translation.batching import LEAD
from dempt_jax.translation.records import Record

#: The rows in a stretch. Documents take turns after each.
_STRETCH = 256
_DOCUMENTS_AT_ONCE = 4


class Drafts:
    """Gives each pending sentence the machine's translation."""

    def __init__(self, service: Service, store: Store) -> None:
        self._service, self._store, self._lock = service, store, threading.Lock()
        self._workers = ThreadPoolExecutor(_DOCUMENTS_AT_ONCE, "draft")
        #: The documents that are being translated or wait for their turn.
        self.jobs: dict[str, Job] = {}
        #: Why a document's translation stopped. `wake` tries again.
        self.errors: dict[str, str] = {}
        self._stopped = False

    def direction_of(self, document: str) -> Direction | None:
        """Returns a document's pair, terms and style. Another model's server may have stored it."""
        summary, directions = self._store.summary(document), self._service.directions
        direction = directions.of_document((summary["source_lang"], summary["target_lang"]))
        if direction and summary["formality"] and direction.backend.abilities.follows_instructions:
            style = replace(direction.style, formality=summary["formality"])
            direction = replace(direction, style=style)
        return direction and (Glossaries(self._store).applied(REVIEW, direction) or direction)

    def resume(self) -> None:
        for summary in reversed(self._store.summaries()):
            if summary["pending"]:
                self.wake(summary["id"])

    def wake(self, document: str) -> None:
        """Starts on a document's first pending sentence, and drops any searches under way in it."""
        direction = self.direction_of(document)
        with self._lock:
            self.errors.pop(document, None)
            if job := self.jobs.get(document):
                job.cancel()
            elif direction and self._service.warm.is_set() and not self._stopped:
                self._queue(document, direction)

    def forget(self, document: str) -> None:
        """Frees the rows of a document that was deleted."""
        with self._lock:
            self.errors.pop(document, None)
            if job := self.jobs.get(document):
                job.cancel()

    def stop(self) -> None:
        """Ends all work. What is still pending is in the store, for the next start."""
        with self._lock:
            self._stopped = True
            for job in self.jobs.values():
                job.cancel()
        self._workers.shutdown()

    def _queue(self, document: str, direction: Direction) -> None:
        self.jobs[document] = job = Job(direction)
        self._workers.submit(self._take_turn, document, job)

    def _take_turn(self, document: str, job: Job) -> None:
        error = None
        try:
            with contextlib.suppress(Cancelled):
                self._translate_stretch(document, job)
        except Exception as problem:  # Nobody waits for this thread, so the page has to say it.
            error = str(problem) if isinstance(problem, DemptError) else repr(problem)
            log.warning(f"The translation of document {document} stopped: {error}")
        job.cancel()
        with self._lock, self._store.transaction():
            del self.jobs[document]
            if error:
                self.errors[document] = error
            elif self._stopped or self._service.failure:
                return
            elif self._store.first_pending(document) is not None:
                self._queue(document, self.direction_of(document) or job.direction)

    def _translate_stretch(self, document: str, job: Job) -> None:
        direction, store = job.direction, self._store
        if (first := store.first_pending(document)) is None:
            return
        rows = store.stretch(document, first - LEAD, first + _STRETCH)
        parts = [list(own) for _, own in itertools.groupby(rows, lambda row: row.part)]
        parts = [part for part in parts if any(row.pending for row in part)]
        memory = Corrections(store, direction.languages, document, direction.memory)
        for d, s, record in job.translator(memory).stream([*map(as_document, parts)]):
            if (row := parts[d][s]).pending:
                query = store.query_for(document, row)
                correction = memory.correction(query) if record.origin == "memory" else None
                self._save(
                    document,
                    direction,
                    row,
                    record,
                    bool(correction and not correction.same_context),
                )

    def _save(
        self,
        document: str,
        direction: Direction,
        row: Sentence,
        record: Record,
        other_context: bool,
    ) -> None:
        details = details_of(record, direction.glossary) | {"other_context": other_context}
        with self._store.transaction():
            # An edit, an approval or a correction elsewhere has given the row a new revision.
            if self._store.stretch(document, row.position, row.position + 1) != [row]:
                return
            done = replace(row, translation=record.translation, pending=False, details=details)
            has_changed = row.translation not in (None, record.translation)
            readers = readers_of(self._store, document, direction, done) if has_changed else ()
            later = [replace(reader, pending=True) for reader in readers if not reader.pending]
            self._store.put(document, [done, *later])


def as_document(rows: Sequence[Sentence]) -> Document:
    """Returns the document in which only the pending rows are translated."""
    kept = [None if row.pending else row.translation or row.source for row in rows]
    lines = [row.line for row in rows]
    sources, annotations = [row.source for row in rows], [row.annotation for row in rows]
    return Document(sources, line=lines[0], lines=lines, kept=kept, annotations=annotations)


def readers_of(
    store: Store, document: str, direction: Direction, row: Sentence
) -> Iterator[Sentence]:
    """Yields the machine's sentences whose context may hold this row's translation."""
    if direction.backend.abilities.context == "target":
        later = store.stretch(document, row.position + 1, row.position + 1 + LEAD)
        later = [other for other in later if other.part == row.part]
        count = direction.backend.reach(f"{r.source} {r.translation or ''}" for r in later)
        yield from (other for other in later[:count] if other.state == "machine")


def details_of(record: Record, glossary: Glossary | None) -> dict[str, Any]:
    """Returns what the page shows beside a translation."""
    terms = {}
    if glossary:
        required = glossary.required(clean(record.source)).items()
        terms = {term: glossary.count(term, record.translation) >= n for term, n in required}
    return {
        "origin": record.origin,
        "confidence": record.confidence,
        "flags": list(record.flags),
        "match": asdict(record.match) if record.match else None,
        "terms": terms,
    }
