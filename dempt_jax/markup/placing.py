"""Ranks the runs of words in a translation by how well each suits a span of its source.

A run's score is a weighted sum of features: its likeness to the span's text and to the *gloss*,
which is that text translated alone; its length and place; and the shape of its two edges.
"""

import bisect
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Float, Int
from rapidfuzz import fuzz, process

from dempt_jax.text.languages import LETTER, UNSPACED
from dempt_jax.text.protected import find_items

#: `python -m benchmarks.markup --fit` prints these.
WEIGHTS = {
    "longer": -3.0,
    "shorter": -0.8,
    "stretch": -3.4,
    "shift": -1.8,
    "source words": 0.1,
    "gloss words": 1.9,
    "share of the gloss": 1.7,
    "share explained": 1.1,
    "words from outside": -2.0,
    "edges explained": 0.7,
    "is the source": 0.3,
    "is the gloss": 3.2,
    "neighbours": 1.0,
    "opens a sentence": -2.1,
    "ends a sentence": -0.7,
    "follows a sign": -2.4,
    "precedes a sign": -0.3,
    "opens with a sign": -0.2,
    "ends with a sign": -1.3,
    "opens with a capital": -1.0,
    "opens with a short word": -2.0,
    "ends with a short word": -2.5,
    "cuts a word": -0.1,
    "parts letters": 0.1,
    "cuts a name": -2.9,
    "signs": -1.9,
    "full stops": -2.2,
    "a name's small words": -1.5,
    "a name's last capital": 1.3,
    "a name's first capital": 1.2,
}

_TOKEN = regex.compile(rf"[{UNSPACED}]\p{{M}}*|{LETTER}(?:(?!(?<=\p{{Ll}})\p{{Lu}}){LETTER})*|\S")
_STOP = regex.compile(r"\p{Sentence_Terminal}")
#: How many tokens an edge may lie from its expected place, and how many of a text are compared.
_REACH = 60
#: The kinds of token. `_EDGE` stands before the first and after the last.
_EDGE, _FULL_STOP, _SIGN, _DIGIT, _CAPITAL, _SHORT, _LOWER = range(7)

PerToken = Float[np.ndarray, " tokens"]


class Tokens:
    """A text's words, signs and protected items."""

    def __init__(self, text: str) -> None:
        spans, done = list[tuple[int, int]](), 0
        for item in find_items(text):
            spans += [
                *(m.span() for m in _TOKEN.finditer(text, done, item.start)),
                (item.start, item.end),
            ]
            done = item.end
        spans += (match.span() for match in _TOKEN.finditer(text, done))
        self.text, (self.starts, self.ends) = text, np.array(spans, int).reshape(-1, 2).T
        words = [text[start:end] for start, end in spans]
        self.folded = [*map(_folded, words)]
        #: Token n has the kind n + 1, so that both edges have one too.
        self.kinds = np.array([_EDGE, *map(_kind, words), _EDGE])
        #: Whether each boundary has no space, from before the first token to after the last.
        self.tight = np.r_[False, self.starts[1:] == self.ends[:-1], False]
        opens = np.isin(self.kinds[:-1], (_EDGE, _FULL_STOP))
        #: Whether each token has a capital in mid-sentence. It is padded as `kinds` is.
        self.named = np.r_[False, (self.kinds[1:] == _CAPITAL) & ~opens]

    def at(self, offset: float) -> int:
        """Returns the boundary before the first token that ends after this offset."""
        return bisect.bisect_right(self.ends, offset)


class Wanted(NamedTuple):
    """A span: its characters in the source, and its gloss."""

    start: int
    end: int
    gloss: str


class Runs(NamedTuple):
    """Runs of a translation, by their characters, and each one's features."""

    ranges: Int[np.ndarray, "runs 2"]
    features: dict[str, Float[np.ndarray, " runs"]]

    def logprobs(self) -> Float[np.ndarray, " runs"]:
        """Returns how likely each run is to be the span's."""
        scores = np.sum([WEIGHTS[name] * x for name, x in self.features.items()], axis=0)
        return scores - np.logaddexp.reduce(scores)


