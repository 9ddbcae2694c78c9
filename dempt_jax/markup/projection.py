"""Puts a sentence's markup and line breaks into its translation."""

import bisect
import collections
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from dempt_jax.markup.branches import paired_branches
from dempt_jax.markup.claims import Claims, Edit
from dempt_jax.markup.nodes import (
    JOINT,
    Atom,
    Gap,
    NewText,
    Node,
    Nodes,
    Pin,
    Range,
    Span,
    has_text,
    raw,
    required_atoms,
    sentence_of,
    visible,
)
from dempt_jax.markup.placing import Wanted
from dempt_jax.text.languages import UNSPACED

#: Where a break reads well: in a script with spaces, and in one without.
_PAUSE = regex.compile("[,;:،؛](?= )")
_WIDE_PAUSE = regex.compile(rf"[，、。！？]|(?<=[{UNSPACED}])(?= [{UNSPACED}])")

#: Says whether a wrapped line may start with a character, which a format could take for markup.
LineRule = Callable[[str], bool]


def any_character(character: str) -> bool:
    """The `LineRule` of most formats."""
    return True


class _Mark(NamedTuple):
    """A node, its characters in the source, and the like place in the translation."""

    node: Atom | Gap | Span
    start: int
    end: int
    place: int
    #: Whether it is a span that touches the span before it.
    touches: bool
    #: What is written for an atom.
    written: Nodes


class _Unmatched(NamedTuple):
    """Markup that has found no words in the translation, and the place that it should be near."""

    place: int
    #: Whether it needs a space before it.
    is_word: bool
    nodes: Nodes


def project(
    nodes: Nodes,
    text: str,
    glosses: Mapping[str, str],
    may_start_line: LineRule = any_character,
    opens_sentence: bool = False,
    offset: int | None = 0,
) -> list[Node]:
    """Returns the translation `text` with the markup and line breaks of its source `nodes`.

    `glosses` maps the text of each span to its translation. A mark that finds no words in the
    translation goes to the same relative position. Pins count from the whole translation's start,
    and `offset` says where the text stands in that.
    """
    if branches := paired_branches(nodes, text):
        starts = itertools.accumulate((len(part) for _, part in branches), initial=offset or 0)
        return [
            node
            for (own, part), start in zip(branches, starts, strict=False)
            for node in project(own, part, glosses, may_start_line, offset=start)
        ]
    source, claims = visible(nodes), Claims(text)
    marks = list(_marks(nodes, len(text)))
    spans = [mark for mark in marks if isinstance(mark.node, Span)]
    held, unmatched = _claim_atoms(marks, source, claims)
    wanted = [Wanted(m.start, m.end, _gloss(m.node, glosses)) for m in spans]
    atoms, pinned = [held[m.start, m.end] for m in spans], [_pinned(m.node, offset) for m in spans]
    for number, found in claims.for_spans(source, wanted, atoms, pinned):
        span = spans[number].node
        assert isinstance(span, Span)
        words = text[slice(*found)] if found else wanted[number].gloss
        start = offset + found[0] if found and offset is not None else None
        children = project(span.children, words, glosses, may_start_line, offset=start)
        own = None if start is None else (start, start + len(words))
        whole = Span(span.opening, children, span.closing, span.pin and Pin(span.pin.number, own))
        if found:
            claims.take(*found, [whole])
        else:
            unmatched.append(_Unmatched(spans[number].place, True, [whole]))

    breaks = claims.breaks()
    points = [start for start, _ in breaks] + [len(text)]
    edits = []
    for place, is_word, markup in unmatched:
        point = points[_closest(points, place)] if place or is_word else 0
        edits.append(Edit(point, point, [" ", *markup] if is_word else markup))
    gaps = [(_at_a_pause(text, m.place, m.node), m.node) for m in marks if isinstance(m.node, Gap)]
    if all(gap.kind != "cue" for _, gap in gaps):
        breaks = [b for b in breaks if may_start_line(text[b[1]])]
    placed, stranded = _place_gaps(gaps, breaks)

    def stretch(start: int, end: int | None) -> list[Node]:
        return [NewText(text[start:end], opens_sentence and not start)] if text[start:end] else []

    result, done = list[Node](), 0
    for edit in sorted([*edits, *claims.edits, *placed], key=lambda edit: edit[:2]):
        result += [*stretch(done, edit.start), *edit.nodes]
        done = edit.end
    result += (rest := stretch(done, None))
    for gap in stranded:  # A cue for which no words are left keeps the last ones on the screen.
        result += [gap, *rest]
    return _rejoined(result, spans)


