"""Puts a sentence's markup and line breaks into its translation."""

import bisect
import collections
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import regex

from dempt_jax.formats.common.claims import Claims, Edit, Range
from dempt_jax.formats.common.inline import (
    JOINT,
    Atom,
    Gap,
    Node,
    Nodes,
    Span,
    check_length,
    check_spans,
    has_words,
    raw,
    required_atoms,
    sentence_of,
    split,
    verbatim_in,
    visible,
    with_items,
)
from dempt_jax.formats.common.pieces import Piece
from dempt_jax.formats.common.placing import Wanted
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.languages import UNSPACED

#: Where a break reads well: in a script with spaces, and in one without.
_PAUSE = regex.compile("[,;:،؛](?= )")
_WIDE_PAUSE = regex.compile(rf"[，、。！？]|(?<=[{UNSPACED}])(?= [{UNSPACED}])")
_WIDE_STOP = regex.compile("(?:[。！？][”’）]*|[」』])$")


class Style(NamedTuple):
    """A format's rules for writing a translation so that it is not read as markup."""

    #: Escapes a stretch of text. The second argument says whether it opens its sentence.
    escape: Callable[[str, bool], str] = lambda text, _: text
    #: Whether a wrapped line may start with this character.
    may_start: Callable[[str], bool] = lambda _: True


class _Mark(NamedTuple):
    """A node, its characters in the source, and the like place in the translation."""

    node: Atom | Gap | Span
    start: int
    end: int
    place: int
    #: Whether it is a span that touches the span before it.
    touches: bool


def piece_of(nodes: Nodes, line: int, lang: str | None, style: Style) -> Piece:
    """Splits nodes into sentences, and returns a piece that restores markup in their translations.

    A sentence whose translation is empty or unchanged stays as it was written.
    """
    check_length(nodes, line)
    parts = [part for part in split(list(with_items(nodes)), lang) if part != ""]
    lists = [part for part in parts if isinstance(part, list)]
    for sentence in lists:
        check_spans(sentence, line)
    sentences = [*map(sentence_of, lists)]
    phrases = list(dict.fromkeys(phrase for sentence in lists for phrase in phrases_in(sentence)))

    def render(translations: Sequence[str]) -> str:
        glosses = dict(zip(phrases, translations[len(sentences) :], strict=True))
        pairs, written, last = zip(sentences, translations, strict=False), [], ""
        for part in parts:
            # Scripts differ in whether a space follows a sentence.
            if part is None:
                written.append(" " if last and not _WIDE_STOP.search(last) else "")
            elif isinstance(part, str):
                written.append("" if part == " " and _WIDE_STOP.search(last) else part)
                last = "" if part.isspace() else last
            else:
                sentence, text = next(pairs)
                last = "" if text == sentence else text
                written.append(
                    project(part, last, glosses, style, first=True) if last else raw(part)
                )
        return "".join(written)

    annotations = [Annotation(verbatim=verbatim_in(sentence)) for sentence in lists]
    return Piece(line, sentences, render, phrases=phrases, annotations=annotations)


def phrases_in(nodes: Nodes) -> Iterator[str]:
    """Yields the text of each span, which is translated alone to find it in the translation."""
    for node in nodes:
        if isinstance(node, Span) and has_words([node]):
            yield from (sentence_of([node]), *phrases_in(node.children))


