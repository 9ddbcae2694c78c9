"""Writes a translation into Markdown so that it has its source's markup, and no other."""

import collections
import re
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt

from dempt_jax.formats import html
from dempt_jax.formats.common.inline import Node, Nodes, Span, raw
from dempt_jax.formats.common.pieces import Piece
from dempt_jax.formats.common.projection import Style, piece_of

# A dollar sign is escaped where it could close a formula.
_SPECIAL = re.compile(
    r"[\\`*\[\]<|~{]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|(?<!\S)#|(?<!\s)\$(?!\d)"
)
_OPENING = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+>=:]|!!!|\?\?\?))")
#: What is harmless unless it touches a link: `![` opens an image, and `](` a target.
_BESIDE_A_LINK = re.compile(r"!$|^[(:]")
_AS_TAG = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~~": "s"}
_RENDERER = MarkdownIt("commonmark").enable("strikethrough")


def _escape(text: str, first: bool) -> str:
    """Escapes what Markdown would read as markup. `first` says that the text opens a sentence."""
    text = _SPECIAL.sub(r"\\\g<0>", text)
    return _OPENING.sub(r"\1\\", text) if first else text


def _may_start_a_line(character: str) -> bool:
    return character.isalpha() or character in "\"'«“‘"


_USUAL = Style(_escape, _may_start_a_line)
_WARY = Style(lambda *text: _BESIDE_A_LINK.sub(r"\\\g<0>", _escape(*text)), _may_start_a_line)
HTML = html.TEXT._replace(may_start=_may_start_a_line)


def checked_piece(nodes: Nodes, line: int, lang: str | None, env: dict[str, Any]) -> Piece:
    """Returns the piece of a block's text, which parses what it writes.

    If the markup would not come out as the source's, it escapes more. If that fails too, it writes
    emphasis as tags: asterisks do not work between punctuation and a letter, as in `**Note:**A`.
    """
    usual = piece_of(nodes, line, lang, _USUAL)

    def render(translations: Sequence[str]) -> str:
        wanted = _markup(raw(nodes), env)
        if _markup(written := usual.render(translations), env) == wanted:
            return written
        if (
            _markup(written := piece_of(nodes, line, lang, _WARY).render(translations), env)
            == wanted
        ):
            return written
        return piece_of([*map(_with_tags, nodes)], line, lang, _WARY).render(translations)

    return usual._replace(render=render)


def _markup(text: str, env: dict[str, Any]) -> collections.Counter[object]:
    """Counts the links, images, code and emphasis that a renderer finds in a text."""
    (line,) = _RENDERER.parseInline(text, env)
    marks = (token for token in line.children or () if token.tag and token.tag != "br")
    return collections.Counter((token.type, token.attrs.get("href")) for token in marks)


def _with_tags(node: Node) -> Node:
    if not isinstance(node, Span):
        return node
    children, tag = [*map(_with_tags, node.children)], _AS_TAG.get(node.opening)
    return (
        Span(f"<{tag}>", children, f"</{tag}>")
        if tag
        else Span(node.opening, children, node.closing)
    )
