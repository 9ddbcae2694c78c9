"""Finds what must not be translated: placeholders, tags, addresses, inline code and emoji."""

import collections
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, cast

import regex

from dempt_jax.text.languages import UNSPACED

#: `syntax` is the frame of an ICU plural or choice, around the text of its branches.
Kind = Literal["placeholder", "address", "tag", "emoji", "syntax"]


class Item(NamedTuple):
    """A stretch of text that a translation must have unchanged."""

    kind: Kind
    text: str
    start: int
    end: int


# In a script without spaces an address runs into the sentence, so such letters count only where a
# part of its path starts.
_IN_ADDRESS = rf"[^\s<>{UNSPACED}\u3000-\u303f\uff00-\uffef]|(?<=[/=#_])[{UNSPACED}]++"
#: A regular expression for a web or mail address.
ADDRESS = (
    rf"(?:https?://|www\.)(?:{_IN_ADDRESS}){{1,2000}}(?<![.,;:!?)\]*_~'\"»”`])"
    r"|(?<![A-Za-z0-9])[A-Za-z0-9][A-Za-z0-9._+-]{0,63}@[A-Za-z0-9.-]{1,99}\.[A-Za-z]{2,24}"
)

_PLACEHOLDER = r"""
    `[^`]{1,200}`
  | \{\{\{[^{}]{0,200}\}\}\} | \$?\{\{[^{}]{0,200}\}\} | \{%[^{}]{0,200}%\} | <%[^<>]{0,200}%>
  | [$%#]?\{[\w.\[\]-]{0,60}(?:[!:,][^{}]{0,60})?\}             # {0}, ${name}, {n, number}
  | %% | \\[nt] | (?<!\w)v\d+(?:\.\d+)+(?!\w)                   # Escapes, and versions
  | (?<!\d)%[A-Za-z][a-z_]{2,40}% | %[A-Z][A-Z_]{1,40}% | %\#@\w{1,60}@  # %count%, %#@files@
  | (?<!\w)\$[A-Za-z_][A-Za-z0-9_]{0,40}                        # $user
  | %(?:\d{1,2}\$|\(\w{1,60}\))(?&printf)[A-Za-z@]              # %1$s, %(name)s
  | (?<![\d%])%(?P<printf>[-+\#0]?(?:\*|\d{0,3})(?:\.(?:\*|\d{1,2}))?(?:hh?|ll?|[zjL])?)
    (?:[sdifuxXcgrp@](?:(?![A-Za-z])|(?=x%))|<PRI\w{2,12}>)     # %s, but not 5%d'eau
"""
_TAG = r"""
    </?[A-Za-z0-9][\w:.-]{0,40}
    (?:\s+[\w:.-]+\s*=\s*(?:"[^"]{0,2000}"|'[^']{0,2000}'|[^\s<>"']{1,2000})){0,50}\s*/?>
"""
# Signs such as © and ™ are text unless a selector makes them emoji.
_EMOJI = r"(?=\p{Emoji_Presentation}|\p{Emoji}[\uFE0F\u20E3\p{Emoji_Modifier}])\X"
_ICU_OPENING = (
    r"\{\s*\w+\s*,\s*(?:plural|selectordinal|select)\s*,\s*(?:offset:\s*\d+\s*)?=?\w+\s*\{"
)

_COMMON = (
    rf"(?P<placeholder>(?x:{_PLACEHOLDER}))|(?P<address>{ADDRESS})|(?P<tag>(?x:{_TAG}))"
    rf"|(?P<emoji>{_EMOJI})"
)
_ITEM = regex.compile(_COMMON)
_ICU_ITEM = regex.compile(
    rf"(?P<syntax>{_ICU_OPENING}|\}}\s*=?\w+\s*\{{|\}}\s*\}})|{_COMMON}|(?P<placeholder>#)"
    r"|(?P<syntax>[{}])"
)
_ICU = regex.compile(_ICU_OPENING)
_UNNUMBERED = regex.compile(r"%[^%$(]+")


def find_items(text: str) -> list[Item]:
    """Returns the protected items of a text, in order."""
    pattern = _ICU_ITEM if _ICU.search(text) else _ITEM
    return [Item(cast(Kind, m.lastgroup), m[0], *m.span()) for m in pattern.finditer(text)]


def count_items(items: Sequence[Item], *kinds: Kind) -> collections.Counter[str]:
    """Counts how often each of the items of these `kinds` occurs."""
    return collections.Counter(item.text for item in items if item.kind in kinds)


def unnumbered(items: Sequence[Item]) -> list[Item]:
    """Returns the placeholders such as `%s`, which take their arguments in order."""
    return [item for item in items if _UNNUMBERED.fullmatch(item.text)]


def in_source_order(translation: str, source: str) -> str:
    """Puts the unnumbered placeholders in the source's order, as a program would fail otherwise."""
    found, wanted = unnumbered(find_items(translation)), unnumbered(find_items(source))
    if len(found) == len(wanted):
        for item, meant in zip(found[::-1], wanted[::-1], strict=True):
            translation = translation[: item.start] + meant.text + translation[item.end :]
    return translation


def without_items(text: str, items: Sequence[Item]) -> str:
    """Returns the text with a space in the place of each of its `items`."""
    starts, ends = [0, *(item.end for item in items)], [*(item.start for item in items), len(text)]
    return " ".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def conform(translation: str, source: str, kinds: Collection[Kind]) -> str:
    """Leaves a translation only those items of these `kinds` that its source has, as often.

    Any other is taken for a garbled copy, and is replaced by an item of its kind that the
    translation lacks. If none is lacking, it is removed.
    """
    lacking, strays = find_items(source), []
    for item in find_items(translation):
        if own := next((other for other in lacking if other.text == item.text), None):
            lacking.remove(own)
        elif item.kind in kinds:
            strays.append(item)
    written, done = [], 0
    for stray in strays:
        before = translation[done : stray.start]
        if meant := next((other for other in lacking if other.kind == stray.kind), None):
            lacking.remove(meant)
        in_word = translation[stray.end : stray.end + 1].isalnum()
        written.append(before + meant.text if meant else before if in_word else before.rstrip(" "))
        done = stray.end
    return "".join([*written, translation[done:]]).strip(" ") if strays else translation
