"""A translation in which marks claim ranges that neither overlap nor cut a protected item."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex

from dempt_jax.markup.nodes import Nodes, Range
from dempt_jax.markup.placing import Tokens, Wanted, runs_for
from dempt_jax.text.languages import LETTER, UNSPACED
from dempt_jax.text.protected import find_items

# Without spaces, a line may break between two letters, as far as Unicode's line breaking classes
# allow. Thai writes some vowels as letters before or after their consonant.
_STAYS_WITH_NEXT = r"[\p{Logical_Order_Exception}\p{InSC=Invisible_Stacker}]"
_STAYS_WITH_LAST = r"[\p{M}\p{Lm}\p{lb=CJ}\p{lb=NS}\p{InSC=Vowel_Dependent}]"
_BREAK = regex.compile(
    rf"[^\S\xa0\u202f]+|(?<=[{UNSPACED}，。、！？])(?<!{_STAYS_WITH_NEXT})(?=[{UNSPACED}])"
    rf"(?:(?={_STAYS_WITH_NEXT})(?!\p{{M}})|(?!{_STAYS_WITH_LAST}))"
)
_BEFORE, _AFTER = regex.compile(rf"(?r){LETTER}*"), regex.compile(rf"{LETTER}*")
#: How many characters on either side of its expected place a text is looked for.
_REACH = 800


class Edit(NamedTuple):
    """A replacement of a range of the translation by markup."""

    start: int
    end: int
    nodes: Nodes


class Claims:
    """Finds the ranges for a sentence's marks, and collects the `edits` that write them."""

    def __init__(self, text: str) -> None:
        self._text, self._taken = text, bytearray(len(text))
        items = find_items(text)
        self._in_item = {place for item in items for place in range(item.start + 1, item.end)}
        self.edits: list[Edit] = []

    def take(self, start: int, end: int, nodes: Nodes = ()) -> None:
        """Claims a range, which will be replaced by the `nodes`."""
        self._taken[start:end] = b"\1" * (end - start)
        self.edits.append(Edit(start, end, nodes))

    def for_spans(
        self,
        source: str,
        spans: Sequence[Wanted],
        held: Sequence[Sequence[Range]],
        pinned: Sequence[Range | None],
    ) -> Iterator[tuple[int, Range | None]]:
        """Yields each span's number and its best range, which the caller must `take` at once.

        A `pinned` span gets that range if it is free. Then the span that is surest of its range
        chooses first. `held` has the ranges of each span's atoms. One that the range cannot reach
        stays deleted, as the span will write it again.
        """
        if not spans:
            return
        sides = Tokens(source), Tokens(self._text)
        runs = [runs_for(span, *sides) for span in spans]
        scores = [own.logprobs() for own in runs]
        turns = [
            (not pin, -own.max(initial=-np.inf)) for pin, own in zip(pinned, scores, strict=True)
        ]
        for n in sorted(range(len(spans)), key=turns.__getitem__):
            for start, end in held[n]:
                self.edits.remove(Edit(start, end, ()))
                self._taken[start:end] = bytes(end - start)
            ranked = (
                (a, b) for a, b in runs[n].ranges[np.argsort(-scores[n], kind="stable")].tolist()
            )
            found = pin if (pin := pinned[n]) and self._can_take(*pin) else None
            found = found or self.in_a_word(source, *spans[n][:2], any_letters=True)
            found = found or next((run for run in ranked if self._is_free(*run)), None)
            for start, end in held[n]:
                wider = (min(start, found[0]), max(end, found[1])) if found else (start, end)
                found = found if any(self._taken[slice(*wider)]) else wider
            for start, end in held[n]:
                if not found or end <= found[0] or start >= found[1]:
                    self.take(start, end)
            yield n, found

    def in_a_word(
        self, source: str, start: int, end: int, any_letters: bool = False
    ) -> Range | None:
        """Finds a mark that is part of a word in the source, as in `H<sub>2</sub>O`, in its like.

        With `any_letters`, only the rest of the word must be the same, as in `1<sup>er</sup>`.
        """
        before, after = _BEFORE.match(source, 0, start), _AFTER.match(source, end)
        own = source[start:end]
        if not (before and after and own.isalnum() and before[0] + after[0]):
            return None
        place = start * len(self._text) // len(source)
        for middle in [regex.escape(own), *[f"{LETTER}+"] * any_letters]:
            word = f"{regex.escape(before[0])}\\K{middle}(?={regex.escape(after[0])}(?!{LETTER}))"
            if found := self._nearest(regex.compile(rf"(?i)(?<!{LETTER}){word}"), place, len(own)):
                return found
        return None

    def breaks(self) -> list[tuple[int, int]]:
        """Lists the unclaimed ranges at which a line may break.

        In a script without spaces a break is empty, and is free if the character on either side is.
        """
        spans = (match.span() for match in _BREAK.finditer(self._text))
        inner = ((a, b) for a, b in spans if a and a not in self._in_item and b < len(self._text))
        return [(a, b) for a, b in inner if not (self._taken[a] and self._taken[a - (a == b)])]

    def find(self, phrase: str, place: int, exact: bool = False) -> tuple[int, int] | None:
        """Returns the unclaimed whole-word occurrence of a phrase that is nearest to `place`."""
        if not phrase.strip():
            return None
        whole = [item.text for item in find_items(phrase)] == [phrase]  # It may touch a word.
        before = rf"(?<!{LETTER})" if regex.match(LETTER, phrase[0]) and not whole else ""
        after = rf"(?!{LETTER})" if regex.match(LETTER, phrase[-1]) and not whole else ""
        pattern = regex.compile(
            before + regex.escape(phrase) + after, 0 if exact else regex.IGNORECASE
        )
        return self._nearest(pattern, place, len(phrase))

    def _nearest(self, pattern: regex.Pattern[str], place: int, length: int) -> Range | None:
        near = max(place - _REACH - length, 0), place + _REACH + length
        free = (m.span() for m in pattern.finditer(self._text, *near) if self._is_free(*m.span()))
        return min(free, key=lambda span: abs(span[0] - place), default=None)

    def _can_take(self, start: int, end: int) -> bool:
        return 0 <= start < end <= len(self._text) and self._is_free(start, end)

    def _is_free(self, start: int, end: int) -> bool:
        return not any(self._taken[start:end]) and not {start, end} & self._in_item
