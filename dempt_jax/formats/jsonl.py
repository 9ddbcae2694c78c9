"""Reads JSON Lines, or a JSON array of objects. Each object gains a `hypothesis` key.

All else is written back as the file spelt it.
"""

import functools
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from dempt_jax.errors import DemptError, first_line
from dempt_jax.formats import example_rows
from dempt_jax.formats.common import columns
from dempt_jax.formats.common.messages import read_cell
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.markup.nodes import raw as as_text
from dempt_jax.markup.units import Translation
from dempt_jax.text.documents import clean

#: The most characters in an array, which is read whole.
LONGEST_ARRAY = 100_000_000

_ARRAY = re.compile(r'\ufeff?\s*\[\s*(?=\{\s*")')
_SEPARATOR = re.compile(r"\s*[,:]?\s*")
_SAMPLE = 20
_DECODER = json.JSONDecoder()


class _Object(NamedTuple):
    """An object of the file, as parsed and as written, and the text around it."""

    line: int
    record: dict[str, Any]
    raw: str
    before: str = ""
    after: str = "\n"


def recognise(head: FileHead) -> bool:
    try:
        is_line = head.lines[0].startswith("{") and bool(json.loads(head.lines[0]))
    except (ValueError, RecursionError):
        is_line = False
    return is_line or bool(_ARRAY.match(head.text))


def is_tree(head: FileHead) -> bool:
    """Whether a `.json` file is one object of an app's strings, and not the record of a corpus."""
    if head.side.column or not head.text.lstrip().startswith("{"):
        return False
    try:
        record = json.loads(head.lines[0])
    except (ValueError, RecursionError):
        return not head.lines[0].endswith("}") or len(head.lines) == 1
    named = (key for key in _fields(record) if columns.is_known(key, head.side))
    return len(head.lines) == 1 and not any(named)


def read(stream: Stream, side: Side) -> Reader:
    """Reads each object as a sentence, or as a document if its text is a list.

    An object with a `context` and a `source` is an example, which is a document of its own.
    """
    is_array = _ARRAY.match(next(stream.blocks(), ""))
    kind, objects = ("A JSON array", _array) if is_array else ("JSON Lines", _lines)
    first: dict[Any, Any] = {}  # Each key of the first objects, with its first value.
    sample = list(itertools.islice(objects(stream), _SAMPLE))
    for found in sample:
        first |= {key: value for key, value in _fields(found.record).items() if key not in first}
    if not first:
        return Reader(lambda: iter(()), kind)
    document = columns.document_column(list(first), side, stream.name)
    document_key = None if document is None else list(first)[document]
    has_examples = example_rows.are_examples(first)
    not_text = example_rows.OTHER_KEYS if has_examples else ()
    texts = (key for key, value in first.items() if isinstance(value, str | list | None))
    names = [key for key in texts if key not in not_text] or [""]
    key = names[columns.text_column(names, side, stream.name)]
    if has_examples and side.role == "hypothesis" and key == "reference" and not side.column:
        raise DemptError(
            f"{stream.name} has references but no {columns.HYPOTHESIS!r}, which decode adds. If "
            f"another key has the translations, name it, as in '{stream.name}#KEY'."
        )
    check_languages = columns.language_check(names, side)

    @functools.cache
    def output_key() -> str:
        taken = any(found.record.get(columns.HYPOTHESIS) for found in objects(stream))
        return columns.OWN_HYPOTHESIS if taken else columns.HYPOTHESIS

    def render(found: _Object, is_document: bool, translations: Sequence[Translation]) -> str:
        texts = [as_text(translation.nodes) for translation in translations]
        value = texts if is_document else texts[0]
        return found.before + _with_member(found, output_key(), value) + found.after

    def pieces() -> Iterator[Piece]:
        current, started = None, False
        for found in objects(stream):
            if not found.record:
                yield Piece.fixed(found.line, found.before + found.raw + found.after)
                continue
            fields, place = _fields(found.record), f"{stream.name}, line {found.line}"
            value = "" if fields.get(key, 0) is None else fields.get(key)
            is_document = isinstance(value, list)
            sentences: Any = value if is_document else [value]
            if not all(isinstance(s, str) and "\0" not in s for s in sentences):
                fault = "must be a sentence or a list of them" if key in fields else "is missing"
                raise DemptError(f"{place}: {key!r} {fault}.")
            check_languages([fields.get(name) for name in names], place)
            write = functools.partial(render, found, is_document)
            units = [read_cell(sentence, found.line, side) for sentence in sentences]
            piece = Piece(found.line, units, write, ends=is_document)
            if has_examples:
                yield _as_example(piece, fields, key, place, PurePath(stream.name).name)
                continue
            if is_document or fields.get(document_key, current) != current:
                yield Piece.fixed(found.line, ends=started)
            current, started = fields.get(document_key, current), not is_document
            yield piece

    if has_examples:
        description = f"{kind}, key {key}, each row with its own context"
        return Reader(pieces, description, key, depends="examples", has_examples=True)
    documents = f", documents by the key {document_key}" if document_key else ""
    return Reader(pieces, f"{kind}, key {key}{documents}", key)


