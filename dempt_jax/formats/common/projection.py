"""Puts a sentence's markup and line breaks into its translation."""

import bisect
import difflib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from dempt_jax.formats.common.inline import (
    Atom,
    Gap,
    Node,
    Nodes,
    Span,
    has_words,
    raw,
    seen,
    sentence_of,
    split,
)
from dempt_jax.formats.common.pieces import Piece
from dempt_jax.text.languages import LETTER, UNSPACED

_WORD = re.compile(rf"[{UNSPACED}]|{LETTER}+")
_BREAK = re.compile(rf"\s+|(?<=[{UNSPACED}，。、！？])(?=[{UNSPACED}])")
_PAUSE = re.compile("[,;:](?= )|[，、]")
_FULL_STOPS = tuple("。！？」』")
#: Words on either side of a span's expected place that are compared with its phrase.
_REACH = 40


class Style(NamedTuple):
    """`escape(text, first)` keeps a translation from being read as markup."""

    escape: Callable[[str, bool], str] = lambda text, _: text
    #: Whether a wrapped line may start with this character.
    may_start: Callable[[str], bool] = lambda _: True


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def piece_of(nodes: Nodes, line: int, lang: str | None, style: Style) -> Piece:
    """A sentence whose translation is empty, or the same, stays as it was written."""
    parts = [part for part in split(nodes, lang) if part]
    lists = [part for part in parts if isinstance(part, list)]
    sentences = [*map(sentence_of, lists)]
    phrases = list(dict.fromkeys(phrase for own in lists for phrase in _phrases(own)))

    def render(translations: Sequence[str]) -> str:
        glosses = dict(zip(phrases, translations[len(sentences) :], strict=True))
        pairs, written, last = zip(sentences, translations, strict=False), [], ""
        for part in parts:
            if isinstance(part, str):
                # Scripts differ in whether a space follows a sentence.
                written.append("" if part == " " and last.endswith(_FULL_STOPS) else part)
                last = ""
                continue
            sentence, text = next(pairs)
            written.append(" " if last and not last.endswith(_FULL_STOPS) else "")
            last = "" if text == sentence else text
            written.append(_project(part, last, glosses, style, first=True) if last else raw(part))
        return "".join(written)

    return Piece(line, sentences, render, phrases=phrases)


def _phrases(nodes: Nodes) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, Span) and has_words([node]):
            yield from (sentence_of([node]), *_phrases(node.children))


def _project(
    nodes: Nodes, text: str, glosses: Mapping[str, str], style: Style, first: bool = False
) -> str:
    """Each mark goes where the translation has its text, or else as far along as it was."""
    whole, offset = seen(nodes), 0
    marks: list[tuple[int, Node]] = []
    for node in nodes:
        spaced = whole[offset - 1 : offset] == " " and not whole[offset : offset + 1].isalnum()
        place, offset = offset * len(text) // max(len(whole), 1), offset + len(seen([node]))
        if isinstance(node, Span) and not has_words([node]):
            node = Atom(raw([node]), seen([node]).strip())
        if isinstance(node, Atom) and spaced and not node.text:  # It stands as a word.
            node = replace(node, raw=f" {node.raw}")
        marks += [] if isinstance(node, str) else [(place, node)]

    page, loose = _Page(text), []
    for place, atom in ((p, m) for p, m in marks if isinstance(m, Atom)):
        # A model gives a capital even to code, if that opens the sentence.
        if found := page.find(atom.text, place, exact=True) or page.find(atom.text, place):
            page.take(*found, atom.raw)
        elif not atom.optional:
            loose.append((place, " " * bool(atom.text), atom.raw))
    for place, span in ((p, m) for p, m in marks if isinstance(m, Span)):
        source = sentence_of([span])
        gloss = glosses[source].rstrip("" if source.endswith(".") else ". ") or source
        found = page.find(gloss, place) or page.find(source, place) or page.nearest(gloss, place)
        inner = _project(span.children, text[slice(*found)] if found else gloss, glosses, style)
        if found:
            page.take(*found, span.opening + inner + span.closing)
        else:
            loose.append((place, " ", span.opening + inner + span.closing))

    breaks = page.breaks()
    points = [start for start, _ in breaks] + [len(text)]
    edits = []
    for place, space, own in loose:
        point = points[_closest(points, place)] if place or space else 0
        edits.append(_Edit(point, point, space + own))
    gaps = [(place, mark) for place, mark in marks if isinstance(mark, Gap)]
    if all(gap.kind != "cue" for _, gap in gaps):
        breaks = [b for b in breaks if style.may_start(text[b[1]])]
    else:
        gaps = [(_at_a_pause(text, place), gap) for place, gap in gaps]
    placed, stranded = _placed(gaps, breaks)

    written, done = [], 0
    for edit in sorted([*edits, *page.edits, *placed], key=lambda edit: edit[:2]):
        written += [style.escape(text[done : edit.start], first and not done), edit.text]
        done = edit.end
    rest = style.escape(text[done:], first and not done)
    # A cue for which no words are left keeps the last ones on the screen.
    return "".join([*written, rest, *(gap.raw + rest for gap in stranded)])


