"""Computes the log-probabilities that a model gives to translations."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

from dempt_jax.artifacts.model import Model
from dempt_jax.data.examples import Example
from dempt_jax.decoding.forward import run_batches
from dempt_jax.decoding.multihost import JaxHosts
from dempt_jax.errors import DemptError
from dempt_jax.parallel.transfer import fetch
from dempt_jax.reporting import Advance, ignore, scaled
from dempt_jax.text.documents import Document, after_context, clean, locate

#: Tokens in the longest sentence that can be scored. Attention's memory grows with its square.
LONGEST_SCORED = 4096


@dataclass(frozen=True)
class SentenceScore:
    """One sentence's score. `logprob` sums the natural logs of `tokens` labels, end included.

    `document` and `sentence` count from 0. The ids are those the model saw, cues included.
    Where several sentences are translated together, the labels are this one's alone.
    """

    document: int
    sentence: int
    logprob: float
    tokens: int
    context_ids: tuple[int, ...]
    source_ids: tuple[int, ...]
    target_input_ids: tuple[int, ...]
    label_ids: tuple[int, ...]
    token_logprobs: tuple[float, ...]


def score_documents(
    model: Model,
    sources: Sequence[Document],
    targets: Sequence[Document],
    progress: Advance = ignore,
) -> list[SentenceScore]:
    """Scores each sentence of aligned documents, in order. Every host must call it."""
    hosts = JaxHosts(model.mesh)
    share = hosts.share(sources, range(len(sources)))
    progress = scaled(progress, sum(map(len, sources)), sum(len(sources[d]) for d in share))

    def own() -> Iterator[tuple[Any, ...]]:
        examples = checked_examples(model, sources, targets, share)
        for score in score_examples(model, examples, progress):
            if (sentence := score.sentence - len(sources[score.document].context.sources)) >= 0:
                yield astuple(replace(score, sentence=sentence))

    # JSON turns tuples into lists.
    records = ([tuple(x) if isinstance(x, list) else x for x in r] for r in hosts.gather(own()))
    return list(itertools.starmap(SentenceScore, sorted(records)))


def checked_examples(
    model: Model,
    sources: Sequence[Document],
    targets: Sequence[Document],
    only: Collection[int] | None = None,
) -> list[Example]:
    """Builds the examples of all documents or `only` some. It refuses a pair that is too long.

    Their sentences are numbered from the first of the document's own context.
    """
    translations = [[*s.context.translations, *t] for s, t in zip(sources, targets, strict=True)]
    sides = [*map(after_context, sources)], translations
    source_tokens, target_tokens = (
        [tokenizer.encode_sentences([clean(s) for s in document]) for document in side]
        for tokenizer, side in zip(model.tokenizers, sides, strict=True)
    )
    sizes = [len(document.context.sources) for document in sources]
    examples = model.example_builder.from_documents(source_tokens, target_tokens, only, sizes)
    longest = min(LONGEST_SCORED, model.example_builder.positions or LONGEST_SCORED)
    for e in examples:
        if _length(e) > longest:
            place = locate(sources, e.document, e.sentence - sizes[e.document])
            raise DemptError(
                f"The pair at {place} has {_length(e)} tokens on one side, and at most {longest} "
                "can be scored. Split it into sentences."
            )
    return examples


def score_examples(
    model: Model, examples: Sequence[Example], progress: Advance = ignore
) -> Iterator[SentenceScore]:
    """Scores each sentence that the examples translate, in any order."""
    # A sentence ends with its separator. The tokens that reopen the next are certain.
    reopen = len(model.settings.text.framing.reopen)
    for e, logprobs in label_scores(model, examples, progress):
        starts = 0, *(separator + reopen for separator in e.target_breaks)
        spans = list(zip(starts, (*e.target_breaks, len(e.labels)), strict=True))
        for sentence, (start, end) in zip(e.sentences, spans[-len(e.sentences) :], strict=True):
            yield SentenceScore(
                document=e.document,
                sentence=sentence,
                logprob=sum(logprobs[start:end]),
                tokens=len(logprobs[start:end]),
                context_ids=e.context,
                source_ids=e.source,
                target_input_ids=e.target_inputs[:end],
                label_ids=e.labels[start:end],
                token_logprobs=tuple(logprobs[start:end]),
            )


def label_scores(
    model: Model, examples: Sequence[Example], progress: Advance
) -> Iterator[tuple[Example, list[float]]]:
    """Yields each example, in any order, with the log-probability of each of its labels."""
    # An overlong sentence would widen every row, so those are packed apart.
    settings = model.settings
    joined = model.example_builder.grouping != "context"
    limit = settings.text.max_tokens + (settings.context.tokens if joined else 0)
    usual = [e for e in examples if _length(e) <= limit]
    overlong = [e for e in examples if _length(e) > limit]
    for part in filter(None, (usual, overlong)):
        for result, _, places in run_batches(
            model, type(model.system).logprobs, model.system, part
        ):
            rows = fetch(result)
            yield from ((p.example, rows[r, p.target].tolist()) for r, p in places)
            progress(sum(len(p.example.sentences) for _, p in places))


def _length(example: Example) -> int:
    return max(len(example.source), len(example.labels))