def _as_example(piece: Piece, row: dict[Any, Any], key: str, place: str, file: str) -> Piece:
    """Adds the row's context and answer key. Its kind defaults to the start of the file's name."""
    if piece.ends:
        raise DemptError(f"{place}: {key!r} must be one sentence, as the row has a context.")
    return piece._replace(
        ends=True,
        context=example_rows.read_context(row, place),
        answer_key=example_rows.read_answer_key(row, place, file.partition(".")[0]),
        row_source=clean(str(row.get("source") or "")),
    )


def _lines(stream: Stream) -> Iterator[_Object]:
    """Yields the object of each line that is not blank."""
    for number, line in enumerate(stream.lines(), start=1):
        if not (raw := line.lstrip("\ufeff").strip()):
            continue
        try:
            record = _checked(json.loads(raw), raw)
        except (ValueError, RecursionError) as error:
            raise DemptError(
                f"{stream.name}, line {number}: this is not JSON Lines, which has one object on "
                f"each line, or an array of objects ({first_line(error)}). For a file of keys and "
                "strings, give --format json."
            ) from None
        if record:
            yield _Object(number, record, raw)


def _array(stream: Stream) -> Iterator[_Object]:
    """Yields the objects of an array."""
    text = stream.whole("a JSON array", LONGEST_ARRAY)
    start = text.index("{")
    before, line = text[:start], 1 + text.count("\n", 0, start)
    while True:
        try:
            record, end = _DECODER.raw_decode(text, start)
            raw, following = text[start:end], _skip_separator(text, end)
            record, last = _checked(record, raw), "," not in text[end:following]
            if last and text[end:].strip() != "]":
                raise ValueError("a comma or the last bracket must follow it")
        except (ValueError, RecursionError) as error:
            raise DemptError(
                f"{stream.name}, line {line}: this is not an object of a JSON array "
                f"({first_line(error)}). Mend it, or check --format."
            ) from None
        yield _Object(line, record, raw, before, text[end:] if last else text[end:following])
        if last:
            return
        before, line, start = "", line + text.count("\n", start, following), following


def _checked(record: object, raw: str) -> dict[str, Any]:
    if "\\ud" in raw.lower():
        json.dumps(record, ensure_ascii=False).encode()  # Raises for a lone surrogate.
    if not isinstance(record, dict):
        raise ValueError("it is no object")
    return record


def _fields(record: dict[str, Any]) -> dict[Any, Any]:
    """Flattens the `translation` object, in which Hugging Face data sets hold both languages."""
    inner = record.get("translation")
    if not isinstance(inner, dict):
        return record
    return {key: value for key, value in record.items() if value is not inner} | inner


def _with_member(found: _Object, key: str, value: object) -> str:
    """Returns the object's own text, with the key set to the value."""
    raw, written = found.raw, json.dumps(value, ensure_ascii=False)
    if key not in found.record:
        end = len(raw[:-1].rstrip())
        return f'{raw[:end]}, "{key}": {written}{raw[end:]}'
    end, span = 1, (0, 0)
    while raw[start := _skip_separator(raw, end)] != "}":
        name, end = _DECODER.raw_decode(raw, start)
        _, end = _DECODER.raw_decode(raw, start := _skip_separator(raw, end))
        span = (start, end) if name == key else span
    return raw[: span[0]] + written + raw[span[1] :]


def _skip_separator(text: str, start: int) -> int:
    match = _SEPARATOR.match(text, start)
    assert match  # It may be empty.
    return match.end()
