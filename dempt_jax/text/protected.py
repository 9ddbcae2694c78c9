"""Finds what must not be translated: placeholders, tags, addresses, code and a message's syntax."""

import collections
import functools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import regex

from dempt_jax.text.syntax import access_keys, icu, spans, tokens
from dempt_jax.text.syntax.common import COMMON
from dempt_jax.text.syntax.item import Item, Kind, Syntax

#: Any text is searched for ICU's choices. The others must be named. Earlier ones come first.
SYNTAXES: dict[str, Syntax] = {
    "icu": icu.ICU,
    "rst": spans.RST,
    "brackets": spans.BRACKETS,
    "printf": tokens.PRINTF,
    "qt": tokens.QT,
    "percent": tokens.PERCENT,
    "html": tokens.HTML,
    "command line": tokens.COMMAND_LINE,
    "web frameworks": tokens.WEB_FRAMEWORKS,
}
#: The names of some `SYNTAXES`, and of a kind of access key.
Syntaxes = tuple[str, ...]


def message_syntaxes(*stated: str) -> Syntaxes:
    """Returns the syntaxes of a program's message. Its file may have `stated` some."""
    guessed = () if {"printf", "qt"} & {*stated} else ("percent",)
    keys = () if access_keys.ANYWHERE in stated else (access_keys.AT_A_WORDS_START,)
    return *stated, *guessed, *keys, "rst", "brackets", "html", "command line", "web frameworks"


def find_items(text: str, syntaxes: Syntaxes = ()) -> list[Item]:
    """Returns the protected items of a text, in order."""
    items, taken = [], bytearray(len(text))
    for name, syntax in SYNTAXES.items():
        for item in syntax.parse(text) if name in ("icu", *syntaxes) else ():
            if not any(taken[item.start : item.end]):
                taken[item.start : item.end] = b"\1" * len(item.text)
                items.append(item._replace(syntax=name))
    free = (run.span() for run in regex.finditer(b"\0+", taken)) if items else [(0, len(text))]
    items += [item for start, end in free for item in _tokens(text, start, end, syntaxes)]
    return sorted(items, key=lambda item: item.start)


def _tokens(text: str, start: int, end: int, syntaxes: Syntaxes) -> Iterator[Item]:
    for found in _token_pattern(syntaxes).finditer(text, start, end):
        kind: Any
        kind, _, number = (found.lastgroup or "").partition("__")
        name, in_turn = [*SYNTAXES][int(number)] if number else "", kind == "in_turn"
        kind = "placeholder" if in_turn else kind
        yield Item(kind, found[0], found.start(), found.end(), name, in_turn=in_turn)


@functools.cache
def _token_pattern(syntaxes: Syntaxes) -> regex.Pattern[str]:
    """Joins the syntaxes' tokens into one pattern. A group's name ends in its syntax's number."""
    first, last = list[str](), list[str]()
    for number, (name, syntax) in enumerate(SYNTAXES.items()):
        if name in syntaxes and syntax.tokens:
            numbered = regex.sub(r"(?<=\(\?P<)\w+", rf"\g<0>__{number}", syntax.tokens)
            (first if syntax.overrides else last).append(f"(?x:{numbered})")
    return regex.compile("|".join([*first, COMMON, *last]))


def as_asked(
    source: str, syntaxes: Syntaxes, target_lang: str
) -> tuple[str, access_keys.AccessKey | None]:
    """Returns a source with the target's plural forms and no access key, and that key."""
    items = find_items(source, syntaxes) if syntaxes else []
    text, key = access_keys.without_key(source, items, syntaxes)
    return icu.with_plural_forms(text, target_lang), key


def escaped(new_text: str, source_items: Sequence[Item], syntaxes: Syntaxes) -> str:
    """Spells a stretch of a translation so that it adds no markup of a syntax of its source."""
    names = [item.syntax for item in source_items if item.syntax]
    for name in dict.fromkeys([*names, *{"icu"}.intersection(syntaxes)]):
        new_text = SYNTAXES[name].escape(new_text)
    return new_text


def count_items(items: Sequence[Item], *kinds: Kind) -> collections.Counter[str]:
    """Counts how often each of the items of these `kinds` occurs."""
    return collections.Counter(item.text for item in items if item.kind in kinds)


def unnumbered(items: Sequence[Item]) -> list[Item]:
    """Returns the placeholders such as `%s`, which take their arguments in order."""
    return [item for item in items if item.in_turn]


def in_source_order(translation: str, source: str, syntaxes: Syntaxes = ()) -> str:
    """Puts the unnumbered placeholders in the source's order, as a program would fail otherwise."""
    found, wanted = (unnumbered(find_items(text, syntaxes)) for text in (translation, source))
    if len(found) == len(wanted):
        for item, meant in zip(found[::-1], wanted[::-1], strict=True):
            translation = translation[: item.start] + meant.text + translation[item.end :]
    return translation


def without_items(text: str, items: Sequence[Item]) -> str:
    """Returns the text with a space in the place of each of its `items`."""
    starts, ends = [0, *(item.end for item in items)], [*(item.start for item in items), len(text)]
    return " ".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def conform(translation: str, source: str, kinds: Collection[Kind], syntaxes: Syntaxes = ()) -> str:
    """Leaves a translation only those items of these `kinds` that its source has, as often.

    Any other is taken for a garbled copy, and is replaced by an item of its kind that the
    translation lacks. If none is lacking, it is removed.
    """
    lacking, strays = find_items(source, syntaxes), []
    for item in find_items(translation, syntaxes):
        if own := next((other for other in lacking if other.text == item.text), None):
            lacking.remove(own)
        elif item.kind in kinds and item.text.strip():
            strays.append(item)
    written, done = [], 0
    for stray in strays:
        before = translation[done : stray.start]
        alike = [other for other in lacking if other.kind == stray.kind]
        alike.sort(key=lambda other: other.text.lower() != stray.text.lower())
        if meant := next(iter(alike), None):
            lacking.remove(meant)
        in_word = translation[stray.end : stray.end + 1].isalnum()
        written.append(before + meant.text if meant else before if in_word else before.rstrip(" "))
        done = stray.end
    return "".join([*written, translation[done:]]).strip(" ") if strays else translation
