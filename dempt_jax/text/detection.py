"""Detects the language of a text, with py3langid's model."""

import collections
import functools
import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from dempt_jax.text.languages import LANGUAGES, Languages, bare_language, read_alike
from dempt_jax.text.protected import find_items, without_items

#: The probability from which a language counts as detected.
_SURE = 0.9
#: Prior weights, as a few words fit many languages: for one that is expected, for one of
#: `LANGUAGES`, and for any other. Expected English counts for more, as most sources are in it.
_ENGLISH, _EXPECTED, _COMMON, _RARE = 40.0, 10.0, 1.0, 0.05
#: A document's language is decided once sentences with so many characters have been recognised.
_ENOUGH = 10_000
_HAN = re.compile("[\u4e00-\u9fff]")
#: Chinese is traditional if this share of its characters is not in the simplified standard.
_TRADITIONAL = 0.08


class Guess(NamedTuple):
    """A language's code, and its probability."""

    language: str
    probability: float

    @property
    def is_sure(self) -> bool:
        return self.probability >= _SURE


def detect_source(sentences: Iterable[str], target: str | None, expected: Collection[str]) -> Guess:
    """Returns the language that the sentences must be translated from.

    That is the commonest besides the `target`, or the target itself if they are all in it. A text
    that is too short to tell gets the likeliest of the `expected` languages.
    """
    votes, start = collections.Counter[str](), ""
    for sentence in sentences:
        best = _guesses(sentence, expected)[0]
        if best.is_sure and not (target and read_alike(best.language, target)):
            votes[best.language] += len(sentence)
        start += f"{sentence} " * (len(start) < _ENOUGH)
        if votes.total() >= _ENOUGH:
            break
    if votes:
        ((language, count),) = votes.most_common(1)
        return Guess(language, max(count / votes.total(), _SURE))
    best, *_ = guesses = _guesses(start, expected)
    if best.is_sure:
        return best._replace(language=target) if target and read_alike(best[0], target) else best
    others = {*map(bare_language, expected)} - {bare_language(target or "")}
    return next((guess for guess in guesses if bare_language(guess.language) in others), best)


def is_in_target_language(sentence: str, languages: Languages) -> bool:
    """Whether a sentence of the source surely needs no translation.

    All do if the two codes are the same. None does between two variants of one language.
    """
    source, target = languages
    if bare_language(source) == bare_language(target):
        return source == target
    best = _guesses(sentence, [source])[0]
    return best.is_sure and read_alike(best.language, target)


def _guesses(text: str, expected: Collection[str]) -> list[Guess]:
    """Ranks all languages, best first."""
    text = text[:_ENOUGH]
    priors = dict.fromkeys(LANGUAGES, _COMMON)
    priors |= {c: _ENGLISH if c == "en" else _EXPECTED for c in map(bare_language, expected)}
    ranked = load_detector().rank(without_items(text, find_items(text)))
    # `zxx` is the model's code for what is in no language.
    weights = {code: p * priors.get(code, _RARE) for code, p in ranked if code != "zxx"}
    total, chinese = sum(weights.values()) or 1.0, _chinese_code(text)
    guesses = (Guess(chinese if code == "zh" else code, w / total) for code, w in weights.items())
    return sorted(guesses, key=lambda guess: -guess.probability)


def _chinese_code(text: str) -> str:
    characters = "".join(_HAN.findall(text))
    unknown = characters.encode("gb2312", "replace").count(b"?")
    return "zh-Hant" if unknown > _TRADITIONAL * len(characters) else "zh"


@functools.cache
def load_detector() -> Any:
    """Loads the model once, which takes most of a second."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
