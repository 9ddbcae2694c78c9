"""Scores rival translations of a passage's last sentence, with one pass over its C and S."""

import collections
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from dempt_jax.artifacts.model import Model
from dempt_jax.data.examples import Example
from dempt_jax.decoding.scoring import label_scores
from dempt_jax.evaluation.contrastive_sets import ContrastiveItem

#: Tokens of the candidates in one row. Further ones encode C and S again.
_MOST = 512


def candidate_losses(
    model: Model,
    items: Sequence[ContrastiveItem],
    progress: Callable[[float], None] = lambda _: None,
) -> list[list[float]]:
    """Lower is better. `progress` is told what further share of the work is done.

    What is the same to the model is scored once, so that it ties exactly.
    """
    examples = _examples(model, items)
    rivals: dict[object, dict[object, Example]] = collections.defaultdict(dict)
    for e in itertools.chain(*examples):
        rivals[e.context, e.source].setdefault(e.labels, e)
    groups = [group for own in rivals.values() for group in _portions(list(own.values()))]
    joined = [_joined(number, group) for number, group in enumerate(groups)]
    losses, many = {}, model.settings.context.many_to_many
    for example, logprobs in label_scores(model, joined, lambda n: progress(n / len(joined))):
        rest = iter(logprobs)
        for e in groups[example.document]:
            total = -sum(itertools.islice(rest, len(e.labels)))
            losses[e.context, e.source, e.labels] = total / len(e.labels) if many else total
    return [[losses[e.context, e.source, e.labels] for e in own] for own in examples]


def _examples(model: Model, items: Sequence[ContrastiveItem]) -> list[list[Example]]:
    """The n-th candidates of all items make a corpus, so rivals draw the same random context."""
    texts = list(
        {s: None for item in items for s in itertools.chain(item.source, *item.candidates)}
    )
    tokens = dict(zip(texts, model.tokenizer.encode_sentences(texts), strict=True))
    sources = [[tokens[s] for s in item.source] for item in items]
    examples: list[list[Example]] = [[] for _ in items]
    for n in range(max(len(item.candidates) for item in items)):
        targets = [[tokens[s] for s in item.candidates[: n + 1][-1]] for item in items]
        wanted = {d for d, item in enumerate(items) if n < len(item.candidates)}
        last = {
            e.document: e for e in model.example_builder.from_documents(sources, targets, wanted)
        }
        for d, example in last.items():
            examples[d].append(example)
    return examples


def _portions(rivals: list[Example]) -> list[list[Example]]:
    size = max(_MOST // max(len(e.labels) for e in rivals), 1)
    return [rivals[start : start + size] for start in range(0, len(rivals), size)]


def _joined(number: int, rivals: Sequence[Example]) -> Example:
    starts = list(itertools.accumulate((len(e.labels) for e in rivals[:-1]), initial=0))
    breaks = (s + b for s, e in zip(starts, rivals, strict=True) for b in e.target_breaks)
    return replace(
        rivals[0],
        document=number,
        target_inputs=tuple(token for e in rivals for token in e.target_inputs),
        labels=tuple(token for e in rivals for token in e.labels),
        target_breaks=tuple(breaks),
        chunk_sentences=(),
        candidate_starts=tuple(starts[1:]),
    )
