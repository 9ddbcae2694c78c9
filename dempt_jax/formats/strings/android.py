"""Reads Android's `strings.xml`: strings, arrays of them and plurals."""

import itertools
import re
from collections.abc import Iterator, Sequence

from dempt_jax.formats.common.elements import Element, escape
from dempt_jax.formats.common.messages import doubled, text_nodes
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.xml_source import (
    content_of,
    indentation,
    source_of,
    walk,
    with_attributes,
)
from dempt_jax.formats.strings.messages import Form, forms_to_write, keyed_reader, keyed_unit
from dempt_jax.markup.nodes import Node, Nodes, Span, XmlCode, leaves, raw
from dempt_jax.markup.units import Translation
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.plurals import CATEGORIES
from dempt_jax.text.protected import message_syntaxes

_RESOURCES = "string", "string-array", "plurals"
_TOKEN = re.compile(r'(?:\\u[0-9A-Fa-f]{4})+|\\.|"|[ \t\r\n]+|[^\\" \t\r\n]+', re.DOTALL)
_ESCAPES = {"\\": r"\\", "'": r"\'", '"': r"\"", "\n": r"\n", "\t": r"\t"}
_ARGUMENT = re.compile(r"%(?:\d+\$)?[-#+0,]*\d*(?:\.\d+)?[sdf]")
_COUNT = re.compile(r"%(?:\d+\$)?,?d")
_COMMENT = re.compile(r"<!--((?:(?!-->).)*)-->[^\S\n]*\n?[^\S\n]*$", re.DOTALL)


def recognise(head: FileHead) -> bool:
    return head.root == "resources"


def read(stream: Stream, side: Side) -> Reader:
    """Reads each resource that is translatable. The comment just before it is its note."""

    def pieces() -> Iterator[Piece]:
        note = ""
        for part in walk(stream, *_RESOURCES):
            if isinstance(part, str):
                note = found[1] if (found := _COMMENT.search(part[-1000:])) else ""
                yield Piece.fixed(1, part)
            elif part.local not in _RESOURCES:
                yield Piece.fixed(part.line, part.opening)
            elif part.inherited("translatable") == "false":
                yield Piece.fixed(part.line, source_of(part))
            else:
                yield from _resource(part, note, side)

    return keyed_reader(pieces, "Android strings", side)


def comments(text: str) -> Iterator[tuple[int, str]]:
    found = re.finditer(r"<!\[CDATA\[.*?\]\]>|(<!--.*?-->)", text, re.DOTALL)
    return ((own.start(), own[1]) for own in found if own[1])


def _resource(resource: Element, note: str, side: Side) -> Iterator[Piece]:
    names = resource.local, *map(resource.attributes.get, ("name", "product"))
    key, items = "/".join(filter(None, names)), list(resource.each("item"))
    if resource.local == "string":
        yield _message(resource, key, note, side)
        return
    known = {item.attributes.get("quantity", ""): item for item in items}
    texts = {quantity: item.text() for quantity, item in known.items()}
    is_plural = "other" in known and known.keys() <= {*CATEGORIES} and len(known) == len(items)
    forms = forms_to_write(texts, _COUNT, side, lambda name: f"{key}/{name}") if is_plural else []
    yield Piece.fixed(resource.line, resource.opening)
    for child in resource.children:
        if isinstance(child, str) or child not in items:
            is_dropped = (
                len(forms) < len(items) and is_plural and _leads_to(child, items[len(forms) :])
            )
            yield Piece.fixed(resource.line, "" if is_dropped else source_of(child))
        elif not is_plural:
            yield _message(child, f"{key}/{items.index(child)}", note, side)
        else:  # The forms fill the items' places in turn, and the last place takes the rest.
            index = items.index(child)
            for number, form in enumerate(forms[index : None if child is items[-1] else index + 1]):
                yield Piece.fixed(child.line, indentation(child) * bool(number))
                yield _message(known[form.source], f"{key}/{form.category}", note, side, form)
    yield Piece.fixed(resource.line, resource.closing)


