"""Reads a review store's approved pairs: as a corpus, as a memory, and as TMX."""

import contextlib
import hashlib
import itertools
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, in_bucket
from dempt_jax.formats.common.elements import SYSTEM_NAME, escape, tag
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.review.migration import Detect, migrate
from dempt_jax.formats.review.schema import FORMAT_VERSION, Sentence, read_rows, stored_version
from dempt_jax.formats.tmx import MSGCTXT, REVIEWER
from dempt_jax.markup.units import Segment, Unit
from dempt_jax.outputs import is_store_header
from dempt_jax.text.annotations import StandIn, as_in_document, split_at_stand_ins
from dempt_jax.text.languages import Languages, read_alike

_DOCUMENTS = "SELECT id, name, source_lang, target_lang FROM documents ORDER BY rowid"


class Run(NamedTuple):
    """Rows that follow each other in a document."""

    name: str
    languages: Languages
    rows: Sequence[Sentence]


def recognise(head: FileHead) -> bool:
    return is_store_header(head.stream.head())


def approved_runs(database: sqlite3.Connection) -> list[Run]:
    """Cuts each document at its unapproved sentences, so that every context is a true one."""
    runs = []
    for part in _parts(database):
        # A line without words needs no approval, and is no gap.
        rows = (row for row in part.rows if _is_approved(row) or any(map(str.isalpha, row.source)))
        groups = itertools.groupby(rows, _is_approved)
        runs += [part._replace(rows=list(run)) for approved, run in groups if approved]
    return runs


def read_approved(stream: Stream, detect: Detect) -> list[Run]:
    with _opened(stream, detect) as database:
        return approved_runs(database)


def _parts(database: sqlite3.Connection) -> Iterator[Run]:
    """Yields each of the files' documents that has an approved sentence, whole."""
    for document, name, source_lang, target_lang in database.execute(_DOCUMENTS).fetchall():
        for _, group in itertools.groupby(read_rows(database, document), lambda row: row.part):
            if any(map(_is_approved, rows := list(group))):
                yield Run(name, (source_lang, target_lang), rows)


def _is_approved(row: Sentence) -> bool:
    return row.state == "approved"


@contextlib.contextmanager
def _opened(stream: Stream, detect: Detect) -> Iterator[sqlite3.Connection]:
    """Opens a store as it is at one moment, even while a server writes it or after one was killed.

    One of an earlier format is migrated in memory, so that reading changes no file.
    """
    in_place = stream.is_file and not in_bucket(stream.name) and not stream.name.endswith(".gz")
    try:
        with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
            if in_place:
                address = f"{as_path(stream.name).absolute().as_uri()}?mode=rw"
                with contextlib.closing(sqlite3.connect(address, uri=True)) as stored:
                    stored.backup(database)
            else:
                database.deserialize(b"".join(stream.unpacked()) or b"\0")
            if stored_version(database, stream.name) < FORMAT_VERSION:
                migrate(database, detect)
            yield database
    except sqlite3.Error as error:
        raise DemptError(f"Cannot read the store {stream.name}: {error}.") from error


def read(stream: Stream, side: Side, detect: Detect) -> Reader:
    """Reads whole documents, in which only the approved sentences have a translation."""
    if side.translating:
        raise DemptError(
            f"{stream.name} is the server's store, which is read as a corpus or a memory but is "
            "not translated."
        )
    with _opened(stream, detect) as database:
        runs = (
            sorted(_parts(database), key=_last_approval) if side.as_memory else [*_parts(database)]
        )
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

    def text(row: Sentence, index: int) -> str:
        shown = (row.translation or "") * _is_approved(row) if index else row.source
        if side.as_memory:
            return shown
        return " ".join(as_in_document(shown, row.annotation.stand_ins).splitlines())

    documents = [[text(row, index) for row in run.rows] for run in own for index in [column(run)]]

    def pieces() -> Iterator[Piece]:
        for number, (texts, run) in enumerate(zip(documents, own, strict=True), start=1):
            rows = zip(texts, run.rows, strict=True)
            units = [Unit([Segment(text, None, row.annotation)]) for text, row in rows]
            yield Piece(number, units, lambda _: "", ends=True)

    name = own[0].languages[column(own[0])] if own else side.role
    count = sum(_is_approved(row) for run in own for row in run.rows)
    description = f"the server's store, with {count} approved sentence(s)"
    return Reader(pieces, description, name, hashlib.sha256(repr(documents).encode()).hexdigest())


def _last_approval(run: Run) -> int:
    return max(row.revision for row in run.rows if _is_approved(row))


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
        for row in run.rows:
            lines.append(tag("tu", {"srclang": run.languages[0], "creationid": REVIEWER}))
            lines.append(f'  <prop type="x-document">{escape(run.name)} ({number})</prop>')
            if context := row.annotation.msgctxt:
                lines.append(f'  <prop type="{MSGCTXT}">{escape(context)}</prop>')
            for lang, text in zip(run.languages, (row.source, row.translation or ""), strict=True):
                segment = _segment(text, row.annotation.stand_ins)
                lines.append(f"  {tag('tuv', {'xml:lang': lang})}<seg>{segment}</seg></tuv>")
            lines.append("</tu>")
    return "\n".join([*lines, "</body>", "</tmx>", ""]).encode()


def _segment(text: str, stand_ins: Sequence[StandIn]) -> str:
    """Returns a sentence as the document has it, with each inline code in a `<ph>`."""

    def written(part: str | StandIn) -> str:
        if isinstance(part, str):
            return escape(part)
        if not part.is_markup:
            return escape(part.original)
        return f'<ph x="{stand_ins.index(part) + 1}">{escape(part.original)}</ph>'

    return "".join(map(written, split_at_stand_ins(text, stand_ins)))
