"""Reads IWSLT's training text, `train.tags.*`."""

import re
from collections.abc import Iterator

from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.plain import clean_lines, line_piece
from dempt_jax.text.documents import BOUNDARY

_METADATA = re.compile(
    r"<(/?doc|url|keywords|speaker|talkid|title|description|reviewer|translator)\b"
)


def recognise(head: FileHead) -> bool:
    return head.root == "url" or (head.root == "doc" and "<url>" in head.text)


def read(stream: Stream, side: Side) -> Reader:
    """Reads one sentence a line. Lines of metadata separate the talks."""

    def pieces() -> Iterator[Piece]:
        started = False
        for number, line in enumerate(clean_lines(stream), start=1):
            if _METADATA.match(line):
                yield Piece.fixed(number, f"{BOUNDARY}\n" * started, ends=started)
                started = False
            elif line or started:
                yield line_piece(number, line)
                started = True

    return Reader(pieces, "IWSLT's training text")
