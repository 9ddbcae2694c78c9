"""Translates the batches of a job, without the documents that its journal already has."""

import hashlib
import logging
import time
from collections.abc import Sequence
from dataclasses import replace

import jax

from dempt_jax.config.schema import DecodeConfig
from dempt_jax.corpus.documents import Document, clean, locate
from dempt_jax.corpus.glossary import Glossary
from dempt_jax.inference.model import Model
from dempt_jax.inference.spreading import Progress, translate_everywhere
from dempt_jax.jobs.journal import Journal, key_of
from dempt_jax.parallel import hosts
from dempt_jax.parallel.transfer import fetch

log = logging.getLogger(__name__)

_WARNINGS = 10


def weights_digest(model: Model) -> str:
    """Of the adapter, as the settings have the backbone's. Every host must call it."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(model.adapter):
        digest.update(fetch(model.mesh, leaf).tobytes())
    return digest.hexdigest()


class Batches:
    """`weights` tells this model from others with the same settings."""

    def __init__(
        self,
        model: Model,
        config: DecodeConfig,
        progress: Progress,
        journal: Journal | None = None,
        weights: str = "",
    ) -> None:
        self._model, self._config, self._progress = model, config, progress
        self._journal, self._started = journal or Journal(None), time.perf_counter()
        terms = sorted(model.glossary.entries.items()) if model.glossary else None
        types = sorted({str(leaf.dtype) for leaf in jax.tree.leaves(model.backbone.weights)})
        search = replace(config, batch_size=None)
        self._key = key_of(
            weights, model.settings, model.backbone.decoder.dtype, types, search, terms
        )

    def __call__(self, documents: list[Document]) -> list[Document]:
        # Random context makes a translation depend on all the other documents.
        around = key_of(documents) if self._model.settings.context.origin == "random" else None
        keys = [key_of(self._key, around and (around, i), d) for i, d in enumerate(documents)]
        known = hosts.gather([*map(self._journal.get, keys)])[0]
        only = {i for i, found in enumerate(known) if found is None}
        if done := [d for d, found in zip(documents, known, strict=True) if found is not None]:
            log.info(f"{len(done)} document(s) are translated already.")
            self._progress(sum(map(len, done)))

        def finished(i: int, translation: Sequence[str]) -> None:
            self._journal.put(keys[i], translation)

        new = documents
        if only:
            work = self._model, documents, self._config, self._progress, only, finished
            new = translate_everywhere(*work)
        for i in only if jax.process_count() > 1 else ():
            finished(i, new[i].sentences)
        results = [d if i in only else replace(d, sentences=known[i]) for i, d in enumerate(new)]
        if self._model.glossary:
            _check_terms(self._model.glossary, documents, results)
        return results

    def report(self) -> None:
        if self._model.glossary:
            t, seconds = self._model.glossary.tally, time.perf_counter() - self._started
            log.info(
                f"The glossary held for {t.held} of {t.found} terms in the source. Searching "
                f"{t.searched_again} sentence(s) again took {t.seconds:.1f} s of {seconds:.1f} s."
            )


def _check_terms(glossary: Glossary, sources: list[Document], results: list[Document]) -> None:
    for d, sides in enumerate(zip(sources, results, strict=True)):
        for s, (source, translation) in enumerate(zip(*sides, strict=True)):
            tally, source = glossary.tally, clean(source)
            found, missing = (
                glossary.required(source).total(),
                glossary.missing(source, translation),
            )
            if missing and tally.found - tally.held < _WARNINGS:
                log.warning(f"The translation of {locate(sources, d, s)} lacks a glossary term.")
            tally.found, tally.held = tally.found + found, tally.held + found - missing
