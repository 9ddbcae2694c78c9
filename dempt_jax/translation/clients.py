"""The engine's clients. Each decides when a sentence is submitted, and reads what comes back."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dempt_jax.artifacts.model import Model
from dempt_jax.data.builder import GrowingDocument
from dempt_jax.data.examples import Example, TokenDocuments
from dempt_jax.decoding.beam import Hypothesis
from dempt_jax.decoding.engine import Searcher
from dempt_jax.decoding.scheduler import Request
from dempt_jax.decoding.terms import Term
from dempt_jax.text.documents import as_one_line, clean
from dempt_jax.text.glossary import capitalised
from dempt_jax.text.languages import is_spaced
from dempt_jax.text.shots import encode_shots
from dempt_jax.translation.checks import Checks
from dempt_jax.translation.matching import Matcher
from dempt_jax.translation.mbr import expected_chrf


class Output(NamedTuple):
    """The translation of one sentence."""

    document: int
    sentence: int
    text: str
    #: Whether the length limit ended it.
    cut: bool
    logprob: float
    #: How many tokens `logprob` is the sum of.
    tokens: int
    #: Whether it was translated without context, because its window's translation was unusable.
    alone: bool = False
    #: The other candidates, best first.
    others: Sequence["Output"] = ()


@dataclass
class Client:
    """Submits all sentences at once, and a sentence again if its translation fails a check."""

    engine: Searcher
    sources: TokenDocuments
    checks: Checks
    #: The translations that need no search, by document and sentence.
    known: Mapping[tuple[int, int], str]
    memory: Matcher | None
    #: The first translation of each sentence that is being searched again.
    _first: dict[tuple[int, int], Output] = field(default_factory=dict)

    @property
    def model(self) -> Model:
        return self.engine.model

    def translate(self, documents: Collection[int]) -> Iterator[Output]:
        """Yields each sentence of these documents once, as its search ends."""
        for example in self.model.example_builder.from_documents(self.sources, None, documents):
            if all((example.document, s) in self.known for s in example.sentences):
                yield from (self.recall(example.document, s) for s in example.sentences)
            else:
                self.submit(example)
        for request, hypotheses in self.engine.results():
            yield from self.receive(request, hypotheses)

    def submit(self, example: Example) -> None:
        """Submits an example. A model that reads translated pairs first gets its closest match."""
        model, source = self.model, self.sources[example.document][example.sentence]
        if (
            self.memory
            and model.reads_pairs
            and (match := self.memory.closest(model.tokenizer.decode(source)))
        ):
            framing = model.settings.text.framing
            (pair,) = encode_shots([(match.source, match.translation)], model.tokenizer, framing)
            if max(map(len, pair)) <= model.settings.text.max_tokens:
                context = framing.pair(*pair) + example.context
                example = replace(example, window=context, context_length=len(context))
        self.engine.submit(example)

    def recall(self, document: int, sentence: int) -> Output:
        """Returns a known translation as if it were certain."""
        return Output(document, sentence, self.known[document, sentence], False, 0.0, 1)

    def receive(self, request: Request, hypotheses: Sequence[Hypothesis]) -> Iterator[Output]:
        """Yields the sentences of a finished request that need no second search."""
        example = request.example
        outputs = [output for hypothesis in hypotheses for output in self.read(example, hypothesis)]
        for sentence in example.sentences:
            own = self._ranked([output for output in outputs if output.sentence == sentence])
            place = example.document, sentence
            if not own:
                self.retry(example, sentence)
            elif first := self._first.pop(place, None):
                yield self._better(first, own)
            elif (terms := self._terms_to_force(own[0])) or self._deserves_retry(own[0]):
                self._first[place] = own[0]
                self.retry(example, sentence, terms, again=True)
            else:
                yield own[0]._replace(others=own[1:])

    def read(self, example: Example, hypothesis: Hypothesis) -> Iterator[Output]:
        """Turns a hypothesis into the text of each sentence that it translates usably."""
        tokenizer, tokens = self.model.tokenizer, hypothesis.tokens[: hypothesis.length].tolist()
        if hypothesis.cut or hypothesis.end == tokenizer.eos:
            text = tokenizer.decode(tokens)
        else:  # Some vocabularies join a line break to the full stop before it.
            text = tokenizer.decode([*tokens, int(hypothesis.end)]).partition("\n")[0]
        cut, logprob = bool(hypothesis.cut), float(hypothesis.logprob)
        yield Output(example.document, example.sentence, text, cut, logprob, len(tokens) + 1)

    def retry(
        self, example: Example, sentence: int, terms: Sequence[Term] = (), again: bool = False
    ) -> None:
        """Submits one of the example's sentences. `again` says that it has failed a check."""
        self.engine.submit(example, terms, again)

    def _ranked(self, candidates: list[Output]) -> list[Output]:
        """Orders a sentence's candidates, which otherwise stay in the search's order."""
        if not self.engine.config.mbr:
            return candidates
        utilities = expected_chrf([candidate.text for candidate in candidates])
        return [candidates[i] for i in np.argsort(np.negative(utilities), kind="stable")]

    def _source(self, output: Output) -> str:
        return self.model.tokenizer.decode(self.sources[output.document][output.sentence])

    def _deserves_retry(self, output: Output) -> bool:
        return self.engine.config.retries and any(self._faults(output))

    def _faults(self, output: Output) -> tuple[int, int]:
        """Counts the glossary terms that a translation lacks, and the checks that it fails."""
        source, glossary = self._source(output), self.checks.glossary
        missing = glossary.missing(source, output.text) if glossary else 0
        return missing, len(self.checks.flags(source, output.text, output.cut))

    def _better(self, first: Output, second: Sequence[Output]) -> Output:
        """Chooses between a sentence's first translation and those of its second search."""
        if self.engine.config.retries:
            return min([first, *second], key=self._faults)
        return second[0]._replace(others=second[1:])

    def _terms_to_force(self, output: Output) -> list[Term]:
        """Returns all the glossary terms and placeholders, if the translation lacks any of them."""
        glossary, retries = self.checks.glossary, self.engine.config.retries
        if not glossary and not retries:
            return []
        source = self._source(output)
        items = self.checks.lacking(source, output.text).items() if retries else ()
        if not items and not (glossary and glossary.missing(source, output.text)):
            return []
        terms = glossary.required(source).items() if glossary else ()
        return [
            *(_term(self.model, text, capitalised(text), count) for text, count in terms),
            *(_term(self.model, text, text, count) for text, count in items),
        ]


