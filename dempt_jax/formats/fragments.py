"""Reads the strings that programs send: lines of text, and XML of any schema."""

import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.elements import Element
from dempt_jax.formats.common.messages import as_xml
from dempt_jax.formats.common.pieces import Piece
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.xml_source import source_of, walk
from dempt_jax.markup.nodes import Gap, Node, Span, XmlCode, stop
from dempt_jax.markup.units import prose_unit
from dempt_jax.text.documents import BOUNDARY

_PROLOGUE = re.compile(r"(?:\s*<\?xml\s[^>]*>)?(?:\s*<!DOCTYPE[^>\[]*>)?")
#: Comments and processing instructions, which are group 1, outside CDATA.
_ASIDE = re.compile(r"<!\[CDATA\[.*?\]\]>|(<!--.*?-->|<\?.*?\?>)", re.DOTALL)
_WRAP = re.compile(r"([^\S\n]*\n\s*)")


def line_pieces(text: str) -> Iterator[Piece]:
    """Yields each line as a segment. The space around it stays as it is."""
    for number, line in enumerate(text.splitlines(keepends=True), 1):
        if (core := line.strip()) and core != BOUNDARY:
            yield Piece.plain(number, [core], functools.partial(_replaced, line, core))
        else:
            yield Piece.fixed(number, line, ends=bool(core))


def _replaced(line: str, core: str, translations: Sequence[str]) -> str:
    return line.replace(core, translations[0], 1)


@dataclass(frozen=True)
class XmlRules:
    """Which elements end a sentence, and which are not translated. Names are in lower case."""

    splitting: Collection[str] = ()
    non_splitting: Collection[str] = ()
    ignored: Collection[str] = ()
    #: Whether an element also ends a sentence if no text stands beside it.
    outline: bool = True


def xml_piece(text: str, lang: str, rules: XmlRules) -> Piece:
    """Returns the piece of a well-formed document or fragment. Attributes are not translated."""
    prologue = match[0] if (match := _PROLOGUE.match(text)) else ""
    wrapped = f"<fragment>{text[len(prologue) :]}</fragment>".encode()
    try:
        parts = list(walk(Stream("The text", wrapped), "fragment"))
    except DemptError as error:  # Its advice is for files.
        raise DemptError(str(error).partition(" Mend it;")[0]) from None
    root = next(part for part in parts if isinstance(part, Element))
    unit = prose_unit(list(_nodes(root, rules, itertools.count(1))), 1, lang)
    return Piece(1, [unit], lambda translations: prologue + as_xml(translations[0].nodes))


def _nodes(parent: Element, rules: XmlRules, numbers: Iterator[int]) -> Iterator[Node]:
    has_text = any(isinstance(child, str) and child.strip() for child in parent.children)
    for child in parent.children:
        if isinstance(child, str):
            yield from (XmlCode(aside) for aside in _ASIDE.findall(source_of(child)) if aside)
            yield from (Gap(part) if n % 2 else part for n, part in enumerate(_WRAP.split(child)))
            continue
        names, inner = {child.name, child.local}, list(_nodes(child, rules, numbers))
        by_outline = rules.outline and not has_text and names.isdisjoint(rules.non_splitting)
        has_stop = any(isinstance(node, Gap) and node.kind == "stop" for node in inner)
        if not names.isdisjoint(rules.ignored):
            # The model would translate the text, and so gets a placeholder.
            yield XmlCode(source_of(child), f"{{{next(numbers)}}}")
        elif by_outline or has_stop or not names.isdisjoint(rules.splitting):
            yield from (stop(XmlCode(child.opening)), *inner, stop(XmlCode(child.closing)))
        elif inner:
            yield Span(XmlCode(child.opening), inner, XmlCode(child.closing))
        else:
            yield XmlCode(source_of(child))
