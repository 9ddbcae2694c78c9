"""LTCR (Lyu et al. 2021): how often a word that a document repeats is translated alike."""

import collections
import math
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Float

from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.significance import Measured
from dempt_jax.text.glossary import Glossary, occurrences
from dempt_jax.text.languages import UNSPACED

#: A word of the source, and how it was translated here, if at all.
Choice = tuple[str, Hashable | None]

_WORD = re.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]+")
_STEM = 5
#: A word that is in over a fifth of the sentences, and in over so many, is a function word.
_COMMON = 20
_ROUNDS = 5
_DIAGONAL = 4.0
_LONGEST = 200  # Words of a sentence that are aligned.


def measure_consistency(texts: ComparedTexts, glossary: Glossary | None) -> Measured:
    assert texts.source is not None
    sources, references = (
        [s for d in side for s in d] for side in (texts.source, texts.references[0])
    )
    statistics = []
    for system in texts.hypotheses:
        own = [s for document in system for s in document]
        found = (
            _by_terms(sources, own, glossary) if glossary else _by_words(sources, own, references)
        )
        documents = ([choice for _ in document for choice in next(found)] for document in system)
        statistics.append(np.array([*map(_pairs, documents)]))
    scores = [_ratio(own.sum(0)) for own in statistics]
    how = "glossary" if glossary else f"alignment:diagonal-ibm1|stem:{_STEM}"
    return Measured(scores, statistics, _ratio, f"{how}|pairs:{statistics[0][:, 1].sum()}")


def _ratio(sums: Float[np.ndarray, " 2"]) -> float:
    return float(100 * sums[0] / max(sums[1], 1))


def _pairs(choices: Sequence[Choice]) -> tuple[int, int]:
    def count(items: Iterable[Hashable]) -> int:
        return sum(math.comb(n, 2) for n in collections.Counter(items).values())

    return count(c for c in choices if c[1] is not None), count(word for word, _ in choices)


def _by_terms(
    sources: Sequence[str], targets: Sequence[str], glossary: Glossary
) -> Iterator[list[Choice]]:
    """Two occurrences are alike if both have the glossary's translation."""
    for source, target in zip(sources, targets, strict=True):
        yield [
            (term, term if n < occurrences(term, target) else None)
            for term, count in glossary.required(source).items()
            for n in range(count)
        ]


def _by_words(
    sources: Sequence[str], targets: Sequence[str], references: Sequence[str]
) -> Iterator[list[Choice]]:
    """The reference helps to learn the alignment, and no other system does."""
    words = [_WORD.findall(s.lower())[:_LONGEST] for s in sources]
    stems = [
        [w[:_STEM] for w in _WORD.findall(s.lower())[:_LONGEST]] for s in (*targets, *references)
    ]
    spread = collections.Counter(word for own in words for word in set(own))
    common = max(len(words) / 5, _COMMON)
    for own, links in zip(words, _aligned(words * 2, stems), strict=False):
        pairs = zip(own, links, strict=True)
        yield [(w, t) for w, t in pairs if spread[w] <= common and (len(w) > 3 or w >= "\u0e00")]


def _aligned(sources: list[list[str]], targets: list[list[str]]) -> Iterator[list[str | None]]:
    """Each source word's likeliest target, by IBM model 1 with a prior for the diagonal."""
    ids: dict[str, int] = collections.defaultdict(lambda: len(ids))
    keys, priors, owners, count = [np.zeros(0, int)], [np.zeros(0)], [np.zeros(0, int)], 0
    for source, target in zip(sources, targets, strict=True):
        a, b = (np.array([ids[w] for w in side], int) for side in (source, target))
        places = [(np.arange(len(x)) + 0.5) / max(len(x), 1) for x in (a, b)]
        keys.append((a[:, None] << 32 | b).ravel())
        priors.append(np.exp(-_DIAGONAL * abs(places[0][:, None] - places[1])).ravel())
        owners.append(np.repeat(count + np.arange(len(a)), len(b)))
        count += len(a)
    pairs, link = np.unique(np.concatenate(keys), return_inverse=True)
    prior, owner, given = np.concatenate(priors), np.concatenate(owners), pairs & 0xFFFFFFFF
    weights = prior
    for _ in range(_ROUNDS):
        counts = np.bincount(link, weights / np.bincount(owner, weights)[owner])
        weights = prior * (counts / np.bincount(given, counts)[given])[link]
    start = 0
    for source, target in zip(sources, targets, strict=True):
        own = weights[start : start + len(source) * len(target)].reshape(len(source), len(target))
        yield [target[row.argmax()] if target else None for row in own]
        start += own.size