def runs_for(span: Wanted, source: Tokens, target: Tokens) -> Runs:
    """Lists the runs of the target that are near the span's place, with their features."""
    first, last = source.at(span.start), source.at(span.end)
    scale = len(target.text) / len(source.text)
    low, high = (target.at(offset * scale) for offset in span[:2])
    count = len(target.folded)
    starts, ends = np.meshgrid(_near(low, 0, count - 1), _near(high, 1, count), indexing="ij")
    plausible = (ends > starts) & (ends - starts <= 3 * (last - first) + 4)
    i, j = starts[plausible], ends[plausible]
    ranges = np.stack([target.starts[i], target.ends[j - 1]], 1)
    stretch = np.log((ranges[:, 1] - ranges[:, 0] + 3) / ((span.end - span.start) * scale + 3))
    shift = np.abs(ranges / scale - span[:2]).mean(1)
    features = {
        "longer": np.maximum(stretch, 0),
        "shorter": np.maximum(-stretch, 0),
        "stretch": stretch**2 * np.log(1 + last - first),
        "shift": np.log1p(shift / 10),
        **_likeness(span, source, target, i, j),
        **_shape(source, first, last, target, i, j),
    }
    return Runs(ranges, {name: np.asarray(x, float) for name, x in features.items()})


def _likeness(
    span: Wanted, source: Tokens, target: Tokens, i: np.ndarray, j: np.ndarray
) -> dict[str, np.ndarray]:
    """Compares the words of the runs from boundary `i` to `j` with those in and around the span."""
    first, last = source.at(span.start), source.at(span.end)
    own, gloss = source.folded[first:last], Tokens(span.gloss).folded
    around = source.folded[max(first - _REACH, 0) : first] + source.folded[last : last + _REACH]
    # Only the words within reach are compared, so that a span's cost does not grow with the text.
    skipped = max(i.min(initial=len(target.folded)) - 1, 0)
    words, i, j = target.folded[skipped : j.max(initial=0)], i - skipped, j - skipped
    by_own, by_gloss, by_around = (_similarities(words, _ends(x)) for x in (own, gloss, around))
    inside = np.maximum(by_own.max(1, initial=0), by_gloss.max(1, initial=0))
    outside = np.maximum(by_around.max(1, initial=0) - inside, 0)

    def total(values: PerToken) -> np.ndarray:
        sums = np.r_[0, np.cumsum(values)]
        return sums[j] - sums[i]

    def covered(similarities: np.ndarray) -> np.ndarray:
        """Counts the phrase's words that have their like in the run, a poor like as a half."""
        levels = (column > level for column in similarities.T for level in (0, 0.6))
        return sum((total(hits) > 0 for hits in levels), 0 * i) / 2

    def spelt_as(phrase: Sequence[str]) -> np.ndarray:
        places = [n for n in np.unique(i) if words[n : n + len(phrase)] == phrase]
        return np.isin(i, places) & (j - i == len(phrase))

    def neighbour(theirs: Sequence[str], place: np.ndarray) -> np.ndarray:
        return np.r_[0, _similarities(words, theirs).max(1, initial=0), 0][place]

    gloss_words = covered(by_gloss)
    return {
        "source words": covered(by_own),
        "gloss words": gloss_words,
        "share of the gloss": gloss_words / max(by_gloss.shape[1], 1),
        "share explained": total(inside) / (j - i),
        "words from outside": total(outside),
        "edges explained": inside[i] + inside[j - 1],
        "is the source": spelt_as(own),
        "is the gloss": spelt_as(gloss),
        "neighbours": neighbour(source.folded[first - 1 : first], i)
        + neighbour(source.folded[last : last + 1], j + 1),
    }


