"""Spreads documents over hosts that each have a copy of the model, and gathers the results."""

import heapq
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import astuple, replace
from logging.handlers import BufferingHandler
from typing import Any

import jax

from dempt_jax.config.schema import DecodeConfig
from dempt_jax.corpus.documents import Document
from dempt_jax.inference.decoding import translate_documents
from dempt_jax.inference.model import Model
from dempt_jax.inference.scoring import SentenceScore, score_documents
from dempt_jax.parallel import hosts

log = logging.getLogger(__name__)

Progress = Callable[[int], None]


def translate_everywhere(
    model: Model,
    documents: Sequence[Document],
    config: DecodeConfig,
    progress: Progress,
    only: Collection[int] | None = None,
    finished: Callable[[int, Sequence[str]], None] = lambda *_: None,
) -> list[Document]:
    """`translate_documents`. Every host must call it, and each gets all the results.

    `finished` hears only of this host's documents.
    """
    if not _has_copies(model):
        return translate_documents(model, documents, config, progress, only, finished)
    wanted = [d if only is None or i in only else Document([]) for i, d in enumerate(documents)]
    owners = assign(wanted, jax.process_count())
    mine = {i for i in _own(owners) if wanted[i]}
    own = _scaled(progress, wanted, mine), mine, finished
    results = _gather(
        lambda: [d.sentences for d in translate_documents(model, documents, config, *own)]
    )
    return [replace(d, sentences=results[owners[i]][i]) for i, d in enumerate(documents)]


def score_everywhere(
    model: Model, sources: Sequence[Document], targets: Sequence[Document], progress: Progress
) -> list[SentenceScore]:
    """`score_documents`, likewise."""
    if not _has_copies(model):
        return score_documents(model, sources, targets, progress)
    owners = assign(sources, jax.process_count())
    own = _scaled(progress, sources, _own(owners)), _own(owners)
    results = _gather(lambda: [*map(astuple, score_documents(model, sources, targets, *own))])
    records = sorted(record for result in results for record in result)
    return [SentenceScore(*r[:4], *map(tuple, r[4:])) for r in records]  # type: ignore


def assign(documents: Sequence[Document], count: int) -> list[int]:
    """Each document's host. The longest that is left goes to the host with the least text."""
    sizes, owners = [sum(map(len, d)) for d in documents], [0] * len(documents)
    loads = [(0, host) for host in range(count)]
    for i in sorted(range(len(documents)), key=lambda i: -sizes[i]):
        load, owners[i] = loads[0]
        heapq.heapreplace(loads, (load + sizes[i], owners[i]))
    return owners


def _has_copies(model: Model) -> bool:
    """Otherwise one mesh spans the hosts, and they all run every step of one search."""
    return jax.process_count() > 1 and not model.mesh.is_multi_process


def _own(owners: Sequence[int]) -> set[int]:
    return {d for d, owner in enumerate(owners) if owner == jax.process_index()}


def _scaled(progress: Progress, documents: Sequence[Document], numbers: set[int]) -> Progress:
    """Takes this host's progress for that of all."""
    total, own, done = sum(map(len, documents)), max(sum(len(documents[d]) for d in numbers), 1), 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        progress(done * total // own - (done - count) * total // own)

    return advance


def _gather(work: Callable[[], Any]) -> list[Any]:
    """Each host's result. The leader, which alone prints, repeats the others' warnings."""
    logger, heard = logging.getLogger("dempt_jax"), BufferingHandler(1 << 60)
    heard.setLevel(logging.WARNING)
    logger.addHandler(heard)
    try:
        with hosts.agreeing():
            result = work()
    finally:
        logger.removeHandler(heard)
    gathered = hosts.gather([result, [record.getMessage() for record in heard.buffer]])
    for _, warnings in gathered[1:] if hosts.is_leader() else ():
        for warning in warnings:
            log.warning(warning)
    return [result for result, _ in gathered]
