"""The layout of a review store. docs/stored-formats.md describes the columns."""

import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Piece
from dempt_jax.outputs import STORE_APPLICATION_ID
from dempt_jax.text.annotations import NO_ANNOTATION, Annotation

FORMAT_VERSION = 3

#: What format 3 has added to format 2.
ADDED_IN_3 = (
    "ALTER TABLE documents ADD formality TEXT",
    "CREATE TABLE glossaries (id TEXT PRIMARY KEY, name TEXT NOT NULL, created TEXT NOT NULL)",
    """CREATE TABLE dictionaries (
        glossary TEXT NOT NULL REFERENCES glossaries ON DELETE CASCADE,
        source_lang TEXT NOT NULL, target_lang TEXT NOT NULL, terms TEXT NOT NULL,
        PRIMARY KEY (glossary, source_lang, target_lang)
    )""",
)

SCHEMA = f"""
PRAGMA application_id = {int.from_bytes(STORE_APPLICATION_ID)};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE documents (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, source_lang TEXT NOT NULL, target_lang TEXT NOT NULL,
    created TEXT NOT NULL, reading TEXT NOT NULL, notes TEXT NOT NULL, content BLOB NOT NULL
);
CREATE TABLE sentences (
    document TEXT NOT NULL REFERENCES documents ON DELETE CASCADE, position INTEGER NOT NULL,
    part INTEGER NOT NULL, line INTEGER NOT NULL, source TEXT NOT NULL, translation TEXT,
    state TEXT NOT NULL, pending INTEGER NOT NULL, details TEXT NOT NULL, revision INTEGER NOT NULL,
    annotation TEXT NOT NULL DEFAULT '{{}}',
    PRIMARY KEY (document, position)
);
CREATE INDEX by_revision ON sentences (revision);
CREATE INDEX by_change ON sentences (document, revision);
CREATE INDEX by_state ON sentences (state, document);
CREATE INDEX waiting ON sentences (document, position) WHERE pending;
{";".join(ADDED_IN_3)};
"""

#: Only a `machine` sentence is ever translated again. A `kept` one had its translation in the file,
#: and so had a `draft`, which the file marks as in need of review.
#: A `phrase` is the text of a link or the like, which is translated to place its markup.
State = Literal["machine", "edited", "approved", "kept", "draft", "phrase"]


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
    annotation: Annotation = NO_ANNOTATION


_COLUMNS = [column.name for column in fields(Sentence)]


def stored_version(database: sqlite3.Connection, name: str | Path) -> int:
    """Returns a store's format version. Any other database, or a later version, is refused."""
    application = database.execute("PRAGMA application_id").fetchone()[0]
    if application != int.from_bytes(STORE_APPLICATION_ID):
        raise DemptError(f"{name} is not a store of `dempt serve`.")
    if (
        not 1
        <= (version := database.execute("PRAGMA user_version").fetchone()[0])
        <= FORMAT_VERSION
    ):
        raise DemptError(
            f"{name} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade dempt_jax."
        )
    return int(version)


def read_rows(
    database: sqlite3.Connection, document: str, condition: str = "1", *values: int
) -> list[Sentence]:
    """Returns a document's rows that meet an SQL condition, in order."""
    query = f"SELECT {', '.join(_COLUMNS)} FROM sentences WHERE document = ? AND {condition}"
    rows = []
    for cells in sorted(database.execute(query, (document, *values))):
        row = dict(zip(_COLUMNS, cells, strict=True))
        row |= {"pending": bool(row["pending"]), "details": json.loads(row["details"])}
        row["annotation"] = Annotation.from_json(row["annotation"])
        rows.append(Sentence(**row))
    return rows


def write_rows(database: sqlite3.Connection, document: str, rows: Iterable[Sentence]) -> None:
    def values(row: Sentence) -> list[object]:
        as_text = {"details": json.dumps(row.details), "annotation": row.annotation.as_json()}
        return [document, *(vars(row) | as_text).values()]

    places = ", ?" * len(_COLUMNS)
    statement = f"REPLACE INTO sentences (document, {', '.join(_COLUMNS)}) VALUES (?{places})"
    database.executemany(statement, map(values, rows))


def rows_of(pieces: Sequence[Piece]) -> Iterator[Sentence]:
    """Yields a new row for each sentence, and then one for each phrase, in a part of its own."""
    positions, part = itertools.count(), 0
    for piece in pieces:
        for source, kept, annotation in piece.segments:
            row = Sentence(next(positions), part, piece.line, source, annotation=annotation)
            if kept or not source.strip():
                state: State = "draft" if kept and annotation.needs_review else "kept"
                row = replace(row, translation=kept or "", state=state, pending=False)
            yield row
        part += piece.ends
    phrases = {phrase: piece.line for piece in pieces for phrase in piece.phrases}
    for phrase_part, (phrase, line) in enumerate(phrases.items(), start=part + 1):
        yield Sentence(next(positions), phrase_part, line, phrase, state="phrase")
