"""Finds the sentence in which a name or a term of a later one was first translated."""

import collections
from collections.abc import Sequence

import regex

from dempt_jax.text.languages import UNSPACED

#: The most precedents of one sentence. Each costs time, so a lone long word gets only the first.
_MOST = 2
#: With no list of a language's common words, a long word counts as a term, and so does a shorter
#: one with a capital. Words are the same if these many first letters are, as in a plural.
_TERM_LETTERS, _NAME_LETTERS = 8, 3
_WORD = regex.compile(rf"[^\W\d_{UNSPACED}]+")
#: A script without spaces has no words to go by, so every three characters count as a term.
_UNSPACED_TERM = regex.compile(rf"[{UNSPACED}]{{3}}")


def find_precedents(sentences: Sequence[str]) -> list[list[int]]:
    """Lists for each sentence the earlier ones that first have its terms, in order.

    Names count for more than other terms. A term of the sentence just before is in any context.
    """
    first: dict[str, int] = {}
    precedents, previous = list[list[int]](), dict[str, int]()
    for number, sentence in enumerate(sentences):
        terms, votes = _terms(sentence), collections.Counter[int]()
        for term, weight in terms.items():
            if first.setdefault(term, number) < number and term not in previous and weight:
                votes[first[term]] += weight
        best = enumerate(votes.most_common(_MOST))
        precedents.append(sorted(n for rank, (n, weight) in best if not rank or weight > 1))
        previous = terms if sentence else previous
    return precedents


def _terms(sentence: str) -> dict[str, int]:
    """Returns a sentence's terms with their weights. A short first word may be a name, so has 0."""
    terms = dict.fromkeys(_UNSPACED_TERM.findall(sentence, overlapped=True), 1)
    for place, word in enumerate(_WORD.findall(sentence)):
        has_capital = word[0].isupper() and len(word) >= _NAME_LETTERS
        if has_capital or len(word) >= _TERM_LETTERS:
            weight = 2 if has_capital and place else int(len(word) >= _TERM_LETTERS)
            terms[word.casefold()[:_TERM_LETTERS]] = weight
    return terms
