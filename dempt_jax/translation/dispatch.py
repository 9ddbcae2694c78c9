"""Decides when each sentence goes to the back end, and whether it goes a second time."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from dempt_jax.backends.interface import (
    Backend,
    BackendError,
    Draft,
    Place,
    Reply,
    Request,
    Retry,
    SourceBatch,
    Term,
)
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.documents import Document, after_context, annotation_for, clean, kept_for
from dempt_jax.translation.brief import Brief
from dempt_jax.translation.checks import Checks
from dempt_jax.translation.mbr import expected_chrf
from dempt_jax.translation.precedents import find_precedents

#: The reply for a sentence that is blank or has its translation, and so needs no back end.
NOT_ASKED = Reply([Draft("")])


class Dispatcher:
    """Has the sentences of one batch translated.

    It submits them all at once, or with target context each after the one before it. A translation
    that lacks a glossary term goes in again, and so does one that fails a check if the search
    allows retries. The back end gets a document's own context as its first sentences.
    """

    def __init__(
        self, backend: Backend, brief: Brief, search: DecodeConfig, documents: Sequence[Document]
    ) -> None:
        self._backend, self._brief, self._search = backend, brief, search
        self._documents, self._checks = documents, Checks(*brief.languages, brief.glossary)
        self._batch = SourceBatch([[*map(clean, after_context(d))] for d in documents])
        self._in_turn = backend.abilities.context == "target"
        #: For target context: the translations of each document so far.
        self._translations: list[list[str]] = [[*d.context.translations] for d in documents]
        #: For a model that can be told of them: the precedents in each document that has begun.
        self._precedents: dict[int, list[list[int]]] = {}
        #: The requests under way. A retry has the reply to its first request.
        self._pending: dict[Request, Reply | None] = {}
        self.retried = 0

    def replies(self, wanted: Collection[int]) -> Iterator[tuple[Place, Reply]]:
        """Yields each sentence of the `wanted` documents with its reply, in completion order."""
        for number in sorted(wanted):
            yield from self._submit_from(Place(number, 0))
        while self._pending:
            for request, answer in self._backend.poll():
                if isinstance(answer, BackendError):
                    del self._pending[request]
                    self._backend.cancel(self._pending)
                    raise answer
                if reply := self._settled(request, answer):
                    number, index = request.place
                    index -= self._context_size(number)
                    yield Place(number, index), reply
                    if self._in_turn:
                        self._translations[number].append(reply.drafts[0].text)
                        yield from self._submit_from(Place(number, index + 1))

    def _submit_from(self, first: Place) -> Iterator[tuple[Place, Reply]]:
        """Submits the sentences that can start now, and yields those that need no back end."""
        number, document = first.document, self._documents[first.document]
        for index in range(first.sentence, len(document)):
            kept = kept_for(document, index)
            if kept or not clean(document[index]):
                self._translations[number] += [kept or ""] * self._in_turn
                yield Place(number, index), NOT_ASKED
                continue
            self._submit(self._request(Place(number, index)))
            if self._in_turn:
                return

    def _context_size(self, number: int) -> int:
        return len(self._documents[number].context.sources)

    def _annotation(self, request_place: Place) -> Annotation:
        number, index = request_place
        return annotation_for(self._documents[number], index - self._context_size(number))

    def _request(self, place: Place) -> Request:
        place = Place(place.document, self._context_size(place.document) + place.sentence)
        annotation = self._annotation(place)
        brief, source = self._brief, self._batch.documents[place.document][place.sentence]
        note, reads_examples = annotation.description, self._backend.abilities.reads_examples
        match = brief.memory.closest(source) if brief.memory and reads_examples else None
        example = annotation.earlier or (match and (match.source, match.translation))
        return Request(
            self._batch,
            place,
            brief.languages,
            translations=self._translations[place.document],
            examples=[example] if example and reads_examples else (),
            terms=[Term(*pair) for pair in brief.glossary.matches(source)]
            if brief.glossary
            else (),
            style=replace(brief.style, note=note) if note else brief.style,
            precedents=self._precedents_of(place),
            alternatives=brief.alternatives,
        )

    def _precedents_of(self, place: Place) -> Sequence[int]:
        if not (self._in_turn and self._backend.abilities.follows_instructions):
            return ()
        if (number := place.document) not in self._precedents:
            self._precedents[number] = find_precedents(self._batch.documents[number])
        return self._precedents[number][place.sentence]

    def _submit(self, request: Request, first: Reply | None = None) -> None:
        self._pending[request] = first
        self._backend.submit(request)

    def _settled(self, request: Request, reply: Reply) -> Reply | None:
        """Returns a sentence's final reply, or submits the sentence again and returns nothing."""
        first, drafts = self._pending.pop(request), self._ranked(reply.drafts)
        if first is None and (retry := self._retry(request, drafts[0])):
            self._submit(replace(request, retry=retry), reply._replace(drafts=drafts))
            self.retried += 1
            return None
        if first and self._search.retries:
            rivals = [first.drafts[0], *drafts]
            drafts = [min(rivals, key=lambda draft: self._faults(request, draft))]
        return (first or reply)._replace(drafts=drafts if self._search.candidates else drafts[:1])

    def _ranked(self, drafts: Sequence[Draft]) -> Sequence[Draft]:
        if not self._search.mbr:
            return drafts
        utilities = expected_chrf([draft.text for draft in drafts])
        return [drafts[n] for n in sorted(range(len(drafts)), key=lambda n: -utilities[n])]

    def _retry(self, request: Request, draft: Draft) -> Retry | None:
        """Returns why a draft calls for a second request, if it does."""
        source, glossary, retries = request.source, self._brief.glossary, self._search.retries
        lacks_a_term = glossary and glossary.missing(source, draft.text)
        if not retries and not lacks_a_term:
            return None
        annotation = self._annotation(request.place)
        flags = self._checks.flags(source, draft.text, draft.cut, annotation)
        lacking = self._checks.lacking(source, draft.text, annotation.syntaxes)
        items = list(lacking.elements()) if retries else []
        if lacks_a_term or items:
            literals = (Term(item, item, is_literal=True) for item in items)
            return Retry(draft.text, flags, [*request.terms, *literals])
        return Retry(draft.text, flags) if flags else None

    def _faults(self, request: Request, draft: Draft) -> tuple[int, int]:
        """Counts the glossary terms that a draft lacks, and the checks that it fails."""
        source, glossary = request.source, self._brief.glossary
        flags = self._checks.flags(source, draft.text, draft.cut, self._annotation(request.place))
        missing = glossary.missing(source, draft.text) if glossary else 0
        return missing, len(flags)
