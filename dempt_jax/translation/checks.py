"""Checks on a translation that need no reference. Each one that fails gives a flag."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import regex

from dempt_jax.text.annotations import NO_ANNOTATION, Annotation, without_line_breaks
from dempt_jax.text.documents import clean
from dempt_jax.text.glossary import Glossary
from dempt_jax.text.languages import LETTER, UNSPACED, bare_language
from dempt_jax.text.numbers import changed_numbers
from dempt_jax.text.protected import (
    Syntaxes,
    as_asked,
    count_items,
    find_items,
    unnumbered,
    without_items,
)
from dempt_jax.text.syntax.item import Item
from dempt_jax.translation.records import Flag

_WORD = regex.compile(rf"[{UNSPACED}]|(?:{LETTER}|\p{{M}})+")
_ENDED = regex.compile(r"\p{Sentence_Terminal}[\p{P}\s]*$")
_OPEN = regex.compile(r"[\w,，、]$")
_TAG_NAME = regex.compile(r"^<(/?[\w:.-]+)")
_CODE = regex.compile(
    r"""(?<![\w/])(?:[A-Za-z_]\w*(?:(?:_|::|->)[A-Za-z]\w*)+ | [A-Za-z_][\w.]*\(\)
      | [@$\\~][A-Za-z_][A-Za-z0-9_]+ | (?:/[A-Za-z.][\w.-]*){2,}(?<!\.)
      | (?:\[\[|\{\{|<<|\$\(|@@|__)[\w.: -]+(?:\]\]|\}\}|>>|\)|@@|__)
      | [%§][A-Za-z_][A-Za-z0-9_]{2,})""",
    regex.VERBOSE | regex.ASCII,
)
#: What a model makes of a placeholder such as `%{name}` when it garbles that.
_PERCENT_NAME = regex.compile(r"(?<!\S)%[A-Za-z_]{2,}")
_LONGEST_CODE = 200
_TEXT_ATTRIBUTE = regex.compile(
    r"""\s(?:alt|title|placeholder|aria-label)=["'][^"'{}%]*\p{L}{3}[^"'{}%]*["']"""
)
#: How many Latin letters one character of a denser script stands for.
_DENSE = {r"\p{Han}": 3.4, r"\p{Hangul}": 2.2, r"[\p{Hiragana}\p{Katakana}]": 1.4}
#: The length of a text over that of the same text in English. `benchmarks.length_ratios` fits it.
WORDINESS = {
    "en": 1.0, "de": 1.19, "fr": 1.2, "es": 1.15, "it": 1.16, "pt": 1.11, "zh": 0.94, "ru": 1.08,
    "ar": 0.82,
}  # fmt: skip
_USUAL_WORDINESS = 1.1
#: Letters added to both lengths, as short sentences vary most.
_SLACK = 12
#: The bounds of a translation's length over its source's, and the least if it has no full stop.
_SHORTEST, _LONGEST, _SHORTEST_OPEN = 0.62, 1.8, 0.85
#: The most words in a repeated phrase that is looked for.
_LONGEST_LOOP = 40
#: A translation that only copies fewer words than this may be a name or a title.
_FEWEST_COPIED = 4


@dataclass(frozen=True)
class Checks:
    """The checks for one direction of translation."""

    source_lang: str
    target_lang: str
    glossary: Glossary | None = None

    def flags(
        self,
        source: str,
        translation: str,
        cut: bool = False,
        annotation: Annotation = NO_ANNOTATION,
    ) -> list[Flag]:
        """Returns the checks that fail. `cut` says that the length limit ended the translation."""
        if not translation.strip():
            return ["empty"] if source.strip() else []
        syntaxes, is_too_long = (
            annotation.syntaxes,
            len(translation) > (annotation.max_length or inf),
        )
        source, translation = (
            as_asked(t, syntaxes, self.target_lang)[0] for t in (source, translation)
        )
        wanted, found = find_items(source, syntaxes), find_items(translation, syntaxes)
        before, after = without_items(source, wanted), without_items(translation, found)
        words = _WORD.findall(before.casefold()), _WORD.findall(after.casefold())
        same_language = bare_language(self.source_lang) == bare_language(self.target_lang)
        failed: dict[Flag, object] = {
            "number": any(changed_numbers(before, after, self.source_lang, self.target_lang)),
            "placeholder": _items_differ(wanted, found)
            or _lacks_code(before, translation)
            or lacks_verbatim(source, _PERCENT_NAME.findall(after)),
            "address": count_items(wanted, "address") != count_items(found, "address"),
            "term": self.glossary and self.glossary.missing(source, translation),
            "loop": _loops(words[1]) and not _loops(words[0]),
            "length": cut or is_too_long or self.misfits(before, after),
            "untranslated": not same_language and _is_copy(before, *words),
        }
        return [flag for flag, fails in failed.items() if fails]

    def flags_of_kept(self, source: str, translation: str, annotation: Annotation) -> list[Flag]:
        """Checks a translation that is already in place, and may break its lines otherwise."""
        source, translation = without_line_breaks(clean(source)), without_line_breaks(translation)
        flags = self.flags(source, translation, annotation=annotation)
        is_sound = not placeholders_differ(source, translation, annotation)
        return [flag for flag in flags if not (flag == "placeholder" and is_sound)]

    def lacking(
        self, source: str, translation: str, syntaxes: Syntaxes
    ) -> collections.Counter[str]:
        """Counts the source's placeholders and addresses, if the translation lacks any of them."""
        wanted, found = (
            count_items(items, "placeholder") + count_items(items, "address")
            for items in (find_items(source, syntaxes), find_items(translation, syntaxes))
        )
        return wanted if wanted - found else collections.Counter()

    def misfits(self, source: str, translation: str) -> bool:
        """Whether a translation is far too long or too short, or is short and unfinished."""
        ratio = _length(translation, self.target_lang) / _length(source, self.source_lang)
        unfinished = _ENDED.search(source[-10:]) and _OPEN.search(translation.rstrip()[-1:])
        return not (_SHORTEST_OPEN if unfinished else _SHORTEST) <= ratio <= _LONGEST


