"""Takes a sentence's translation from the memory, where that has the very sentence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dempt_jax.reporting import Advance
from dempt_jax.text.documents import Document, annotation_for, kept_for
from dempt_jax.translation.checks import placeholders_differ
from dempt_jax.translation.matching import Exact, Matcher, Query
from dempt_jax.translation.protection import TranslateSentences
from dempt_jax.translation.records import Match, Placed, Record, with_flags


def with_memory(memory: Matcher | None, translate: TranslateSentences) -> TranslateSentences:
    """Wraps `translate` so that exact matches skip the model, and records get their best match."""
    if memory is None:
        return translate

    def recalled(documents: Sequence[Document], progress: Advance) -> Iterator[Placed]:
        matches = [list(_exact_matches(document, memory)) for document in documents]
        for d, s, record in translate([*map(_filled, documents, matches)], progress):
            if exact := matches[d][s]:
                yield d, s, _from_memory(record, exact)
            elif record.origin in ("kept", "memory"):
                yield d, s, record
            else:
                yield d, s, replace(record, match=memory.closest(record.source))

    return recalled


def _exact_matches(document: Document, memory: Matcher) -> Iterator[Exact | None]:
    """Yields each sentence's match. One that would break a program gives way to the model."""
    padded = ["", *document, ""]
    for s, sentence in enumerate(document):
        query = Query(sentence, padded[s], padded[s + 2], annotation_for(document, s))
        exact = None if kept_for(document, s) else memory.exact(query)
        is_broken = exact and placeholders_differ(sentence, exact.translation, query.annotation)
        yield None if is_broken else exact


def _filled(document: Document, matches: Sequence[Exact | None]) -> Document:
    kept = [m.translation if m else kept_for(document, s) for s, m in enumerate(matches)]
    return replace(document, kept=kept)


def _from_memory(record: Record, exact: Exact) -> Record:
    record = replace(record, origin="memory", match=Match(record.source, record.translation, 1.0))
    return with_flags(record, "ambiguous") if exact.ambiguous else record
