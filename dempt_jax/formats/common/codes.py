"""The inline codes of TMX and XLIFF, which share most of their names."""

import re
from collections.abc import Callable, Mapping

from dempt_jax.formats.common.elements import Element
from dempt_jax.formats.common.messages import pair_codes, placeholder, text_nodes
from dempt_jax.formats.common.xml_source import source_of
from dempt_jax.markup.nodes import Node, Span, XmlCode, sentence_of
from dempt_jax.markup.parsing import are_two_words

#: The elements around text.
_SPANS = ("g", "pc", "mrk", "hi")
#: The codes that open a pair and those that close one, and the attributes that link them.
_OPENING = {"bpt": ("i", "rid", "id"), "bx": ("rid", "id"), "sc": ("id",), "sm": ("id",)}
_CLOSING = {
    "ept": ("i", "rid", "id"),
    "ex": ("rid", "id"),
    "ec": ("startref",),
    "em": ("startref",),
}
#: Angular writes a pair of tags as two placeholders with such names.
_ANGULAR = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")
#: The attributes that say what a code stands for.
_MEANINGS = ("equiv-text", "disp", "equiv", "ctype", "subtype")


def nodes_in(
    text: Element,
    data: Mapping[str, str] | None = None,
    source: Element | None = None,
    hard_breaks: bool = False,
) -> list[Node]:
    """Parses a source, or the target of a `source`, whose placeholders keep the source's numbers.

    `data` has the original of each code, by its `dataRef`. Line breaks only wrap the file, unless
    it says otherwise or they are `hard_breaks`.
    """
    #: The id of each placeholder that has a number. It is `None` once the text has used it.
    numbered: list[str | None] = []

    def list_placeholder(element: Element) -> int:
        numbered.append(_identity(element))
        return len(numbered)

    def number_of(element: Element) -> int:
        if (identity := _identity(element)) not in numbered:
            numbered.append(identity)
        numbered[index := numbered.index(identity)] = None
        return index + 1

    if source:
        _nodes(source, {}, list_placeholder, False)
    hard_breaks |= text.inherited("xml:space") == "preserve"
    return _nodes(text, data or {}, number_of if source else list_placeholder, hard_breaks)


def plain_text(text: Element | None) -> str:
    """Returns a source or a target as one sentence."""
    return sentence_of(nodes_in(text)) if text else ""


def _nodes(
    parent: Element, data: Mapping[str, str], number_of: Callable[[Element], int], hard_breaks: bool
) -> list[Node]:
    marked: list[tuple[Node, str | None, str | None]] = []
    for child in parent.children:
        if isinstance(child, str):
            marked += [(node, None, None) for node in text_nodes(child, hard_breaks)]
            continue
        attributes, markup = child.attributes, source_of(child)
        if attributes.get("translate") == "no" or attributes.get("mtype") == "protected":
            marked.append((XmlCode(markup, child.sentence()), None, None))
        elif child.local in _SPANS and child.children:
            inner = _nodes(child, data, number_of, hard_breaks)
            marked.append((Span(XmlCode(child.opening), inner, XmlCode(child.closing)), None, None))
        elif named := _ANGULAR.fullmatch(attributes.get("equiv") or attributes.get("id", "")):
            opens, closes = (named[2], None) if named[1] == "START" else (None, named[2])
            marked.append((XmlCode(markup), opens, closes))
        elif child.local in ("ph", "x"):
            meanings = (
                child.text(),
                data.get(attributes.get("dataref", "")),
                *map(attributes.get, _MEANINGS),
            )
            atom = placeholder(markup, next(filter(None, meanings), ""), number_of(child))
            if not atom.text and _parts_words(parent, child):
                atom = XmlCode(markup, " ")
            marked.append((atom, None, None))
        else:
            opens, closes = (_link(child, links) for links in (_OPENING, _CLOSING))
            marked.append((XmlCode(markup), opens, closes))
    return pair_codes(marked)


def _parts_words(parent: Element, code: Element) -> bool:
    """Whether a code has letters on both sides, which the model must not get as one word."""
    siblings = ["", *parent.children, ""]
    index = next(n for n, sibling in enumerate(siblings) if sibling is code)
    before, after = siblings[index - 1], siblings[index + 1]
    return isinstance(before, str) and isinstance(after, str) and are_two_words(before, after)


def _identity(placeholder: Element) -> str:
    """Returns what a placeholder has in common with its copy in the other language."""
    return placeholder.attributes.get("id") or placeholder.attributes.get("x") or placeholder.text()


def _link(element: Element, links: Mapping[str, tuple[str, ...]]) -> str | None:
    if element.local not in links:
        return None
    return next(filter(None, map(element.attributes.get, links[element.local])), "")
