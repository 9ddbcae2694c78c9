"""Access keys: the `&` or `_` before the letter that a menu underlines."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import regex

from dempt_jax.text.languages import UNSPACED
from dempt_jax.text.syntax.item import Item

#: An underscore within a word is mostly an identifier's, unless the file is known to have keys.
ANYWHERE, AT_A_WORDS_START = "access keys", "plain access keys"

_LONGEST_LABEL = 80
_INITIALS = regex.compile(r"(?<!\w)\p{Lu}+&\p{Lu}+(?!\w)")  # As in R&D.
_WORD = regex.compile(r"(?r)\w*"), regex.compile(r"\w*")
_LETTER = regex.compile(rf"(?![{UNSPACED}\p{{Hangul}}])[\p{{L}}\d]")
_TRAILING = regex.compile(r"(?r)[.…:：\s]*")


class AccessKey(NamedTuple):
    marker: str
    #: The word that has the key, and the key's place in it.
    word: str
    offset: int


def without_key(
    text: str, items: Sequence[Item], syntaxes: Collection[str]
) -> tuple[str, AccessKey | None]:
    """Takes out the marker of a label that has exactly one outside its `items`."""
    if len(text) > _LONGEST_LABEL or not {ANYWHERE, AT_A_WORDS_START} & {*syntaxes}:
        return text, None
    taken = {offset for item in items for offset in range(item.start, item.end)}
    for marker in "&_":
        offsets = [m.start() for m in regex.finditer(f"{marker}+", text) if len(m[0]) == 1]
        offsets = [offset for offset in offsets if offset not in taken]
        if len(offsets) != 1 or not text[(at := offsets[0]) + 1 :][:1].isalnum():
            continue
        start, end = _WORD[0].match(text, 0, at), _WORD[1].match(text, at + 1)
        assert start and end
        is_name = _INITIALS.search(text) if marker == "&" else start[0] and ANYWHERE not in syntaxes
        if not is_name and at + 1 not in taken:
            return text[:at] + text[at + 1 :], AccessKey(marker, start[0] + end[0], len(start[0]))
    return text, None


def with_key(translation: str, items: Sequence[Item], key: AccessKey) -> str:
    """Marks the same word, else the same letter, else the first. Chinese gets a key in brackets."""
    taken = {offset for item in items for offset in range(item.start, item.end)}
    letter, marker = key.word[key.offset], key.marker
    free = [m.start() for m in _LETTER.finditer(translation) if m.start() not in taken]

    def rank(at: int) -> tuple[bool, ...]:
        same_word = at >= key.offset and translation.startswith(key.word, at - key.offset)
        starts_word = not translation[at - 1 : at].isalnum()
        is_letter, same_letter = (
            translation[at].isalpha(),
            translation[at].lower() == letter.lower(),
        )
        return same_word, same_letter, is_letter, starts_word

    if free and not regex.search(rf"[{UNSPACED}\p{{Hangul}}]", translation):
        at = max(free, key=rank)
    else:
        trailing = _TRAILING.match(translation)
        assert trailing
        translation = f"{translation[: trailing.start()]}({letter.upper()}){trailing[0]}"
        at = trailing.start() + 1
    # Any other such sign must be doubled to stay a sign.
    lone = regex.finditer(f"(?<!{marker}){marker}(?!{marker})", translation)
    for offset in sorted({at, *(m.start() for m in lone if m.start() not in taken)}, reverse=True):
        translation = translation[:offset] + marker + translation[offset:]
    return translation
