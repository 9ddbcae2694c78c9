"""Finds the bold words, links and other spans of a stored document's rows, for the editor."""

import collections
import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dempt_jax.errors import DemptError
from dempt_jax.formats.review.schema import Sentence
from dempt_jax.markup.nodes import Nodes, Span, raw, sentence_of
from dempt_jax.markup.pins import Ranges, movable, places
from dempt_jax.markup.sentences import sentences_in
from dempt_jax.server.directions import upload_side
from dempt_jax.server.store import Store

#: What a span's two ends have in Markdown, HTML, XLIFF, Word or PowerPoint, by its kind.
_KINDS = {
    "link": re.compile(r"^\[|href=|hyperlink|hlinkClick|ctype=.link", re.I),
    "bold": re.compile(r'^(?:\*\*|__)|(?:<|&lt;)(?:w:)?(?:b|strong)\b|\sb="1"|type=.bold'),
    "italic": re.compile(r'^[*_]|(?:<|&lt;)(?:w:)?(?:i|em)\b|\si="1"|type=.italic'),
}


def ranges_of(row: Sentence) -> Ranges:
    """Returns where a reviewer has put a row's spans."""
    return [own and (own[0], own[1]) for own in row.details.get("spans", ())]


class Spans:
    """Reads each document's file again, as the rows hold only plain text."""

    def __init__(self, store: Store) -> None:
        self._store, self._nodes = store, functools.lru_cache(8)(self._read)

    def described(self, document: str, rows: Sequence[Sentence]) -> Iterator[list[dict[str, Any]]]:
        """Yields each row's spans, with their kind and their characters on both sides."""
        by_position = self._nodes(document)
        has_any = any(row.position in by_position for row in rows)
        glosses = self._store.glosses(document) if has_any else {}
        for row in rows:
            nodes = by_position.get(row.position, ())
            found = zip(_in_source(nodes, row.source), _places(nodes, row, glosses), strict=True)
            yield [own | {"target": target} for own, target in found]

    def has_moved(self, document: str, row: Sentence, wanted: Ranges) -> bool:
        nodes = self._nodes(document).get(row.position, ())
        return [*wanted] != _places(nodes, row, self._store.glosses(document))

    def holding(self, document: str, phrases: set[str]) -> list[int]:
        """Lists the rows with a span that has one of these texts, and is placed by its gloss."""
        rows = self._nodes(document).items() if phrases else ()
        return [p for p, nodes in rows if phrases & {sentence_of([s]) for s in movable(nodes)}]

    def _read(self, document: str) -> dict[int, Nodes]:
        rows, found = self._store.changed(document), {}
        if not any(row.state in ("phrase", "draft") for row in rows):
            return {}
        by_source = collections.defaultdict[str, collections.deque[Sentence]](collections.deque)
        for row in (row for row in rows if row.state != "phrase"):
            by_source[row.source].append(row)
        try:
            file = self._store.upload(document).open(upload_side(*self._store.languages(document)))
            units = [unit for piece in file.pieces() for unit in piece.units]
        except DemptError:  # A download says why it cannot be read.
            return {}
        for unit in units:
            sentences = sentences_in(unit.parts)
            for segment in unit.segments:
                sentence, waiting = next(sentences, None), by_source[segment.text]
                matched = waiting.popleft() if waiting else None
                if (
                    matched
                    and sentence
                    and matched.state != "kept"
                    and any(movable(sentence.nodes))
                ):
                    found[matched.position] = sentence.nodes
        return found


def _places(nodes: Nodes, row: Sentence, glosses: Mapping[str, str]) -> Ranges:
    if not nodes or not row.translation:
        return [None for _ in movable(nodes)]
    return places(nodes, row.translation, glosses, ranges_of(row))


def _in_source(nodes: Nodes, source: str, start: int = 0) -> Iterator[dict[str, Any]]:
    """Yields each movable span's kind, and its range in the row's source."""
    for node in nodes:
        text = sentence_of([node])
        found = source.find(text, start)
        if isinstance(node, Span) and any(movable([node])):
            ends = raw([node.opening, " ", node.closing])
            kind = next((name for name, mark in _KINDS.items() if mark.search(ends)), "markup")
            yield {"kind": kind, "source": (found, found + len(text)) if found >= 0 else None}
            yield from _in_source(node.children, source, max(found, start))
        start = found + len(text) if found >= 0 else start
