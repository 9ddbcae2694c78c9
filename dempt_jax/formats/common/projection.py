"""Puts a sentence's markup and line breaks into its translation."""

import bisect
import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import regex

from dempt_jax.formats.common.inline import (
    Atom,
    Gap,
    Node,
    Nodes,
    Span,
    has_words,
    raw,
    sentence_of,
    split,
    visible,
    with_items,
)
from dempt_jax.formats.common.pieces import Piece
from dempt_jax.text.languages import LETTER, UNSPACED
from dempt_jax.text.protected import find_items

_WORD = regex.compile(rf"[{UNSPACED}]|{LETTER}+")
_BREAK = regex.compile(rf"\s+|(?<=[{UNSPACED}，。、！？])(?=[{UNSPACED}])")
_PAUSE = regex.compile("[,;:](?= )|[，、]")
_WIDE_STOP = regex.compile("(?:[。！？][”’）]*|[」』])$")
#: How many words on either side of a span's expected place are compared with its phrase.
_REACH = 40

_Range = tuple[int, int]


class Style(NamedTuple):
    """A format's rules for writing a translation so that it is not read as markup."""

    #: Escapes a stretch of text. The second argument says whether it opens its sentence.
    escape: Callable[[str, bool], str] = lambda text, _: text
    #: Whether a wrapped line may start with this character.
    may_start: Callable[[str], bool] = lambda _: True


class _Edit(NamedTuple):
    """A replacement of a range of the translation by raw text."""

    start: int
    end: int
    text: str


def piece_of(nodes: Nodes, line: int, lang: str | None, style: Style) -> Piece:
    """Splits nodes into sentences, and returns a piece that restores markup in their translations.

    A sentence whose translation is empty or unchanged stays as it was written.
    """
    parts = [part for part in split(list(with_items(nodes)), lang) if part]
    lists = [part for part in parts if isinstance(part, list)]
    sentences = [*map(sentence_of, lists)]
    phrases = list(dict.fromkeys(phrase for sentence in lists for phrase in _phrases(sentence)))

    def render(translations: Sequence[str]) -> str:
        glosses = dict(zip(phrases, translations[len(sentences) :], strict=True))
        pairs, written, last = zip(sentences, translations, strict=False), [], ""
        for part in parts:
            if isinstance(part, str):
                # Scripts differ in whether a space follows a sentence.
                written.append("" if part == " " and _WIDE_STOP.search(last) else part)
                last = ""
                continue
            sentence, text = next(pairs)
            written.append(" " if last and not _WIDE_STOP.search(last) else "")
            last = "" if text == sentence else text
            written.append(_project(part, last, glosses, style, first=True) if last else raw(part))
        return "".join(written)

    return Piece(line, sentences, render, phrases=phrases)


def _phrases(nodes: Nodes) -> Iterator[str]:
    """Yields the text of each span, which is translated alone to find it in the translation."""
    for node in nodes:
        if isinstance(node, Span) and has_words([node]):
            yield from (sentence_of([node]), *_phrases(node.children))


