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
    """Returns the token offsets at which each sentence's context starts and ends.

    `offsets` gives each sentence's first token, and `documents` its document's number.
    """
    ends = offsets[:-1]
    starts = _starts(ends, np.searchsorted(documents, documents), context)
    if context.origin == "random":
        donors = _draw_donors(starts < ends, documents, seed)
        return starts[donors], ends[donors]
    return starts, ends


def _starts(ends: PerSentence, firsts: PerSentence, context: ContextConfig) -> PerSentence:
    """Returns where each context starts. `firsts` is the first sentence of each one's document."""

    def reach(budgets: int) -> PerSentence:
        """Returns the earliest starts that this multiple of the context budget allows."""
        sentences = len(ends) if context.sentences is None else budgets * context.sentences
        earliest = ends[np.maximum(np.arange(len(ends)) - sentences, firsts)]
        return np.maximum(ends - budgets * context.tokens, earliest)

    furthest = reach(1)
    whole = ends[np.searchsorted(ends, furthest)]
    # Take whole sentences, or the tail of the previous one if even that is over the budget.
    sliding = np.where(whole < ends, whole, furthest)

    def shared() -> Iterator[int]:
        """Keeps a start until the context that follows it would exceed twice the budget."""
        start = 0
        for latest, limit in zip(sliding.data, reach(2).data, strict=True):
            start = latest if start < limit else start
            yield start

    def disjoint() -> Iterator[int]:
        """Keeps a start while the budget allows, and then starts anew at the previous sentence."""
        start, previous = 0, np.maximum(np.r_[ends[:1], ends[:-1]], sliding)
        for latest, limit in zip(previous.data, sliding.data, strict=True):
            start = latest if start < limit else start
            yield start

    if context.policy == "sliding":
        return sliding
    return np.fromiter(shared() if context.policy == "shared" else disjoint(), np.int64)


def _draw_donors(has_context: np.ndarray, documents: PerSentence, seed: int) -> PerSentence:
    """Returns, for each sentence, the sentence whose context it gets as random context.

    A sentence with context draws one that has context in another document. The others keep their
    own.
    """
    recipients = np.flatnonzero(has_context)
    doc_ids = documents[recipients]
    first, last = np.searchsorted(doc_ids, doc_ids), np.searchsorted(doc_ids, doc_ids, "right")
    choices = len(recipients) - (last - first)
    if not choices.all():
        raise DemptError(
            "Random context comes from other documents, so it needs at least two documents of "
            "more than one sentence."
        )
    draws = np.random.default_rng(seed).integers(choices)
    donors = np.arange(len(documents))
    donors[recipients] = recipients[draws + (draws >= first) * (last - first)]
    return donors
