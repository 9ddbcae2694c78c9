"""A paragraph of a Word file: its runs become text and spans, and its translation runs again."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dempt_jax.formats.common.elements import Element, escape
from dempt_jax.formats.common.pieces import Piece, Side
from dempt_jax.formats.common.xml_source import source_of
from dempt_jax.formats.ooxml.runs import Run, as_runs, look_of, run_nodes, usual_properties
from dempt_jax.formats.ooxml.word_direction import Direction
from dempt_jax.markup.nodes import (
    Node,
    Nodes,
    Span,
    XmlCode,
    frozen,
    has_words,
    leaves,
    raw,
    stop,
    visible,
)
from dempt_jax.markup.units import Translation, prose_unit
from dempt_jax.text.languages import bare_language

#: The elements around runs: links, tracked insertions, fields and content controls.
_AROUND_RUNS = [
    "hyperlink",
    "ins",
    "moveto",
    "smarttag",
    "customxml",
    "fldsimple",
    "sdt",
    "sdtcontent",
    "bdo",
    "dir",
]
#: Word's notes to itself, which would be wrong in a translation.
_DROPPED = "prooferr", "lastrenderedpagebreak", "softhyphen"
_ENDS_A_SENTENCE = "tab", "br", "cr", "ptab"
#: The fields whose result is text that somebody wrote: links, and the entries of a contents list.
_HAS_OWN_TEXT = re.compile(r"\b(?:HYPERLINK|TOC|FORMTEXT|MACROBUTTON)\b|<w:hyperlink")
_BINDING = re.compile(r"<w\d*:dataBinding\b[^>]*/>")
_LANGUAGE = re.compile(r'(<w:lang\b[^>]*\bw:val=")([\w-]+)')


@dataclass(frozen=True)
class _Child(XmlCode):
    """An element that is not text, such as a picture. It may hold text boxes."""

    element: Element = field(kw_only=True)
    #: The `<w:rPr>` of the run that it must be written in, if it needs a run.
    properties: str | None = field(kw_only=True)

    @classmethod
    def of(cls, element: Element, properties: str | None = None) -> "_Child":
        return cls(_in_run(source_of(element), properties), element=element, properties=properties)


@dataclass(frozen=True)
class _Reference(XmlCode):
    """A field that repeats a heading or a caption. Its result is translated alone."""

    span: Span = field(kw_only=True)


class _Field(NamedTuple):
    """The run with a field's `begin`, `separate` or `end`."""

    step: str
    code: XmlCode


def with_language(xml: str, side: Side) -> str:
    """Changes the language for proofing from the source's to the target's."""

    def changed(found: re.Match[str]) -> str:
        is_source = bare_language(found[2]) == bare_language(side.source_lang or "")
        return found[1] + escape(side.target_lang) if is_source and side.target_lang else found[0]

    return _LANGUAGE.sub(changed, xml)


def without_binding(xml: str) -> str:
    """Frees content controls from the data with which Word would fill them again."""
    return _BINDING.sub("", xml)


def paragraph_piece(paragraph: Element, line: int, side: Side) -> Piece:
    """Returns the piece of a `<w:p>`, with those of the text boxes in it."""
    parser = _Parser(paragraph)
    unit = prose_unit(nodes := parser.nodes(paragraph), line, side.lang)
    references = [leaf for leaf in leaves(nodes) if isinstance(leaf, _Reference)]
    results = [prose_unit(own.span.children, line, side.lang) for own in references]
    inner = (child for child in paragraph.children if not _is_properties(child))
    unit = unit._replace(content=[XmlCode("".join(map(source_of, inner)))])
    boxes = {id(box): paragraph_piece(box, line, side) for box in paragraph.all("w:p")}

    def write(translations: Sequence[Translation]) -> str:
        own, rest = translations[0], iter(translations[1:])
        written = {key: box.write([next(rest) for _ in box.units]) for key, box in boxes.items()}
        new_results = dict(zip((reference.raw for reference in references), rest, strict=True))
        if not any(translation.is_new for translation in (own, *new_results.values())):
            return source_of(paragraph, written)
        direction = Direction.between(side.source_lang, side.target_lang)

        def text_run(run: Run) -> str:
            return _text_run(run._replace(properties=direction.of_run(run.properties)))

        def code(leaf: XmlCode) -> str:
            if not isinstance(leaf, _Reference):
                return _written(written, leaf)
            whole = leaf.span.opening, *new_results[leaf.raw].nodes, leaf.span.closing
            return "".join(as_runs(whole, parser.usual, text_run, code))

        runs = "".join(as_runs(own.nodes, parser.usual, text_run, code))
        properties = direction.of_paragraph(paragraph.child("ppr"))
        return with_language(paragraph.opening + properties + runs + paragraph.closing, side)

    in_boxes = (own for box in boxes.values() for own in box.units)
    return Piece(line, [unit, *in_boxes, *results], write)


