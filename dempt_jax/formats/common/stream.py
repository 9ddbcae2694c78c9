"""Reads a file, a pipe or a gzip archive as bytes, text or lines, a block at a time."""

import codecs
import contextlib
import functools
import gzip
import hashlib
import io
import itertools
import os
import re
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

#: The most characters in a line, and in a paragraph or a segment, which may span lines.
LONGEST_LINE = 1_000_000
#: The most characters in a file that is read whole.
LONGEST_FILE = 20_000_000
STANDARD_INPUT = "-"

_BLOCK = 1 << 18
_GZIP = b"\x1f\x8b"
#: How XML, HTML and gettext declare an encoding.
_DECLARED = re.compile(
    rb"""(?is)(?:\s*<\?xml[^>]*encoding=["']|\s*<.{0,2048}?<meta[^>]*charset=["']?"""
    rb"""|.{0,8192}?\nmsgstr ".{0,2048}?Content-Type: text/plain; charset=)([\w.-]+)"""
)
#: The encodings that a byte order mark states. That of UTF-32 starts with that of UTF-16.
_MARKED = "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8"
_SEVEN_BIT = "iso2022", "hz", "utf-7"
#: The copies of pipes, by name. A pipe can be read only once, but may be named for both sides.
_copies: weakref.WeakValueDictionary[str, IO[bytes]] = weakref.WeakValueDictionary()


class Stream:
    """A file that can be read any number of times, as bytes or as text.

    `content` stands in for a file of that name. `encoding` is the value of `--encoding`, and
    `stated` is an encoding that was given for this file alone.
    """

    def __init__(
        self,
        name: str,
        content: bytes | None = None,
        encoding: str | None = None,
        stated: str | None = None,
    ) -> None:
        self.name = "standard input" if name == STANDARD_INPUT else name
        self._content, self._copy = content, None
        self._given_encoding, self._stated_encoding = encoding, stated
        if content is None and not in_bucket(name) and not _is_file(name):
            self._copy = _copies[name] = _copies.get(name) or _copy_of(name)

    @property
    def is_file(self) -> bool:
        """Whether it reads a stored file, rather than a pipe or bytes in memory."""
        return self._content is None and self._copy is None

    @functools.cached_property
    def encoding(self) -> str:
        """The stated encoding, else UTF-8.

        `--encoding` serves all the files of a command, and XML declarations outlive conversions,
        so neither applies to a file that is valid UTF-8. The exception is an encoding such as
        ISO-2022-JP, all of whose files are.
        """
        if self._stated_encoding:
            return self._stated_encoding
        head, given = self.head(), self._given_encoding
        marked = (name for name in _MARKED if head.startswith("\ufeff".encode(name)))
        *earlier, last = filter(None, ("utf-8", _declared(head), given))
        if given and codecs.lookup(given).name.startswith(_SEVEN_BIT):
            earlier.insert(0, given)
        return next(itertools.chain(marked, filter(self._decodes_as, earlier)), last)

    def digest(self) -> str:
        with self.open() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def head(self) -> bytes:
        """Returns the first block of bytes, decompressed."""
        return next(self.unpacked(), b"")

    def blocks(self, encoding: str | None = None) -> Iterator[str]:
        """Yields the text in blocks, with its byte order mark and line ends unchanged."""
        encoding, line = encoding or self.encoding, 1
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
            raise DemptError(
                f"{self.name}, line {line}: the text is not {encoding.upper()}. If it is in an "
                "older encoding, name that, as in --encoding cp1252."
            ) from None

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

    def _decodes_as(self, encoding: str) -> bool:
        with contextlib.suppress(DemptError):
            return all(self.blocks(encoding))
        return False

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


def _declared(head: bytes) -> str | None:
    """Returns the encoding that a file declares, if it is ASCII-compatible and not UTF-8."""
    match = _DECLARED.match(head)
    try:
        name = codecs.lookup(match[1].decode()).name if match else "utf-8"
        return name if name != "utf-8" and "a".encode(name) == b"a" else None
    except LookupError:
        return None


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


def suffix(name: str) -> str:
    """Returns a file's extension in lower case, ignoring `.gz`; empty if it has none."""
    stem, _, last = name.lower().removesuffix(".gz").rpartition("/")[2].rpartition(".")
    return last if stem else ""
