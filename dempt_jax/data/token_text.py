"""Tokenised documents as arrays."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Integer

from dempt_jax.text.framing import Framing
from dempt_jax.text.tokenizer import Tokens


class TokenText(NamedTuple):
    """Documents as one array. Sentence i is `tokens[offsets[i] : offsets[i + 1]]`."""

    tokens: Integer[np.ndarray, " tokens"]
    offsets: Int[np.ndarray, " sentences+1"]
    #: The first sentence of each document.
    documents: Int[np.ndarray, " documents"]

    @classmethod
    def of(cls, documents: Sequence[Sequence[Tokens]]) -> "TokenText":
        sentences = list(itertools.chain.from_iterable(documents))
        return cls(
            np.fromiter(itertools.chain.from_iterable(sentences), np.int32),
            np.cumsum([0, *map(len, sentences)]),
            np.cumsum([0, *map(len, documents)]),
        )

    def sentence(self, number: int) -> Tokens:
        return tuple(self.span(self.offsets[number], self.offsets[number + 1]))

    def span(self, start: int, end: int) -> list[int]:
        return self.tokens[start:end].tolist()

    def after(self, earlier: "TokenText") -> "TokenText":
        """Returns the text with each document of `earlier` at the start of its own counterpart."""
        places, lengths = earlier.places_in(self), np.diff(earlier.offsets)
        return TokenText(
            np.insert(self.tokens, np.repeat(self.offsets[places], lengths), earlier.tokens),
            np.r_[0, np.insert(np.diff(self.offsets), places, lengths).cumsum()],
            self.documents + earlier.documents,
        )

    def places_in(self, other: "TokenText") -> Int[np.ndarray, " sentences"]:
        """Returns, for each sentence, the first sentence of the `other` text's same document."""
        return np.repeat(other.documents[:-1], np.diff(self.documents))

    def each_after(self, cue: Tokens) -> "TokenText":
        """Returns the text with the `cue` before every sentence that is not empty."""
        filled = np.diff(self.offsets) > 0
        places = np.repeat(self.offsets[:-1][filled], len(cue))
        tokens = np.insert(self.tokens, places, np.tile(cue, filled.sum()))
        return TokenText(
            tokens, self.offsets + len(cue) * np.r_[0, filled.cumsum()], self.documents
        )


class PairText:
    """A view of each sentence followed by its translation, with their cues, as one text.

    An empty sentence has no tokens.
    """

    def __init__(self, sources: TokenText, targets: TokenText, framing: Framing) -> None:
        self._sources, self._targets, self._framing = sources, targets, framing
        source, target = np.diff(sources.offsets), np.diff(targets.offsets)
        cues = np.where(target, len(framing.pair((), ())), len(framing.as_context((), ())))
        lengths = np.where(source, source + target + cues, 0)
        self.offsets = np.concatenate([[0], np.cumsum(lengths)])

    def span(self, start: int, end: int) -> list[int]:
        first = int(np.searchsorted(self.offsets, start, "right")) - 1
        tokens: list[int] = []
        for n in range(first, int(np.searchsorted(self.offsets, end))):
            if self.offsets[n] < self.offsets[n + 1]:
                pair = self._sources.sentence(n), self._targets.sentence(n)
                tokens += self._framing.as_context(*pair)
        return tokens[start - self.offsets[first] : end - self.offsets[first]]