def _project(
    nodes: Nodes, text: str, glosses: Mapping[str, str], style: Style, first: bool = False
) -> str:
    """Returns the translation `text` with the markup and line breaks of its source `nodes`.

    Each mark goes where the translation has its text, or else at the same relative position.
    `glosses` maps the text of each span to its translation.
    """
    whole, offset = visible(nodes), 0
    marks: list[tuple[int, Node]] = []
    for node in nodes:
        spaced = whole[offset - 1 : offset] == " " and not whole[offset : offset + 1].isalnum()
        place, offset = offset * len(text) // max(len(whole), 1), offset + len(visible([node]))
        if isinstance(node, Span) and not has_words([node]):
            node = Atom(raw([node]), visible([node]).strip())
        if isinstance(node, Atom) and spaced and not node.text:  # It stands as a word.
            node = replace(node, raw=f" {node.raw}")
        marks += [] if isinstance(node, str) else [(place, node)]

    claims, unmatched = _Claims(text), []
    atoms = [(place, mark) for place, mark in marks if isinstance(mark, Atom)]
    spans = [(place, mark) for place, mark in marks if isinstance(mark, Span)]
    # A span's atoms are set aside, so that no other mark takes or cuts them.
    held: list[list[_Range]] = [[] for _ in spans]
    nested = [(p, atom, own) for (p, s), own in zip(spans, held, strict=True) for atom in _atoms(s)]
    wanted = [*((place, atom, None) for place, atom in atoms), *nested]
    for place, atom, own in sorted(wanted, key=lambda item: -len(item[1].text)):
        # A model gives a capital even to code, if that opens the sentence.
        found = claims.find(atom.text, place, exact=True) or claims.find(atom.text, place)
        if found and own is not None:
            claims.take(*found, "")
            own.append(found)
        elif found:
            claims.take(*found, atom.raw)
        elif own is None and not atom.optional:
            unmatched.append((place, " " * bool(atom.text), atom.raw))
    for (place, span), own in zip(spans, held, strict=True):
        source = sentence_of([span])
        gloss = glosses[source].rstrip("" if source.endswith(".") else ". ") or source
        found = claims.for_span(gloss, source, place, own)
        inner = _project(span.children, text[slice(*found)] if found else gloss, glosses, style)
        if found:
            claims.take(*found, span.opening + inner + span.closing)
        else:
            unmatched.append((place, " ", span.opening + inner + span.closing))

    breaks = claims.breaks()
    points = [start for start, _ in breaks] + [len(text)]
    edits = []
    for place, space, markup in unmatched:
        point = points[_closest(points, place)] if place or space else 0
        edits.append(_Edit(point, point, space + markup))
    gaps = [(place, mark) for place, mark in marks if isinstance(mark, Gap)]
    if all(gap.kind != "cue" for _, gap in gaps):
        breaks = [b for b in breaks if style.may_start(text[b[1]])]
    else:
        gaps = [(_at_a_pause(text, place), gap) for place, gap in gaps]
    placed, stranded = _place_gaps(gaps, breaks)

    written, done = [], 0
    for edit in sorted([*edits, *claims.edits, *placed], key=lambda edit: edit[:2]):
        written += [style.escape(text[done : edit.start], first and not done), edit.text]
        done = edit.end
    rest = style.escape(text[done:], first and not done)
    # A cue for which no words are left keeps the last ones on the screen.
    return "".join([*written, rest, *(gap.raw + rest for gap in stranded)])


def _atoms(span: Span) -> Iterator[Atom]:
    """Yields the atoms in a span that its translation must have."""
    for node in span.children:
        if isinstance(node, Span):
            yield from _atoms(node)
        elif isinstance(node, Atom) and not node.optional:
            yield node


def _at_a_pause(text: str, place: int) -> int:
    """Moves a cut between cues to just after a comma or similar mark, if one is near."""
    pauses = (match.end() for match in _PAUSE.finditer(text, place - 10, place + 10))
    return min(pauses, key=lambda pause: abs(pause - place), default=place)


def _place_gaps(
    gaps: list[tuple[int, Gap]], breaks: list[tuple[int, int]]
) -> tuple[list[_Edit], list[Gap]]:
    """Assigns each gap to a break of its own, in order. Also returns the cues that got none."""
    if len(gaps) > len(breaks):
        gaps = [(place, gap) for place, gap in gaps if gap.kind == "cue"] or gaps[: len(breaks)]
    gaps, stranded = gaps[: len(breaks)], [gap for _, gap in gaps[len(breaks) :]]
    starts, edits, index = [start for start, _ in breaks], [], -1
    for number, (place, gap) in enumerate(gaps):
        index = min(max(_closest(starts, place), index + 1), len(breaks) - len(gaps) + number)
        edits.append(_Edit(*breaks[index], gap.raw))
    return edits, stranded


def _closest(points: Sequence[int], place: int) -> int:
    """Returns the index of the sorted point that is nearest to `place`."""
    after = min(bisect.bisect_left(points, place), len(points) - 1)
    return min(max(after - 1, 0), after, key=lambda i: abs(points[i] - place))


