"""Reads a file, a pipe or a gzip archive as bytes, text or lines, a block at a time."""

import codecs
import contextlib
import functools
import gzip
import hashlib
import io
import os
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from typing import IO, Any

from dempt_jax.config.schema import FileOptions
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, explain_errors, in_bucket
from dempt_jax.formats.common.encodings import declared_encoding, marked_encoding
from dempt_jax.markup.units import LONGEST_UNIT

#: The most characters in a line, and in a paragraph or an element, which may span lines.
LONGEST_LINE = LONGEST_UNIT
#: The most characters in a file that is read whole.
LONGEST_FILE = 20_000_000
STANDARD_INPUT = "-"

_BLOCK = 1 << 18
_GZIP = b"\x1f\x8b"
HTML_SUFFIXES = "html", "htm", "xhtml"
#: The copies of pipes, by name. A pipe can be read only once, but may be named for both sides.
_copies: weakref.WeakValueDictionary[str, IO[bytes]] = weakref.WeakValueDictionary()


class Stream:
    """A file that can be read any number of times, as bytes or as text.

    `content` stands in for a file of that name. `encoding` is the one that the user gave, and
    `is_html` says that the file is a page whatever its name.
    """

    def __init__(
        self,
        name: str,
        content: bytes | None = None,
        encoding: str | None = None,
        is_html: bool = False,
    ) -> None:
        self.name = "standard input" if name == STANDARD_INPUT else name
        self._content, self._copy, self._given_encoding = content, None, encoding
        self._is_html = is_html or suffix(name) in HTML_SUFFIXES
        if content is None and not in_bucket(name) and not _is_file(name):
            self._copy = _copies[name] = _copies.get(name) or _copy_of(name)

    @property
    def is_file(self) -> bool:
        """Whether it reads a stored file, rather than a pipe or bytes in memory."""
        return self._content is None and self._copy is None

    @functools.cached_property
    def encoding(self) -> str:
        """That of the byte order mark, else the given one, else the declared one, else UTF-8."""
        head = self.head()
        stated = marked_encoding(head) or self._given_encoding
        return stated or declared_encoding(head, self._is_html) or "utf-8"

    @property
    def mark(self) -> str:
        """The byte order mark, if the file has one."""
        return "\ufeff" * next(self.blocks(), "").startswith("\ufeff")

    def digest(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def head(self) -> bytes:
        """Returns the first block of bytes, decompressed."""
        return next(self.unpacked(), b"")

    def blocks(self) -> Iterator[str]:
        """Yields the text in blocks, with its byte order mark and line ends unchanged."""
        encoding, line = self.encoding, 1
        try:
            for text in codecs.iterdecode(self.unpacked(), encoding):
                line += text.partition("\0")[0].count("\n")
                if "\0" in text:
                    raise DemptError(
                        f"{self.name}, line {line}: a NUL byte, so the file is binary, or UTF-16 "
                        "without a byte order mark. For that, give --encoding utf-16-le."
                    )
                yield text
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise self._not_in(encoding, line) from None
        except UnicodeError:  # Before Python 3.13, a missing byte order mark raises only this.
            raise self._not_in(encoding, line) from None

    def whole(self, kind: str, longest: int = LONGEST_FILE) -> str:
        """Returns the text without a byte order mark. `kind` names its format, for an error."""
        blocks, length = [], 0
        for block in self.blocks():
            blocks.append(block)
            if (length := length + len(block)) > longest:
                raise DemptError(
                    f"{self.name} has over {longest:,} characters, which is the limit for {kind}. "
                    "Split it into several files."
                )
        return "".join(blocks).removeprefix("\ufeff")

    def lines(self) -> Iterator[str]:
        """Yields the lines with their ends.

        Lines end in a line feed, or in a carriage return if the first block has no line feed.
        `splitlines` would also cut at a form feed, U+0085 and U+2028.
        """
        number, rest, end = 1, "", None
        for block in self.blocks():
            text = rest + block
            # A carriage return that ends a block may be half of a pair.
            end = end or ("\n" if "\n" in text else "\r" if "\r" in text[:-1] else None)
            *lines, rest = text.split(end or "\n")
            if max(map(len, (*lines[:1], rest))) > LONGEST_LINE:
                raise too_long(self.name, number, "line")
            number += len(lines)
            yield from (line + (end or "") for line in lines)
        if rest:
            yield rest

    def _not_in(self, encoding: str, line: int) -> DemptError:
        """Returns the error for bytes that the encoding does not allow."""
        if (name := codecs.lookup(encoding).name) in ("utf-16", "utf-32"):
            return DemptError(
                f"{self.name} has no byte order mark, which {name.upper()} needs. Name the order "
                f"too, as in --encoding {name}-le."
            )
        alone = f", or for this file alone '{self.name}#encoding=cp1252'" * self.is_file
        return DemptError(
            f"{self.name}, line {line}: the text is not {encoding.upper()}. Name its encoding, as "
            f"in --encoding cp1252 for the input{alone}."
        )

    def is_blank(self) -> bool:
        """Whether the file has nothing but white space and perhaps a byte order mark."""
        blocks = (block.removeprefix(codecs.BOM_UTF8) for block in self.unpacked())
        return not any(block.strip() for block in blocks)

    def unpacked(self) -> Iterator[bytes]:
        """Yields the bytes in blocks, decompressing them if they are gzip."""
        with self.open() as file:
            packed = file.read(2) == _GZIP
            file.seek(0)
            source = gzip.GzipFile(fileobj=file) if packed else file
            try:
                while block := source.read(_BLOCK):
                    yield block
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise DemptError(
                    f"{self.name} is a gzip file that is damaged or cut short. Get it again."
                ) from error

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        """Opens the file's bytes as they are stored."""
        if self._content is not None:
            yield io.BytesIO(self._content)
            return
        path = as_path(self._copy.name if self._copy else self.name)
        with explain_errors("read", path, "Check the path."), path.open("rb") as file:
            yield file


def too_long(name: str, line: int, what: str) -> DemptError:
    """Returns the error for a line, or `what` else, that is over `LONGEST_LINE`."""
    return DemptError(
        f"{name}, line {line}: the {what} has over {LONGEST_LINE:,} characters, which is the "
        "limit. Break it up, or check --format."
    )


def _is_file(name: str) -> bool:
    return name != STANDARD_INPUT and os.path.isfile(as_path(name))


def _copy_of(name: str) -> IO[bytes]:
    """Copies a pipe to a temporary file, so that it can be read more than once."""
    path = as_path(name)
    with explain_errors("read", path, "Check the path."), contextlib.ExitStack() as stack:
        pipe = sys.stdin.buffer if name == STANDARD_INPUT else stack.enter_context(path.open("rb"))
        copy = tempfile.NamedTemporaryFile(prefix="dempt-")  # noqa: SIM115  Its stream owns it.
        head = pipe.read(5 * LONGEST_LINE)
        copy.write(head)
        # Input with no line end so far will be refused, so skip the rest, which may be endless.
        if b"\n" in head or b"\r" in head or head.startswith(_GZIP) or b"</" in head:
            shutil.copyfileobj(pipe, copy)
        copy.flush()
    return copy


def split_encoding(name: str) -> tuple[str, str | None]:
    """Splits `FILE#encoding=NAME` into its parts, unless a file has that whole name."""
    file, separator, encoding = name.rpartition("#encoding=")
    if not (separator and file) or as_path(name).exists():
        return name, None
    return file, FileOptions(encoding=encoding).encoding  # This refuses an unknown one.


def named_stream(name: str) -> Stream:
    """Opens a file beside the input, such as a glossary, whose name may end in `#encoding=`."""
    file, encoding = split_encoding(name)
    return Stream(file, encoding=encoding)


def suffix(name: str) -> str:
    """Returns a file's extension in lower case, ignoring `.gz`; empty if it has none."""
    stem, _, last = name.lower().removesuffix(".gz").rpartition("/")[2].rpartition(".")
    return last if stem else ""
