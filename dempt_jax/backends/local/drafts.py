"""Reads the engine's hypotheses as text."""

from collections.abc import Sequence

import numpy as np

from dempt_jax.artifacts.model import Model
from dempt_jax.backends.interface import Draft
from dempt_jax.data.examples import Example
from dempt_jax.decoding.beam import Hypothesis
from dempt_jax.text.documents import as_one_line
from dempt_jax.text.languages import is_spaced


def read_draft(model: Model, example: Example, hypothesis: Hypothesis, part: int) -> Draft | None:
    """Returns the translation of one of the example's sentences, if the hypothesis has it."""
    tokenizer, tokens = model.tokenizer, hypothesis.tokens[: hypothesis.length].tolist()
    if model.settings.context.many_to_many:
        return _from_window(model, example, hypothesis, part)
    if hypothesis.cut or hypothesis.end == tokenizer.eos:
        text = tokenizer.decode(tokens)
    else:  # Some vocabularies join a line break to the full stop before it.
        text = tokenizer.decode([*tokens, int(hypothesis.end)]).partition("\n")[0]
    return Draft(text, float(hypothesis.logprob), len(tokens) + 1, bool(hypothesis.cut))


def _from_window(model: Model, example: Example, hypothesis: Hypothesis, part: int) -> Draft | None:
    """Cuts a translation of several sentences at its separators, and takes one sentence.

    It is unusable if the separators do not match the source's, or if the sentence comes out empty.
    """
    tokenizer, tokens = model.tokenizer, hypothesis.tokens[: hypothesis.length]
    separator = model.settings.text.framing.written_separator
    sentences = np.split(tokens, np.flatnonzero(tokens == separator))
    from_end = example.sentences.index(part) - len(example.sentences)
    lines_up = len(sentences) == len(example.source_breaks) + 1
    words = (
        [t for t in sentences[from_end].tolist() if t not in tokenizer.control] if lines_up else []
    )
    if not (text := tokenizer.decode(words)) and example.source_breaks:
        return None
    limits = model.stepper.sentence_limits(example)
    at_limit = bool(limits and len(words) >= limits[from_end])
    cut = at_limit or (from_end == -1 and bool(hypothesis.cut))
    return Draft(text, float(hypothesis.logprob), len(tokens) + 1, cut)


def joined(parts: Sequence[Sequence[Draft]], lang: str) -> list[Draft]:
    """Joins the drafts of a sentence's parts. Its nth draft is made of each part's nth."""
    joiner = " " if is_spaced(lang) else ""
    return [
        Draft(
            as_one_line(joiner.join(draft.text for draft in nth)),
            sum(draft.logprob or 0.0 for draft in nth),
            sum(draft.tokens for draft in nth),
            any(draft.cut for draft in nth),
        )
        for nth in zip(*parts, strict=False)
    ] or [Draft("")]
