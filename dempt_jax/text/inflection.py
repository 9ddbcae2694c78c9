"""Tells which words are forms of one word, as far as a glossary needs that."""

import functools
import re
from collections.abc import Callable

import snowballstemmer

from dempt_jax.text.languages import bare_language, language_name

#: What joins a word in writing without changing it: Arabic's and Hebrew's prepositions and
#: articles, and Korean's plural and particles.
_ATTACHED = {
    "ar": re.compile("^[وف]?(?:[بك]?ال|لل|[بكل])?"),
    "he": re.compile("^ו?[שמ]?[הבכל]?"),
    "ko": re.compile(
        "들?(?:에서|에게|으로|부터|까지|보다|처럼|이나|입니다|이다|[이가을를의에와과로은는도만나])?[는은도만의]?$"
    ),
}
#: In these languages a stemmer would also take a verb for the noun, as in `filed` and `file`.
_PLURALS = {
    "en": [("s", ""), ("es", ""), ("ies", "y")],
    "fr": [("s", ""), ("x", ""), ("aux", "al")],
    "es": [("s", ""), ("es", ""), ("ones", "ón"), ("ces", "z")],
    "pt": [("s", ""), ("es", ""), ("ões", "ão"), ("ns", "m")],
}
_SHORTEST_BASE = 2


def without_attached(word: str, lang: str) -> list[str]:
    """Lists what a word may be without the articles or particles that are written onto it."""
    if not (pattern := _ATTACHED.get(lang)):
        return []
    starts = (word[n:] for n in range(1, 5) if pattern.fullmatch(word[:n]))
    ends = (word[:-n] for n in range(1, 6) if pattern.fullmatch(word[-n:]))
    return [base for base in (ends if lang == "ko" else starts) if len(base) >= _SHORTEST_BASE]


def base_forms(word: str, lang: str) -> list[str]:
    """Lists the entries of a dictionary that a word may be a form of, by rule."""
    endings = _PLURALS.get(lang, ())
    singulars = [word.removesuffix(old) + new for old, new in endings if word.endswith(old)]
    return [base for base in singulars if len(base) > _SHORTEST_BASE] + without_attached(word, lang)


def has_rules(lang: str) -> bool:
    return lang in _PLURALS or lang in _ATTACHED


def stemmer(lang: str) -> Callable[[str], str] | None:
    """Returns a new stemmer, if there is one. Threads cannot share it."""
    algorithm = _algorithm(bare_language(lang))
    return snowballstemmer.stemmer(algorithm).stemWord if algorithm else None


@functools.cache
def _algorithm(lang: str) -> str | None:
    name = language_name(lang).lower() if lang else ""
    return name if name in snowballstemmer.algorithms() else None
