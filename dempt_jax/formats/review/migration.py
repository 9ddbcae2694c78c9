"""Brings a review store of an earlier format to the present one.

Format 1 has no annotations, and its rows are cut and shown as the readers of its time had them. So
each document is read again, and its translations move to the new rows.
"""

import collections
import difflib
import json
import logging
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from dempt_jax.config.schema import FileOptions, is_text_encoding
from dempt_jax.errors import DemptError
from dempt_jax.formats.common.encodings import declared_encoding
from dempt_jax.formats.common.pieces import Format, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.review.schema import (
    ADDED_IN_3,
    FORMAT_VERSION,
    Sentence,
    read_rows,
    rows_of,
    write_rows,
)
from dempt_jax.reporting import log
from dempt_jax.text.protected import find_items

#: Tells an upload's format. The registry has that function, and itself lists the store's reader.
Detect = Callable[[Stream, Side], Format]

_DOCUMENT = "SELECT name, source_lang, target_lang, reading, content FROM documents WHERE id = ?"
_ADD_NOTE = "UPDATE documents SET notes = json_insert(notes, '$[#]', ?) WHERE id = ?"
_PLACELESS = (
    "The last {} reviewed row(s) are not in the download: the file locks them, or is now cut into "
    "sentences otherwise. They stay in the store and its exports."
)
_REVIEWED = "edited", "approved"


def migrate(database: sqlite3.Connection, detect: Detect) -> None:
    """Migrates a store in one transaction."""
    log.addFilter(_is_no_warning)  # Each document's notes have its reader's warnings already.
    try:
        with database:
            database.execute("BEGIN")
            if database.execute("PRAGMA user_version").fetchone()[0] == 1:
                database.execute("ALTER TABLE sentences ADD annotation TEXT NOT NULL DEFAULT '{}'")
                for (document,) in database.execute("SELECT id FROM documents").fetchall():
                    _migrate_document(database, document, detect)
            for statement in ADDED_IN_3:
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    finally:
        log.removeFilter(_is_no_warning)


def _is_no_warning(record: logging.LogRecord) -> bool:
    return record.levelno != logging.WARNING


def _migrate_document(database: sqlite3.Connection, document: str, detect: Detect) -> None:
    name, source_lang, target_lang, reading, content = database.execute(
        _DOCUMENT, [document]
    ).fetchone()
    reading = json.loads(reading)
    reading["encoding"] = _encoding_of(name, content, reading)
    database.execute(
        "UPDATE documents SET reading = ? WHERE id = ?", [json.dumps(reading), document]
    )
    options = FileOptions(format=reading["format"], encoding=reading["encoding"])
    side = Side("source", source_lang, target_lang, options, translating=True)
    side = replace(side, retranslate=reading["retranslate"])
    stream = Stream(name, content, options.encoding, is_html=options.format == "html")
    try:
        if (format := detect(stream, side)).kind == "lines":
            return
        new = list(rows_of(list(format.read(stream, side).pieces())))
    except DemptError:  # Its rows stay as they are, and a download says why it cannot be read.
        return
    rows = list(_merged(read_rows(database, document), new))
    if len(rows) > len(new):
        database.execute(_ADD_NOTE, [_PLACELESS.format(len(rows) - len(new)), document])
    database.execute("DELETE FROM sentences WHERE document = ?", [document])
    write_rows(database, document, rows)


def _encoding_of(name: str, content: bytes, reading: dict[str, Any]) -> str | None:
    """Returns the encoding that a document was read in.

    In format 1, the encoding of a request applied only to a file that was neither valid UTF-8 nor
    valid in the encoding that it declared. ISO-2022-JP and its like came first.
    """
    given = reading["encoding"] if is_text_encoding(reading["encoding"] or "") else None
    is_seven_bit = given and content.isascii() and (b"\x1b" in content or b"~{" in content)
    declared = declared_encoding(
        content[: 1 << 18], is_html=name.lower().endswith((".html", ".htm"))
    )
    for encoding in filter(None, (given if is_seven_bit else None, "utf-8", declared)):
        try:
            content.decode(encoding)
        except UnicodeError:
            continue
        return encoding
    return given


def _merged(old: Sequence[Sentence], new: Sequence[Sentence]) -> Iterator[Sentence]:
    """Yields the new rows with the old ones' work, and then reviewed rows without a place."""
    revision = max((row.revision for row in old), default=1)
    earlier = {row.position: before for before, row in _pairs(old, new)}
    for row in new:
        before = earlier.get(row.position)
        yield _carried_over(before, row) if before else replace(row, revision=revision)
    placed = {before.position for before in earlier.values()}
    left = (row for row in old if row.state in _REVIEWED and row.position not in placed)
    last_part = max((row.part for row in new), default=0)
    for number, row in enumerate(left):
        yield replace(row, position=len(new) + number, part=last_part + 1 + number)


def _pairs(old: Sequence[Sentence], new: Sequence[Sentence]) -> Iterator[tuple[Sentence, Sentence]]:
    """Pairs the rows of each line of the file: by their text, or else by their order."""
    lines = collections.defaultdict[tuple[int, bool], tuple[list[Sentence], list[Sentence]]](
        lambda: ([], [])
    )
    for index, rows in enumerate((old, new)):
        for row in rows:
            lines[row.line, row.state == "phrase"][index].append(row)
    for before, after in lines.values():
        sources = [row.source for row in before], [row.source for row in after]
        if len(before) == len(after):
            yield from zip(before, after, strict=True)
            continue
        for _, a, b, c, d in difflib.SequenceMatcher(None, *sources, autojunk=False).get_opcodes():
            yield from zip(before[a:b], after[c:d], strict=True) if b - a == d - c else ()


def _carried_over(old: Sentence, new: Sentence) -> Sentence:
    """Returns the new row with the old one's translation, unless the file now decides otherwise."""
    if old.state not in _REVIEWED and "kept" in (old.state, new.state):
        return replace(new, revision=old.revision)
    is_stale = old.source != new.source and old.state not in _REVIEWED
    return replace(
        new,
        translation=old.translation and _respelt(old.translation, old.source, new),
        state=old.state,
        pending=old.pending or is_stale,
        details=old.details,
        revision=old.revision,
    )


def _respelt(translation: str, old_source: str, new: Sentence) -> str:
    """Gives a translation the whole addresses, and the stand-ins, of its row's new source."""
    if old_source == new.source:
        return translation
    addresses = [item.text for item in find_items(new.source) if item.kind == "address"]
    written, done = [], 0
    for item in find_items(translation):
        whole = next((a for a in addresses if a.startswith(item.text)), None)
        if item.kind == "address" and whole:
            addresses.remove(whole)
            written += [translation[done : item.start], whole]
            done = item.end
    translation = "".join([*written, translation[done:]])
    for stand_in in new.annotation.stand_ins:
        translation = translation.replace(stand_in.original, stand_in.shown, 1)
    return translation
