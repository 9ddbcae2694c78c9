"""From tokenised documents to (C, S, T) examples."""

import hashlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from dempt_jax.config.schema import ContextConfig
from dempt_jax.data.context import context_spans
from dempt_jax.data.token_text import PairText, TokenText
from dempt_jax.text.framing import Framing
from dempt_jax.text.tokenizer import Tokens

TokenDocuments = Sequence[Sequence[Tokens]]


@dataclass(frozen=True, slots=True)
class Example:
    """One sentence as the model sees it, cues included.

    C is the first `context_length` tokens of `window`, which neighbouring sentences may share.
    """

    document: int
    sentence: int
    window: Tokens = ()
    context_length: int = 0
    source: Tokens = ()
    target_inputs: Tokens = ()
    labels: Tokens = ()
    #: Where the separators stand in `source` and `target_inputs`, if those hold several sentences.
    source_breaks: tuple[int, ...] = ()
    target_breaks: tuple[int, ...] = ()
    #: The document's other sentences that are translated here for their own sake, before this one.
    chunk_sentences: tuple[int, ...] = ()
    #: If T holds several candidates, which share C and S: where each after the first starts.
    candidate_starts: tuple[int, ...] = ()

    @property
    def earlier_labels(self) -> int:
        """How many labels are only context."""
        return self.target_breaks[-1] if self.target_breaks and not self.chunk_sentences else 0

    @property
    def sentences(self) -> tuple[int, ...]:
        """The sentences that it translates. They are the last ones in S and in T."""
        return *self.chunk_sentences, self.sentence

    @property
    def context(self) -> Tokens:
        return self.window[: self.context_length]


class ExampleSizes(NamedTuple):
    """All that packing needs to know of examples."""

    #: The lengths of C, S and T.
    slots: Int[np.ndarray, "3 examples"]
    #: Rises along the examples, and is equal for neighbours that share a window.
    windows: Int[np.ndarray, " examples"]

    @classmethod
    def join(cls, parts: Sequence["ExampleSizes"]) -> "ExampleSizes":
        if len(parts) == 1:
            return parts[0]
        firsts = np.cumsum([0, *(part.windows[-1] + 1 for part in parts)])
        windows = [part.windows + first for part, first in zip(parts, firsts, strict=False)]
        return cls(np.concatenate([part.slots for part in parts], 1), np.concatenate(windows))

    def digest(self) -> str:
        digest = hashlib.sha256()
        for column in (*self.slots, self.windows):
            digest.update(column.astype("<i8").data)
        return digest.hexdigest()


def measure(examples: Sequence[Example]) -> ExampleSizes:
    slots = [(e.context_length, len(e.source), len(e.labels)) for e in examples]
    keys = [(e.document, e.window) for e in examples]
    windows = np.cumsum([a != b for a, b in itertools.pairwise([None, *keys])], dtype=np.int64)
    return ExampleSizes(np.array(slots, np.int64).reshape(-1, 3).T, windows)


#: How sentences are grouped into examples. `context`: one sentence, with C apart from S.
#: `windows`: S holds the earlier sentences too. `chunks`: a document is cut into runs of sentences.
#: `resolutions`: those runs, and ever shorter ones within them.
Grouping = Literal["context", "windows", "chunks", "resolutions"]


@dataclass(frozen=True)
class ExampleSettings:
    """Everything that decides which examples a text gives."""

    context: ContextConfig
    framing: Framing
    #: The seed of random context.
    seed: int = 0
    grouping: Grouping = "context"
    #: The model's number of learned positions, which no example may exceed.
    positions: int | None = None


@dataclass(eq=False)
class Examples(Sequence[Example]):
    """Each example is put together only when it is asked for."""

    settings: ExampleSettings
    sources: TokenText
    targets: TokenText | None
    #: Each example's sentence, as an index into the whole text.
    numbers: Int[np.ndarray, " examples"]
    unusable: Bool[np.ndarray, " sentences"] | None
    #: The text that target context is made of.
    translations: TokenText | None

    def __post_init__(self) -> None:
        self.framing, context, sources = self.settings.framing, self.settings.context, self.sources
        self._twice = context.origin == "sentence"
        self._past: TokenText | PairText = sources
        self._cue = self.framing.context_before
        if context.target:
            assert self.translations
            self._past, self._cue = PairText(sources, self.translations, self.framing), ()
        sentences = np.arange(len(sources.offsets) - 1)
        documents = np.searchsorted(sources.documents, sentences, "right") - 1
        starts, ends = context_spans(self._past.offsets, documents, context, self.settings.seed)
        self._documents = documents[self.numbers]
        self._starts, self._ends = starts[self.numbers], ends[self.numbers]
        new = (np.diff(self._starts, prepend=-1) != 0) | (np.diff(self._documents, prepend=-1) > 0)
        self._windows = np.cumsum(new) - 1
        self._window_ends = np.maximum.reduceat(self._ends, np.flatnonzero(new))

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        sentence, target = self.pair(index)
        source = self.framing.source(sentence)
        if self._twice:
            window, seen = source, len(source)
        else:
            start, end = self._starts[index], self._window_ends[self._windows[index]]
            window, seen = (*self._cue, *self._past.span(start, end)), self._ends[index] - start
            seen = len(self._cue) + int(seen) if seen else 0
        (document, number), (inputs, labels) = self._place(index), self._target(target)
        return Example(document, number, window, seen, source, target_inputs=inputs, labels=labels)

    def pair(self, index: int) -> tuple[Tokens, Tokens]:
        """The sentence and its translation, without cues."""
        return self._pair(self.numbers[index])

    def lengths(self) -> Int[np.ndarray, "2 examples"]:
        """Those of every pair."""
        return self._lengths()[:, self.numbers]

    def sizes(self) -> ExampleSizes:
        source, target = self._framed(self.lengths())
        if self._twice:
            return ExampleSizes(np.stack([source, source, target]), np.arange(len(self)))
        seen = self._ends - self._starts
        context = np.where(seen, len(self._cue) + seen, 0)
        return ExampleSizes(np.stack([context, source, target]), self._windows)

    def _place(self, index: int) -> tuple[int, int]:
        document = self._documents[index]
        return int(document), int(self.numbers[index] - self.sources.documents[document])

    def _pair(self, number: int) -> tuple[Tokens, Tokens]:
        targets = self.targets
        return self.sources.sentence(number), targets.sentence(number) if targets else ()

    def _target(self, target: Tokens) -> tuple[Tokens, Tokens]:
        """The inputs and the labels."""
        if not self.targets:
            return (), ()
        labels = self.framing.labels(target)
        return (self.framing.target_start, *labels[:-1]), labels

    def _lengths(self) -> Int[np.ndarray, "2 sentences"]:
        source = np.diff(self.sources.offsets)
        return np.stack([source, np.diff(self.targets.offsets) if self.targets else 0 * source])

    def _framed(self, lengths: Int[np.ndarray, "2 examples"]) -> tuple[np.ndarray, np.ndarray]:
        source, target = lengths
        labels = (target + len(self.framing.labels(()))) * bool(self.targets)
        return source + len(self.framing.source(())), labels
