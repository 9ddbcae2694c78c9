"""Reads the slides of a PowerPoint file (.pptx), each before its speaker's notes."""

import collections
import itertools
import posixpath
import re
import zipfile
from collections.abc import Iterator, Sequence

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.archive import is_archive, member_stream, open_archive
from dempt_jax.formats.common.elements import Element, escape, parse
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.xml_source import source_of, walk, with_attributes
from dempt_jax.formats.ooxml.parts import UNREAD_KINDS, Part, main_part, related
from dempt_jax.formats.ooxml.runs import Run, as_runs, look_of, run_nodes, usual_properties
from dempt_jax.markup.nodes import Node, XmlCode, stop
from dempt_jax.markup.units import Translation, prose_unit
from dempt_jax.reporting import log
from dempt_jax.text.languages import is_right_to_left

_KIND = "a PowerPoint file"
_LANGUAGE = re.compile(r'(?<=\slang=")[\w-]+')
#: A paragraph's children that stand before and after its text.
_FIRST, _LAST = "ppr", "endpararpr"


def recognise(head: FileHead) -> bool:
    if not is_archive(head.stream):
        return False
    with open_archive(head.stream, "a zip archive") as archive:
        return _presentation(head.stream, archive) is not None


def read(stream: Stream, side: Side) -> Reader:
    """Reads the presentation as one document. A message's line is its slide's number."""
    with open_archive(stream, _KIND) as archive:
        slides = list(_slides(stream, archive))
    labels = (UNREAD_KINDS.get(part.kind) for parts in slides for part in parts)
    if side.translating and (counts := collections.Counter(filter(None, labels))):
        left = ", ".join(f"{count} {label}" for label, count in counts.items())
        log.warning(f"{stream.name}: this text stays in the source language: {left}.")

    def pieces() -> Iterator[Piece]:
        with open_archive(stream, _KIND) as archive:
            for number, parts in enumerate(slides, 1):
                for name in (part.name for part in parts if part.kind in ("slide", "notesSlide")):
                    for node in walk(member_stream(stream, archive, name), "a:p"):
                        yield _piece(node, number, side)._replace(member=name)

    return Reader(pieces, "PowerPoint")


def _presentation(stream: Stream, archive: zipfile.ZipFile) -> str | None:
    main = main_part(stream, archive)
    return main if main and posixpath.basename(main).startswith("presentation") else None


def _slides(stream: Stream, archive: zipfile.ZipFile) -> Iterator[list[Part]]:
    """Yields each slide in the order of showing, followed by the parts that only it refers to."""
    if not (main := _presentation(stream, archive)):
        raise DemptError(f"{stream.name} has no presentation, so it is not {_KIND}.")
    by_id, seen = {part.id: part for part in related(stream, archive, main)}, set[str]()
    for listed in parse(member_stream(stream, archive, main), "p:sldid"):
        if slide := by_id.get(listed.attributes.get("r:id", "")):
            others = (p for p in related(stream, archive, slide.name) if p.kind != "slide")
            parts = [part for part in (slide, *others) if part.name not in seen]
            seen |= {part.name for part in parts}
            yield parts


def _piece(node: Element | str, line: int, side: Side) -> Piece:
    if isinstance(node, str) or node.name != "a:p":
        return Piece.fixed(line, node if isinstance(node, str) else node.opening)
    children = [child for child in node.children if isinstance(child, Element)]
    inner = [child for child in children if child.local not in (_FIRST, _LAST)]
    items = [*map(_item, inner)]
    usual = usual_properties(item for item in items if isinstance(item, Run))
    unit = prose_unit(list(_nodes(items, usual)), line, side.lang)

    def text_run(run: Run) -> str:
        properties = _LANGUAGE.sub(lambda _: escape(side.target_lang or ""), run.properties)
        return f"<a:r>{properties}<a:t>{escape(run.text)}</a:t></a:r>"

    def write(translations: Sequence[Translation]) -> str:
        if not translations[0].is_new:
            return source_of(node)
        runs = "".join(as_runs(translations[0].nodes, usual, text_run, lambda code: code.raw))
        last = "".join(map(source_of, node.each(_LAST)))
        return node.opening + _properties(node.child(_FIRST), side) + runs + last + node.closing

    content = [XmlCode("".join(map(source_of, inner)))]
    return Piece(line, [unit._replace(content=content)], write)


def _item(child: Element) -> Run | Node:
    """Reads a run. A field, such as the slide's number, is filled in by PowerPoint."""
    if child.name == "a:r":
        properties = "".join(map(source_of, child.each("rpr")))
        return Run("".join(text.text() for text in child.each("t")), properties)
    code = XmlCode(source_of(child), child.sentence() if child.local == "fld" else "")
    return stop(code) if child.local == "br" else code


def _nodes(items: Sequence[Run | Node], usual: str) -> Iterator[Node]:
    for _, group in itertools.groupby(items, look_of):
        own = list(group)
        if runs := [item for item in own if isinstance(item, Run)]:
            yield from run_nodes(Run("".join(run.text for run in runs), runs[0].properties), usual)
        yield from (item for item in own if not isinstance(item, Run))


def _properties(properties: Element | None, side: Side) -> str:
    """Returns a paragraph's `<a:pPr>`, with the target's direction of writing."""
    before, after = (
        is_right_to_left(code or "en") for code in (side.source_lang, side.target_lang)
    )
    written, opening = (
        (source_of(properties), properties.opening) if properties else ("", "<a:pPr/>")
    )
    if before == after:
        return written
    return with_attributes(opening, {"rtl": str(int(after))}) + written[len(opening) :]
