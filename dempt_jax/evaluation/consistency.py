"""LTCR (Lyu et al. 2021): how often a word that a document repeats is translated alike."""

import collections
import itertools
import math
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
from jaxtyping import Float

from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.significance import Measured
from dempt_jax.text.documents import sentences_of
from dempt_jax.text.glossary import Glossary, occurrences
from dempt_jax.text.languages import UNSPACED

#: One occurrence of a source word, and its translation there, if it has one.
Choice = tuple[str, Hashable | None]

#: Rises when the metric changes, so that experiments compute it again.
LTCR_VERSION = 2

_WORD = re.compile(rf"[{UNSPACED}]|[^\W\d_{UNSPACED}]+")
_STEM = 5  # Target words count as alike if these many first letters are.
#: A function word is one in over a fifth of the sentences, and in more than this number of them.
_COMMON = 20
_ROUNDS = 5  # Of EM, in the word alignment.
_DIAGONAL = 4.0  # How strongly the alignment's prior favours the diagonal.
_LONGEST = 200  # Only these many words of a sentence are aligned.
#: A translation has this share of its reference's content words, if that has `_FEW` or more.
_SHARED, _FEW = 0.1, 5
#: A copy has this share of its words from the source.
_COPIED = 0.9
#: A sentence that is written for more different references than this translates none of them.
_MOST_USES = 3


def measure_consistency(texts: ComparedTexts, glossary: Glossary | None) -> Measured:
    """Computes each system's LTCR, over the glossary's terms or else over aligned content words.

    The words of a sentence that is no translation are alike with no others, or else a copy of the
    source would be perfectly consistent. The coverage is the share of words in the other sentences.
    """
    assert texts.source is not None
    sources, references = sentences_of(texts.source), sentences_of(texts.references[0])
    statistics, coverage = [], []
    for system in texts.hypotheses:
        targets = sentences_of(system)
        if glossary:
            choices = _by_terms(sources, targets, glossary)
        else:
            choices = _by_words(sources, targets, references)
        uses = collections.Counter(target for target, _ in {*zip(targets, references, strict=True)})
        translated = [
            uses[target] <= _MOST_USES and _is_translation(source, target, reference)
            for source, target, reference in zip(sources, targets, references, strict=True)
        ]
        sentences = [
            found if counts else [(word, None) for word, _ in found]
            for found, counts in zip(choices, translated, strict=True)
        ]
        covered = sum(map(len, itertools.compress(sentences, translated)))
        coverage.append(100 * covered / max(sum(map(len, sentences)), 1))
        rest = iter(sentences)
        documents = ([choice for _ in document for choice in next(rest)] for document in system)
        statistics.append(np.array([*map(_count_pairs, documents)]))
    scores = [_ratio(counts.sum(0)) for counts in statistics]
    how = "glossary" if glossary else f"alignment:diagonal-ibm1|stem:{_STEM}"
    signature = f"{how}|pairs:{statistics[0][:, 1].sum()}|version:{LTCR_VERSION}"
    return Measured(scores, statistics, _ratio, signature, coverage)


def _is_translation(source: str, target: str, reference: str) -> bool:
    """Whether a target is neither a copy of the source, a repeated word, nor unrelated text."""
    words, written, wanted = ({*_WORD.findall(s.lower())} for s in (source, target, reference))

    def is_copy(others: set[str]) -> bool:
        return len(others & words) >= _COPIED * len(others)

    stems, content = (
        {word[:_STEM] for word in side if _is_content(word)} for side in (written, wanted)
    )
    is_related = len(content) < _FEW or len(stems & content) >= _SHARED * len(content)
    is_varied = len(written) >= max(len(wanted) / 3, min(len(wanted), 2))
    return is_related and is_varied and (not is_copy(written) or is_copy(wanted))


def _is_content(word: str) -> bool:
    """Whether a word is long enough to be a content word, or of a script without spaces."""
    return len(word) > 3 or word >= "\u0e00"


def _ratio(sums: Float[np.ndarray, " 2"]) -> float:
    return float(100 * sums[0] / max(sums[1], 1))


def _count_pairs(choices: Sequence[Choice]) -> tuple[int, int]:
    """Counts the pairs of occurrences of one source word: those translated alike, and all."""

    def count(items: Iterable[Hashable]) -> int:
        return sum(math.comb(n, 2) for n in collections.Counter(items).values())

    return count(c for c in choices if c[1] is not None), count(word for word, _ in choices)


def _by_terms(
    sources: Sequence[str], targets: Sequence[str], glossary: Glossary
) -> Iterator[list[Choice]]:
    """Yields each sentence's terms. Two occurrences are alike if both follow the glossary."""
    for source, target in zip(sources, targets, strict=True):
        yield [
            (term, term if n < occurrences(term, target) else None)
            for term, count in glossary.required(source).items()
            for n in range(count)
        ]


def _by_words(
    sources: Sequence[str], targets: Sequence[str], references: Sequence[str]
) -> Iterator[list[Choice]]:
    """Yields each sentence's content words, with the stems that they are aligned to.

    The alignment is learnt from this system and the reference, so other systems do not affect it.
    """
    words = [_WORD.findall(s.lower())[:_LONGEST] for s in sources]
    lowered = (sentence.lower() for sentence in (*targets, *references))
    stems = [[word[:_STEM] for word in _WORD.findall(s)[:_LONGEST]] for s in lowered]
    frequency = collections.Counter(word for sentence in words for word in set(sentence))
    common = max(len(words) / 5, _COMMON)
    for sentence, links in zip(words, _align(words * 2, stems), strict=False):
        pairs = zip(sentence, links, strict=True)
        yield [(w, t) for w, t in pairs if frequency[w] <= common and _is_content(w)]


def _align(sources: list[list[str]], targets: list[list[str]]) -> Iterator[list[str | None]]:
    """Yields each source word's likeliest target word, by IBM model 1 with a diagonal prior."""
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
        block = weights[start : start + len(source) * len(target)].reshape(len(source), len(target))
        yield [target[row.argmax()] if target else None for row in block]
        start += block.size
