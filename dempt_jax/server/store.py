"""Keeps documents and their review in one SQLite file. A change is on disk when it returns."""

import contextlib
import datetime
import json
import secrets
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import filelock

from dempt_jax.errors import DemptError
from dempt_jax.files import explain_errors, make_folder, resolved
from dempt_jax.formats.registry import detect_upload
from dempt_jax.formats.review.approvals import Run, approved_runs
from dempt_jax.formats.review.migration import migrate
from dempt_jax.formats.review.schema import (
    FORMAT_VERSION,
    SCHEMA,
    Sentence,
    read_rows,
    stored_version,
    write_rows,
)
from dempt_jax.reporting import log
from dempt_jax.server.errors import Refusal
from dempt_jax.server.uploads import Reading, Upload
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.formality import Formality
from dempt_jax.text.languages import Languages
from dempt_jax.translation.matching import Query

_SUMMARIES = """
SELECT id, name, source_lang, target_lang, formality, created, notes,
    (SELECT count(*) FROM sentences WHERE document = id AND pending) AS pending,
    (SELECT count(*) FROM sentences WHERE document = id AND pending AND translation IS NULL)
        AS untranslated,
    (SELECT count(*) FROM sentences WHERE document = id AND state = 'approved') AS approved,
    (SELECT count(*) FROM sentences WHERE document = id AND state = 'edited') AS edited,
    (SELECT count(*) FROM sentences WHERE document = id AND state IN ('machine', 'edited', 'draft'))
        AS unapproved
FROM documents WHERE :id IS NULL OR id = :id ORDER BY rowid DESC
"""
_CORRECTIONS = """
SELECT own.source, coalesce(earlier.source, ''), coalesce(later.source, ''), own.annotation,
    own.translation
FROM sentences own JOIN documents ON id = own.document
LEFT JOIN sentences earlier
    ON (earlier.document, earlier.position, earlier.part) = (id, own.position - 1, own.part)
LEFT JOIN sentences later
    ON (later.document, later.position, later.part) = (id, own.position + 1, own.part)
WHERE source_lang = ? AND target_lang = ?
    AND (own.state = 'approved' OR own.state = 'edited' AND own.document = ?)
ORDER BY own.revision
"""


