"""Turns the requests for one pair of languages into an engine's searches, and those into replies.

Mostly a request is one search. An overlong sentence is a search for each of its parts, and the
sentences of a chunk share one.
"""

import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from dempt_jax.backends.interface import Answer, Draft, Reply, Request, SourceBatch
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
    drafts: dict[int, list[Draft]] = field(default_factory=dict)
    lost_context: bool = False


class Searches:
    """Feeds one engine."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self._model = engine, engine.model
        self._batches = weakref.WeakKeyDictionary[SourceBatch, _Batch]()
        #: For each pending search: the sentences that wait for it, and for which of their parts.
        self._waiting: dict[Search, list[tuple[_Sentence, int]]] = {}
        self._answers: list[Answer] = []
        #: Whether a part needs the translation of the part before it.
        self._in_turn = self._model.settings.context.target

    def submit(self, request: Request) -> None:
        if request.batch not in self._batches:
            self._batches[request.batch] = _Batch(TokenBatch(self._model, request.batch.documents))
        batch, (number, index) = self._batches[request.batch], request.place
        sentence = _Sentence(request, batch, batch.tokens.document(number).parts_of(index))
        if not sentence.parts:
            self._answer(sentence)
        for part in sentence.parts[:1] if self._in_turn else sentence.parts:
            self._start(sentence, part)

    def poll(self) -> list[Answer]:
        for search, hypotheses in () if self._answers else self.engine.step():
            for sentence, part in self._waiting.pop(search):
                if search.example.chunk_sentences:
                    sentence.batch.ended[search] = hypotheses
                self._receive(sentence, part, search.example, hypotheses)
        answers, self._answers = self._answers, []
        return answers

    def cancel(self, requests: Collection[Request]) -> None:
        self._answers = [answer for answer in self._answers if answer[0] not in requests]
        for waiting in self._waiting.values():
            waiting[:] = [(s, part) for s, part in waiting if s.request not in requests]
        unwanted = [search for search, waiting in self._waiting.items() if not waiting]
        for search in unwanted:
            del self._waiting[search]
        self.engine.cancel(unwanted)

    def _start(self, sentence: _Sentence, part: int, alone: bool = False) -> None:
        """Has a part searched. `alone` takes it out of its window, as a retry does."""
        request, batch = sentence.request, sentence.batch
        earlier = [as_one_line(drafts[0].text) for drafts in sentence.drafts.values()]
        example = batch.tokens.example(request, part, earlier if self._in_turn else ())
        tokens = batch.tokens.document(request.place.document).parts[part]
        if example.source_breaks and (alone or request.retry):
            source = self._model.settings.text.framing.source(tokens)
            example = Example(example.document, part, source=source)
        search = batch.chunks.get(example) if example.chunk_sentences else None
        if search in batch.ended:
            return self._receive(sentence, part, example, batch.ended[search])
        if search not in self._waiting:
            required = request.retry.required if request.retry else ()
            terms = token_terms(self._model, required, tokens if len(sentence.parts) > 1 else None)
            search = self.engine.submit(example, terms, bool(request.retry or request.alternatives))
        if example.chunk_sentences:
            batch.chunks[example] = search
        self._waiting.setdefault(search, []).append((sentence, part))

    def _receive(
        self, sentence: _Sentence, part: int, example: Example, hypotheses: Sequence[Hypothesis]
    ) -> None:
        drafts = [d for h in hypotheses if (d := read_draft(self._model, example, h, part))]
        if not drafts:
            sentence.lost_context = True
            return self._start(sentence, part, alone=True)
        sentence.drafts[part] = drafts
        if len(sentence.drafts) == len(sentence.parts):
            self._answer(sentence)
        elif self._in_turn:
            self._start(sentence, part + 1)

    def _answer(self, sentence: _Sentence) -> None:
        settings, count = self._model.settings, len(sentence.parts)
        drafts = joined([sentence.drafts[part] for part in sentence.parts], settings.target_lang)
        split = f"has over {settings.text.max_tokens} tokens, and is translated in {count} parts"
        reply = Reply(drafts, sentence.lost_context, split if count > 1 else "")
        self._answers.append((sentence.request, reply))
