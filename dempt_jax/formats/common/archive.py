"""Opens the zip archives that Office files and e-books are, within limits, and rewrites them."""

import contextlib
import io
import itertools
import shutil
import zipfile
import zlib
from collections.abc import Iterator

from dempt_jax.errors import DemptError, first_line
from dempt_jax.formats.common.pieces import Translated
from dempt_jax.formats.common.stream import Stream

#: The most bytes that an archive may unpack to, that its XML may, and the most files in it.
LARGEST, LARGEST_XML, MOST_FILES = 1 << 30, 200 << 20, 10_000


def is_archive(stream: Stream) -> bool:
    if not stream.head().startswith(b"PK\x03\x04"):
        return False
    with stream.open() as file:
        return zipfile.is_zipfile(file)


def holds(stream: Stream, member: str) -> bool:
    """Whether the file is an archive with this member."""
    if not is_archive(stream):
        return False
    with open_archive(stream, "a zip archive") as archive:
        return member in archive.namelist()


@contextlib.contextmanager
def open_archive(stream: Stream, kind: str) -> Iterator[zipfile.ZipFile]:
    """Opens an archive whose stated sizes are within the limits. `kind` is what it should be.

    `zipfile` never unpacks a member beyond its stated size.
    """
    try:
        with stream.open() as file, zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            xml = sum(m.file_size for m in members if m.filename.endswith((".xml", ".rels")))
            total = sum(member.file_size for member in members)
            if total > LARGEST or xml > LARGEST_XML or len(members) > MOST_FILES:
                raise DemptError(
                    f"{stream.name} unpacks to over {LARGEST >> 20:,} MiB, {LARGEST_XML >> 20} MiB "
                    f"of XML, or {MOST_FILES:,} files, which are the limits. Split it."
                )
            if any(
                member.flag_bits & 1 or member.compress_type not in (0, 8) for member in members
            ):
                raise zipfile.BadZipFile("it is encrypted, or packed in an unusual way")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise DemptError(
            f"{stream.name} is not {kind}, or is damaged or has a password ({first_line(error)})."
        ) from None


def member_stream(stream: Stream, archive: zipfile.ZipFile, name: str) -> Stream:
    """Returns one member, under a name that messages can show."""
    with archive.open(name) as file:
        return Stream(f"{stream.name} ({name})", file.read(LARGEST_XML))


def write_archive(stream: Stream, pieces: Translated) -> Iterator[bytes]:
    """Yields the archive, with each member that has pieces rewritten from them."""
    rewritten = {
        member: "".join(piece.write(translations) for piece, translations in own)
        for member, own in itertools.groupby(pieces, lambda translated: translated[0].member)
    }
    with (
        open_archive(stream, "a zip archive") as archive,
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as copy,
    ):
        for member in archive.infolist():
            new = zipfile.ZipInfo(member.filename, member.date_time)
            new.compress_type = member.compress_type
            with archive.open(member) as old, copy.open(new, "w") as file:
                text = rewritten.get(member.filename)
                shutil.copyfileobj(old if text is None else io.BytesIO(text.encode()), file)
    yield buffer.getvalue()
