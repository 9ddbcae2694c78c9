"""Describes sentences by what survives translation: length, anchors and meaning.

An anchor is a number, a punctuation mark or a run of letters that occurs on both sides, as in
names and cognates. All descriptions add up, so that a group of sentences needs no new embedding.
"""

import collections
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import regex
from jaxtyping import Bool, Float
from scipy import sparse

#: Gives the embedding of each sentence.
Embed = Callable[[Sequence[str]], Float[np.ndarray, "sentences width"]]
#: A row for each sentence.
Vectors: TypeAlias = Float[np.ndarray, "sentences width"] | sparse.csr_array

_TOKEN = regex.compile(r"\d+|[^\W\d_]+|[?!(%:]")
_MARKS = regex.compile(r"\p{Mn}")
_WIDE = regex.compile(r"\p{East_Asian_Width=Wide}")
_STOP = regex.compile(r"\p{Sentence_Terminal}[\p{Pe}\p{Quotation_Mark}\s]*$")
_GRAM = 4
#: A Chinese character says about as much as three letters.
_WIDE_LENGTH = 3
#: Keeps a short document's mean embedding, which is mostly its content, from being subtracted.
_MEAN_DAMPING = 4


class Evidence(NamedTuple):
    """One side's sentences, as the aligner sees them."""

    lengths: Float[np.ndarray, " sentences"]
    #: Whether the text runs on into the next sentence, as after a colon.
    runs_on: Bool[np.ndarray, " sentences"]
    #: `anchors`, and `meaning` if there is an encoder.
    vectors: dict[str, Vectors]

    def halved(self) -> "Evidence":
        """Joins the sentences in twos."""
        index = np.arange(len(self.lengths))
        joining = sparse.csr_array((np.ones(len(index), np.float32), (index // 2, index)))
        vectors = {name: joining @ rows for name, rows in self.vectors.items()}
        return Evidence(joining @ self.lengths, np.zeros(joining.shape[0], bool), vectors)


def gather_evidence(
    source: Sequence[str], target: Sequence[str], embed: Embed | None
) -> tuple[Evidence, Evidence]:
    """Describes both sides of a document. Each needs at least one sentence."""
    first, second = (
        Evidence(_lengths(side), _runs_on(side), {"anchors": anchors})
        for side, anchors in zip((source, target), _anchors(source, target), strict=True)
    )
    if embed:
        embeddings = np.split(embed([*source, *target]), [len(source)])
        for side, rows in zip((first, second), embeddings, strict=True):
            side.vectors["meaning"] = _meaning(rows, side.lengths)
    return first, second


def _lengths(sentences: Sequence[str]) -> Float[np.ndarray, " sentences"]:
    """Counts characters, without the spaces, which a tokenised text has more of."""
    wide = np.array([len(_WIDE.findall(sentence)) for sentence in sentences])
    counts = np.array([len(sentence) - sentence.count(" ") for sentence in sentences])
    return (1 + counts + (_WIDE_LENGTH - 1) * wide).astype(np.float32)


def _runs_on(sentences: Sequence[str]) -> Bool[np.ndarray, " sentences"]:
    pairs = zip(sentences, [*sentences[1:], ""], strict=True)
    return np.array([not _STOP.search(own[-20:]) or after[:1].islower() for own, after in pairs])


def _meaning(
    embeddings: Float[np.ndarray, "sentences width"], lengths: Float[np.ndarray, " sentences"]
) -> Float[np.ndarray, "sentences width"]:
    """Removes the side's mean, which is its topic and language, and weights by length."""

    def unit(rows: Float[np.ndarray, "sentences width"]) -> Float[np.ndarray, "sentences width"]:
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)

    rows = unit(embeddings)
    return unit(rows - rows.sum(0) / (len(rows) + _MEAN_DAMPING)) * np.sqrt(lengths)[:, None]


def _anchors(source: Sequence[str], target: Sequence[str]) -> list[sparse.csr_array]:
    """Returns both sides' anchors. Rare ones weigh more, as do those that both have as often."""
    sides = [[_candidates(sentence) for sentence in side] for side in (source, target)]
    first, second = (collections.Counter(key for own in side for key in own) for side in sides)
    columns = {key: n for n, key in enumerate(sorted(first.keys() & second.keys()))}
    counts = np.array([(first[key], second[key]) for key in columns]).reshape(-1, 2)
    fewer, more = counts.min(1), counts.max(1)
    rarity = np.log1p(min(max(len(source), len(target)), 100) / more)
    weights = np.sqrt(rarity) * fewer / more

    def matrix(side: Sequence[dict[str, float]]) -> sparse.csr_array:
        rows = [[(columns[k], v) for k, v in own.items() if k in columns] for own in side]
        indices = np.array([column for row in rows for column, _ in row], int)
        values = np.array([value for row in rows for _, value in row]) * weights[indices]
        parts = values.astype(np.float32), indices, np.cumsum([0, *map(len, rows)])
        return sparse.csr_array(parts, shape=(len(side), max(len(columns), 1)))

    return [matrix(side) for side in sides]


def _candidates(sentence: str) -> dict[str, float]:
    """Lists what could be an anchor. A word's runs of letters share the weight of one."""
    found: dict[str, float] = {}
    for token in _TOKEN.findall(_MARKS.sub("", unicodedata.normalize("NFKD", sentence))):
        if token.isdecimal():
            found["".join(str(unicodedata.decimal(digit)) for digit in token)] = 1.0
        elif not token.isalpha():
            found[token] = 0.7
        elif len(token) >= _GRAM or not token.islower():
            word = f" {token.casefold()}"
            grams = [word[n : n + _GRAM] for n in range(max(len(word) - _GRAM, 0) + 1)]
            found |= dict.fromkeys(grams, len(grams) ** -0.5)
    return found
