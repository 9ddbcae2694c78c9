"""Scores the candidates of a contrastive item, with one pass over its context and source."""

import collections
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from dempt_jax.artifacts.model import Model
from dempt_jax.data.examples import Example
from dempt_jax.decoding.scoring import label_scores
from dempt_jax.evaluation.contrastive_sets import ContrastiveItem

#: The most candidate tokens in one row. Further candidates go in a row that encodes C and S again.
_MAX_ROW_TOKENS = 512


def candidate_losses(
    model: Model,
    items: Sequence[ContrastiveItem],
    progress: Callable[[float], None] = lambda _: None,
) -> list[list[float]]:
    """Returns the loss of each item's candidates. Lower is better.

    A loss is the sum over the tokens, or their mean for a many-to-many model. Candidates that give
    the model the same tokens are scored once, so that they tie exactly. `progress` is called with
    each further share of the work that is done.
    """
    examples = _examples(model, items)
    rivals: dict[object, dict[object, Example]] = collections.defaultdict(dict)
    for e in itertools.chain(*examples):
        rivals[e.context, e.source].setdefault(e.labels, e)
    groups = [group for same in rivals.values() for group in _split_rows(list(same.values()))]
    joined = [_join(number, group) for number, group in enumerate(groups)]
    losses, many = {}, model.settings.context.many_to_many
    for example, logprobs in label_scores(model, joined, lambda n: progress(n / len(joined))):
        rest = iter(logprobs)
        for e in groups[example.document]:
            total = -sum(itertools.islice(rest, len(e.labels)))
            losses[e.context, e.source, e.labels] = total / len(e.labels) if many else total
    return [[losses[e.context, e.source, e.labels] for e in item] for item in examples]


def _examples(model: Model, items: Sequence[ContrastiveItem]) -> list[list[Example]]:
    """Returns the example of the last sentence, for each item and candidate.

    The n-th candidates of all items are built as one corpus, so that an item's candidates draw the
    same random context.
    """
    sentences = (s for item in items for s in itertools.chain(item.source, *item.candidates))
    texts = list(dict.fromkeys(sentences))
    as_source, tokens = (
        dict(zip(texts, tokenizer.encode_sentences(texts), strict=True))
        for tokenizer in model.tokenizers
    )
    sources = [[as_source[s] for s in item.source] for item in items]
    examples: list[list[Example]] = [[] for _ in items]
    for n in range(max(len(item.candidates) for item in items)):
        targets = [[tokens[s] for s in item.candidates[: n + 1][-1]] for item in items]
        wanted = {d for d, item in enumerate(items) if n < len(item.candidates)}
        built = model.example_builder.from_documents(sources, targets, wanted)
        last = {example.document: example for example in built}
        for d, example in last.items():
            examples[d].append(example)
    return examples


def _split_rows(rivals: list[Example]) -> list[list[Example]]:
    """Splits candidates with the same context and source into groups that each fit a row."""
    size = max(_MAX_ROW_TOKENS // max(len(e.labels) for e in rivals), 1)
    return [rivals[start : start + size] for start in range(0, len(rivals), size)]


def _join(number: int, rivals: Sequence[Example]) -> Example:
    """Joins the candidates' targets into one example, whose `document` is the group's `number`."""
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
