"""Turns the requests for one pair of languages into an engine's searches, and those into replies.

Mostly a request is one search. An overlong sentence is a search for each of its parts in turn,
and the sentences of a chunk share one.
"""

import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from dempt_jax.backends.interface import Answer, BackendError, Draft, Reply, Request, SourceBatch
from dempt_jax.backends.local.drafts import joined, read_draft
from dempt_jax.backends.local.tokenising import TokenBatch, token_terms
from dempt_jax.data.examples import Example
from dempt_jax.decoding.beam import Hypothesis
from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.intake import Search
from dempt_jax.text.documents import as_one_line


@dataclass
class _Batch:
    """What is kept for a `SourceBatch` while it lives."""

    tokens: TokenBatch
    #: The search of each chunk, which its sentences share, and the hypotheses of those that ended.
    chunks: dict[Example, Search] = field(default_factory=dict)
    ended: dict[Search, Sequence[Hypothesis]] = field(default_factory=dict)


@dataclass(eq=False)
class _Sentence:
    """A request under way, and the drafts of those of its parts that have ended."""

    request: Request
    batch: _Batch
    parts: range
    drafts: list[list[Draft]] = field(default_factory=list)
    lost_context: bool = False

    @property
    def next_part(self) -> int:
        return self.parts[len(self.drafts)]


class Searches:
    """Feeds one engine."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self._model = engine, engine.model
        self._batches = weakref.WeakKeyDictionary[SourceBatch, _Batch]()
        #: The sentences that wait for each pending search.
        self._waiting: dict[Search, list[_Sentence]] = {}
        self._answers: list[Answer] = []

    @property
    def is_idle(self) -> bool:
        return not (self._waiting or self._answers)

    def submit(self, request: Request) -> None:
        if request.batch not in self._batches:
            self._batches[request.batch] = _Batch(TokenBatch(self._model, request.batch.documents))
        batch, (number, index) = self._batches[request.batch], request.place
        self._go_on(_Sentence(request, batch, batch.tokens.document(number).parts_of(index)))

    def poll(self) -> list[Answer]:
        for search, hypotheses in () if self._answers else self.engine.step():
            for sentence in self._waiting.pop(search):
                if search.example.chunk_sentences:
                    sentence.batch.ended[search] = hypotheses
                self._receive(sentence, search.example, hypotheses)
        answers, self._answers = self._answers, []
        return answers

    def cancel(self, requests: Collection[Request]) -> None:
        self._answers = [answer for answer in self._answers if answer[0] not in requests]
        for waiting in self._waiting.values():
            waiting[:] = [sentence for sentence in waiting if sentence.request not in requests]
        unwanted = [search for search, waiting in self._waiting.items() if not waiting]
        for search in unwanted:
            del self._waiting[search]
        self.engine.cancel(unwanted)

    def _go_on(self, sentence: _Sentence, alone: bool = False) -> None:
        """Has the next part searched, if there is one. `alone` takes it out of its window."""
        if len(sentence.drafts) == len(sentence.parts):
            return self._answer(sentence)
        request, batch, part = sentence.request, sentence.batch, sentence.next_part
        earlier = [as_one_line(drafts[0].text) for drafts in sentence.drafts]
        try:
            example = batch.tokens.example(request, part, earlier)
        except BackendError as error:
            return self._answers.append((request, error))
        tokens = batch.tokens.document(request.place.document).parts[part]
        if example.source_breaks and (alone or request.retry):
            source = self._model.settings.text.framing.source(tokens)
            example = Example(example.document, part, source=source)
        search = batch.chunks.get(example) if example.chunk_sentences else None
        if search in batch.ended:
            return self._receive(sentence, example, batch.ended[search])
        if search not in self._waiting:
            required = request.retry.required if request.retry else ()
            terms = token_terms(self._model, required, tokens if len(sentence.parts) > 1 else None)
            search = self.engine.submit(example, terms, bool(request.retry or request.alternatives))
        if example.chunk_sentences:
            batch.chunks[example] = search
        self._waiting.setdefault(search, []).append(sentence)

    def _receive(
        self, sentence: _Sentence, example: Example, hypotheses: Sequence[Hypothesis]
    ) -> None:
        found = (read_draft(self._model, example, h, sentence.next_part) for h in hypotheses)
        if drafts := [draft for draft in found if draft]:
            sentence.drafts.append(drafts)
        else:
            sentence.lost_context = True
        self._go_on(sentence, alone=not drafts)

    def _answer(self, sentence: _Sentence) -> None:
        settings, count = self._model.settings, len(sentence.parts)
        drafts = joined(sentence.drafts, settings.target_lang)
        split = f"has over {settings.text.max_tokens} tokens, and is translated in {count} parts"
        reply = Reply(drafts, sentence.lost_context, split if count > 1 else "")
        self._answers.append((sentence.request, reply))
