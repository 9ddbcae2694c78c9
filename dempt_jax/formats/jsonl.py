"""JSON Lines."""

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
    """An object is a sentence, or a document if its text is a list. It gains one more key."""
    first = next((_fields(record) for _, record in _records(stream) if record), None)
    if first is None:
        return Reader(lambda: iter(()), "JSON Lines")
    document = columns.document_column(list(first), side, stream.name)
    by = None if document is None else list(first)[document]
    names = [key for key, value in first.items() if isinstance(value, str | list | None)] or [""]
    key = names[columns.text_column(names, side, stream.name)]

    def pieces() -> Iterator[Piece]:
        current, started = None, False
        for number, record in _records(stream):
            if not record:
                continue
            fields = _fields(record)
            value = "" if fields.get(key, 0) is None else fields.get(key)
            whole = isinstance(value, list)
            sentences: Any = value if whole else [value]
            if not all(isinstance(s, str) and "\0" not in s for s in sentences):
                raise DemptError(
                    f"{stream.name}, line {number}: {key!r} must be a sentence or a list of them."
                )
            if whole or fields.get(by, current) != current:
                yield Piece.fixed(number, ends=started)
            current, started = fields.get(by, current), not whole
            render = functools.partial(_written, record, whole)
            yield Piece(number, [*map(clean, sentences)], render, ends=whole)

    documents = f", documents by the key {by}" if by else ""
    return Reader(pieces, f"JSON Lines, key {key}{documents}", key)


def _records(stream: Stream) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(stream.lines(), start=1):
        try:
            record = json.loads(line.lstrip("\ufeff").strip() or "{}")
            if "\\ud" in line.lower():
                json.dumps(record, ensure_ascii=False).encode()  # Half a surrogate pair is no text.
            if not isinstance(record, dict):
                raise ValueError("it is no object")
        except (ValueError, RecursionError) as error:
            raise DemptError(
                f"{stream.name}, line {number}: this is not JSON Lines, which has one object on "
                f"each line ({first_line(error)}). Mend the line, or check --format."
            ) from None
        yield number, record


def _fields(record: dict[str, Any]) -> dict[Any, Any]:
    """Hugging Face's data sets have both languages in an object, `translation`."""
    inner = record.get("translation")
    if not isinstance(inner, dict):
        return record
    return {key: value for key, value in record.items() if value is not inner} | inner


def _written(record: dict[str, Any], whole: bool, translations: Sequence[str]) -> str:
    value = list(translations) if whole else translations[0]
    return json.dumps(record | {columns.HYPOTHESIS: value}, ensure_ascii=False) + "\n"