def _leads_to(node: Element | str, items: Sequence[Element]) -> bool:
    """Whether a node is the space before one of the items."""
    siblings = items[0].parent.children if items[0].parent else []
    return any(a is node and b in items for a, b in itertools.pairwise(siblings))


def _message(element: Element, key: str, note: str, side: Side, form: Form | None = None) -> Piece:
    opening = element.opening
    if form and form.category != form.source:
        opening = with_attributes(opening, {"quantity": form.category})
    if not element.closing or element.text().lstrip().startswith(("@", "?")):  # It is a reference.
        return Piece.fixed(element.line, opening + content_of(element) + element.closing)
    is_format = _ARGUMENT.search(element.text()) and element.attributes.get("formatted") != "false"
    syntaxes = message_syntaxes(*["printf"] * bool(is_format))
    about = Annotation(note=note, syntaxes=syntaxes, plural_form=form.number if form else None)
    count = form.shown_count if form else None
    nodes = _Parser(count.raw if count else "", count.text if count else "").nodes(element)

    def write(translations: Sequence[Translation]) -> str:
        new = translations[0].nodes
        if not new or raw(new) == raw(nodes):
            return opening + content_of(element) + element.closing
        is_cdata = "<![CDATA[" in content_of(element)
        return opening + _spelt(new, bool(is_format), is_cdata) + element.closing

    return Piece(element.line, [keyed_unit(key, nodes, element.line, side, about, count)], write)


class _Parser:
    """Reads text as Android does: outside double quotes, a run of white space is one space."""

    def __init__(self, count: str, sample: str) -> None:
        self._is_quoted, self._shown = False, {count: sample} if count else {}

    def nodes(self, element: Element) -> list[Node]:
        children = list(element.children)
        if children and isinstance(children[0], str):
            children[0] = children[0].lstrip(" \t\r\n")
        if children and isinstance(children[-1], str):
            children[-1] = re.sub(r"(?<!\\)[ \t\r\n]+$", "", children[-1])
        return [node for child in children for node in self._nodes(child)]

    def _nodes(self, node: Element | str) -> list[Node]:
        if isinstance(node, str):
            return text_nodes("".join(map(self._decoded, _TOKEN.findall(node))), hard_breaks=True)
        inner = [own for child in node.children for own in self._nodes(child)]
        if node.local == "g" or not inner:  # `<xliff:g>` marks what must not be translated.
            return [XmlCode(source_of(node), self._shown.get(raw(inner), raw(inner)))]
        return [Span(XmlCode(node.opening), inner, XmlCode(node.closing))]

    def _decoded(self, token: str) -> str:
        if token == '"':
            self._is_quoted = not self._is_quoted
            return ""
        if token.startswith("\\"):
            if len(token) > 2:  # An emoji is a pair of such escapes.
                return bytes.fromhex(token.replace("\\u", "")).decode("utf-16-be", "replace")
            return {"n": "\n", "t": "\t"}.get(token[1], token[1])
        return " " if token.isspace() and token.isascii() and not self._is_quoted else token


def _spelt(nodes: Nodes, is_format: bool, is_cdata: bool) -> str:
    """Writes a translation with Android's escapes, and then XML's."""

    def as_text(text: str) -> str:
        text = doubled(text, "%", ("printf",)) if is_format else text
        text = text.translate(str.maketrans(_ESCAPES))
        text = re.sub(r"(?<= ) ", r"\\u0020", text)
        xml = escape(text).replace("&quot;", '"')
        fits_cdata = is_cdata and "]]>" not in text and text.replace("\t", "").isprintable()
        return f"<![CDATA[{text}]]>" if fits_cdata else xml

    runs = itertools.groupby(leaves(nodes), lambda leaf: isinstance(leaf, XmlCode))
    written = "".join((str if is_code else as_text)(raw(list(run))) for is_code, run in runs)
    written = re.sub(r"^(<!\[CDATA\[)?([@?])", r"\1\\\2", written)
    return re.sub(r"^ | $", r"\\u0020", written)