class Store:
    """The open file, which threads may share. Calls within one `transaction` are atomic.

    Only one may be open on a file, as the server keeps its approvals in memory too.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.RLock()
        #: Changes whenever the result of `corrections` may have.
        self.corrections_version = 0
        make_folder(path.parent)
        with contextlib.ExitStack() as stack:
            stack.enter_context(_locked(path))
            try:
                # With no write-ahead log, the file alone has every change, and can be copied.
                self._database = sqlite3.connect(
                    path, 30, isolation_level=None, check_same_thread=False
                )
                stack.callback(self._database.close)
                self._prepare()
            except sqlite3.Error as error:
                raise DemptError(f"Cannot use {path} as the store: {error}.") from error
            self._resources = stack.pop_all()

    def _prepare(self) -> None:
        """Lays out a new file, or migrates one of an earlier format."""
        self._database.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA;")
        if not self._database.execute("PRAGMA page_count").fetchone()[0]:
            self._database.executescript(f"BEGIN; {SCHEMA} COMMIT;")
        if stored_version(self._database, self.path) < FORMAT_VERSION:
            migrate(self._database, detect_upload)
            log.info(f"{self.path} now has format version {FORMAT_VERSION}.")

    def close(self) -> None:
        with self._lock:
            self._resources.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._database.in_transaction:
                yield self._database
                return
            try:
                with self._database:
                    self._database.execute("BEGIN")
                    yield self._database
            except sqlite3.OperationalError as error:
                raise Refusal(507, f"Nothing was saved, as the store failed: {error}.") from error

    def add(
        self,
        upload: Upload,
        languages: Languages,
        notes: Sequence[str],
        rows: Iterable[Sentence],
        formality: Formality | None = None,
    ) -> str:
        """Stores a new document, and returns its id."""
        document = secrets.token_hex(8)
        created = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        texts = json.dumps(asdict(upload.reading)), json.dumps(notes)
        with self.transaction() as database:
            values = document, upload.name, *languages, created, *texts, upload.content, formality
            database.execute("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
            self.put(document, rows)
        return document

    def delete(self, document: str) -> None:
        with self.transaction() as database:
            self.summary(document)
            database.execute("DELETE FROM documents WHERE id = ?", [document])
            self.corrections_version += 1

    def summaries(self, only: str | None = None) -> list[dict[str, Any]]:
        """Lists the documents, newest first, with how far each has come."""
        with self.transaction() as database:
            cursor = database.execute(_SUMMARIES, {"id": only})
            names = [column[0] for column in cursor.description]
            found = [dict(zip(names, row, strict=True)) for row in cursor]
        return [summary | {"notes": json.loads(summary["notes"])} for summary in found]

    def summary(self, document: str) -> dict[str, Any]:
        if not (found := self.summaries(document)):
            raise Refusal(404, "There is no such document. It may have been deleted.")
        return found[0]

    def languages(self, document: str) -> Languages:
        summary = self.summary(document)
        return summary["source_lang"], summary["target_lang"]

    def upload(self, document: str) -> Upload:
        with self.transaction() as database:
            self.summary(document)
            query = "SELECT name, content, reading FROM documents WHERE id = ?"
            name, content, reading = database.execute(query, [document]).fetchone()
        return Upload(name, content, Reading(**json.loads(reading)))

    def changed(self, document: str, since: int = 0) -> list[Sentence]:
        """Returns the rows that changed after this revision, in order. By default that is all."""
        return self._rows(document, "revision > ?", since)

    def stretch(self, document: str, start: int, end: int) -> list[Sentence]:
        return self._rows(document, "position >= ? AND position < ?", start, end)

    def sentence(self, document: str, position: int) -> Sentence:
        found = self._rows(document, "position = ? AND state != 'phrase'", position)
        if not found:
            raise Refusal(404, "There is no such sentence. Its document may have been deleted.")
        return found[0]

    def query_for(self, document: str, row: Sentence) -> Query:
        """Returns a row's source with its neighbours in its part."""
        near = self.stretch(document, row.position - 1, row.position + 2)
        sources = {own.position - row.position: own.source for own in near if own.part == row.part}
        return Query(row.source, sources.get(-1, ""), sources.get(1, ""), row.annotation)

    def glosses(self, document: str) -> dict[str, str]:
        """Returns the translations of the spans' texts, as far as they are made."""
        return {r.source: r.translation or "" for r in self._rows(document, "state = 'phrase'")}

    def machine_sources(self, document: str) -> dict[int, str]:
        """Returns the sources that may be translated again, by their positions."""
        with self.transaction() as database:
            query = (
                "SELECT position, source FROM sentences WHERE document = ? AND state = 'machine'"
            )
            return dict(database.execute(query, [document]))

    def first_pending(self, document: str) -> int | None:
        with self.transaction() as database:
            query = "SELECT min(position) FROM sentences WHERE document = ? AND pending"
            return database.execute(query, [document]).fetchone()[0]

    def put(self, document: str, rows: Iterable[Sentence]) -> list[Sentence]:
        """Writes rows under a new revision, and returns them with it."""
        with self.transaction() as database:
            (latest,) = database.execute("SELECT max(revision) FROM sentences").fetchone()
            rows = [replace(row, revision=(latest or 0) + 1) for row in rows]
            write_rows(database, document, rows)
            self.corrections_version += any(row.state in ("edited", "approved") for row in rows)
        return rows

    def corrections(self, languages: Languages, document: str | None) -> list[tuple[Query, str]]:
        """Lists all approvals and this document's edits, oldest first, with their translations."""
        with self.transaction() as database:
            found = database.execute(_CORRECTIONS, (*languages, document)).fetchall()
        return [
            (Query(source, before, after, Annotation.from_json(annotation)), translation)
            for source, before, after, annotation, translation in found
        ]

    def approved(self) -> list[Run]:
        with self.transaction() as database:
            return approved_runs(database)

    def _rows(self, document: str, condition: str, *values: int) -> list[Sentence]:
        with self.transaction() as database:
            return read_rows(database, document, condition, *values)


@contextlib.contextmanager
def _locked(store: Path) -> Iterator[None]:
    """Holds the lock beside a store. The system frees it if the process is killed."""
    path = resolved(store).with_name(f".{resolved(store).name}.lock")
    lock = filelock.FileLock(path, blocking=False, thread_local=False)
    with explain_errors("lock", store):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise DemptError(
                f"Another server is using {store}. Stop it, or give this one another --store."
            ) from None
    try:
        yield
    finally:
        lock.release()
