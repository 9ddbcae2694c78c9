"""Reads prose: paragraphs, perhaps wrapped, with headings and lists as people type them."""

import re
from collections.abc import Iterator, Sequence

from dempt_jax.formats.common.pieces import Piece, Reader, Side
from dempt_jax.formats.common.stream import LONGEST_LINE, Stream, too_long
from dempt_jax.markup.nodes import Gap, raw
from dempt_jax.markup.parsing import parse_lines, prefix
from dempt_jax.markup.sentences import sentence_ends
from dempt_jax.markup.units import prose_unit

_MARKER = re.compile(r"\ufeff*\s*(?:(?:[-*+•–—>]|\d{1,3}[.)]|\(?[a-z]\))\s+)?")
_MIN_WIDTH = 30


def read(stream: Stream, side: Side) -> Reader:
    def pieces() -> Iterator[Piece]:
        for number, lines in _paragraphs(stream):
            opening, nodes, closing = parse_lines(lines, _MARKER, lambda text: [text])
            nodes = [Gap(opening, "stop"), *nodes, Gap(closing, "stop")]
            unit = prose_unit(nodes, number, side.lang)
            yield Piece(number, [unit], lambda translations: raw(translations[0].nodes))

    return Reader(pieces, "running prose")


def is_prose(text: str, lang: str | None) -> bool:
    """Whether a string has more than one sentence or line."""
    return "\n" in text.strip() or bool(sentence_ends(text.strip(), lang))


def _paragraphs(stream: Stream) -> Iterator[tuple[int, list[str]]]:
    """Yields each paragraph's first line number and its lines.

    Blank lines cannot be relied on, as a file with a paragraph on each line may have none.
    """
    lines: list[str] = []
    first = length = 0
    for number, line in enumerate(stream.lines(), start=1):
        if lines and not _wraps(lines, line):
            yield first, lines
            lines = []
        first, length = (first, length + len(line)) if lines else (number, len(line))
        if length > LONGEST_LINE:
            raise too_long(stream.name, first, "paragraph")
        lines.append(line)
    if lines:
        yield first, lines


def _wraps(lines: Sequence[str], following: str) -> bool:
    """Whether `following` continues the paragraph in `lines`, whose last line was merely full."""
    last, text = lines[-1].strip(), following.strip()
    has_text = any(map(str.isalpha, last)) and any(map(str.isalnum, text))
    if not has_text or prefix(_MARKER, following).strip():
        return False
    if last.endswith(tuple(".!?。！？")) and not text[0].islower():
        return len(last.split()[-1]) <= 4 and last.split()[-1][0].isupper()  # As after "Dr."
    width = max(map(len, map(str.strip, (*lines[-3:], following))))
    return text[0].islower() or len(last) + len(text.split()[0]) >= max(0.8 * width, _MIN_WIDTH)
