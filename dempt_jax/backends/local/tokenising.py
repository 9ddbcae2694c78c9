"""Turns a request's text into what the engine takes: examples with their context, and terms."""

import collections
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dempt_jax.artifacts.model import Model
from dempt_jax.backends.interface import BackendError, Request, Style, Term
from dempt_jax.backends.wishes import wishes
from dempt_jax.data.builder import GrowingDocument
from dempt_jax.data.examples import Example
from dempt_jax.decoding.terms import TokenTerm
from dempt_jax.text.documents import clean
from dempt_jax.text.glossary import capitalised
from dempt_jax.text.languages import is_spaced
from dempt_jax.text.shots import TextPair, encode_shots
from dempt_jax.text.splitting import split_sentence
from dempt_jax.text.tokenizer import HubTokenizer, Tokens
from dempt_jax.text.translator_template import WISH_TOKENS, with_wishes

#: A sentence's further terms are left to the second search.
_MOST_WISHES = 32


@dataclass(frozen=True)
class TokenDocument:
    """A document in parts. A sentence is one part, or several if it is overlong, or none."""

    parts: Sequence[Tokens]
    #: The number of each sentence's first part, and at the end the number of parts.
    firsts: Sequence[int]

    @classmethod
    def of(cls, model: Model, sentences: Sequence[str]) -> "TokenDocument":
        limit, (tokenizer, _) = model.settings.text.max_tokens, model.tokenizers
        split = [[*filter(None, split_sentence(text, tokenizer, limit))] for text in sentences]
        firsts = list(itertools.accumulate(map(len, split), initial=0))
        return cls(list(itertools.chain.from_iterable(split)), firsts)

    def parts_of(self, sentence: int) -> range:
        return range(self.firsts[sentence], self.firsts[sentence + 1])


class TokenBatch:
    """Tokenises each document of a batch when it is first asked for, and builds its examples."""

    def __init__(self, model: Model, documents: Sequence[Sequence[str]]) -> None:
        self._model, self._texts = model, documents
        self._documents: dict[int, TokenDocument] = {}
        #: By document and part. The parts of a chunk have the same example.
        self._examples: dict[tuple[int, int], Example] = {}
        #: For target context: each document's history, and how many sentences that has taken in.
        self._histories: dict[int, tuple[GrowingDocument, int]] = {}

    def document(self, number: int) -> TokenDocument:
        if number not in self._documents:
            self._documents[number] = TokenDocument.of(self._model, self._texts[number])
        return self._documents[number]

    def example(self, request: Request, part: int, earlier_parts: Sequence[str]) -> Example:
        """Returns the example of one part of the request's sentence.

        Target context ends with `earlier_parts`, the translations of the sentence's earlier parts.
        """
        number, context = request.place.document, self._model.settings.context
        context_start = request.place.sentence
        if context.target:
            example, context_start = self._after_translations(request, part, earlier_parts)
        else:
            if (number, part) not in self._examples:
                self._build(range(len(self._texts)) if context.origin == "random" else [number])
            example = self._examples[number, part]
        if self._model.follows_instructions:
            lines = [*wishes(request, context_start)][:_MOST_WISHES]
            example = _with_wishes(self._model, example, request.style, lines)
        return _with_examples(self._model, example, request.examples)

    def _build(self, numbers: Sequence[int]) -> None:
        sources = [self.document(number).parts for number in numbers]
        for example in self._model.example_builder.from_documents(sources):
            example = replace(example, document=numbers[example.document])
            self._examples |= {(example.document, part): example for part in example.sentences}

    def _after_translations(
        self, request: Request, part: int, earlier_parts: Sequence[str]
    ) -> tuple[Example, int]:
        """Also returns the number of a sentence from which on all are in the context."""
        (number, sentence), builder = request.place, self._model.example_builder
        history, known = self._histories.get(number, (None, 0))
        if history is None or known > sentence:
            history, known = GrowingDocument(builder), 0
        (for_sources, _), document = self._model.tokenizers, self.document(number)
        earlier = zip(request.document[known:sentence], request.translations[known:], strict=False)
        for source, translation in earlier:
            if tokens := for_sources.encode_sentences([source])[0]:
                history.pairs.append((tokens, self._target_tokens(translation)))
        self._histories[number] = history, sentence
        if earlier_parts:
            sources = document.parts[part - len(earlier_parts) : part]
            pairs = zip(sources, map(self._target_tokens, earlier_parts), strict=True)
            history = GrowingDocument(builder, [*history.pairs, *pairs])
        example = history.next_example(document.parts[part])
        length = sum(len(builder.framing.as_context(*pair)) for pair in history.pairs)
        seen = len(history.pairs) - len(earlier_parts) if length == example.context_length else 0
        return replace(example, document=number, sentence=part), sentence - seen

    def _target_tokens(self, translation: str) -> Tokens:
        """Tokenises a translation as it is written out, so that `score` sees the same context."""
        return self._model.tokenizers[1].encode_sentences([clean(translation)])[0]


def _with_wishes(model: Model, example: Example, style: Style, lines: Sequence[str]) -> Example:
    """Puts as many of the lines before S as fit. The first goes last, where it counts most."""
    assert isinstance(model.tokenizer, HubTokenizer)
    framing, asks = model.settings.text.framing, bool(style.formality or style.instructions)
    for count in range(len(lines), 0, -1):
        source = with_wishes(model.tokenizer, framing, example.source, lines[:count][::-1], asks)
        if (added := len(source) - len(example.source)) <= WISH_TOKENS:
            return replace(example, source=source, carried=added)
    if style.instructions:
        raise BackendError(f"The instructions have over {WISH_TOKENS:,} tokens, the limit.")
    return example


def _with_examples(model: Model, example: Example, pairs: Sequence[TextPair]) -> Example:
    """Puts the first translated pair before the context, if the model reads such a pair."""
    if not pairs or not model.reads_pairs:
        return example
    framing = model.settings.text.framing
    (pair,) = encode_shots(pairs[:1], model.tokenizer, framing)
    if max(map(len, pair)) > model.settings.text.max_tokens:
        return example
    context = framing.pair(*pair) + example.context
    return replace(example, window=context, context_length=len(context))


def token_terms(model: Model, terms: Sequence[Term], part: Tokens | None = None) -> list[TokenTerm]:
    """Tokenises the terms of a sentence, or only those that occur in one `part` of it."""
    counts = collections.Counter[tuple[str, bool]]()
    for term, count in collections.Counter(terms).items():
        within = model.tokenizer.decode(part).count(term.source) if part else count
        counts[term.translation, term.is_literal] += min(count, within)
    return [_token_term(model, *spelling, count) for spelling, count in (+counts).items()]


def _token_term(model: Model, text: str, is_literal: bool, count: int) -> TokenTerm:
    """Tokenises a term as it is spelt within a sentence, and as it is at the start of one."""
    spaced, (_, at_start) = model.tokenizer.for_targets, model.tokenizers
    (within,) = spaced.encode_sentences([text])
    (initial,) = at_start.encode_sentences([text if is_literal else capitalised(text)])
    if not is_spaced(model.settings.target_lang):  # No space comes before it.
        before, both = spaced.encode_sentences(["。", f"。{text}"])
        within = both[len(before) :] if both[: len(before)] == before != both else within
    return TokenTerm(within, initial, count)
