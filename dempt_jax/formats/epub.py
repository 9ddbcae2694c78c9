"""Reads an EPUB book: its chapters as HTML, its title and its table of contents."""

import functools
import posixpath
import zipfile
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from dempt_jax.errors import DemptError
from dempt_jax.formats import html
from dempt_jax.formats.common.archive import holds, member_stream, open_archive
from dempt_jax.formats.common.elements import Element, escape
from dempt_jax.formats.common.messages import as_xml
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.xml_source import source_of, walk, with_content
from dempt_jax.markup.units import Translation, prose_unit
from dempt_jax.text.languages import read_alike

_KIND, _CONTAINER = "an EPUB", "META-INF/container.xml"
_LABELS = "navlabel", "doctitle"
_PAGES, _NCX = ("application/xhtml+xml", "text/html"), "application/x-dtbncx+xml"


def recognise(head: FileHead) -> bool:
    return holds(head.stream, _CONTAINER)


def read(stream: Stream, side: Side) -> Reader:
    """Reads each chapter as a document."""
    with open_archive(stream, _KIND) as archive:
        members = _members(stream, archive)

    def pieces() -> Iterator[Piece]:
        with open_archive(stream, _KIND) as archive:
            for name, kind in members.items():
                member, has_text = member_stream(stream, archive, name), False
                is_page = kind in _PAGES
                for piece in html.read(member, side).pieces() if is_page else _labels(member, side):
                    has_text = has_text or bool(piece.sentences)
                    yield piece._replace(member=name)
                yield Piece.fixed(1, ends=has_text)._replace(member=name)

    return Reader(pieces, "EPUB")


def _members(stream: Stream, archive: zipfile.ZipFile) -> dict[str, str]:
    """Lists the members that have text, with their media types, in the order of reading."""
    names = {*archive.namelist()}

    def attributes(member: str, element: str) -> list[dict[str, str]]:
        parts = walk(member_stream(stream, archive, member), element) if member in names else ()
        return [p.attributes for p in parts if isinstance(p, Element) and p.local == element]

    roots = (root.get("full-path") for root in attributes(_CONTAINER, "rootfile"))
    if not (package := next((name for name in roots if name in names), None)):
        raise DemptError(f"{stream.name} has no package document, so it is not {_KIND}.")
    items = {item.get("id"): item for item in attributes(package, "item")}
    spine = [items.get(reference.get("idref"), {}) for reference in attributes(package, "itemref")]
    members = {package: "package"}
    for item in (*spine, *items.values()):
        name = posixpath.join(posixpath.dirname(package), unquote(item.get("href", "")))
        if item.get("media-type") in (*_PAGES, _NCX) and posixpath.normpath(name) in names:
            members[posixpath.normpath(name)] = item["media-type"]
    locked = attributes("META-INF/encryption.xml", "cipherreference")
    if any(unquote(reference.get("uri", "")) in members for reference in locked):
        raise DemptError(f"{stream.name} is protected by DRM, so its text cannot be read.")
    return members


def _labels(member: Stream, side: Side) -> Iterator[Piece]:
    """Yields the package document or the older table of contents. Few elements there are text."""
    for part in walk(member, "dc:title", "dc:language", *_LABELS):
        if isinstance(part, str):
            yield Piece.fixed(1, part)
        elif part.name == "dc:language":
            lang = side.target_lang if side.translating else None
            is_source = lang and read_alike(part.sentence(), side.lang or "")
            changes = is_source and lang != side.lang
            written = with_content(part, escape(lang or ""), {}) if changes else source_of(part)
            yield Piece.fixed(part.line, written)
        elif part.name == "dc:title" or part.local in _LABELS:
            text = part.child("text") or part
            unit = prose_unit([text.sentence()], part.line, side.lang)
            yield Piece(part.line, [unit], functools.partial(_write, part, text))
        else:
            yield Piece.fixed(part.line, part.opening)


def _write(label: Element, text: Element, translations: Sequence[Translation]) -> str:
    new = with_content(text, as_xml(translations[0].nodes), {})
    return source_of(label, {id(text): new} if translations[0].is_new else {})
