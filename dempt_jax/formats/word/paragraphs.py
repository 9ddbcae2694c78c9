"""A paragraph of a Word file: its runs become text and spans, and its translation runs again."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dempt_jax.formats.common.elements import Element, escape
from dempt_jax.formats.common.inline import Atom, Gap, Node, Span, raw, visible
from dempt_jax.formats.common.pieces import Piece, Side
from dempt_jax.formats.common.projection import Style, piece_of
from dempt_jax.formats.common.units import code, hole, with_holes
from dempt_jax.formats.common.xml_source import source_of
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
#: In a paragraph's written form, these codes set the properties of its text, and take them back.
_SET, _UNSET = "(", ")"


class _Text(NamedTuple):
    """A run's text, and its `<w:rPr>`."""

    text: str
    properties: str


class _Field(NamedTuple):
    """The run with a field's `begin`, `separate` or `end`."""

    step: str
    atom: Atom


def with_language(xml: str, side: Side) -> str:
    """Changes the language for proofing from the source's to the target's."""

    def changed(found: re.Match[str]) -> str:
        is_source = bare_language(found[2]) == bare_language(side.source_lang or "")
        return found[1] + escape(side.target_lang) if is_source and side.target_lang else found[0]

    return _LANGUAGE.sub(changed, xml)


def paragraph_piece(paragraph: Element, line: int, side: Side) -> Piece:
    """Returns the piece of a `<w:p>`, with those of the text boxes in it."""
    boxes = list(paragraph.all("w:p"))
    parser = _Parser(paragraph, {id(box): hole(n) for n, box in enumerate(boxes)})
    piece = piece_of(parser.nodes(paragraph), line, side.lang, Style())

    def render(translations: Sequence[str]) -> str:
        if piece.is_unchanged_by(translations):
            return source_of(paragraph, parser.holes)
        runs = "".join(_as_runs(piece.render(translations), parser.usual))
        properties = "".join(map(source_of, filter(_is_properties, paragraph.children)))
        return with_language(paragraph.opening + properties + runs + paragraph.closing, side)

    inner = [paragraph_piece(box, line, side) for box in boxes]
    return with_holes(piece._replace(render=render), inner)


class _Parser:
    """Parses a paragraph. Its commonest formatting is `usual`, and any other is a span."""

    def __init__(self, paragraph: Element, holes: dict[int, str]) -> None:
        self.holes = holes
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
                nodes[start:] = [_span(raw(nodes[start:first]), nodes[first:], item.atom.raw)]
            else:
                fields += [[len(nodes)]] * (item.step == "begin")
                nodes.append(item.atom)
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
                whole = code(
                    "".join(_as_runs(text, texts[0].properties))
                )  # Hidden, or a form's blank.
                yield Atom(whole) if text.strip() else Gap(whole, "stop")
            elif look == _looks(self.usual) or not text.strip():
                yield text
            else:  # The spaces at its ends stay outside, where the sentence needs them.
                before, words, after = text.partition(text.strip())
                yield from (
                    before,
                    Span(code(_SET + texts[0].properties), [words], code(_UNSET)),
                    after,
                )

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
                yield _span(code(opening), self.nodes(child), code(child.closing))
            elif not _is_properties(child):
                yield Atom(code(source_of(child, self.holes)))

    def _run(self, run: Element) -> Iterator[Node | _Text | _Field]:
        properties = _properties(run)
        for child in run.children:
            if isinstance(child, str) or child.local in ("rpr", *_DROPPED):
                continue
            markup = code(f"<w:r>{properties}{source_of(child, self.holes)}</w:r>")
            if child.local in ("t", "nobreakhyphen"):
                yield _Text(child.text() if child.local == "t" else "\u2011", properties)
            elif child.local == "fldchar":
                yield _Field(child.attributes.get("w:fldchartype", ""), Atom(markup))
            else:
                yield Gap(markup, "stop") if child.local in _ENDS_A_SENTENCE else Atom(markup)


def _span(opening: str, children: Sequence[Node], closing: str) -> Node:
    """Returns a span, or an atom for a field that a mail merge will fill."""
    span = Span(opening, children, closing)
    return Atom(raw([span]), visible([span])) if "MERGEFIELD" in opening else span


def _is_properties(node: Element | str) -> bool:
    return isinstance(node, Element) and node.local.endswith("pr")


def _properties(run: Element) -> str:
    return source_of(properties) if (properties := run.child("rpr")) else ""


def _looks(properties: str) -> str:
    return _INVISIBLE.sub("", properties)


def _look_of(item: object) -> str | None:
    return _looks(item.properties) if isinstance(item, _Text) else None


def _as_runs(written: str, usual: str) -> Iterator[str]:
    """Turns a paragraph's written form, which is text between codes, into XML."""
    properties = [usual]
    for n, part in enumerate(written.split("\0")):
        if not n % 2:
            text = f'<w:t xml:space="preserve">{escape(part)}</w:t>'
            yield f"<w:r>{properties[-1]}{text}</w:r>" if part else ""
        elif part.startswith(_SET):
            properties.append(part[1:])
        elif part == _UNSET:
            properties.pop()
        else:
            yield part
