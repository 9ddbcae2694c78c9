"""The SQLite file in which the server keeps reviews. As a corpus, it has the approved pairs."""

import contextlib
import hashlib
import itertools
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, in_bucket
from dempt_jax.formats.common.elements import SYSTEM_NAME, escape, tag
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.tmx import REVIEWER
from dempt_jax.text.languages import Languages, read_alike

FORMAT_VERSION = 1
#: Marks the file as ours, in the header's `application_id`.
_APPLICATION = b"DeMP"

#: docs/review.md describes the columns.
SCHEMA = f"""
PRAGMA application_id = {int.from_bytes(_APPLICATION)};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE documents (
    id TEXT PRIMARY KEY, name TEXT NOT NULL, source_lang TEXT NOT NULL, target_lang TEXT NOT NULL,
    created TEXT NOT NULL, reading TEXT NOT NULL, notes TEXT NOT NULL, content BLOB NOT NULL
);
CREATE TABLE sentences (
    document TEXT NOT NULL REFERENCES documents ON DELETE CASCADE, position INTEGER NOT NULL,
    part INTEGER NOT NULL, line INTEGER NOT NULL, source TEXT NOT NULL, translation TEXT,
    state TEXT NOT NULL, pending INTEGER NOT NULL, details TEXT NOT NULL, revision INTEGER NOT NULL,
    PRIMARY KEY (document, position)
);
CREATE INDEX by_revision ON sentences (revision);
CREATE INDEX by_change ON sentences (document, revision);
CREATE INDEX by_state ON sentences (state, document);
CREATE INDEX waiting ON sentences (document, position) WHERE pending;
"""
_SENTENCES = """
SELECT id, part, name, source_lang, target_lang, source, translation, state
FROM documents JOIN sentences ON document = id ORDER BY documents.rowid, position
"""


class Run(NamedTuple):
    """Approved sentences that follow each other in a document, with their translations."""

    name: str
    languages: Languages
    pairs: Sequence[tuple[str, str]]


def recognise(head: FileHead) -> bool:
    start = head.stream.head()
    return start.startswith(b"SQLite format 3\0") and start[68:72] == _APPLICATION


def check_version(database: sqlite3.Connection, name: str | Path) -> None:
    """Refuses a database that is not a store of this release."""
    if database.execute("PRAGMA application_id").fetchone()[0] != int.from_bytes(_APPLICATION):
        raise DemptError(f"{name} is not a store of `dempt serve`.")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) != FORMAT_VERSION:
        raise DemptError(
            f"{name} has format version {version}, and this release reads {FORMAT_VERSION}. "
            "Upgrade dempt_jax."
        )


def approved_runs(database: sqlite3.Connection) -> list[Run]:
    """Cuts each document at its unapproved sentences, so that every context is a true one."""
    # A line without words needs no approval, and is no gap.
    rows = (r for r in database.execute(_SENTENCES) if any(map(str.isalpha, r[5])))
    groups = itertools.groupby(rows, lambda row: (*row[:5], row[7] == "approved"))
    return [
        Run(name, (source_lang, target_lang), [(row[5], row[6]) for row in own])
        for (_, _, name, source_lang, target_lang, approved), own in groups
        if approved
    ]


def read_approved(stream: Stream) -> list[Run]:
    """Reads a store at one moment, even while a server writes it or after one was killed."""
    in_place = stream.is_file and not in_bucket(stream.name) and not stream.name.endswith(".gz")
    address = f"{as_path(stream.name).absolute().as_uri()}?mode=rw" if in_place else ":memory:"
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            if not in_place:
                database.deserialize(b"".join(stream.unpacked()) or b"\0")
            check_version(database, stream.name)
            return approved_runs(database)
    except sqlite3.Error as error:
        raise DemptError(f"Cannot read the store {stream.name}: {error}.") from error


def read(stream: Stream, side: Side) -> Reader:
    if side.translating:
        raise DemptError(
            f"{stream.name} is the server's store, which is read as a corpus or a memory but is "
            "not translated."
        )
    runs = read_approved(stream)
    known = [code for code in (side.source_lang, side.target_lang) if code]
    own = [r for r in runs if all(any(read_alike(a, b) for b in r.languages) for a in known)]
    held = ", ".join(dict.fromkeys(" to ".join(run.languages) for run in runs))
    if runs and not own:
        raise DemptError(f"{stream.name} has no approvals in {' and '.join(known)}, only {held}.")
    if len(known) < 2 and len({run.languages for run in own}) > 1:
        raise DemptError(f"{stream.name} has {held}. Name the source and the target language.")

    def column(run: Run) -> int:
        lang = side.column or side.lang
        if lang in ("source", "target", None):
            return int((lang or side.role) != "source")
        for index, code in enumerate(run.languages):
            if read_alike(code, lang or ""):
                return index
        raise DemptError(f"{stream.name} has no column {lang}. It has {held}.")

    documents = [[pair[index] for pair in run.pairs] for run in own for index in [column(run)]]

    def pieces() -> Iterator[Piece]:
        return (Piece(n, texts, "".join, ends=True) for n, texts in enumerate(documents, 1))

    name = own[0].languages[column(own[0])] if own else side.role
    description = f"the server's store, with {sum(map(len, documents))} approved sentence(s)"
    return Reader(pieces, description, name, hashlib.sha256(repr(documents).encode()).hexdigest())


def as_tmx(runs: Sequence[Run]) -> bytes:
    """Writes TMX 1.4, in which the property `x-document` tells the runs apart."""
    sources = {run.languages[0] for run in runs}
    header = {
        "creationtool": SYSTEM_NAME,
        "creationtoolversion": str(FORMAT_VERSION),
        "segtype": "sentence",
        "o-tmf": "SQLite",
        "adminlang": "en",
        "srclang": sources.pop() if len(sources) == 1 else "*all*",
        "datatype": "plaintext",
    }
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<tmx version="1.4">']
    lines += [f"{tag('header', header)}</header>", "<body>"]
    for number, run in enumerate(runs, 1):
        for pair in run.pairs:
            lines.append(tag("tu", {"srclang": run.languages[0], "creationid": REVIEWER}))
            lines.append(f'  <prop type="x-document">{escape(run.name)} ({number})</prop>')
            for lang, text in zip(run.languages, pair, strict=True):
                lines.append(f"  {tag('tuv', {'xml:lang': lang})}<seg>{escape(text)}</seg></tuv>")
            lines.append("</tu>")
    return "\n".join([*lines, "</body>", "</tmx>", ""]).encode()
