"""Examples whose S joins several sentences, as their T may too."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from dempt_jax.data.examples import Example, Examples, ExampleSizes
from dempt_jax.reporting import log
from dempt_jax.text.tokenizer import Tokens

Numbers = Int[np.ndarray, " examples"]

_GROWTH = 1.5  # Target tokens to reserve for each source token while the translation is unknown.


class _Joined(Examples):
    """Examples that join sentences with separators.

    Example i joins the sentences `_members[_first[i] : _last[i]]` and its own. Subclasses set
    these.
    """

    _members: Numbers
    _first: Numbers
    _last: Numbers

    @property
    def _many(self) -> bool:
        """Whether T joins the sentences too (`context.many_to_many`)."""
        return bool(self.settings.context.many_to_many)

    def __getitem__(self, index: Any) -> Any:
        framing, (document, sentence) = self.framing, self._place(index)
        earlier = self._members[self._first[index] : self._last[index]]
        sources, targets = zip(*map(self._pair, (*earlier, self.numbers[index])), strict=True)
        source, source_breaks = self._join(sources, len(framing.source_before))
        targets = targets if self._many and self.targets else targets[-1:]
        target, target_breaks = self._join(targets, 1 + len(framing.target_before))
        target_inputs, labels = self._target(target)
        chunk = earlier if self._many and self.settings.grouping != "windows" else earlier[:0]
        return Example(
            document=document,
            sentence=sentence,
            source=framing.source(source),
            target_inputs=target_inputs,
            labels=labels,
            source_breaks=source_breaks,
            target_breaks=target_breaks,
            chunk_sentences=tuple((chunk - self.sources.documents[document]).tolist()),
        )

    def sizes(self) -> ExampleSizes:
        joint = 1 + len(self.framing.reopen)
        totals = np.pad(np.cumsum(self._lengths()[:, self._members] + joint, 1), [(0, 0), (1, 0)])
        earlier = (totals[:, self._last] - totals[:, self._first]) * [[1], [self._many]]
        source, target = self._framed(earlier + self.lengths())
        return ExampleSizes(np.stack([0 * source, source, target]), np.arange(len(self)))

    def _joinable(self) -> Numbers:
        """Returns the sentences that may be joined to another, whether they are examples or not."""
        source, target = self._lengths() > 0
        if self.unusable is None:  # `score` joins as `decode` does, by the sources alone.
            return np.flatnonzero(source)
        return np.flatnonzero(source & ~self.unusable & (target | (not self._many)))

    def _join(self, sentences: Sequence[Tokens], before: int) -> tuple[Tokens, tuple[int, ...]]:
        """Returns the joined tokens, and the separators' indices plus the offset `before`."""
        assert self.framing.separator is not None
        tokens, breaks = list(sentences[0]), []
        for sentence in sentences[1:]:
            breaks.append(before + len(tokens))
            tokens += [self.framing.separator, *self.framing.reopen, *sentence]
        return tuple(tokens), tuple(breaks)


class Windows(_Joined):
    """One example for each sentence, joined to the whole sentences in its context."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._members = self._joinable()
        places = self.sources.offsets[self._members]
        self._first, self._last = np.searchsorted(places, [self._starts, self._ends])
        if self.settings.positions:
            self._fit(self.settings.positions, self.settings.context.shift)

    def _fit(self, positions: int, shift: int | str) -> None:
        """Drops the oldest sentences of each window until it fits the model's learned positions."""
        whole = self._first.copy()
        while True:
            _, source, target = self.sizes().slots
            separators = self._last - self._first
            longer = np.maximum(source, target if self.targets else self._many * _GROWTH * source)
            gap = shift if isinstance(shift, int) else np.ceil(source / (separators + 1))
            if not (over := (longer + gap * separators > positions) & (separators > 0)).any():
                break
            self._first += over
        if count := np.count_nonzero(self._first - whole):
            log.warning(
                f"{count} window(s) would pass the model's {positions} learned positions, and lose "
                "their oldest context."
            )


class Chunks(_Joined):
    """One example for each run of sentences that fits the context budget and one document."""

    def __post_init__(self) -> None:
        super().__post_init__()
        joinable = self._joinable()
        self._members = np.union1d(self.numbers, joinable[joinable < self.numbers.max(initial=0)])
        self._documents = np.searchsorted(self.sources.documents, self._members, "right") - 1
        # Target lengths count only in training, so that `score` cuts as `decode` does.
        sides = self._lengths()[:, self._members]
        lengths = sides[0] if self.unusable is None else sides.max(0)
        spans = self._cut(lengths + 1 + len(self.framing.reopen))
        if self.settings.grouping == "resolutions":
            spans = (part for span in spans for part in resolutions(*span, whole=self._many))
        firsts, ends = np.fromiter(spans, np.dtype((np.int64, 2))).T
        # A chunk that would translate only context is left out.
        wanted_before = np.r_[0, np.isin(self._members, self.numbers).cumsum()]
        kept = wanted_before[ends] > wanted_before[firsts if self._many else ends - 1]
        self._first, self._last = firsts[kept], ends[kept] - 1
        self.numbers, self._documents = self._members[self._last], self._documents[self._last]

    def _cut(self, lengths: Numbers) -> Iterator[tuple[int, int]]:
        """Yields each chunk's first index and its end, making chunks as long as possible."""
        context = self.settings.context
        room = min(context.tokens, (self.settings.positions or np.inf) / _GROWTH)
        most = len(lengths) if context.sentences is None else context.sentences + 1
        first = total = 0
        for n, length in enumerate(lengths.tolist()):
            ended = self._documents[n] != self._documents[first]
            if n and (ended or total + length > room or n - first == most):
                yield first, n
                first, total = n, 0
            total += length
        if len(lengths):
            yield first, len(lengths)


def resolutions(first: int, end: int, whole: bool) -> list[tuple[int, int]]:
    """Returns the spans of multi-resolution training (Sun et al., 2022).

    N sentences are cut into runs of N, N // 2, ..., 1, and the last run of each size may be short.
    Unless runs are translated `whole`, each also gives its prefixes, and no span comes twice.
    """
    sizes = [(end - first) >> halvings for halvings in range((end - first).bit_length())]
    runs = [(a, min(a + size, end)) for size in sizes for a in range(first, end, size)]
    return runs if whole else sorted({(a, j + 1) for a, b in runs for j in range(a, b)})
