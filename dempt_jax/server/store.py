"""Keeps documents and their review in one SQLite file. A change is on disk when it returns."""

import contextlib
import datetime
import json
import secrets
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from dempt_jax.errors import DemptError
from dempt_jax.files import make_folder
from dempt_jax.formats.review_store import SCHEMA, Run, approved_runs, check_version
from dempt_jax.server.errors import Refusal
from dempt_jax.server.uploads import Reading, Upload
from dempt_jax.text.languages import Languages

#: Only a `machine` sentence is ever translated again. A `kept` one had its translation in the file.
#: A `phrase` is the text of a link or the like, which is translated to place its markup.
State = Literal["machine", "edited", "approved", "kept", "phrase"]


@dataclass(frozen=True)
class Sentence:
    """A row of a document."""

    position: int
    #: Which of the file's documents it is in. Context does not reach from one into another.
    part: int
    line: int
    source: str
    translation: str | None = None
    state: State = "machine"
    #: Whether it waits to be translated, perhaps again.
    pending: bool = True
    #: What the page shows beside it: its origin, confidence, flags, terms and match.
    details: dict[str, Any] = field(default_factory=dict)
    #: Rises with every change in the store.
    revision: int = 0


_COLUMNS = ", ".join(column.name for column in fields(Sentence))
_SUMMARIES = """
SELECT id, name, source_lang, target_lang, created, notes,
    (SELECT count(*) FROM sentences WHERE document = id AND pending) AS pending,
    (SELECT count(*) FROM sentences WHERE document = id AND state = 'approved') AS approved,
    (SELECT count(*) FROM sentences WHERE document = id AND state IN ('machine', 'edited'))
        AS unapproved
FROM documents WHERE :id IS NULL OR id = :id ORDER BY rowid DESC
"""
_CORRECTIONS = """
SELECT own.source, coalesce(earlier.source, ''), own.translation
FROM sentences own JOIN documents ON id = own.document LEFT JOIN sentences earlier
    ON (earlier.document, earlier.position, earlier.part) = (id, own.position - 1, own.part)
WHERE source_lang = ? AND target_lang = ?
    AND (own.state = 'approved' OR own.state = 'edited' AND own.document = ?)
ORDER BY own.revision
"""


class Store:
    """The open file, which threads may share. Calls within one `transaction` are atomic."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.RLock()
        #: Changes whenever the result of `corrections` may have.
        self.corrections_version = 0
        make_folder(path.parent)
        try:
            # With no write-ahead log, the file alone has every change, and can be copied.
            self._database = sqlite3.connect(
                path, 30, isolation_level=None, check_same_thread=False
            )
            self._database.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = EXTRA;")
            if not self._database.execute("PRAGMA page_count").fetchone()[0]:
                self._database.executescript(f"BEGIN; {SCHEMA} COMMIT;")
            check_version(self._database, path)
        except sqlite3.Error as error:
            raise DemptError(f"Cannot use {path} as the store: {error}.") from error

    def close(self) -> None:
        with self._lock:
            self._database.close()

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
        self, upload: Upload, languages: Languages, notes: Sequence[str], rows: Iterable[Sentence]
    ) -> str:
        """Stores a new document, and returns its id."""
        document = secrets.token_hex(8)
        created = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        texts = json.dumps(asdict(upload.reading)), json.dumps(notes)
        with self.transaction() as database:
            values = document, upload.name, *languages, created, *texts, upload.content
            database.execute("INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)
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

    def source_before(self, document: str, row: Sentence) -> str:
        """Returns the sentence before this one, or nothing at the start of a part."""
        earlier = self.stretch(document, row.position - 1, row.position)
        return next((own.source for own in earlier if own.part == row.part), "")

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
            database.executemany(
                f"REPLACE INTO sentences (document, {_COLUMNS}) VALUES (?{', ?' * 9})",
                (
                    (document, *(vars(r) | {"details": json.dumps(r.details)}).values())
                    for r in rows
                ),
            )
            self.corrections_version += any(row.state in ("edited", "approved") for row in rows)
        return rows

    def corrections(self, languages: Languages, document: str | None) -> list[tuple[str, str, str]]:
        """Lists all approvals and this document's edits, oldest first.

        Each is a source, the source before it, and the translation.
        """
        with self.transaction() as database:
            return database.execute(_CORRECTIONS, (*languages, document)).fetchall()

    def approved(self) -> list[Run]:
        with self.transaction() as database:
            return approved_runs(database)

    def _rows(self, document: str, condition: str, *values: int) -> list[Sentence]:
        query = f"SELECT {_COLUMNS} FROM sentences WHERE document = ? AND {condition}"
        with self.transaction() as database:
            found = database.execute(query, (document, *values)).fetchall()
        rows = (Sentence(*row) for row in sorted(found))
        return [
            replace(r, pending=bool(r.pending), details=json.loads(str(r.details))) for r in rows
        ]
