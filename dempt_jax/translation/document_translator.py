"""Translates documents of segments, by one line of steps that each return a value."""

import collections
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dempt_jax.backends.interface import Backend, Draft, Place
from dempt_jax.reporting import Advance, ignore, log, scaled
from dempt_jax.text.documents import Document, annotation_for, clean, kept_for, line_of, locate
from dempt_jax.text.glossary import Glossary
from dempt_jax.translation.assemble import assemble_segments
from dempt_jax.translation.brief import Brief
from dempt_jax.translation.checks import Checks, lacks_verbatim
from dempt_jax.translation.dispatch import Dispatcher
from dempt_jax.translation.journal import Journal
from dempt_jax.translation.left_alone import leave_alone
from dempt_jax.translation.prepare import prepare
from dempt_jax.translation.recall import recall
from dempt_jax.translation.records import (
    Candidate,
    Placed,
    Record,
    in_order,
    translated,
    with_flags,
)

#: The most separate warnings of one kind.
_WARNINGS = 10


class DocumentTranslator:
    """Translates any number of batches of documents with one back end. Every host must do alike.

    It skips the documents that the `journal` has, and adds each one to it as soon as it is whole.
    """

    def __init__(
        self,
        backend: Backend,
        brief: Brief,
        progress: Advance = ignore,
        journal: Journal | None = None,
    ) -> None:
        self._backend, self._brief, self._search = backend, brief, backend.search
        if brief.alternatives:
            self._search = replace(backend.search, nbest=brief.alternatives)
        self._progress, self._journal = progress, journal or Journal(None)
        self._checks = Checks(*brief.languages, brief.glossary)
        self._terms_found = self._terms_missing = self._retried = 0

    def translate(self, documents: Sequence[Document]) -> list[Document]:
        """Returns the documents with each segment translated. Empty ones stay empty."""
        return [*map(translated, documents, self.records(documents))]

    def records(self, documents: Sequence[Document], phrases: int = 0) -> list[list[Record]]:
        """Translates the documents, and returns a record for each of their segments.

        The last `phrases` of them repeat parts of the others, so their terms are not counted.
        """
        records = in_order(documents, self.stream(documents)) if documents else []
        if self._brief.glossary:
            self._count_terms(self._brief.glossary, documents, records[: len(records) - phrases])
        return records

    def stream(self, documents: Sequence[Document]) -> Iterator[Placed]:
        """Yields (document index, segment index, record) in completion order."""
        memory = self._brief.memory
        segments = recall(documents, memory)
        if self._search.raw:
            records = self._translated(segments.documents, sum(map(len, documents)))
        else:
            prepared = prepare(segments.documents, self._brief.languages)
            sentences = recall(prepared.sentences, memory)  # It may have part of a segment.
            foreign = leave_alone(sentences.documents, self._brief.languages)
            records = foreign.restored(
                self._translated(foreign.documents, sum(map(len, documents)))
            )
            records = assemble_segments(prepared, sentences.credited(records), self._checks)
        for d, s, record in segments.credited(records):
            verbatim = annotation_for(documents[d], s).verbatim
            if not kept_for(documents[d], s) and lacks_verbatim(record.translation, verbatim):
                record = with_flags(record, "placeholder")
            yield d, s, record

    def report(self) -> None:
        """Logs how well the glossary held, if there is one."""
        if self._brief.glossary:
            log.info(
                f"The glossary held for {self._terms_found - self._terms_missing} of "
                f"{self._terms_found} terms in the source. {self._retried} sentence(s) were "
                "translated a second time."
            )

    def _translated(self, documents: Sequence[Document], worth: int) -> Iterator[Placed]:
        """Yields each sentence's checked record: from the journal, this host or another host.

        All of them together advance the progress by `worth`.
        """
        hosts, journal = self._backend.hosts, self._journal
        keys = journal.keys(documents, self._backend.abilities.context == "random")
        stored = hosts.from_leader([*map(journal.get, keys)])
        wanted = [d for d, drafts in enumerate(stored) if drafts is None]
        if len(wanted) < len(documents):
            log.info(f"{len(documents) - len(wanted)} document(s) are translated already.")
        own = hosts.share(documents, wanted)
        total, to_do = sum(map(len, documents)), sum(len(documents[d]) for d in wanted)
        worth_to_do = worth * to_do // max(total, 1)
        self._progress(worth - worth_to_do)
        progress = scaled(self._progress, worth_to_do, sum(len(documents[d]) for d in own))

        for d, sentences in enumerate(stored):
            for s, drafts in enumerate(sentences or ()):
                yield d, s, self._record(documents[d], s, [Draft(*draft) for draft in drafts])
        unfinished = collections.defaultdict[int, dict[int, list[Draft]]](dict)
        for d, s, sent in hosts.gather(self._drafts(documents, own, progress)):
            unfinished[d][s] = drafts = [Draft(*draft) for draft in sent]
            if len(unfinished[d]) == len(documents[d]):
                journal.put(keys[d], [found for _, found in sorted(unfinished.pop(d).items())])
            yield d, s, self._record(documents[d], s, drafts)

    def _drafts(
        self, documents: Sequence[Document], wanted: set[int], progress: Advance
    ) -> Iterator[tuple[int, int, Sequence[Draft]]]:
        """Has the back end translate the `wanted` documents, and warns of what it reports."""
        dispatcher = Dispatcher(self._backend, self._brief, self._search, documents)
        cut, alone = set[Place](), set[Place]()
        for place, reply in dispatcher.replies(wanted):
            if reply.warning:
                log.warning(f"The sentence at {locate(documents, *place)} {reply.warning}.")
            cut |= {place} if reply.drafts[0].cut else set()
            alone |= {place} if reply.lost_context else set()
            progress(1)
            yield *place, reply.drafts
        self._retried += dispatcher.retried
        _warn(documents, cut, alone)

    def _record(self, document: Document, sentence: int, drafts: Sequence[Draft]) -> Record:
        source, best, annotation = document[sentence], drafts[0], annotation_for(document, sentence)
        record = Record(
            file=document.file,
            line=line_of(document, sentence),
            source=source,
            translation=best.text,
        )
        if kept := kept_for(document, sentence):
            flags = self._checks.flags_of_kept(source, kept, annotation)
            return replace(record, translation=kept, origin="kept", confidence=1.0, flags=(*flags,))
        if not source.strip():
            return replace(record, origin="copied", confidence=1.0)
        listed = drafts if self._search.candidates else ()
        return replace(
            record,
            confidence=None
            if best.logprob is None
            else math.exp(min(best.logprob, 0) / best.tokens),
            flags=tuple(self._checks.flags(clean(source), best.text, best.cut, annotation)),
            candidates=tuple(Candidate(draft.text, draft.logprob) for draft in listed),
        )

    def _count_terms(
        self, glossary: Glossary, sources: Sequence[Document], results: Sequence[Sequence[Record]]
    ) -> None:
        for d, records in enumerate(results):
            for s, record in enumerate(records):
                missing = glossary.missing(clean(record.source), record.translation)
                if missing and self._terms_missing < _WARNINGS:
                    place = locate(sources, d, s)
                    log.warning(f"The translation of {place} lacks a glossary term.")
                self._terms_found += glossary.required(clean(record.source)).total()
                self._terms_missing += missing


def _warn(documents: Sequence[Document], cut: set[Place], alone: set[Place]) -> None:
    """Names the sentences that reached the length limit, and those that lost their context."""
    if alone:
        log.warning(
            f"For {len(alone)} sentence(s), first at {locate(documents, *min(alone))}, the "
            "window's translation did not line up. Each was translated again without context."
        )
    places = [locate(documents, *place) for place in sorted(cut)]
    for place in places[:_WARNINGS]:
        log.warning(f"The translation of {place} reached the length limit, and may be incomplete.")
    if rest := places[_WARNINGS:]:
        log.warning(f"So did {len(rest)} more: {'; '.join(rest).replace('; line', ',')}.")
