"""Reads JSON Lines. Each object is written back with a `hypothesis` key."""

import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from dempt_jax.errors import DemptError, first_line
from dempt_jax.formats.common import columns
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.text.documents import clean


def recognise(head: FileHead) -> bool:
    try:
        return head.lines[0].startswith("{") and bool(json.loads(head.lines[0]))
    except (ValueError, RecursionError):
        return False


def read(stream: Stream, side: Side) -> Reader:
    """Reads each object as a sentence, or as a document if its text is a list."""
    first = next((_fields(record) for _, record in _records(stream) if record), None)
    if first is None:
        return Reader(lambda: iter(()), "JSON Lines")
    document = columns.document_column(list(first), side, stream.name)
    document_key = None if document is None else list(first)[document]
    names = [key for key, value in first.items() if isinstance(value, str | list | None)] or [""]
    key = names[columns.text_column(names, side, stream.name)]

    def pieces() -> Iterator[Piece]:
        current, started = None, False
        for number, record in _records(stream):
            if not record:
                continue
            fields = _fields(record)
            value = "" if fields.get(key, 0) is None else fields.get(key)
            is_document = isinstance(value, list)
            sentences: Any = value if is_document else [value]
            if not all(isinstance(s, str) and "\0" not in s for s in sentences):
                raise DemptError(
                    f"{stream.name}, line {number}: {key!r} must be a sentence or a list of them."
                )
            if is_document or fields.get(document_key, current) != current:
                yield Piece.fixed(number, ends=started)
            current, started = fields.get(document_key, current), not is_document
            render = functools.partial(_render, record, is_document)
            yield Piece(number, [*map(clean, sentences)], render, ends=is_document)

    documents = f", documents by the key {document_key}" if document_key else ""
    return Reader(pieces, f"JSON Lines, key {key}{documents}", key)


def _records(stream: Stream) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each line's number and object. A blank line gives an empty object."""
    for number, line in enumerate(stream.lines(), start=1):
        try:
            record = json.loads(line.lstrip("\ufeff").strip() or "{}")
            if "\\ud" in line.lower():
                json.dumps(record, ensure_ascii=False).encode()  # Raises for a lone surrogate.
            if not isinstance(record, dict):
                raise ValueError("it is no object")
        except (ValueError, RecursionError) as error:
            raise DemptError(
                f"{stream.name}, line {number}: this is not JSON Lines, which has one object on "
                f"each line ({first_line(error)}). Mend the line, or check --format."
            ) from None
        yield number, record


def _fields(record: dict[str, Any]) -> dict[Any, Any]:
    """Flattens the `translation` object, in which Hugging Face data sets hold both languages."""
    inner = record.get("translation")
    if not isinstance(inner, dict):
        return record
    return {key: value for key, value in record.items() if value is not inner} | inner


def _render(record: dict[str, Any], is_document: bool, translations: Sequence[str]) -> str:
    value = list(translations) if is_document else translations[0]
    return json.dumps(record | {columns.HYPOTHESIS: value}, ensure_ascii=False) + "\n"
