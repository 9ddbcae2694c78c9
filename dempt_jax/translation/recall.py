"""Takes a text's translation from the memory, where that has the very text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dempt_jax.text.documents import Document, annotation_for, kept_for
from dempt_jax.translation.checks import placeholders_differ
from dempt_jax.translation.matching import Exact, Matcher, Query
from dempt_jax.translation.records import Match, Placed, Record, with_flags


@dataclass(frozen=True)
class Recalled:
    """Documents that keep each exact match as if it were the file's own translation."""

    documents: Sequence[Document]
    matches: Sequence[Sequence[Exact | None]]
    memory: Matcher | None

    def credited(self, records: Iterable[Placed]) -> Iterator[Placed]:
        """Marks the records that came from the memory, and gives the others their closest match."""
        for d, s, record in records:
            if self.memory and (exact := self.matches[d][s]):
                record = _from_memory(record, exact)
            elif self.memory and record.origin not in ("kept", "memory"):
                record = replace(record, match=self.memory.closest(record.source))
            yield d, s, record


def recall(documents: Sequence[Document], memory: Matcher | None) -> Recalled:
    if memory is None:
        return Recalled(documents, (), None)
    matches = [list(_exact_matches(document, memory)) for document in documents]
    return Recalled([*map(_filled, documents, matches)], matches, memory)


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
