"""Units: what a format reads, and what it gets back to write."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import regex

from dempt_jax.errors import DemptError
from dempt_jax.markup.nodes import (
    Atom,
    Node,
    Nodes,
    Span,
    XmlCode,
    phrases_in,
    raw,
    required_atoms,
    sentence_of,
    verbatim_in,
    visible,
)
from dempt_jax.markup.parsing import with_items
from dempt_jax.markup.projection import LineRule, any_character
from dempt_jax.markup.sentences import Between, Part, Sentence, sentences_in, split, stripped
from dempt_jax.text.annotations import LINE_BREAK, NO_ANNOTATION, Annotation, StandIn
from dempt_jax.text.syntax.tokens import PADDING

#: The most characters in a unit, and the most spans in one of its segments.
LONGEST_UNIT, MOST_SPANS = 1_000_000, 2000
_PADDING = regex.compile(f"({PADDING})")


class OverLimit(DemptError):
    """The text at a `line` is over a limit. Whoever knows its file adds that to the message."""

    def __init__(self, line: int, excess: str) -> None:
        super().__init__(f"The text has over {excess}, which is the limit. Break it up.")
        self.line = line


class Segment(NamedTuple):
    """The text that has one record in a report, one row in a review and one entry in a memory.

    It is a sentence of prose, or a whole message or line. It has none of its format's markup.
    """

    text: str
    #: The translation that the file has already, and keeps.
    kept: str | None = None
    annotation: Annotation = NO_ANNOTATION


class Unit(NamedTuple):
    """A paragraph, a cue, a message, a cell or a line."""

    segments: Sequence[Segment]
    #: Its tree, cut into a `Sentence` for each segment and what lies between. Plain text has none.
    parts: Sequence[Part] = ()
    #: Whether it is running text, in which a sentence without a translation stays as it is.
    is_prose: bool = False
    #: The text of its spans, each of which is also translated alone to find its words.
    phrases: Sequence[str] = ()
    may_start_line: LineRule = any_character
    #: In a format with keys: what finds it again in another language's file.
    id: str = ""
    #: In a format without: what it has in common with its translation, such as being a heading.
    kind: str = ""
    #: Its content as another file of its format can take it, if its nodes do not suffice for that.
    content: Nodes = ()


#: Holds the place of a message that must not be translated.
NO_TEXT = Unit((), is_prose=True)


class Translation(NamedTuple):
    """A unit in the target language."""

    #: The text with its markup. It is empty for a message or a line that gets no new translation.
    nodes: Nodes
    #: Whether any of it is newly translated. If not, the file can stay as it is.
    is_new: bool
    #: Whether a reviewer has approved it. A message is then not marked as a machine's.
    approved: bool = False


def plain_unit(text: str, kept: str | None = None) -> Unit:
    """Returns the unit of a line or a cell, whose translation simply takes its place."""
    return Unit((Segment(text, kept),))


def verbatim_unit(text: str, kind: str) -> Unit:
    """Returns a unit with nothing to translate, such as code, which a person may still change."""
    return Unit((), [Between([text])], is_prose=True, kind=kind)


def prose_unit(
    nodes: Nodes, line: int, lang: str | None, may_start_line: LineRule = any_character
) -> Unit:
    """Returns a unit with a segment for each sentence. `line` serves only for an error."""
    _check_length(nodes, line)
    parts = list(split(list(with_items(nodes)), lang))
    segments, phrases = list[Segment](), dict[str, None]()
    for sentence in sentences_in(parts):
        _check_spans(sentence.nodes, line)
        annotation = Annotation(verbatim=verbatim_in(sentence.nodes))
        segments.append(Segment(sentence_of(sentence.nodes), None, annotation))
        phrases |= dict.fromkeys(phrases_in(sentence.nodes))
    return Unit(segments, parts, True, list(phrases), may_start_line)


def message_unit(
    nodes: Nodes, line: int, kept: Nodes = (), annotation: Annotation = NO_ANNOTATION
) -> Unit:
    """Returns a unit of XLIFF, PO or TMX as one segment, however many sentences it has."""
    _check_length(nodes, line)
    _check_spans(nodes, line)
    if any(isinstance(node, Span) for node in nodes):  # Else no markup could cut an item.
        nodes = list(with_items(nodes))
    # The segment has no line breaks at its ends, as those are written back as they are.
    before, inner, after = stripped(nodes, lambda node: on_one_line([node]))
    annotation = replace(annotation, verbatim=verbatim_in(inner), stand_ins=_stand_ins(inner))
    text = _with_padding(inner) if annotation.syntaxes else sentence_of(inner)
    segment = Segment(text, on_one_line(kept) or None, annotation)
    phrases = [] if segment.kept else list(dict.fromkeys(phrases_in(inner)))
    return Unit([segment], [Between(before), Sentence(inner), Between(after)], phrases=phrases)


def corpus_unit(nodes: Nodes, line: int) -> Unit:
    """Returns a message as a line of a corpus, without its codes and line breaks."""
    _check_length(nodes, line)
    return plain_unit(on_one_line(nodes))


def on_one_line(nodes: Nodes) -> str:
    """Returns the text of a message with a space for each line break."""
    return sentence_of([*map(_unbroken, nodes)])


def _with_padding(nodes: Nodes) -> str:
    """Returns a message's text, in which the padding between columns keeps its width."""
    written, column = [], list[Node]()
    for node in nodes:
        first, *rest = _PADDING.split(node) if isinstance(node, str) else [node]
        column.append(first)
        for padding, text in zip(rest[::2], rest[1::2], strict=True):
            written += [sentence_of(column), raw([padding])]
            column = [text]
    return "".join([*written, sentence_of(column)])


def _unbroken(node: Node) -> Node:
    if isinstance(node, Span):
        return Span(node.opening, [*map(_unbroken, node.children)], node.closing)
    return " " if isinstance(node, Atom) and node.text == LINE_BREAK else node


def _stand_ins(nodes: Nodes) -> tuple[StandIn, ...]:
    """Lists the line breaks, codes and counts that a message's segment shows as something else."""
    return tuple(
        StandIn(atom.text, atom.raw, is_markup=isinstance(atom, XmlCode))
        for atom in required_atoms(nodes)
        if atom.text != atom.raw and re.fullmatch(rf"{LINE_BREAK}|\{{\d+\}}|\d+", atom.text)
    )


def _check_length(nodes: Nodes, line: int) -> None:
    if len(visible(nodes)) > LONGEST_UNIT:
        raise OverLimit(line, f"{LONGEST_UNIT:,} characters")


def _check_spans(segment: Nodes, line: int) -> None:
    """Refuses a segment with too many spans, as each is placed among all of its words."""
    if sum(isinstance(node, Span) for node in segment) > MOST_SPANS:
        raise OverLimit(line, f"{MOST_SPANS:,} links or other spans in one sentence")
