"""Finds glossary terms in a source, and checks that a translation has their equivalents."""

import collections
import copy
import itertools
from collections.abc import Iterable, Iterator, Mapping

import regex

from dempt_jax.errors import DemptError
from dempt_jax.text.documents import clean
from dempt_jax.text.inflection import base_forms, has_rules, stemmer, without_attached
from dempt_jax.text.languages import LETTER, bare_language

LONGEST_TERM = 200
#: How many letters a term's translation may gain at its end, as for a plural.
ENDING = 2
Words = tuple[str, ...]


# Unlike `re`, `regex` counts a combining mark as part of a word.
_LETTER = regex.compile(LETTER)
_START = regex.compile(rf"{LETTER}{{1,{ENDING + 1}}}")
_UNIT = regex.compile(rf"{LETTER}+|\S")


class Glossary:
    """Terms and their required translations.

    A term in lower case matches in any case. The longest match wins, and matches never overlap.
    """

    def __init__(
        self,
        entries: Iterable[tuple[str, str, str]],
        lang: str | None = None,
        source_lang: str | None = None,
    ) -> None:
        """Takes each entry as a term, its translation, and its location for error messages.

        `lang` is the translations' language, and `source_lang` the terms'. Either may then be
        inflected.
        """
        self._lang, self._source_lang = bare_language(lang or ""), bare_language(source_lang or "")
        self.entries: dict[tuple[str, ...], str] = {}
        for term, translation, place in entries:
            term, translation = clean(term), " ".join(clean(translation).split())
            if not all(0 < len(side) <= LONGEST_TERM for side in (term, translation)):
                raise DemptError(
                    f"{place}: expected a term and its translation, each of 1 to {LONGEST_TERM} "
                    "characters, in two columns."
                )
            if (earlier := self.entries.setdefault(_units(term), translation)) != translation:
                raise DemptError(
                    f"{place}: {term!r} already has the translation {earlier!r}. Keep one of them."
                )
        self._sizes = sorted({*map(len, self.entries)}, reverse=True)
        self._by_stems = {self._stems(term): term for term in self.entries}

    @classmethod
    def of(
        cls, terms: Mapping[str, str], lang: str | None = None, source_lang: str | None = None
    ) -> "Glossary":
        for term, translation in terms.items():
            if not isinstance(term, str) or not isinstance(translation, str):
                raise DemptError(
                    f"The glossary maps {term!r} to {translation!r}; both must be text."
                )
        entries = ((term, written, "The glossary") for term, written in terms.items())
        return cls(entries, lang, source_lang)

    def updated(self, other: "Glossary") -> "Glossary":
        """Returns a glossary with the terms of both. Where they differ, the `other` wins."""
        both = copy.copy(self)
        both.entries, both._by_stems = (
            self.entries | other.entries,
            self._by_stems | other._by_stems,
        )
        both._sizes = sorted({*self._sizes, *other._sizes}, reverse=True)
        return both

    def matches(self, source: str) -> Iterator[tuple[str, str]]:
        """Yields each term in a source sentence, as it is spelt there, and its translation."""
        units, start = _units(source), 0
        spans, stems = [found.span() for found in _UNIT.finditer(source)], self._stems(units)
        while start < len(units):
            runs = (slice(start, start + size) for size in self._sizes)
            spellings = (own for run in runs for own in self._spellings(units[run], stems[run]))
            term = next((spelling for spelling in spellings if spelling in self.entries), ())
            if term:
                yield source[spans[start][0] : spans[start + len(term) - 1][1]], self.entries[term]
            start += len(term) or 1

    def _spellings(self, run: Words, stems: Words) -> Iterator[Words]:
        """Yields the terms that some words may be: as they are written, and then uninflected."""
        variants = _case_variants(run)
        yield from variants
        for words, place in itertools.product(variants, {0, len(run) - 1}):
            for base in base_forms(words[place], self._source_lang):
                yield *words[:place], base, *words[place + 1 :]
        term = self._by_stems.get(stems) if stems else None
        if term and all(map(_may_be_inflected, term, run)):
            yield term

    def _stems(self, words: Words) -> Words:
        """Returns the words' stems, or nothing in a language that has rules instead."""
        stem = None if has_rules(self._source_lang) else stemmer(self._source_lang)
        return tuple(stem(word.lower()) for word in words) if stem else ()

    def required(self, source: str) -> collections.Counter[str]:
        """Counts the term translations that a source sentence calls for."""
        return collections.Counter(translation for _, translation in self.matches(source))

    def missing(self, source: str, translation: str) -> int:
        """Counts the required occurrences of terms that the translation lacks."""
        required = self.required(source).items()
        return sum(max(count - self.count(term, translation), 0) for term, count in required)

    def count(self, term: str, translation: str) -> int:
        """Counts a term's translation in a text, as it is or with its words inflected."""
        return max(occurrences(term, translation), _inflections(term, translation, self._lang))


def capitalised(term: str) -> str:
    return term[:1].upper() + term[1:]


def leading_letters(text: str) -> int:
    """Counts the letters at the start of `text`, up to one more than `ENDING`."""
    return len(match[0]) if (match := _START.match(text)) else 0


def occurrences(term: str, text: str) -> int:
    """Counts a term in `text`, allowing an initial capital and up to `ENDING` more letters."""
    term, text = term.replace("’", "'"), text.replace("’", "'")
    spellings, count, free = (term, capitalised(term)), 0, 0
    opens_word, ends_word = _LETTER.match(term[0]), _LETTER.match(term[-1])
    for start in range(len(text)):
        if start >= free and text.startswith(spellings, start):
            end = start + len(next(s for s in spellings if text.startswith(s, start)))
            inside = opens_word and start and _LETTER.match(text, start - 1)
            too_long = ends_word and leading_letters(text[end : end + ENDING + 1]) > ENDING
            if not inside and not too_long:
                count, free = count + 1, end
    return count


def _inflections(term: str, text: str, lang: str) -> int:
    """Counts the runs of words that have the stems of a term's, and about their lengths."""
    stem, wanted, words = stemmer(lang), _units(term), _units(text)

    def is_form_of(base: str, word: str) -> bool:
        if word == base or base in without_attached(word, lang):
            return True
        is_near = _may_be_inflected(base, word)
        return bool(stem and is_near and stem(word.lower()) == stem(base.lower()))

    runs = (words[start : start + len(wanted)] for start in range(len(words) - len(wanted) + 1))
    return sum(all(map(is_form_of, wanted, run)) for run in runs)


def _may_be_inflected(base: str, word: str) -> bool:
    """Whether a word starts as `base` does, and has about its length. iPhone does not inflect."""
    is_near = word[0] in (base[0], base[0].upper()) and abs(len(word) - len(base)) <= ENDING
    return word == base or (is_near and base[1:].islower() and word[1:].islower())


def _units(text: str) -> tuple[str, ...]:
    """Splits text into words, and single characters for punctuation and unspaced scripts."""
    return tuple(_UNIT.findall(text.replace("’", "'")))


def _case_variants(run: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """Returns the spellings to look up: as written, with the first word lowered, all lowered."""
    return run, (run[0].lower(), *run[1:]), tuple(unit.lower() for unit in run)