def project(
    nodes: Nodes, text: str, glosses: Mapping[str, str], style: Style, first: bool = False
) -> str:
    """Returns the translation `text` with the markup and line breaks of its source `nodes`.

    `glosses` maps the text of each span to its translation. A mark that finds no words in the
    translation goes to the same relative position.
    """
    source, claims = visible(nodes), Claims(text)
    marks = list(_marks(nodes, len(text)))
    spans = [mark for mark in marks if isinstance(mark.node, Span)]
    held, unmatched = _claim_atoms(marks, source, claims)
    wanted = [Wanted(m.start, m.end, _gloss(m.node, glosses)) for m in spans]
    for number, found in claims.for_spans(source, wanted, [held[m.start, m.end] for m in spans]):
        span = spans[number].node
        assert isinstance(span, Span)
        words = text[slice(*found)] if found else wanted[number].gloss
        whole = span.opening + project(span.children, words, glosses, style) + span.closing
        if found:
            claims.take(*found, whole)
        else:
            unmatched.append((spans[number].place, " ", whole))

    breaks = claims.breaks()
    points = [start for start, _ in breaks] + [len(text)]
    edits = []
    for place, space, markup in unmatched:
        point = points[_closest(points, place)] if place or space else 0
        edits.append(Edit(point, point, space + markup))
    gaps = [(_at_a_pause(text, m.place, m.node), m.node) for m in marks if isinstance(m.node, Gap)]
    if all(gap.kind != "cue" for _, gap in gaps):
        breaks = [b for b in breaks if style.may_start(text[b[1]])]
    placed, stranded = _place_gaps(gaps, breaks)

    written, done = [], 0
    for edit in sorted([*edits, *claims.edits, *placed], key=lambda edit: edit[:2]):
        written += [style.escape(text[done : edit.start], first and not done), edit.text]
        done = edit.end
    rest = style.escape(text[done:], first and not done)
    # A cue for which no words are left keeps the last ones on the screen.
    return _rejoined("".join([*written, rest, *(gap.raw + rest for gap in stranded)]), spans)


def _marks(nodes: Nodes, length: int) -> Iterator[_Mark]:
    """Yields the nodes that are not plain text. `length` is that of the translation."""
    source, end = visible(nodes), 0
    for before, node in itertools.pairwise(["", *nodes]):
        start, end = end, end + len(visible([node]))
        if isinstance(node, Span) and not _has_text(node):
            node = Atom(raw([node]), visible([node]).strip())
        as_a_word = source[start - 1 : start] == " " and not source[start : start + 1].isalnum()
        if isinstance(node, Atom) and as_a_word and not node.text:
            node = replace(node, raw=f" {node.raw}")
        if not isinstance(node, str):
            yield _Mark(node, start, end, start * length // max(len(source), 1), before == JOINT)


def _has_text(span: Span) -> bool:
    """Whether a span has words or numbers of its own, which a translation may spell otherwise."""
    return has_words([span]) or any(
        _has_text(node)
        if isinstance(node, Span)
        else isinstance(node, str) and any(map(str.isdigit, node))
        for node in span.children
    )


def _gloss(span: Node, glosses: Mapping[str, str]) -> str:
    source = sentence_of([span])
    return glosses.get(source, "").rstrip("" if source.endswith(".") else ". ") or source


def _claim_atoms(
    marks: Sequence[_Mark], source: str, claims: Claims
) -> tuple[dict[Range, list[Range]], list[tuple[int, str, str]]]:
    """Finds each atom's text in the translation, the longest first.

    A span's atoms are only set aside, so that no other mark takes or cuts them. It returns those
    for each span, and for each atom that is missing: its place, a space or none, and its markup.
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
            claims.take(*found, atom.raw if is_own else "")
            held[mark.start, mark.end] += [] if is_own else [found]
        elif is_own and not atom.optional:
            unmatched.append((mark.place, " " * bool(atom.text), atom.raw))
    return held, unmatched


def _rejoined(written: str, spans: Sequence[_Mark]) -> str:
    """Takes out the space between two spans that touched, which only the model was given."""
    for one, other in itertools.pairwise(spans):
        if isinstance(one.node, Span) and isinstance(other.node, Span) and other.touches:
            ends = one.node.closing, other.node.opening
            written = written.replace(" ".join(ends), "".join(ends), 1)
    return written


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
        edits.append(Edit(*breaks[index], gap.raw))
    return edits, stranded


def _closest(points: Sequence[int], place: int) -> int:
    """Returns the index of the sorted point that is nearest to `place`."""
    after = min(bisect.bisect_left(points, place), len(points) - 1)
    return min(max(after - 1, 0), after, key=lambda i: abs(points[i] - place))
