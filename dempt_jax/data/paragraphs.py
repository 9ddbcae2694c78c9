"""Examples in which a translation goes on from the translation of the sentences before it."""

import itertools
from typing import Any

import numpy as np

from dempt_jax.data.examples import Example, Examples


class Paragraphs(Examples):
    """S is a paragraph that ends with the sentence, and then the earlier sentences' translation.

    T is the rest of that translation, so it starts from its last token. These are not for training.
    """

    def __getitem__(self, index: Any) -> Any:
        assert self.translations
        framing, (sentence, target), offsets = self.framing, self.pair(index), self._past.offsets
        first, last = np.searchsorted(offsets, (self._starts[index], self._ends[index]))
        translated = (n for n in range(first, last) if self.translations.sentence(n))
        earlier = [n for n in translated if offsets[n] < offsets[n + 1]]
        sources = tuple(itertools.chain(*map(self.sources.sentence, earlier)))
        written = framing.target_start, *itertools.chain(*map(self.translations.sentence, earlier))
        inputs, labels = self._target(target)
        return Example(
            *self._place(index),
            source=framing.source(sources + sentence) + written[:-1],
            target_inputs=(written[-1], *inputs[1:]) if inputs else (),
            labels=labels,
            start=written[-1],
            carried=len(sources) + len(written) - 1,
        )
