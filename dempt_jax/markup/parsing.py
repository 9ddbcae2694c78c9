"""Builds nodes from what many formats have in common: protected items, paired tags, and lines."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence

import regex

from dempt_jax.markup.nodes import JOINT, Atom, Gap, Node, Nodes, Span, frozen, sentence_of, visible
from dempt_jax.text.languages import LETTER
from dempt_jax.text.protected import Item, find_items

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


def parse_items(text: str, node_of: Callable[[Item], Node]) -> list[Node]:
    """Splits a text into strings, and the node that `node_of` gives for each protected item."""
    nodes: list[Node] = []
    done = 0
    for item in find_items(text):
        nodes += [text[done : item.start], node_of(item)]
        done = item.end
    return [node for node in (*nodes, text[done:]) if node]


def with_items(nodes: Nodes) -> Iterator[Node]:
    """Makes an atom of each protected item in the nodes' text, so that no markup cuts it."""

    def atom(item: Item) -> Atom:
        return Atom(item.text, item.text)

    for before, node in itertools.pairwise(["", *filter(None, nodes)]):
        if _touch(before, node):
            yield JOINT
        if isinstance(node, Span):
            yield Span(node.opening, list(with_items(node.children)), node.closing)
        else:
            yield from parse_items(node, atom) if isinstance(node, str) else [node]


def _touch(first: Node, second: Node) -> bool:
    """Whether both are spans, and their words would run together."""
    if not isinstance(first, Span) or not isinstance(second, Span):
        return False
    return bool(_TWO_WORDS.fullmatch(visible([first])[-2:] + visible([second])[:2]))


def paired(nodes: Nodes) -> list[Node]:
    """Turns each pair of atoms that open and close a tag, with no stop between, into a span.

    A pair such as `<code>`, whose contents are not translated, becomes one atom.
    """
    done: list[Node] = []
    unclosed: list[tuple[str, int, str]] = []
    for node in nodes:
        tag = _TAG.match(node.raw) if isinstance(node, Atom) else None
        names = [name for name, _, _ in unclosed]
        if tag and tag[1] and tag[2].lower() in names:
            while (opener := unclosed.pop())[0] != tag[2].lower():
                pass  # Skip tags that are never closed, such as <img>.
            _, start, opening = opener
            span = Span(done[start], done[start + 1 :], node)
            done[start:] = [
                frozen([span], sentence_of([span])) if _VERBATIM.match(opening) else span
            ]
            continue
        if isinstance(node, Gap) and node.kind == "stop":
            unclosed.clear()
        if tag and not tag[1] and not tag.string.endswith("/>") and len(unclosed) < _DEEPEST:
            unclosed.append((tag[2].lower(), len(done), tag.string))
        done.append(node)
    return done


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
