"""Follows the relationships between the parts of an Office file."""

import posixpath
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from dempt_jax.formats.common.archive import member_stream
from dempt_jax.formats.common.elements import parse
from dempt_jax.formats.common.stream import Stream

#: Kinds of part whose text is not translated, as a warning calls them.
UNREAD_KINDS = {"chart": "chart(s)", "chartEx": "chart(s)", "diagramData": "diagram(s)"}


class Part(NamedTuple):
    """A member of the archive, and its kind, such as `header`."""

    name: str
    kind: str
    #: The id by which another part refers to it.
    id: str = ""


def main_part(stream: Stream, archive: zipfile.ZipFile) -> str | None:
    roots = (part for part in related(stream, archive, "") if part.kind == "officeDocument")
    return next((part.name for part in roots), None)


def related(stream: Stream, archive: zipfile.ZipFile, name: str) -> Iterator[Part]:
    """Yields the members that a part refers to. The name "" stands for the whole package."""
    folder, file = posixpath.split(name)
    members, relationships = {*archive.namelist()}, posixpath.join(folder, "_rels", f"{file}.rels")
    if relationships not in members:
        return
    for link in parse(member_stream(stream, archive, relationships), "relationship"):
        target = posixpath.join(folder, unquote(link.attributes.get("target", "")))
        if (target := posixpath.normpath(target).lstrip("/")) in members:
            kind = link.attributes.get("type", "").rpartition("/")[2]
            yield Part(target, kind, link.attributes.get("id", ""))