def _shape(
    source: Tokens, first: int, last: int, target: Tokens, i: np.ndarray, j: np.ndarray
) -> dict[str, np.ndarray]:
    """Compares the runs' punctuation, capitals and edges with those of the span."""

    theirs, ours = _traits(source, np.array(first), np.array(last)), _traits(target, i, j)
    features = {name: np.abs(1 * ours[name] - 1 * theirs[name]) for name in ours}
    # A name, such as a button's, often has capitals on all its words in one language only.
    is_name, lower = source.kinds[first + 1] == _CAPITAL, np.cumsum(target.kinds == _LOWER)
    return features | {
        "a name's small words": is_name * (lower[j] - lower[i]) / (j - i),
        "a name's last capital": is_name * target.named[j],
        "a name's first capital": is_name * target.named[i + 1],
    }


def _traits(text: Tokens, i: np.ndarray, j: np.ndarray) -> dict[str, np.ndarray]:
    """Describes the runs from boundary `i` to `j`, in ways that translating tends to keep."""
    before, opening, closing, after = (text.kinds[n] for n in (i, i + 1, j, j + 1))
    tight, named, last = text.tight, text.named, len(text.folded)
    spaced = np.r_[~tight, True]  # An apostrophe or a decimal point is no sign.
    signs, stops = (np.cumsum((text.kinds == kind) & spaced) for kind in (_SIGN, _FULL_STOP))
    opens_in_a_word = tight[i] & tight[np.maximum(i - 1, 0)] & (before > _FULL_STOP)
    ends_in_a_word = tight[j] & tight[np.minimum(j + 1, last)] & (after == _SIGN)
    joined = np.r_[tight[:-1] & (text.kinds[:-2] > _SIGN) & (text.kinds[1:-1] > _SIGN), False]
    return {
        "opens a sentence": before <= _FULL_STOP,
        "ends a sentence": after <= _FULL_STOP,
        "follows a sign": before == _SIGN,
        "precedes a sign": after == _SIGN,
        "opens with a sign": opening <= _SIGN,
        "ends with a sign": closing <= _SIGN,
        "opens with a capital": opening == _CAPITAL,
        "opens with a short word": opening == _SHORT,
        "ends with a short word": closing == _SHORT,
        "cuts a word": 1 * opens_in_a_word + ends_in_a_word,
        "parts letters": 1 * joined[i] + joined[j],
        "cuts a name": 1 * (named[i] & named[i + 1]) + ((closing == _CAPITAL) & named[j + 1]),
        "signs": signs[j] - signs[i],
        "full stops": stops[j] - stops[i],
    }


def _near(boundary: int, lowest: int, highest: int) -> np.ndarray:
    return np.arange(max(boundary - _REACH, lowest), min(boundary + _REACH, highest) + 1)


def _ends(words: Sequence[str]) -> list[str]:
    """Returns the words of a phrase, or those at both ends of a long one, without its signs."""
    kept = words if len(words) <= 2 * _REACH else [*words[:_REACH], *words[-_REACH:]]
    return [word for word in kept if any(map(str.isalnum, word))]


def _similarities(words: Sequence[str], others: Sequence[str]) -> Float[np.ndarray, "words others"]:
    """Scores each pair from 0 to 1. Short words count for less, as they match by chance."""
    alike = np.maximum(process.cdist(words, others, scorer=fuzz.ratio) - 55, 0) / 45
    short = np.array([len(word) < 4 and word.isascii() and word.isalpha() for word in words])
    return np.where(short[:, None], 0.5 * (alike == 1), alike)


def _folded(word: str) -> str:
    """Drops a word's case, and the accents of Latin letters."""
    return regex.sub(r"(?<=\p{Latin})\p{M}+", "", unicodedata.normalize("NFD", word.casefold()))[
        :40
    ]


def _kind(token: str) -> int:
    if len(token) == 1 and not token.isalnum():
        return _FULL_STOP if _STOP.match(token) else _SIGN
    if token[0].isupper():
        return _CAPITAL
    if not token[0].isalpha():
        return _DIGIT
    return _SHORT if len(token) < 4 and token.islower() else _LOWER
