"""Decides which stretch of text is each sentence's context."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Int

from dempt_jax.config.schema import ContextConfig
from dempt_jax.errors import DemptError

PerSentence = Int[np.ndarray, " sentences"]


def context_spans(
    offsets: Int[np.ndarray, " sentences+1"],
    documents: PerSentence,
    context: ContextConfig,
    seed: int,
) -> tuple[PerSentence, PerSentence]:
    """Where the contexts start and end in a text, given each sentence's place and document."""
    ends = offsets[:-1]
    starts = _starts(ends, np.searchsorted(documents, documents), context)
    if context.origin == "random":
        lenders = _lenders(starts < ends, documents, seed)
        return starts[lenders], ends[lenders]
    return starts, ends


def _starts(ends: PerSentence, firsts: PerSentence, context: ContextConfig) -> PerSentence:
    def reach(budgets: int) -> PerSentence:
        sentences = len(ends) if context.sentences is None else budgets * context.sentences
        earliest = ends[np.maximum(np.arange(len(ends)) - sentences, firsts)]
        return np.maximum(ends - budgets * context.tokens, earliest)

    furthest = reach(1)
    whole = ends[np.searchsorted(ends, furthest)]
    sliding = np.where(whole < ends, whole, furthest)  # Else the end of the previous sentence.

    def shared() -> Iterator[int]:
        """Keeps a start until the context behind it would pass twice the budget."""
        start = 0
        for own, limit in zip(sliding.data, reach(2).data, strict=True):
            start = own if start < limit else start
            yield start

    return sliding if context.policy == "sliding" else np.fromiter(shared(), np.int64)


def _lenders(has_context: np.ndarray, documents: PerSentence, seed: int) -> PerSentence:
    """Each sentence with context draws one that has context in another document."""
    takers = np.flatnonzero(has_context)
    homes = documents[takers]
    first, last = np.searchsorted(homes, homes), np.searchsorted(homes, homes, "right")
    choices = len(takers) - (last - first)
    if not choices.all():
        raise DemptError(
            "Random context comes from other documents, so it needs at least two documents of "
            "more than one sentence."
        )
    draws = np.random.default_rng(seed).integers(choices)
    lenders = np.arange(len(documents))
    lenders[takers] = takers[draws + (draws >= first) * (last - first)]
    return lenders
