"""Reads the parts of a Word file (.docx) that have text. The others are copied as they are."""

from collections.abc import Iterator

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.archive import is_archive, member_stream, open_archive
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.xml_source import walk
from dempt_jax.formats.ooxml.word_paragraphs import paragraph_piece, with_language, without_binding
from dempt_jax.formats.ooxml.word_parts import describe_untranslated, find_parts, rewritten_parts
from dempt_jax.reporting import log

_KIND = "a Word file"


def recognise(head: FileHead) -> bool:
    if not is_archive(head.stream):
        return False
    with open_archive(head.stream, "a zip archive") as archive:
        return bool(find_parts(head.stream, archive))


def read(stream: Stream, side: Side) -> Reader:
    """Reads the body, the notes, the headers and the footers as one document."""
    with open_archive(stream, _KIND) as archive:
        if not (parts := find_parts(stream, archive)):
            raise DemptError(f"{stream.name} has no main document, so it is not {_KIND}.")
        if side.translating and (left := describe_untranslated(stream, archive, parts)):
            log.warning(f"{stream.name}: this text stays in the source language: {left}.")

    def pieces() -> Iterator[Piece]:
        with open_archive(stream, _KIND) as archive:
            number = 0  # A paragraph's number serves as its line.
            for part in rewritten_parts(parts):
                for node in walk(member_stream(stream, archive, part.name), "w:p"):
                    if isinstance(node, str):
                        piece = Piece.fixed(number, node)
                    elif node.name == "w:p":
                        piece = paragraph_piece(node, number := number + 1, side)
                    elif node.local == "document" and node.name != "w:document":
                        raise DemptError(f"{stream.name} has unusual XML. Save it again in Word.")
                    else:
                        piece = Piece.fixed(
                            number, without_binding(with_language(node.opening, side))
                        )
                    yield piece._replace(member=part.name)

    return Reader(pieces, "Word")