def _at_a_pause(text: str, place: int) -> int:
    """A subtitle is best cut after a comma, if one is near."""
    pauses = (match.end() for match in _PAUSE.finditer(text, place - 10, place + 10))
    return min(pauses, key=lambda pause: abs(pause - place), default=place)


def _placed(
    gaps: list[tuple[int, Gap]], breaks: list[tuple[int, int]]
) -> tuple[list[_Edit], list[Gap]]:
    """Each gap at a break of its own, in order; and the cues for which none was left."""
    if len(gaps) > len(breaks):
        gaps = [(place, gap) for place, gap in gaps if gap.kind == "cue"] or gaps[: len(breaks)]
    gaps, stranded = gaps[: len(breaks)], [gap for _, gap in gaps[len(breaks) :]]
    starts, edits, index = [start for start, _ in breaks], [], -1
    for number, (place, gap) in enumerate(gaps):
        index = min(max(_closest(starts, place), index + 1), len(breaks) - len(gaps) + number)
        edits.append(_Edit(*breaks[index], gap.raw))
    return edits, stranded


def _closest(points: Sequence[int], place: int) -> int:
    after = min(bisect.bisect_left(points, place), len(points) - 1)
    return min(max(after - 1, 0), after, key=lambda i: abs(points[i] - place))


class _Page:
    """A translation, of which marks take stretches that do not overlap."""

    def __init__(self, text: str) -> None:
        self._text, self._taken = text, bytearray(len(text))
        self._words = [match.span() for match in _WORD.finditer(text)]
        self.edits: list[_Edit] = []

    def take(self, start: int, end: int, text: str) -> None:
        self._taken[start:end] = b"\1" * (end - start)
        self.edits.append(_Edit(start, end, text))

    def breaks(self) -> list[tuple[int, int]]:
        """Places between two characters without a space are free if one of them is."""
        spans = (match.span() for match in _BREAK.finditer(self._text))
        inner = ((a, b) for a, b in spans if a > 0 and b < len(self._text))
        return [(a, b) for a, b in inner if not (self._taken[a] and self._taken[a - (a == b)])]

    def find(self, phrase: str, place: int, exact: bool = False) -> tuple[int, int] | None:
        if not phrase.strip():
            return None
        before = rf"(?<!{LETTER})" if re.match(LETTER, phrase[0]) else ""
        after = rf"(?!{LETTER})" if re.match(LETTER, phrase[-1]) else ""
        pattern = re.compile(before + re.escape(phrase) + after, 0 if exact else re.IGNORECASE)
        reach = 20 * _REACH + len(phrase)
        spans = (m.span() for m in pattern.finditer(self._text, place - reach, place + reach))
        free = (span for span in spans if not any(self._taken[slice(*span)]))
        return min(free, key=lambda span: abs(span[0] - place), default=None)

    def nearest(self, phrase: str, place: int) -> tuple[int, int] | None:
        """The free run of words that is most like the phrase, and least far from the place."""
        count = max(min(len(_WORD.findall(phrase)), len(self._words)), 1)
        middle = bisect.bisect_left(self._words, (place, 0))
        matcher, candidates = difflib.SequenceMatcher(b=phrase.lower()[:200], autojunk=False), []
        for first in range(max(middle - _REACH, 0), middle + _REACH):
            for size in {max(count - 1, 1), count, count + 1}:
                if first + size > len(self._words):
                    continue
                start, end = self._words[first][0], self._words[first + size - 1][1]
                if not any(self._taken[start:end]):
                    matcher.set_seq1(self._text[start:end].lower()[:200])
                    likeness = max(matcher.ratio(), 0.4) - 0.05 * (size != count)
                    penalty = 0.3 * abs(start - place) / len(self._text)
                    candidates.append((likeness - penalty, start, end))
        return max(candidates)[1:] if candidates else None
