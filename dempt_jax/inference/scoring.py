"""The log-probabilities that a model gives to translations."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from dempt_jax.corpus.documents import Document, clean, locate
from dempt_jax.corpus.examples import Example
from dempt_jax.errors import DemptError
from dempt_jax.inference.model import Model
from dempt_jax.inference.rows import run_batches
from dempt_jax.parallel.transfer import fetch

#: Tokens in the longest sentence that can be scored. Attention's memory grows with its square.
LONGEST = 4096


@dataclass(frozen=True)
class SentenceScore:
    """`logprob` is the natural-log sum over `tokens` labels, the end token included.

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
    progress: Callable[[int], None] = lambda _: None,
    only: Collection[int] | None = None,
) -> list[SentenceScore]:
    """A score for each sentence of aligned documents, or of `only` some of them, in order."""
    return score_examples(model, checked_examples(model, sources, targets, only), progress)


def checked_examples(
    model: Model,
    sources: Sequence[Document],
    targets: Sequence[Document],
    only: Collection[int] | None = None,
) -> list[Example]:
    """Refuses a pair that is too long for a pass of the model."""
    source_tokens, target_tokens = (
        [model.tokenizer.encode_sentences([clean(s) for s in document]) for document in side]
        for side in (sources, targets)
    )
    examples = model.reading.of_documents(source_tokens, target_tokens, only)
    longest = min(LONGEST, model.reading.positions or LONGEST)
    for e in examples:
        if _length(e) > longest:
            raise DemptError(
                f"The pair at {locate(sources, e.document, e.sentence)} has {_length(e)} tokens "
                f"on one side, and at most {longest} can be scored. Split it into sentences."
            )
    return examples


def score_examples(
    model: Model, examples: Sequence[Example], progress: Callable[[int], None] = lambda _: None
) -> list[SentenceScore]:
    reopen = len(model.settings.text.framing.reopen)
    scores = [
        s for found in label_scores(model, examples, progress) for s in _scores(*found, reopen)
    ]
    return sorted(scores, key=lambda score: (score.document, score.sentence))


def label_scores(
    model: Model, examples: Sequence[Example], progress: Callable[[int], None]
) -> Iterator[tuple[Example, list[float]]]:
    """The examples, in any order, with the log-probabilities of all their labels."""
    # An overlong sentence would widen every row, so those are packed apart.
    settings = model.settings
    limit = settings.text.max_tokens + (model.reading.cut != "context") * settings.context.tokens
    usual = [e for e in examples if _length(e) <= limit]
    overlong = [e for e in examples if _length(e) > limit]
    for part in filter(None, (usual, overlong)):
        for result, _, places in run_batches(model, type(model.system).logprobs, part):
            rows = fetch(model.mesh, result)
            yield from ((p.example, rows[r, p.target].tolist()) for r, p in places)
            progress(sum(1 + len(p.example.mates) for _, p in places))


def _scores(e: Example, window: list[float], reopen: int) -> Iterator[SentenceScore]:
    """A sentence ends with its separator. The `reopen` tokens after that are certain."""
    starts, ends = (0, *(b + reopen for b in e.target_breaks)), (*e.target_breaks, len(e.labels))
    backwards = zip((*e.mates, e.sentence)[::-1], starts[::-1], ends[::-1], strict=False)
    for sentence, start, end in backwards:
        own, ids = tuple(window[start:end]), (e.target_inputs[:end], e.labels[start:end])
        yield SentenceScore(
            e.document, sentence, sum(own), len(own), e.context, e.source, *ids, own
        )


def _length(example: Example) -> int:
    return max(len(example.source), len(example.labels))