def _loops(words: list[str]) -> bool:
    """Whether a phrase comes twice in a row, or one word three times."""
    for period in range(1, min(len(words) // 2, _LONGEST_LOOP) + 1):
        run = 0
        for word, earlier in zip(words[period:], words, strict=False):
            run = run + 1 if word == earlier and (period > 1 or not word.isdigit()) else 0
            if run >= max(period, 3 if period > 1 else 2):
                return True
    return False


def latin_length(text: str) -> float:
    """Counts a text's characters, and those of a denser script as several."""
    extra = sum((weight - 1) * len(regex.findall(s, text)) for s, weight in _DENSE.items())
    return len(text.strip()) + extra


def _length(text: str, lang: str) -> float:
    """Estimates how many characters a text would have in English, and adds the slack."""
    return latin_length(text) / WORDINESS.get(bare_language(lang), _USUAL_WORDINESS) + _SLACK


def _is_copy(source: str, source_words: list[str], words: list[str]) -> bool:
    """Whether nearly all of a translation's words are the source's, and not just names."""
    known = {*source_words}
    common = [word for word in _WORD.findall(source) if word.isalpha() and not word[0].isupper()]
    copied = sum(word in known for word in words)
    return len(common) >= _FEWEST_COPIED - 1 and copied >= max(0.9 * len(words), _FEWEST_COPIED)


def placeholders_differ(source: str, translation: str, annotation: Annotation) -> bool:
    """Whether a person's translation would break a program.

    Unlike the model, a person may number the placeholders to reorder them, leave the count out of
    a singular, have other plural branches, change a tag's attributes, and translate `<file>`.
    """
    if annotation.optional_count not in translation:
        source = source.replace(annotation.optional_count, "", 1)
    # Other syntaxes are guessed, or may be spelt in other ways, as an entity may.
    stated = tuple(name for name in annotation.syntaxes if name in ("printf", "qt"))
    return _needs(source, stated) != _needs(translation, stated)


def _needs(text: str, syntaxes: Syntaxes) -> collections.Counter[str]:
    """Counts a text's placeholders, each with its argument's number, and its markup's tags."""
    items = find_items(text, syntaxes)
    numbered = {item: f"%{n}${item.text[1:]}" for n, item in enumerate(unnumbered(items), 1)}
    needs = [numbered.get(item, item.text) for item in items if item.kind == "placeholder"]
    tags = {item: _TAG_NAME.findall(item.text)[0] for item in items if item.kind == "tag"}
    names = {*tags.values()}
    for item, name in tags.items():
        is_word = item.text == f"<{name}>" and name[0] != "/" and f"/{name}" not in names
        needs += [name] * (not is_word)
    has_branches = any(item.kind == "syntax" for item in items)
    return collections.Counter(set(needs) if has_branches else needs)


def lacks_verbatim(translation: str, verbatim: Sequence[str]) -> bool:
    """Whether a translation lacks some code of its source, whose place must then be guessed."""
    return any(code.casefold() not in translation.casefold() for code in verbatim)


def _lacks_code(source: str, translation: str) -> bool:
    """Whether something that no syntax knows, but that looks like code, is gone."""
    words = (word for word in source.split() if len(word) < _LONGEST_CODE)
    return lacks_verbatim(translation, [code for word in words for code in _CODE.findall(word)])


def attribute_flags(items: Sequence[Item], annotation: Annotation) -> tuple[Flag, ...]:
    """Flags a message whose tags have text for people, such as `alt`, which stays untranslated."""
    tags = (item.text for item in items if item.kind == "tag" and "html" in annotation.syntaxes)
    return ("untranslated",) if any(map(_TEXT_ATTRIBUTE.search, tags)) else ()


def _items_differ(wanted: Sequence[Item], found: Sequence[Item]) -> bool:
    """Whether placeholders or tags are lost or added, or unnumbered ones have changed places."""
    orders = [[item.text for item in unnumbered(items)] for items in (wanted, found)]
    counts = [count_items(items, "placeholder", "tag") for items in (wanted, found)]
    return orders[0] != orders[1] or counts[0] != counts[1]
