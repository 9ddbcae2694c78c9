"""The parts of a Word file that have text. All other parts are copied as they are."""

import io
import re
import shutil
import zipfile
from collections.abc import Iterator

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.archive import holds, member_stream, open_archive
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side, Translated
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.xml_source import walk
from dempt_jax.formats.word.paragraphs import paragraph_piece, with_language

#: The parts that are rewritten, in the order of reading. The styles hold the language for proofing.
_PARTS = "document", "footnotes", "endnotes", "header", "footer", "styles"
_PART = re.compile(rf"word/({'|'.join(_PARTS)})(\d*)\.xml")
_KIND = "a Word file"


def recognise(head: FileHead) -> bool:
    return holds(head.stream, "word/document.xml")


def read(stream: Stream, side: Side) -> Reader:
    """Reads the body, the notes, the headers and the footers as one document."""

    def pieces() -> Iterator[Piece]:
        with open_archive(stream, _KIND) as archive:
            parts = sorted(filter(None, map(_PART.fullmatch, archive.namelist())), key=_order)
            if not parts or parts[0][1] != "document":
                raise DemptError(f"{stream.name} has no word/document.xml, so it is not {_KIND}.")
            number = 0  # A paragraph's number serves as its line.
            for part in parts:
                yield Piece.fixed(number, f"\0{part[0]}\0")
                for node in walk(member_stream(stream, archive, part[0]), "w:p"):
                    if isinstance(node, str):
                        yield Piece.fixed(number, node)
                    elif node.name == "w:p":
                        yield paragraph_piece(node, number := number + 1, side)
                    elif node.local == "document" and node.name != "w:document":
                        raise DemptError(f"{stream.name} has unusual XML. Save it again in Word.")
                    else:
                        yield Piece.fixed(number, with_language(node.opening, side))

    return Reader(pieces, "Word")


def write(stream: Stream, pieces: Translated) -> Iterator[bytes]:
    """Yields the rewritten archive. Each part's text follows its name, which is between NULs."""
    _, *texts = "".join(piece.render(own) for piece, own in pieces).split("\0")
    rewritten = dict(zip(texts[::2], texts[1::2], strict=True))
    with (
        open_archive(stream, _KIND) as archive,
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy,
    ):
        for member in archive.infolist():
            new = zipfile.ZipInfo(member.filename, member.date_time)
            new.compress_type = member.compress_type
            with archive.open(member) as old, copy.open(new, "w") as file:
                text = rewritten.get(member.filename)
                shutil.copyfileobj(old if text is None else io.BytesIO(text.encode()), file)
    yield buffer.getvalue()


def _order(part: re.Match[str]) -> tuple[int, int]:
    return _PARTS.index(part[1]), int(part[2] or 0)