class TargetContextClient(Client):
    """Submits a sentence only after the one before it, whose translation is part of its context."""

    def translate(self, documents: Collection[int]) -> Iterator[Output]:
        growing = {d: GrowingDocument(self.model.example_builder) for d in documents}
        _, for_targets = self.model.tokenizers
        ready = [(d, 0) for d in documents if self.sources[d]]
        while ready or self.engine.pending:
            outputs = [self.recall(*place) for place in ready if place in self.known]
            ready = [place for place in ready if place not in self.known]
            # Encoding one sentence takes as long as encoding several, so they go in groups.
            if not outputs and len(ready) >= self.engine.pending:
                for d, s in ready:
                    example = growing[d].next_example(self.sources[d][s])
                    self.submit(replace(example, document=d, sentence=s))
                ready = []
            outputs = outputs or [o for found in self.engine.step() for o in self.receive(*found)]
            for output in outputs:
                d, s = output.document, output.sentence
                # Tokenised as it is written out, so that `score` sees the same context.
                (tokens,) = for_targets.encode_sentences([clean(as_one_line(output.text))])
                growing[d].pairs.append((self.sources[d][s], tokens))
                ready += [(d, s + 1)] if s + 1 < len(self.sources[d]) else []
                yield output


@dataclass
class ManyToManyClient(Client):
    """Cuts a translation of several sentences at its separators, and keeps those that it was for.

    A sentence is translated again on its own if the separators do not match the source's, or if
    it comes out empty or fails a check.
    """

    _failed: set[tuple[int, int]] = field(default_factory=set)

    def read(self, example: Example, hypothesis: Hypothesis) -> Iterator[Output]:
        tokenizer, tokens = self.model.tokenizer, hypothesis.tokens[: hypothesis.length]
        separator = self.model.settings.text.framing.written_separator
        pieces = np.split(tokens, np.flatnonzero(tokens == separator))
        matches = len(pieces) == len(example.source_breaks) + 1
        limits, d = self.model.stepper.sentence_limits(example), example.document
        for index, s in enumerate(example.sentences, start=-len(example.sentences)):
            piece = pieces[index].tolist() if matches else []
            words = [token for token in piece if token not in tokenizer.control]
            at_limit = bool(limits and len(words) >= limits[index])
            cut = at_limit or (index == -1 and bool(hypothesis.cut))
            if (text := tokenizer.decode(words)) or not example.source_breaks:
                logprob, alone = float(hypothesis.logprob), (d, s) in self._failed
                yield Output(d, s, text, cut, logprob, len(tokens) + 1, alone)

    def retry(
        self, example: Example, sentence: int, terms: Sequence[Term] = (), again: bool = False
    ) -> None:
        if not example.source_breaks:
            return super().retry(example, sentence, terms, again)
        if not again:
            self._failed.add((example.document, sentence))
        source = self.model.settings.text.framing.source(self.sources[example.document][sentence])
        self.engine.submit(Example(example.document, sentence, source=source), terms, again)


def make_client(
    engine: Searcher,
    sources: TokenDocuments,
    checks: Checks,
    known: Mapping[tuple[int, int], str] | None = None,
    memory: Matcher | None = None,
) -> Client:
    context = engine.model.settings.context
    kind = (
        ManyToManyClient
        if context.many_to_many
        else TargetContextClient
        if context.target
        else Client
    )
    return kind(engine, sources, checks, known or {}, memory)


def _term(model: Model, text: str, opening: str, count: int) -> Term:
    """Tokenises a term as it is spelt within a sentence, and as `opening` at the start of one."""
    spaced, (_, at_start) = model.tokenizer.for_targets, model.tokenizers
    (within,), (initial,) = (
        spaced.encode_sentences([text]),
        at_start.encode_sentences([opening]),
    )
    if not is_spaced(model.settings.target_lang):  # No space comes before it.
        before, both = spaced.encode_sentences(["。", f"。{text}"])
        within = both[len(before) :] if both[: len(before)] == before != both else within
    return Term(within, initial, count)
