"""Turns tokenised documents into the examples of a system."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Int

from dempt_jax.data.examples import Example, Examples, ExampleSettings, TokenDocuments
from dempt_jax.data.paragraphs import Paragraphs
from dempt_jax.data.token_text import PairText, TokenText
from dempt_jax.data.windows import Chunks, Windows
from dempt_jax.text.tokenizer import Tokens


class ExampleBuilder(ExampleSettings):
    """Builds a system's examples from tokenised text."""

    @property
    def longest_context(self) -> int:
        """The most tokens in a C of earlier sentences, its cue included."""
        budgets = 2 if self.context.policy == "shared" else 1
        return budgets * self.context.tokens + len(self.framing.context_before)

    def examples(
        self,
        sources: TokenText,
        targets: TokenText | None,
        numbers: Int[np.ndarray, " examples"],
        unusable: Bool[np.ndarray, " sentences"] | None = None,
        translations: TokenText | None = None,
    ) -> Examples:
        """Returns the examples of the sentences `numbers`. The others still serve as context.

        Only `unusable` sentences are kept out of joined windows. Target context is made of
        `translations`, or else of `targets`.
        """
        kinds = {"context": Examples, "windows": Windows, "paragraphs": Paragraphs}
        kind = kinds.get(self.grouping, Chunks)
        return kind(self, sources, targets, numbers, unusable, translations or targets)

    def from_documents(
        self,
        sources: TokenDocuments,
        targets: TokenDocuments | None = None,
        only: Collection[int] | None = None,
        context_sizes: Sequence[int] = (),
    ) -> list[Example]:
        """Returns the examples of all sentences in order, in all documents or `only` in some.

        `context_sizes` says how many of each document's first sentences are only context.
        """
        text = TokenText.of(sources)
        numbers = np.array(
            [
                number
                for d, (first, end) in enumerate(itertools.pairwise(text.documents.tolist()))
                if only is None or d in only
                for number in range(first + (context_sizes[d] if context_sizes else 0), end)
            ],
            np.int64,
        )
        return list(self.examples(text, TokenText.of(targets) if targets else None, numbers))


@dataclass
class GrowingDocument:
    """Builds examples with target context one at a time, as the translations become known.

    It forgets the pairs before the last context's start, so a long document takes linear time.
    """

    builder: ExampleBuilder
    #: Each earlier sentence and its translation.
    pairs: list[tuple[Tokens, Tokens]] = field(default_factory=list)

    def next_example(self, source: Tokens) -> Example:
        """Returns the next sentence's example. The caller then appends its pair to `pairs`."""
        sides = zip(*self.pairs, (source, ()), strict=True)
        sources, targets = (TokenText.of([side]) for side in sides)
        last = np.array([len(self.pairs)])
        examples = self.builder.examples(sources, None, last, translations=targets)
        starts = PairText(sources, targets, self.builder.framing).offsets.tolist()
        if (start := examples.context_start(0)) in starts:  # Else it starts mid-pair.
            del self.pairs[: starts.index(start)]
        return examples[0]
