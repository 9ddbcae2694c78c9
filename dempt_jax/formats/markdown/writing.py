"""Writes a translation into Markdown so that it has its source's markup, and no other."""

import collections
import re
from typing import Any

from markdown_it import MarkdownIt

from dempt_jax.markup.nodes import NewText, Node, Nodes, Span, leaves, raw

# A dollar sign is escaped where it could close a formula.
_SPECIAL = re.compile(
    r"[\\`*\[\]<|~{]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|(?<!\S)#|(?<!\s)\$(?!\d)"
)
_OPENING = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+>=:]|!!!|\?\?\?))")
#: What is harmless unless it touches a link: `![` opens an image, and `](` a target.
_BESIDE_A_LINK = re.compile(r"!$|^[(:]")
_AS_TAG = {"*": "em", "_": "em", "**": "strong", "__": "strong", "~~": "s"}
_RENDERER = MarkdownIt("commonmark").enable("strikethrough")


def may_start_line(character: str) -> bool:
    """Whether a wrapped line that starts with this character still belongs to its paragraph."""
    return character.isalpha() or character in "\"'«“‘"


def as_markdown(source: Nodes, translation: Nodes, env: dict[str, Any]) -> str:
    """Writes a block's translation, and parses the result to see that it has the source's markup.

    If it has not, it escapes more. If that fails too, it writes emphasis as tags: asterisks do not
    work between punctuation and a letter, as in `**Note:**A`.
    """
    if not any(isinstance(leaf, NewText) for leaf in leaves(translation)):
        return raw(translation)
    wanted = _markup(raw(source), env)
    for escape in (_escape, _escape_more):
        if _markup(written := raw(translation, escape), env) == wanted:
            return written
    return raw([*map(_with_tags, translation)], _escape_more)


def _escape(new: NewText) -> str:
    """Escapes what Markdown would read as markup."""
    text = _SPECIAL.sub(r"\\\g<0>", new.text)
    return _OPENING.sub(r"\1\\", text) if new.opens_sentence else text


def _escape_more(new: NewText) -> str:
    return _BESIDE_A_LINK.sub(r"\\\g<0>", _escape(new))


def _markup(text: str, env: dict[str, Any]) -> collections.Counter[object]:
    """Counts the links, images, code and emphasis that a renderer finds in a text."""
    (line,) = _RENDERER.parseInline(text, env)
    marks = (token for token in line.children or () if token.tag and token.tag != "br")
    return collections.Counter((token.type, token.attrs.get("href")) for token in marks)


def _with_tags(node: Node) -> Node:
    if not isinstance(node, Span):
        return node
    children, tag = [*map(_with_tags, node.children)], _AS_TAG.get(raw([node.opening]))
    return (
        Span(f"<{tag}>", children, f"</{tag}>")
        if tag
        else Span(node.opening, children, node.closing)
    )