def _marks(nodes: Nodes, length: int) -> Iterator[_Mark]:
    """Yields the nodes that are not plain text. `length` is that of the translation."""
    source, end = visible(nodes), 0
    for before, node in itertools.pairwise(["", *nodes]):
        start, end = end, end + len(visible([node]))
        if isinstance(node, str | NewText):
            continue
        written: list[Node] = [node]
        if isinstance(node, Span) and not has_text(node):
            node = Atom(raw([node]), visible([node]).strip())
        as_a_word = source[start - 1 : start] == " " and not source[start : start + 1].isalnum()
        if isinstance(node, Atom) and as_a_word and not node.text:
            written.insert(0, " ")
        place = start * length // max(len(source), 1)
        yield _Mark(node, start, end, place, before == JOINT, written)


def _pinned(span: Node, offset: int | None) -> Range | None:
    place = span.pin.range if isinstance(span, Span) and span.pin else None
    return (place[0] - offset, place[1] - offset) if place and offset is not None else None


def _gloss(span: Node, glosses: Mapping[str, str]) -> str:
    source = sentence_of([span])
    return glosses.get(source, "").rstrip("" if source.endswith(".") else ". ") or source


def _claim_atoms(
    marks: Sequence[_Mark], source: str, claims: Claims
) -> tuple[dict[Range, list[Range]], list[_Unmatched]]:
    """Finds each atom's text in the translation, the longest first.

    A span's atoms are only set aside, so that no other mark takes or cuts them. It returns those
    for each span, and the atoms that are missing.
    """
    held, unmatched = collections.defaultdict[Range, list[Range]](list), []
    atoms = [(mark, mark.node) for mark in marks if isinstance(mark.node, Atom)]
    spans = (mark for mark in marks if isinstance(mark.node, Span))
    atoms += [(mark, atom) for mark in spans for atom in required_atoms([mark.node])]
    for mark, atom in sorted(atoms, key=lambda pair: -len(pair[1].text)):
        is_own = atom is mark.node
        found = (
            claims.in_a_word(source, mark.start, mark.end) if is_own and not atom.optional else None
        )
        # A model gives a capital even to code, if that opens the sentence.
        found = found or claims.find(atom.text, mark.place, exact=True)
        if found := found or claims.find(atom.text, mark.place, exact=atom.optional):
            claims.take(*found, mark.written if is_own else ())
            held[mark.start, mark.end] += [] if is_own else [found]
        elif is_own and not atom.optional:
            unmatched.append(_Unmatched(mark.place, bool(atom.text), mark.written))
    return held, unmatched


def _rejoined(nodes: list[Node], spans: Sequence[_Mark]) -> list[Node]:
    """Takes out the space between two spans that touched, which only the model was given."""

    def joint(one: Node, other: Node) -> tuple[Node, Node] | None:
        if isinstance(one, Span) and isinstance(other, Span):
            return one.closing, other.opening
        return None

    for one, other in itertools.pairwise(spans):
        for n in range(1, len(nodes) - 1) if other.touches else ():
            is_space = nodes[n] in (" ", NewText(" "))
            if is_space and joint(nodes[n - 1], nodes[n + 1]) == joint(one.node, other.node):
                del nodes[n]
                break
    return nodes


def _at_a_pause(text: str, place: int, gap: Gap) -> int:
    """Moves a break to just after a comma or similar mark, if one is near.

    Where a script has spaces, only a cut between cues moves.
    """
    patterns = (_WIDE_PAUSE, _PAUSE) if gap.kind == "cue" else (_WIDE_PAUSE,)
    pauses = (m.end() for p in patterns for m in p.finditer(text, max(place - 10, 0), place + 10))
    inner = (pause for pause in pauses if pause < len(text))
    return min(inner, key=lambda pause: abs(pause - place), default=place)


def _place_gaps(
    gaps: list[tuple[int, Gap]], breaks: list[tuple[int, int]]
) -> tuple[list[Edit], list[Gap]]:
    """Assigns each gap to a break of its own, in order. Also returns the cues that got none."""
    if len(gaps) > len(breaks):
        gaps = [(place, gap) for place, gap in gaps if gap.kind == "cue"] or gaps[: len(breaks)]
    gaps, stranded = gaps[: len(breaks)], [gap for _, gap in gaps[len(breaks) :]]
    starts, edits, index = [start for start, _ in breaks], [], -1
    for number, (place, gap) in enumerate(gaps):
        index = min(max(_closest(starts, place), index + 1), len(breaks) - len(gaps) + number)
        edits.append(Edit(*breaks[index], [gap]))
    return edits, stranded


def _closest(points: Sequence[int], place: int) -> int:
    """Returns the index of the sorted point that is nearest to `place`."""
    after = min(bisect.bisect_left(points, place), len(points) - 1)
    return min(max(after - 1, 0), after, key=lambda i: abs(points[i] - place))