class _Parser:
    """Parses a paragraph. Its commonest formatting is `usual`, and any other is a span."""

    def __init__(self, paragraph: Element) -> None:
        runs = [run for run in paragraph.each("r") if run.child("t")] or paragraph.all("w:r")
        texts = ((run, "".join(text.text() for text in run.each("t"))) for run in runs)
        self.usual = usual_properties(Run(text, _properties(run)) for run, text in texts)

    def nodes(self, parent: Element) -> list[Node]:
        """Returns the nodes of an element's content. A field that ends in it is a span."""
        nodes: list[Node] = []
        fields: list[list[int]] = []  # Where each open field's code and its result start.
        for item in self._merged(self._contents(parent)):
            if not isinstance(item, _Field):
                nodes.append(item)
            elif item.step == "end" and fields:
                start, *result = fields.pop()
                first = result[0] if result else len(nodes)
                nodes[start:] = [_span(frozen(nodes[start:first]), nodes[first:], item.code)]
            else:
                fields += [[len(nodes)]] * (item.step == "begin")
                nodes.append(item.code)
                if item.step == "separate" and fields:
                    fields[-1].append(len(nodes))
        return nodes

    def _merged(self, items: Iterator[Node | Run | _Field]) -> Iterator[Node | _Field]:
        """Joins the runs that look alike, which Word cuts at every edit."""
        for look, group in itertools.groupby(items, look_of):
            own = list(group)
            texts = [item for item in own if isinstance(item, Run)]
            text = "".join(item.text for item in texts)
            if look is None:
                yield from (item for item in own if not isinstance(item, Run))
            elif "<w:vanish/>" in look or (not text.strip() and "<w:u " in look and len(text) > 2):
                # It is hidden, or is a form's blank.
                whole = XmlCode(_text_run(Run(text, texts[0].properties)))
                yield whole if text.strip() else stop(whole)
            else:
                yield from run_nodes(Run(text, texts[0].properties), self.usual)

    def _contents(self, parent: Element) -> Iterator[Node | Run | _Field]:
        for child in parent.children:
            if isinstance(child, str) or child.local in _DROPPED:
                continue
            if child.name == "w:r":
                yield from self._run(child)
            elif child.local in _AROUND_RUNS and child.children:
                # An element's properties must stay first in it.
                opening = child.opening + "".join(
                    map(source_of, filter(_is_properties, child.children))
                )
                opening = without_binding(opening)
                yield _span(XmlCode(opening), self.nodes(child), XmlCode(child.closing))
            elif not _is_properties(child):
                yield _Child.of(child)

    def _run(self, run: Element) -> Iterator[Node | Run | _Field]:
        properties = _properties(run)
        for child in run.children:
            if isinstance(child, str) or child.local in ("rpr", *_DROPPED):
                continue
            if base := child.child("rubybase"):  # The reading above it suits no other language.
                yield from self._contents(base)
            elif child.local in ("t", "nobreakhyphen"):
                yield Run(child.text() if child.local == "t" else "\u2011", properties)
            elif child.local == "fldchar":
                yield _Field(
                    child.attributes.get("w:fldchartype", ""), _Child.of(child, properties)
                )
            else:
                markup = _Child.of(child, properties)
                yield stop(markup) if child.local in _ENDS_A_SENTENCE else markup


def _span(opening: Node, children: Nodes, closing: Node) -> Node:
    """Returns a span, or an atom for a field whose result Word will write anew."""
    span, code = Span(opening, children, closing), raw([opening])
    if ("fldChar" not in code and "fldSimple" not in code) or _HAS_OWN_TEXT.search(code):
        return span
    if re.search(r"\bREF\b", code) and has_words(children) and "<w:p" not in raw(children):
        return _Reference(raw([span]), visible([span]), span=span)
    return frozen([span], visible([span]))


def _is_properties(node: Element | str) -> bool:
    return isinstance(node, Element) and node.local.endswith("pr")


def _properties(run: Element) -> str:
    return source_of(properties) if (properties := run.child("rpr")) else ""


def _written(boxes: Mapping[int, str], code: XmlCode) -> str:
    """Writes what is not text. `boxes` has the text boxes' paragraphs, by their `id`."""
    if isinstance(code, _Child):
        return _in_run(source_of(code.element, boxes), code.properties)
    return code.raw


def _text_run(run: Run) -> str:
    return _in_run(f'<w:t xml:space="preserve">{escape(run.text)}</w:t>', run.properties)


def _in_run(xml: str, properties: str | None) -> str:
    return xml if properties is None else f"<w:r>{properties}{xml}</w:r>"
