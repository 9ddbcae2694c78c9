"""Translates documents: splits overlong sentences, searches, and restores the layout."""

import collections
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from dempt_jax.config.schema import DecodeConfig
from dempt_jax.corpus.documents import Document, as_one_line, clean, locate
from dempt_jax.corpus.languages import is_spaced
from dempt_jax.corpus.splitting import split_sentence
from dempt_jax.corpus.tokenizer import Tokens
from dempt_jax.inference.model import Model
from dempt_jax.inference.passes import translate_tokens

log = logging.getLogger(__name__)

_WARNINGS = 10  # Of one kind. Further lines are named in one more.


def translate_documents(
    model: Model,
    documents: Sequence[Document],
    config: DecodeConfig,
    progress: Callable[[int], None] = lambda _: None,
    only: Collection[int] | None = None,
    finished: Callable[[int, Sequence[str]], None] = lambda *_: None,
) -> list[Document]:
    """The same layout with each sentence translated. Empty sentences stay empty.

    With `only` some documents' numbers, the others come back with empty sentences. `finished` is
    given each document's number and translation as soon as that is whole.
    """
    only = range(len(documents)) if only is None else only
    sources, owners = _split_documents(model, documents, only)
    waiting = collections.Counter((d, s) for d in only for s in owners[d])
    progress(sum(len(documents[d]) for d in only) - len(waiting))

    joiner = " " if is_spaced(model.settings.target_lang) else ""
    translations = [replace(document, sentences=[""] * len(document)) for document in documents]
    texts: dict[int, dict[int, str]] = collections.defaultdict(dict)
    cut, alone = set(), set()
    for output in translate_tokens(model, sources, config, only):
        d = output.document
        texts[d][output.sentence] = output.text
        if len(texts[d]) == len(owners[d]):
            parts: list[list[str]] = [[] for _ in documents[d]]
            for part, s in enumerate(owners[d]):
                parts[s].append(texts[d][part])
            lines = [as_one_line(joiner.join(own)) for own in parts]
            translations[d] = replace(documents[d], sentences=lines)
            finished(d, lines)
        owner = d, owners[d][output.sentence]
        if output.cut:
            cut.add(owner)
        if output.alone:
            alone.add(owner)
        waiting[owner] -= 1
        progress(int(waiting[owner] == 0))
    if alone:
        log.warning(
            "For %d sentence(s), first at %s, the window's translation did not line up. "
            "Each was translated again without context.",
            *(len(alone), locate(documents, *min(alone))),
        )
    places = [locate(documents, *owner) for owner in sorted(cut)]
    for place in places[:_WARNINGS]:
        log.warning("The translation of %s reached the length limit, and may be incomplete.", place)
    if rest := places[_WARNINGS:]:
        log.warning("So did %d more: %s.", len(rest), "; ".join(rest).replace("; line", ","))
    return translations


def _split_documents(
    model: Model, documents: Sequence[Document], only: Collection[int]
) -> tuple[list[list[Tokens]], list[list[int]]]:
    """The parts to translate in each document, and the sentence that each belongs to."""
    limit = model.settings.text.max_tokens
    sources: list[list[Tokens]] = [[] for _ in documents]
    owners: list[list[int]] = [[] for _ in documents]
    for d, document in enumerate(documents):
        for s, sentence in enumerate(document):
            parts = list(filter(None, split_sentence(clean(sentence), model.tokenizer, limit)))
            if len(parts) > 1 and d in only:
                log.warning(
                    "The sentence at %s has over %d tokens, and is translated in %d parts.",
                    *(locate(documents, d, s), limit, len(parts)),
                )
            sources[d] += parts
            owners[d] += [s] * len(parts)
    return sources, owners
