"""Examples of context, source and target (C, S, T), and their sizes."""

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
    #: The earlier sentences of a chunk, whose translations are output too, not just context.
    chunk_sentences: tuple[int, ...] = ()
    #: If T holds several candidates, which share C and S: where each after the first starts.
    candidate_starts: tuple[int, ...] = ()
    #: T's first input, if it goes on from earlier translations.
    start: int | None = None
    #: The tokens of S that are context or wishes, and so are not translated.
    carried: int = 0

    @property
    def earlier_labels(self) -> int:
        """The number of leading labels that translate earlier sentences and are only context."""
        return self.target_breaks[-1] if self.target_breaks and not self.chunk_sentences else 0

    @property
    def sentences(self) -> tuple[int, ...]:
        """The numbers of the sentences that it translates, which come last in S and in T."""
        return *self.chunk_sentences, self.sentence

    @property
    def context(self) -> Tokens:
        return self.window[: self.context_length]


class ExampleSizes(NamedTuple):
    """The lengths and windows of examples, which is all that packing needs."""

    #: The lengths of C, S and T.
    slots: Int[np.ndarray, "3 examples"]
    #: Each example's window number. It never falls, and neighbours that share a window share it.
    windows: Int[np.ndarray, " examples"]

    @classmethod
    def join(cls, parts: Sequence["ExampleSizes"]) -> "ExampleSizes":
        """Concatenates sizes, renumbering the windows so that no two parts share one."""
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
    """Returns the sizes of examples that are already built."""
    slots = [(e.context_length, len(e.source), len(e.labels)) for e in examples]
    keys = [(e.document, e.window) for e in examples]
    windows = np.cumsum([a != b for a, b in itertools.pairwise([None, *keys])], dtype=np.int64)
    return ExampleSizes(np.array(slots, np.int64).reshape(-1, 3).T, windows)


#: How sentences are grouped into examples. `context`: one sentence, with C apart from S.
#: `windows`: S holds the earlier sentences too. `chunks`: a document is cut into runs of sentences.
#: `resolutions`: those runs, and ever shorter ones within them. `paragraphs`: S holds the earlier
#: sentences and their translations.
Grouping = Literal["context", "windows", "chunks", "resolutions", "paragraphs"]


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
    """A lazy list of examples with C apart from S. Each is built only when it is indexed."""

    settings: ExampleSettings
    sources: TokenText
    targets: TokenText | None
    #: Each example's sentence, as an index into the whole text.
    numbers: Int[np.ndarray, " examples"]
    #: Sentences that are not joined into another sentence's S.
    unusable: Bool[np.ndarray, " sentences"] | None
    #: The text that target context is made of.
    translations: TokenText | None

    def __post_init__(self) -> None:
        self.framing, context, sources = self.settings.framing, self.settings.context, self.sources
        self._source_as_context = context.origin == "sentence"
        self._past: TokenText | PairText = sources
        self._cue = self.framing.context_before
        if context.target:
            assert self.translations
            self._past, self._cue = PairText(sources, self.translations, self.framing), ()
        elif self.framing.context_joint and self.settings.grouping == "context":
            self._past = sources.each_after(self.framing.context_joint)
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
        if self._source_as_context:
            window, size = source, len(source)
        else:
            start, end = self._starts[index], self._window_ends[self._windows[index]]
            window, size = (*self._cue, *self._past.span(start, end)), self._ends[index] - start
            size = len(self._cue) + int(size) if size else 0
        (document, number), (inputs, labels) = self._place(index), self._target(target)
        return Example(document, number, window, size, source, target_inputs=inputs, labels=labels)

    def pair(self, index: int) -> tuple[Tokens, Tokens]:
        """Returns an example's sentence and its translation, without cues."""
        return self._pair(self.numbers[index])

    def context_start(self, index: int) -> int:
        """Returns where an example's context starts, in the text that context is made of."""
        return int(self._starts[index])

    def lengths(self) -> Int[np.ndarray, "2 examples"]:
        """Returns the source and target length of each example's own sentence, without cues."""
        return self._lengths()[:, self.numbers]

    def sizes(self) -> ExampleSizes:
        """Computes the sizes for packing without building any example."""
        source, target = self._framed(self.lengths())
        if self._source_as_context:
            return ExampleSizes(np.stack([source, source, target]), np.arange(len(self)))
        spans = self._ends - self._starts
        context = np.where(spans, len(self._cue) + spans, 0)
        return ExampleSizes(np.stack([context, source, target]), self._windows)

    def _place(self, index: int) -> tuple[int, int]:
        """Returns an example's document, and its sentence's number in that document."""
        document = self._documents[index]
        return int(document), int(self.numbers[index] - self.sources.documents[document])

    def _pair(self, number: int) -> tuple[Tokens, Tokens]:
        targets = self.targets
        return self.sources.sentence(number), targets.sentence(number) if targets else ()

    def _target(self, target: Tokens) -> tuple[Tokens, Tokens]:
        """Returns the decoder's inputs and labels, which are empty if there are no targets."""
        if not self.targets:
            return (), ()
        labels = self.framing.labels(target)
        return (self.framing.target_start, *labels[:-1]), labels

    def _lengths(self) -> Int[np.ndarray, "2 sentences"]:
        source = np.diff(self.sources.offsets)
        return np.stack([source, np.diff(self.targets.offsets) if self.targets else 0 * source])

    def _framed(self, lengths: Int[np.ndarray, "2 examples"]) -> tuple[np.ndarray, np.ndarray]:
        """Adds the cues to sentence lengths, which gives the lengths of S and T."""
        source, target = lengths
        labels = (target + len(self.framing.labels(()))) * bool(self.targets)
        return source + len(self.framing.source(())), labels
