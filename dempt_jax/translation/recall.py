"""Takes a sentence's translation from the memory, where that has the very sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dempt_jax.reporting import Advance
from dempt_jax.text.documents import Document, kept_for
from dempt_jax.translation.memory import Matcher
from dempt_jax.translation.protection import TranslateSentences
from dempt_jax.translation.records import Match, Placed, Record


def with_memory(memory: Matcher | None, translate: TranslateSentences) -> TranslateSentences:
    """Wraps `translate` so that exact matches skip the model, and records get their best match."""
    if memory is None:
        return translate

    def recalled(documents: Sequence[Document], progress: Advance) -> Iterator[Placed]:
        filled = [replace(d, kept=list(_known(d, memory))) for d in documents]
        for d, s, record in translate(filled, progress):
            yield d, s, record if kept_for(documents[d], s) else _matched(record, memory)

    return recalled


def _known(document: Document, memory: Matcher) -> Iterator[str | None]:
    padded = ["", *document, ""]
    for s, sentence in enumerate(document):
        yield kept_for(document, s) or memory.exact(sentence, padded[s], padded[s + 2])


def _matched(record: Record, memory: Matcher) -> Record:
    if record.origin in ("kept", "memory"):
        return replace(record, origin="memory", match=Match(record.source, record.translation, 1.0))
    return replace(record, match=memory.closest(record.source))
