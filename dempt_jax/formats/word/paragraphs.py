"""A paragraph of a Word file: its runs become text and spans, and its translation runs again."""

import collections
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dempt_jax.formats.common.elements import Element, escape
from dempt_jax.formats.common.pieces import Piece, Side
from dempt_jax.formats.common.xml_source import source_of
from dempt_jax.markup.nodes import Node, Nodes, Span, XmlCode, frozen, leaves, raw, stop, visible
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
#: Properties that differ between runs that look alike.
_INVISIBLE = re.compile(r"<w:(?:lang|noProof)\b[^>]*/>|</?w:rPr/?>")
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
class _Formatting(XmlCode):
    """Opens a span whose text has the `<w:rPr>` in `raw`, or `closes` it."""

    closes: bool = field(default=False, kw_only=True)


class _Text(NamedTuple):
    """A run's text, and its `<w:rPr>`."""

    text: str
    properties: str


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


def paragraph_piece(paragraph: Element, line: int, side: Side) -> Piece:
    """Returns the piece of a `<w:p>`, with those of the text boxes in it."""
    parser = _Parser(paragraph)
    unit = prose_unit(parser.nodes(paragraph), line, side.lang)
    boxes = {id(box): paragraph_piece(box, line, side) for box in paragraph.all("w:p")}

    def write(translations: Sequence[Translation]) -> str:
        own, inner = translations[0], iter(translations[1:])
        written = {key: box.write([next(inner) for _ in box.units]) for key, box in boxes.items()}
        if not own.is_new:
            return source_of(paragraph, written)
        runs = "".join(_as_runs(own.nodes, parser.usual, written))
        properties = "".join(map(source_of, filter(_is_properties, paragraph.children)))
        return with_language(paragraph.opening + properties + runs + paragraph.closing, side)

    return Piece(line, [unit, *(inner for box in boxes.values() for inner in box.units)], write)


class _Parser:
    """Parses a paragraph. Its commonest formatting is `usual`, and any other is a span."""

    def __init__(self, paragraph: Element) -> None:
        lengths, spellings = collections.Counter[str](), dict[str, str]()
        direct = [run for run in paragraph.each("r") if run.child("t")]
        for run in direct or paragraph.all("w:r"):
            properties = _properties(run)
            spellings.setdefault(_looks(properties), properties)
            lengths[_looks(properties)] += sum(len(text.text()) for text in run.each("t"))
        self.usual = spellings[max(lengths, key=lengths.__getitem__)] if lengths else ""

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

    def _merged(self, items: Iterator[Node | _Text | _Field]) -> Iterator[Node | _Field]:
        """Joins the runs that look alike, which Word cuts at every edit."""
        for look, group in itertools.groupby(items, _look_of):
            own = list(group)
            texts = [item for item in own if isinstance(item, _Text)]
            text = "".join(item.text for item in texts)
            if look is None:
                yield from (item for item in own if not isinstance(item, _Text))
            elif "<w:vanish/>" in look or (not text.strip() and "<w:u " in look and len(text) > 2):
                # It is hidden, or is a form's blank.
                whole = XmlCode(_text_run(text, texts[0].properties))
                yield whole if text.strip() else stop(whole)
            elif look == _looks(self.usual) or not text.strip():
                yield text
            else:  # The spaces at its ends stay outside, where the sentence needs them.
                before, words, after = text.partition(text.strip())
                closing = _Formatting("", closes=True)
                yield from (before, Span(_Formatting(texts[0].properties), [words], closing), after)

    def _contents(self, parent: Element) -> Iterator[Node | _Text | _Field]:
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
                yield _span(XmlCode(opening), self.nodes(child), XmlCode(child.closing))
            elif not _is_properties(child):
                yield _Child.of(child)

    def _run(self, run: Element) -> Iterator[Node | _Text | _Field]:
        properties = _properties(run)
        for child in run.children:
            if isinstance(child, str) or child.local in ("rpr", *_DROPPED):
                continue
            if child.local in ("t", "nobreakhyphen"):
                yield _Text(child.text() if child.local == "t" else "\u2011", properties)
            elif child.local == "fldchar":
                yield _Field(
                    child.attributes.get("w:fldchartype", ""), _Child.of(child, properties)
                )
            else:
                markup = _Child.of(child, properties)
                yield stop(markup) if child.local in _ENDS_A_SENTENCE else markup


def _span(opening: Node, children: Nodes, closing: Node) -> Node:
    """Returns a span, or an atom for a field that a mail merge will fill."""
    span = Span(opening, children, closing)
    return frozen([span], visible([span])) if "MERGEFIELD" in raw([opening]) else span


def _is_properties(node: Element | str) -> bool:
    return isinstance(node, Element) and node.local.endswith("pr")


def _properties(run: Element) -> str:
    return source_of(properties) if (properties := run.child("rpr")) else ""


def _looks(properties: str) -> str:
    return _INVISIBLE.sub("", properties)


def _look_of(item: object) -> str | None:
    return _looks(item.properties) if isinstance(item, _Text) else None


def _as_runs(nodes: Nodes, usual: str, boxes: Mapping[int, str]) -> Iterator[str]:
    """Writes a paragraph's nodes as XML. `boxes` has its text boxes' paragraphs, by their `id`."""
    properties = usual
    for is_code, group in itertools.groupby(leaves(nodes), lambda leaf: isinstance(leaf, XmlCode)):
        if not is_code:
            yield _text_run(raw(list(group)), properties)
            continue
        for code in group:
            if isinstance(code, _Formatting):
                properties = usual if code.closes else code.raw
            elif isinstance(code, _Child):
                yield _in_run(source_of(code.element, boxes), code.properties)
            else:
                yield raw([code])


def _text_run(text: str, properties: str) -> str:
    return _in_run(f'<w:t xml:space="preserve">{escape(text)}</w:t>', properties) if text else ""


def _in_run(xml: str, properties: str | None) -> str:
    return xml if properties is None else f"<w:r>{properties}{xml}</w:r>"