class _Claims:
    """A translation in which marks claim ranges that neither overlap nor cut a protected item."""

    def __init__(self, text: str) -> None:
        self._text, self._taken = text, bytearray(len(text))
        items = [(item.start, item.end) for item in find_items(text)]
        self._in_item = {place for start, end in items for place in range(start + 1, end)}
        words = (match.span() for match in _WORD.finditer(text))
        self._words = sorted({*items, *(word for word in words if self._is_free(*word))})
        self.edits: list[_Edit] = []

    def take(self, start: int, end: int, text: str) -> None:
        """Claims a range, which will be replaced by `text`."""
        self._taken[start:end] = b"\1" * (end - start)
        self.edits.append(_Edit(start, end, text))

    def for_span(self, gloss: str, source: str, place: int, held: list[_Range]) -> _Range | None:
        """Returns the range that is most like a span's `gloss`, widened to its `held` atoms.

        An atom that the range cannot reach stays deleted, as the span will write it again.
        """
        for start, end in held:
            self.edits.remove(_Edit(start, end, ""))
            self._taken[start:end] = bytes(end - start)
        found = self.find(gloss, place) or self.find(source, place) or self.nearest(gloss, place)
        for start, end in held:
            wider = (min(start, found[0]), max(end, found[1])) if found else (start, end)
            found = found if any(self._taken[slice(*wider)]) else wider
        for start, end in held:
            if not found or end <= found[0] or start >= found[1]:
                self.take(start, end, "")
        return found

    def breaks(self) -> list[tuple[int, int]]:
        """Lists the unclaimed ranges at which a line may break.

        In a script without spaces a break is empty, and is free if the character on either side is.
        """
        spans = (match.span() for match in _BREAK.finditer(self._text))
        inner = ((a, b) for a, b in spans if a and a not in self._in_item and b < len(self._text))
        return [(a, b) for a, b in inner if not (self._taken[a] and self._taken[a - (a == b)])]

    def find(self, phrase: str, place: int, exact: bool = False) -> tuple[int, int] | None:
        """Returns the unclaimed whole-word occurrence of a phrase that is nearest to `place`."""
        if not phrase.strip():
            return None
        whole = [item.text for item in find_items(phrase)] == [phrase]  # It may touch a word.
        before = rf"(?<!{LETTER})" if regex.match(LETTER, phrase[0]) and not whole else ""
        after = rf"(?!{LETTER})" if regex.match(LETTER, phrase[-1]) and not whole else ""
        pattern = regex.compile(
            before + regex.escape(phrase) + after, 0 if exact else regex.IGNORECASE
        )
        reach = 20 * _REACH + len(phrase)
        spans = (m.span() for m in pattern.finditer(self._text, place - reach, place + reach))
        free = (span for span in spans if self._is_free(*span))
        return min(free, key=lambda span: abs(span[0] - place), default=None)

    def nearest(self, phrase: str, place: int) -> tuple[int, int] | None:
        """Returns the unclaimed run of words that is most like the phrase and near `place`."""
        count = max(min(len(_WORD.findall(phrase)), len(self._words)), 1)
        middle = bisect.bisect_left(self._words, (place, 0))
        matcher, candidates = difflib.SequenceMatcher(b=phrase.lower()[:200], autojunk=False), []
        for first in range(max(middle - _REACH, 0), middle + _REACH):
            for size in {max(count - 1, 1), count, count + 1}:
                if first + size > len(self._words):
                    continue
                start, end = self._words[first][0], self._words[first + size - 1][1]
                if self._is_free(start, end):
                    matcher.set_seq1(self._text[start:end].lower()[:200])
                    likeness = max(matcher.ratio(), 0.4) - 0.05 * (size != count)
                    penalty = 0.3 * abs(start - place) / len(self._text)
                    candidates.append((likeness - penalty, start, end))
        return max(candidates)[1:] if candidates else None

    def _is_free(self, start: int, end: int) -> bool:
        return not any(self._taken[start:end]) and not {start, end} & self._in_item
