"""Cuts text with markup into sentences."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import regex
import sentencex

from dempt_jax.markup.nodes import Gap, Node, Nodes, Span, has_words, visible
from dempt_jax.markup.parsing import prefix
from dempt_jax.text.languages import bare_language

#: An initial, or a title such as "Dr." or "Mrs.", which has no vowel.
_BEFORE_A_NAME = regex.compile(r"(?<![\w.])(?:\p{Lu}|[A-Z][b-df-hj-np-tv-xz]{1,2}|MM|Prof)\.\s*$")
_CLOSERS = regex.compile(r"[\p{Pe}\p{Pf}]*")


class Sentence(NamedTuple):
    """The nodes of one sentence, without any space or hidden markup at its ends."""

    nodes: Nodes


class Between(NamedTuple):
    """Nodes outside the sentences, which are written back as they are."""

    nodes: Nodes


class Unspaced(NamedTuple):
    """The place where a sentence follows another without a space, as in Chinese."""


class Enclosed(NamedTuple):
    """A span around whole sentences."""

    span: Span
    parts: Sequence["Part"]


Part = Sentence | Between | Unspaced | Enclosed


def sentence_ends(text: str, lang: str | None) -> list[int]:
    """Returns the offsets at which the second and later sentences start."""
    ends, offset, text = list[int](), 0, re.sub(r"\s", " ", text)
    for part in sentencex.segment(bare_language(lang or "en"), text):
        if not text.startswith(part, offset):
            break  # The library has left something out, so the later offsets are unknown.
        offset += len(part)
        # The library knows few abbreviations outside English: it cuts "M. Dupont" and "art. 12".
        goes_on = part.rstrip().endswith(".") and regex.match(r"[\p{Ll}\d]", text, pos=offset)
        # It also leaves the quotation mark of `。”` to the next sentence.
        end = offset + (
            len(prefix(_CLOSERS, text[offset : offset + 4])) if part.rstrip() == part else 0
        )
        if end < len(text) and not goes_on and not _BEFORE_A_NAME.search(part[-8:]):
            ends += [end] if end not in ends[-1:] else []
    return ends


def split(nodes: Nodes, lang: str | None) -> Iterator[Part]:
    """Yields the sentences and all that lies between them, in order."""
    for stop, run in itertools.groupby(nodes, lambda n: isinstance(n, Gap) and n.kind == "stop"):
        if stop:
            yield Between(list(run))
            continue
        spaced = True
        for stretch in _cut_at_sentence_ends(list(run), lang):
            before, core, after = stripped(stretch, lambda node: visible([node]).strip())
            core = [node for node in core if node != ""]
            if not spaced and not visible(stretch)[:1].isspace():
                yield Unspaced()
            spaced = visible(stretch)[-1:].strip().isascii()
            yield Between(before)
            if not has_words(core):
                yield Between(core)
            elif len(core) == 1 and isinstance(span := core[0], Span):
                yield Enclosed(span, list(split(span.children, lang)))
            else:
                yield Sentence(core)
            yield Between(after)


def sentences_in(parts: Sequence[Part]) -> Iterator[Sentence]:
    for part in parts:
        if isinstance(part, Enclosed):
            yield from sentences_in(part.parts)
        elif isinstance(part, Sentence):
            yield part


def nodes_in(parts: Sequence[Part]) -> Iterator[Node]:
    """Yields the nodes that `split` was given."""
    for part in parts:
        if isinstance(part, Enclosed):
            yield part.span
        elif not isinstance(part, Unspaced):
            yield from part.nodes


def _cut_at_sentence_ends(nodes: Nodes, lang: str | None) -> Iterator[list[Node]]:
    """Cuts nodes at sentence ends, but never inside a span or an atom."""
    ends = sentence_ends(visible(nodes), lang)[::-1]
    stretch: list[Node] = []
    offset = 0
    for node in nodes:
        start, offset, taken = offset, offset + len(visible([node])), 0
        while ends and ends[-1] < offset:
            cut = ends.pop() - start
            if isinstance(node, str) or not cut:
                yield [*stretch, node[taken:cut]] if isinstance(node, str) else stretch
                stretch, taken = [], cut
        stretch.append(node[taken:] if isinstance(node, str) else node)
    yield stretch


def stripped(nodes: Nodes, text_of: Callable[[Node], str]) -> tuple[Nodes, Nodes, Nodes]:
    """Splits nodes into leading space and hidden markup, the visible core, and what trails it.

    A node is hidden if `text_of` gives nothing for it.
    """
    shown = [i for i, node in enumerate(nodes) if text_of(node)]
    if not shown:
        return nodes, [], []
    core = list(nodes[shown[0] : shown[-1] + 1])
    before, after = list(nodes[: shown[0]]), list(nodes[shown[-1] + 1 :])
    if isinstance(first := core[0], str):
        core[0] = first.lstrip()
        before.append(first[: -len(first.lstrip())])
    if isinstance(last := core[-1], str):
        core[-1] = last.rstrip()
        after.insert(0, last[len(last.rstrip()) :])
    return before, core, after
