"""Puts a unit together again from the translations of its segments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import regex

from dempt_jax.markup.nodes import NewText, Node, Nodes, Span, raw
from dempt_jax.markup.pins import Ranges, pinned
from dempt_jax.markup.projection import project
from dempt_jax.markup.sentences import Between, Enclosed, Part, Sentence
from dempt_jax.markup.units import Segment, Translation, Unit

_WIDE_STOP = regex.compile("(?:[。！？][”’）]*|[」』])$")


class Target(NamedTuple):
    """A segment's translation as plain text, and how far a reviewer has taken it."""

    text: str
    #: A reviewer's text replaces even a translation that the file would keep.
    review: Literal["edited", "approved"] | None = None
    #: The translation with its markup, if an earlier output has it.
    nodes: Nodes = ()
    #: Where a reviewer has put the source's spans.
    spans: Ranges = ()


def assemble(unit: Unit, targets: Sequence[Target], glosses: Mapping[str, str]) -> Translation:
    """Returns the unit's translation. `glosses` maps each of its `phrases` to a translation."""
    pairs = list(zip(unit.segments, targets, strict=True))
    if unit.is_prose:
        is_new = any(t.nodes or t.spans or t.text not in ("", own.text) for own, t in pairs)
        return Translation(list(_Assembler(unit, pairs, glosses).nodes(unit.parts)), is_new)
    ((segment, target),) = pairs
    if not target.text or (segment.kept and not target.review):
        return Translation([], is_new=False)
    nodes = list(_Assembler(unit, pairs, glosses).nodes(unit.parts))
    return Translation(nodes or [NewText(target.text)], True, target.review == "approved")


def assemble_all(
    units: Sequence[Unit], targets: Iterable[Target], glosses: Mapping[str, str]
) -> list[Translation]:
    """Assembles several units, given the targets of all their segments in order."""
    remaining = iter(targets)
    return [assemble(unit, [next(remaining) for _ in unit.segments], glosses) for unit in units]


class _Assembler:
    """Walks a unit's parts, and gives each sentence the next of the translations."""

    def __init__(
        self, unit: Unit, pairs: Sequence[tuple[Segment, Target]], glosses: Mapping[str, str]
    ) -> None:
        self._unit, self._pairs, self._glosses = unit, iter(pairs), glosses
        #: The latest translation, until a space follows it. Scripts differ in whether one must.
        self._latest = ""

    def nodes(self, parts: Sequence[Part]) -> Iterator[Node]:
        for part in parts:
            if isinstance(part, Sentence):
                yield from self._translated(part)
            elif isinstance(part, Enclosed):
                yield Span(part.span.opening, list(self.nodes(part.parts)), part.span.closing)
            elif isinstance(part, Between):
                written = raw(part.nodes)
                if written != " " or not _WIDE_STOP.search(self._latest):
                    yield from part.nodes
                self._latest = "" if written.isspace() else self._latest
            elif self._latest and not _WIDE_STOP.search(self._latest):
                yield " "

    def _translated(self, sentence: Sentence) -> Sequence[Node]:
        (segment, target), unit = next(self._pairs), self._unit
        text = "" if target.text == segment.text and not target.spans else target.text
        self._latest = text if unit.is_prose else ""
        if target.nodes or not text:
            return target.nodes or sentence.nodes
        nodes = pinned(sentence.nodes, target.spans) if target.spans else sentence.nodes
        return project(nodes, text, self._glosses, unit.may_start_line, unit.is_prose)
