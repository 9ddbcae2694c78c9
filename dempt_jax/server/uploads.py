"""Opens the texts and files that clients send, within the server's limits."""

import contextlib
import logging
import re
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from logging.handlers import BufferingHandler

from dempt_jax.config.schema import FileOptions
from dempt_jax.formats.common.pieces import Piece, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.input_file import InputFile
from dempt_jax.formats.registry import detect_upload
from dempt_jax.reporting import log
from dempt_jax.server.errors import Refusal
from dempt_jax.server.settings import MOST_SENTENCES

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Reading:
    """How an upload is read. What is `None` is detected."""

    format: str | None = None
    encoding: str | None = None
    retranslate: bool = False
    column: str | None = None


@dataclass(frozen=True)
class Upload:
    """A client's file. Its name is only a label and a hint at its format, and never a path."""

    name: str
    content: bytes
    reading: Reading = Reading()

    @classmethod
    def received(cls, name: str, content: bytes, reading: Reading, limit: int) -> "Upload":
        """Drops the folders from the name, and unpacks gzip. `limit` is in bytes."""
        name = re.sub(r"[\x00-\x1f\x7f]|#(?=encoding=)", "_", re.split(r"[/\\]", name)[-1])
        name = re.sub(r"(?i)\.gz$", "", name[-_LONGEST_NAME:]) or "document"
        unpacked = bytearray()
        for block in Stream(name, content).unpacked():
            unpacked += block
            if len(unpacked) > limit:
                raise Refusal(413, f"{name} has over {limit >> 10:,} KiB, which is the limit.")
        return cls(name, bytes(unpacked), reading)

    def open(self, side: Side) -> InputFile:
        """Opens the file as `decode` would, except that a `.txt` without `<d>` lines is prose."""
        options = FileOptions(format=self.reading.format, encoding=self.reading.encoding)
        side = replace(side, options=options, retranslate=self.reading.retranslate)
        side = replace(side, column=self.reading.column)
        return InputFile(self.name, side, self.content, detect_upload).resolve_blank_lines()


def limited(pieces: Iterable[Piece]) -> list[Piece]:
    """Reads all the pieces, unless they are too many."""
    found, sentences = list[Piece](), 0
    for piece in pieces:
        found.append(piece)
        sentences += len(piece.sentences) + len(piece.phrases)
        if sentences > MOST_SENTENCES or len(found) > 5 * MOST_SENTENCES:
            raise Refusal(413, f"The text has over {MOST_SENTENCES:,} sentences, the limit.")
    return found


@contextlib.contextmanager
def heard_warnings() -> Iterator[list[str]]:
    """Yields a list that ends up with this thread's warnings, such as of text left untranslated."""
    handler, thread, messages = BufferingHandler(1 << 60), threading.get_ident(), list[str]()
    handler.addFilter(lambda record: record.thread == thread and record.levelno >= logging.WARNING)
    log.addHandler(handler)
    try:
        yield messages
    finally:
        log.removeHandler(handler)
        messages += dict.fromkeys(record.getMessage() for record in handler.buffer)
