"""The nodes of text with inline markup, what the model sees of them, and how they are written.

A plain `str` is text of the source. It is spelt as the format's reader gave it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dempt_jax.text.documents import clean
from dempt_jax.text.protected import find_items


@dataclass(frozen=True)
class Atom:
    """Markup that is not translated, such as code or a tag, and is written back as `raw`.

    The model sees `text` in its place, so that the translation shows where it goes. A format may
    subclass it, to find its own markup again when it writes the translation.
    """

    raw: str
    text: str = ""
    #: Whether it only escapes `text`, as `&amp;` does, and may go if the translation lacks that.
    optional: bool = False
    #: The nodes that it was made of, if any. Those are written in its place.
    parts: Sequence["Node"] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class XmlCode(Atom):
    """An atom whose `raw` is XML, in a format whose other nodes must be escaped to become XML."""


@dataclass(frozen=True)
class Gap:
    """A break that the model sees as a space: a wrapped line, a new cue, or a sentence's end."""

    raw: str
    kind: Literal["wrap", "cue", "stop"] = "wrap"
    #: As in `Atom`.
    parts: Sequence["Node"] = field(default=(), kw_only=True)


#: The start and the end of some characters of a text.
Range = tuple[int, int]


class Pin(NamedTuple):
    """A span's number in its sentence, and its characters in the translation if it has any."""

    number: int
    range: Range | None


@dataclass(frozen=True)
class Span:
    """Markup around text, such as a link."""

    opening: "Node"
    children: Sequence["Node"]
    closing: "Node"
    #: In a source, where a person wants it. In a translation, where it went.
    pin: Pin | None = None


@dataclass(frozen=True)
class NewText:
    """A stretch of a translation, which the format must escape. No reader makes one."""

    text: str
    opens_sentence: bool = False


Node = str | Atom | Gap | Span | NewText
Nodes = Sequence[Node]
#: A node that has no other in it.
Leaf = str | Atom | Gap | NewText

#: Stands between two spans that touch, so that the model does not get their words as one.
JOINT = Atom("", " ", optional=True)


def frozen(nodes: Nodes, text: str = "") -> Atom:
    """Returns one atom for several nodes, of which the model then sees only `text`."""
    return Atom(raw(nodes), text, parts=nodes)


def stop(markup: Atom) -> Gap:
    """Returns a gap for markup that ends a sentence, such as a paragraph's tag."""
    return Gap(markup.raw, "stop", parts=[markup])


def leaves(nodes: Nodes) -> Iterator[Leaf]:
    """Yields the text and the markup in the order in which they are written."""
    for node in nodes:
        if isinstance(node, Span):
            yield from leaves([node.opening, *node.children, node.closing])
        elif isinstance(node, Atom | Gap) and node.parts:
            yield from leaves(node.parts)
        else:
            yield node


def raw(nodes: Nodes, escape: Callable[[NewText], str] = lambda new: new.text) -> str:
    """Returns the text with all its markup. `escape` spells each stretch of a translation."""

    def spelt(leaf: Leaf) -> str:
        if isinstance(leaf, NewText):
            return escape(leaf)
        return leaf if isinstance(leaf, str) else leaf.raw

    return "".join(map(spelt, leaves(nodes)))


def visible(nodes: Nodes) -> str:
    """Returns the text that the model sees."""
    return _text(nodes, lambda node: node.text if isinstance(node, Atom) else " ")


def sentence_of(nodes: Nodes) -> str:
    """Returns the text that the model sees, normalised as a sentence."""
    return re.sub(" +", " ", clean(visible(nodes)))


def has_words(nodes: Nodes) -> bool:
    """Whether there are letters outside atoms, so that there is something to translate."""

    def spell(node: Atom | Gap) -> str:
        return node.text if isinstance(node, Atom) and node.optional else ""

    return any(map(str.isalpha, _text(nodes, spell)))


def has_text(span: Span) -> bool:
    """Whether a span has words or numbers of its own, which a translation may spell otherwise."""
    return has_words([span]) or any(
        has_text(node)
        if isinstance(node, Span)
        else isinstance(node, str) and any(map(str.isdigit, node))
        for node in span.children
    )


def required_atoms(nodes: Nodes) -> Iterator[Atom]:
    """Yields the atoms, at any depth, that a translation must have."""
    for node in nodes:
        if isinstance(node, Span):
            yield from required_atoms(node.children)
        elif isinstance(node, Atom) and not node.optional:
            yield node


def verbatim_in(nodes: Nodes) -> tuple[str, ...]:
    """Returns the code and the like that the model sees, and that is no protected item."""
    texts = (sentence_of([atom]) for atom in required_atoms(nodes) if atom.text.strip())
    return tuple(text for text in texts if not find_items(text))


def phrases_in(nodes: Nodes) -> Iterator[str]:
    """Yields the text of each span, which is translated alone to find it in the translation."""
    for node in nodes:
        if isinstance(node, Span) and has_words([node]):
            yield from (sentence_of([node]), *phrases_in(node.children))


def _text(nodes: Nodes, spell: Callable[[Atom | Gap], str]) -> str:
    def text_of(node: Node) -> str:
        if isinstance(node, str):
            return node
        if isinstance(node, Span):
            return _text(node.children, spell)
        return node.text if isinstance(node, NewText) else spell(node)

    return "".join(map(text_of, nodes))
