"""Builds nodes from what many formats have in common: protected items, paired tags, and lines."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import regex

from dempt_jax.markup.nodes import (
    JOINT,
    Atom,
    Gap,
    Node,
    Nodes,
    Span,
    frozen,
    raw,
    sentence_of,
    visible,
)
from dempt_jax.text.languages import LETTER
from dempt_jax.text.protected import Syntaxes, find_items
from dempt_jax.text.syntax.item import Item

_TWO_WORDS = regex.compile(rf"(?:(?={LETTER})\D){{4}}")
_TAG = re.compile(r"<(/?)([A-Za-z0-9][\w:-]*|(?=>))[\s.>]")
#: HTML's tags that end a sentence.
BLOCK_TAG = re.compile(
    r"</?(?:br|hr|p|div|h[1-6]|[uod]l|li|d[td]|t(?:able|head|body|foot|[rdh])|caption|blockquote"
    r"|section|article|aside|header|footer|nav|details|summary|figure|figcaption|center)[\s/>]",
    re.IGNORECASE,
)
#: An opening tag whose contents are not translated.
_VERBATIM = re.compile(r"""<(?:code|kbd|samp|var|tt)[\s>]|.*\stranslate=["']?no\b""", re.I | re.S)
_DEEPEST = 10


@dataclass(frozen=True)
class Edge(Atom):
    """One end of a span in a syntax other than XML's, such as the `**` of bold text."""

    syntax: str = field(kw_only=True)
    closes: bool = field(kw_only=True)


def parse_items(text: str, node_of: Callable[[Item], Node], syntaxes: Syntaxes = ()) -> list[Node]:
    """Splits a text into strings, and the node that `node_of` gives for each protected item."""
    nodes: list[Node] = []
    done = 0
    for item in find_items(text, syntaxes):
        nodes += [text[done : item.start], node_of(item)]
        done = item.end
    return [node for node in (*nodes, text[done:]) if node]


def with_items(nodes: Nodes) -> Iterator[Node]:
    """Makes an atom of each protected item in the nodes' text, so that no markup cuts it."""

    def atom(item: Item) -> Atom:
        return Atom(item.text, item.text)

    before: Node = ""
    for node in filter(None, nodes):
        if _touch(before, node):
            yield JOINT
        before = node if visible([node]) else before  # An empty icon parts no words.
        if isinstance(node, Span):
            yield Span(node.opening, list(with_items(node.children)), node.closing)
        else:
            yield from parse_items(node, atom) if isinstance(node, str) else [node]


def _touch(first: Node, second: Node) -> bool:
    """Whether both are spans, and their words would run together."""
    if not isinstance(first, Span) or not isinstance(second, Span):
        return False
    return are_two_words(visible([first]), visible([second]))


def are_two_words(first: str, second: str) -> bool:
    """Whether one text ends with a word and the other starts with one, in a script with spaces."""
    return bool(_TWO_WORDS.fullmatch(first[-2:] + second[:2]))


def paired(nodes: Nodes) -> list[Node]:
    """Turns each pair of atoms that open and close a tag, with no stop between, into a span.

    A pair such as `<code>`, whose contents are not translated, becomes one atom.
    """
    done: list[Node] = []
    unclosed: list[tuple[str, int, str]] = []
    for node in nodes:
        name, closes = _edge(node)
        if closes and name in [own for own, _, _ in unclosed]:
            while (opener := unclosed.pop())[0] != name:
                pass  # Skip tags that are never closed, such as <img>.
            _, start, opening = opener
            span = Span(done[start], done[start + 1 :], node)
            done[start:] = [
                frozen([span], sentence_of([span])) if _VERBATIM.match(opening) else span
            ]
            continue
        if isinstance(node, Gap) and node.kind == "stop":
            unclosed.clear()
        if name is not None and not closes and len(unclosed) < _DEEPEST:
            unclosed.append((name, len(done), raw([node])))
        done.append(node)
    return done


def _edge(node: Node) -> tuple[str | None, bool]:
    """Returns the name of the span that a node opens or closes, if any, and whether it closes."""
    if isinstance(node, Edge):
        return f" {node.syntax}", node.closes  # No tag's name has a space.
    tag = _TAG.match(node.raw) if isinstance(node, Atom) else None
    if not tag or (not tag[1] and tag.string.endswith("/>")):
        return None, False
    return tag[2].lower(), bool(tag[1])


def prefix(pattern: re.Pattern[str] | regex.Pattern[str], text: str) -> str:
    """Returns the start of `text` that matches `pattern`, which may be empty."""
    return match[0] if (match := pattern.match(text)) else ""


def parse_lines(
    lines: Sequence[str],
    marker: re.Pattern[str] | regex.Pattern[str],
    parse: Callable[[str], Nodes],
) -> tuple[str, list[Node], str]:
    """Parses the lines of a paragraph or cue into the raw text before, nodes, and raw text after.

    `marker` matches a line's indentation and its bullet or dash, if any. Such a sign starts a new
    sentence. `parse` turns the rest of a line into nodes.
    """
    nodes: list[Node] = []
    opening = between = ""
    for number, line in enumerate(lines):
        start = prefix(marker, line)
        text = line[len(start) :].rstrip()
        if number:
            nodes.append(Gap(between + start, "stop" if start.strip() else "wrap"))
        else:
            opening = start
        nodes += parse(text)
        between = line[len(start) + len(text) :]
    return opening, nodes, between
