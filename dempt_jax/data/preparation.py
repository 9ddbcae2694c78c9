"""Cleans a parallel corpus, and splits it by document as the DeMPT paper does."""

import contextlib
import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Int

from dempt_jax.errors import DemptError
from dempt_jax.formats.input_file import InputFile
from dempt_jax.formats.outlines import Outline, align_outlines, selected_sentences
from dempt_jax.reporting import log
from dempt_jax.staging import Stage
from dempt_jax.text.documents import BOUNDARY, as_one_line

SPLITS = ("train", "valid", "test")
#: A pair is grossly misaligned if one side is so many times as long as the other side predicts.
RATIO = 3.0
#: Characters added to both lengths, so that short pairs, such as titles, may differ more.
_SLACK = 15
#: The formats that seldom mark documents, and how many of their units in a row then make one.
_UNITS_IN_ORDER, _RUN = ("tmx", "xliff", "po", "xlsx"), 20


@dataclass
class Summary:
    """Counts the documents and pairs in each split and in `unused`, and lists what was dropped."""

    documents: dict[str, int]
    pairs: dict[str, int]
    #: The source line numbers of the dropped pairs, by reason.
    dropped: dict[str, list[int]]
    #: For each two splits, how many of the later one's source sentences are also in the earlier.
    overlap: dict[str, int]


def prepare(
    texts: Sequence[InputFile],
    stage: Stage,
    paths: Mapping[str, Sequence[Path]],
    seed: int,
    held_out: int,
    share: float,
) -> Summary:
    """Filters and splits a corpus, and writes each split to its source and target `paths`.

    `share` of the documents go to training, and up to `held_out` each to validation and test. The
    text is read three times, and is never held in memory.
    """
    outlines = [Outline.of(text.pieces(limited=False)) for text in texts]
    selections = align_outlines(texts, outlines)
    for text in texts:
        text.report()

    def pairs() -> Iterator[tuple[str, ...]]:
        return zip(*map(selected_sentences, texts, selections), strict=True)

    measures = np.fromiter(((len(a), len(b), _hash(a)) for a, b in pairs()), (np.int64, 3))
    lengths, hashes = measures[:, :2].T, measures[:, 2]
    documents = np.searchsorted(selections[0].ends, np.arange(len(measures)), "right")
    if not documents.any() and texts[0].format.name in _UNITS_IN_ORDER:
        log.info(f"{texts[0].name} is one document, so every {_RUN} units count as one.")
        documents = np.arange(len(measures)) // _RUN
    summary = Summary(documents={}, pairs={}, dropped={}, overlap={})
    keep = np.ones(len(measures), bool)
    for reason, bad in _faults(lengths).items():
        summary.dropped[reason] = outlines[0].lines[selections[0].kept[bad & keep]].tolist()
        keep &= ~bad

    usable = np.unique(documents[keep])
    split_of = np.full(documents.max(initial=0) + 1, len(SPLITS))
    split_of[usable] = _draw_splits(len(usable), seed, held_out, share, name=texts[0].name)
    splits = np.where(keep, split_of[documents], -1)
    for number, name in enumerate((*SPLITS, "unused")):
        summary.documents[name] = int((split_of[usable] == number).sum())
        summary.pairs[name] = int((splits == number).sum())
    for (a, earlier), (b, later) in itertools.combinations(enumerate(SPLITS), 2):
        shared = np.isin(hashes[splits == b], hashes[splits == a])
        summary.overlap[f"{later} in {earlier}"] = int(shared.sum())

    last = np.zeros(len(keep), bool)
    last[keep] = np.diff(documents[keep], append=-1) != 0
    with contextlib.ExitStack() as stack:
        files = [[stack.enter_context(stage.open(path)) for path in paths[s]] for s in SPLITS]
        for pair, split, ends in zip(pairs(), splits.tolist(), last.tolist(), strict=True):
            for write, sentence in zip(files[split] if 0 <= split < 3 else (), pair, strict=False):
                write((f"{as_one_line(sentence)}\n" + f"{BOUNDARY}\n" * ends).encode())
    return summary


def _faults(lengths: Int[np.ndarray, "2 pairs"]) -> dict[str, np.ndarray]:
    """Returns a mask of the pairs to drop for each reason.

    Lengths are compared relative to the corpus's median ratio, which is far from 1 for Chinese.
    """
    empty = (lengths == 0).any(0)
    usual = np.median(lengths[1, ~empty] / lengths[0, ~empty]) if not empty.all() else 1.0
    source, target = lengths[0] * max(usual, 1) + _SLACK, lengths[1] / min(usual, 1) + _SLACK
    misaligned = np.maximum(source / target, target / source) > RATIO
    return {"an empty side": empty, "grossly unequal lengths": misaligned}


def _draw_splits(
    count: int, seed: int, held_out: int, share: float, name: str
) -> Int[np.ndarray, " count"]:
    """Draws each document's split, as an index into `SPLITS`, or 3 for an unused document.

    In the paper, 80% of the documents train, and two sets of 150 are drawn from the rest.
    """
    if count < len(SPLITS):
        raise DemptError(
            f"{name} has {count} usable document(s), and three splits need three. Mark its "
            "documents, name them in --document-ids, or give --format sentences."
        )
    train = min(max(int(share * count), 1), count - 2)
    each = min(held_out, (count - train) // 2)
    if each < held_out:
        log.info(f"The corpus is small, so validation and test get {each} document(s) each.")
        train = count - 2 * each
    sizes = train, each, each, count - train - 2 * each
    return np.random.default_rng(seed).permutation(np.repeat(range(4), sizes))


def _hash(sentence: str) -> int:
    return int.from_bytes(hashlib.blake2b(sentence.encode(), digest_size=7).digest())
