"""The orders in which sentences are searched: all at once, in turns, or several together."""

import sys
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dempt_jax.config.schema import DecodeConfig
from dempt_jax.corpus.documents import as_one_line, clean
from dempt_jax.corpus.examples import Example, TokenDocuments
from dempt_jax.corpus.glossary import capitalised
from dempt_jax.corpus.languages import is_spaced
from dempt_jax.corpus.texts import TokenText
from dempt_jax.corpus.tokenizer import Tokens
from dempt_jax.inference.model import Model
from dempt_jax.inference.scheduling import search_examples, search_with_terms
from dempt_jax.search.beam import Result
from dempt_jax.search.terms import Term


class Output(NamedTuple):
    document: int
    sentence: int
    text: str
    #: Whether the length limit ended it.
    cut: bool
    #: Whether its window's translation was of no use, so that it was translated on its own.
    alone: bool = False


def translate_tokens(
    model: Model, sources: TokenDocuments, config: DecodeConfig, only: Collection[int]
) -> Iterator[Output]:
    """One output for each sentence of `only` these documents, in any order."""
    if model.settings.context.many_to_many:
        return _together(model, sources, config, only)
    if model.settings.context.target:
        return _in_turns(model, sources, config, only)
    return _at_once(model, model.reading.of_documents(sources, None, only), config)


def _at_once(model: Model, examples: Sequence[Example], config: DecodeConfig) -> Iterator[Output]:
    """A translation that lacks a term of the glossary is searched for again, with the terms."""
    again = {}
    for example, result in search_examples(model, examples, config):
        output, source = _output(model, example, result), _source(model, example)
        if model.glossary and model.glossary.missing(source, output.text):
            again[example] = [_term(model, *t) for t in model.glossary.required(source).items()]
        else:
            yield output
    if model.glossary and again:
        started = time.perf_counter()
        yield from (_output(model, *found) for found in search_with_terms(model, again, config))
        model.glossary.tally.searched_again += len(again)
        model.glossary.tally.seconds += time.perf_counter() - started


def _source(model: Model, example: Example) -> str:
    """The text of its last sentence, for a glossary."""
    if not model.glossary:
        return ""
    framing = model.settings.text.framing
    start = example.source_breaks[-1] + 1 if example.source_breaks else len(framing.source_before)
    return model.tokenizer.decode(
        example.source[start : len(example.source) - len(framing.source_after)]
    )


def _term(model: Model, text: str, count: int) -> Term:
    within, initial = model.tokenizer.encode_sentences([text, capitalised(text)])
    if not is_spaced(model.settings.target_lang):  # Within a sentence, it then follows no space.
        before, both = model.tokenizer.encode_sentences(["。", f"。{text}"])
        within = both[len(before) :] if both[: len(before)] == before != both else within
    return Term(within, initial, count)


def _in_turns(
    model: Model, sources: TokenDocuments, config: DecodeConfig, only: Collection[int]
) -> Iterator[Output]:
    """Sentence k of every document, with the model's own translations of the earlier ones."""
    translations: dict[int, list[Tokens]] = {d: [] for d in only}
    for k in range(max((len(sources[d]) for d in only), default=0)):
        active = [d for d in only if k < len(sources[d])]
        text = TokenText.of([sources[d][: k + 1] for d in active])
        past = TokenText.of([[*translations[d], ()] for d in active])
        turn = model.reading.examples(text, None, text.documents[1:] - 1, translations=past)
        examples = [replace(e, document=active[e.document]) for e in turn]
        for output in _at_once(model, examples, config):
            # As the reader of the result would have it, so that `score` sees the same context.
            line = clean(as_one_line(output.text))
            translations[output.document] += model.tokenizer.encode_sentences([line])
            yield output


def _together(
    model: Model, sources: TokenDocuments, config: DecodeConfig, only: Collection[int]
) -> Iterator[Output]:
    """Cuts translations at their separators. Of a window, only the last sentence is kept.

    If the number is wrong, it is not known which is which, so the sentences are translated alone.
    So is one that lacks a term of the glossary.
    """
    framing, failed, lacking = model.settings.text.framing, set(), set()
    for e, result in search_examples(
        model, model.reading.of_documents(sources, None, only), config
    ):
        breaks = np.flatnonzero(result.tokens[: result.length] == framing.written_separator)
        pieces = np.split(result.tokens[: result.length], breaks)
        limits = model.system.sentence_limits(e) or [sys.maxsize] * len(pieces)
        own = [*zip((*e.mates, e.sentence)[::-1], pieces[::-1], limits[::-1], strict=False)]
        outputs = []
        for sentence, piece, limit in reversed(own):
            words = [t for t in piece.tolist() if t not in model.tokenizer.control]
            cut = len(words) >= limit or (sentence == e.sentence and bool(result.cut))
            outputs.append(Output(e.document, sentence, model.tokenizer.decode(words), cut))
        if e.source_breaks and len(breaks) != len(e.source_breaks):
            failed |= {(e.document, sentence) for sentence in (*e.mates, e.sentence)}
            continue
        failed |= {output[:2] for output in outputs if e.source_breaks and not output.text}
        for d, s, text, *_ in outputs if model.glossary else ():
            if model.glossary and model.glossary.missing(
                model.tokenizer.decode(sources[d][s]), text
            ):
                lacking.add((d, s))
        yield from (o for o in outputs if o[:2] not in failed and o[:2] not in lacking)
    reading = replace(model.reading, context=replace(model.settings.context, tokens=0))
    left = failed | lacking
    singles = reading.of_documents(sources, None, {document for document, _ in left})
    again = [e for e in singles if (e.document, e.sentence) in left]
    yield from (o._replace(alone=o[:2] in failed) for o in _at_once(model, again, config))


def _output(model: Model, example: Example, result: Result) -> Output:
    tokens = result.tokens[: result.length].tolist()
    if result.cut or result.end == model.tokenizer.eos:
        text = model.tokenizer.decode(tokens)
    else:  # Some vocabularies join a line break to the full stop before it.
        text = model.tokenizer.decode([*tokens, int(result.end)]).partition("\n")[0]
    return Output(example.document, example.sentence, text, bool(result.cut))
