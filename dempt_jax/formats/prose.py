"""Running prose: paragraphs, perhaps wrapped, with headings and lists as people type them."""

import re
from collections.abc import Iterator, Sequence

from dempt_jax.formats.common.inline import Atom, Gap, Node, parse_lines, prefix, sentence_ends
from dempt_jax.formats.common.pieces import Piece, Reader, Side
from dempt_jax.formats.common.projection import Style, piece_of
from dempt_jax.formats.common.stream import LONGEST_LINE, Stream, too_long

#: On the web, or for mail.
ADDRESS = (
    r"(?:https?://|www\.)[^\s<>]{0,2000}[^\s<>.,;:!?)\]*_~'\"»”]"
    r"|(?<![A-Za-z0-9])[A-Za-z0-9][A-Za-z0-9._+-]{0,63}@[A-Za-z0-9.-]{1,99}\.[A-Za-z]{2,24}"
)

_MARKER = re.compile(r"\ufeff*\s*(?:(?:[-*+•–—>]|\d{1,3}[.)]|\(?[a-z]\))\s+)?")
_SHORT = 30
_SEEN = 40  # A longer address would only cost tokens.


def read(stream: Stream, side: Side) -> Reader:
    def pieces() -> Iterator[Piece]:
        for number, lines in _runs(stream):
            opening, nodes, closing = parse_lines(lines, _MARKER, _nodes)
            nodes = [Gap(opening, "stop"), *nodes, Gap(closing, "stop")]
            yield piece_of(nodes, number, side.lang, Style())

    return Reader(pieces, "running prose")


def is_prose(text: str, lang: str | None) -> bool:
    """Whether a string is more than one sentence."""
    return "\n" in text.strip() or bool(sentence_ends(text.strip(), lang))


def address(raw: str) -> Atom:
    return Atom(raw, raw if len(raw) <= _SEEN else raw[:_SEEN].rpartition("/")[0])


def _runs(stream: Stream) -> Iterator[tuple[int, list[str]]]:
    """Lines that belong together. A file with a paragraph on each line has no blank ones."""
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
    """Whether the text only goes on to the next line, as that was full."""
    last, text = lines[-1].strip(), following.strip()
    has_text = any(map(str.isalpha, last)) and any(map(str.isalnum, text))
    if not has_text or prefix(_MARKER, following).strip():
        return False
    if last.endswith(tuple(".!?。！？")) and not text[0].islower():
        return len(last.split()[-1]) <= 4 and last.split()[-1][0].isupper()  # As after "Dr."
    width = max(map(len, map(str.strip, (*lines[-3:], following))))
    return text[0].islower() or len(last) + len(text.split()[0]) >= max(0.8 * width, _SHORT)


def _nodes(text: str) -> list[Node]:
    parts = re.split(f"({ADDRESS})", text)
    return [address(part) if i % 2 else part for i, part in enumerate(parts)]
