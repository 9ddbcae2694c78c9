"""Aligns pairs of documents, and writes the corpus and the list of links."""

import collections
import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import regex
from jaxtyping import Float

from dempt_jax.data.alignment.aligner import Link, align_sentences
from dempt_jax.data.alignment.evidence import Embed
from dempt_jax.data.alignment.reading import Text
from dempt_jax.errors import DemptError
from dempt_jax.reporting import Advance, log, progress_bar
from dempt_jax.staging import Stage
from dempt_jax.text.documents import BOUNDARY, as_one_line

#: Chinese and Japanese put no space after a sentence.
_WIDE_END = regex.compile(r"(?<=[\p{Han}\p{Hiragana}\p{Katakana}。！？，；：、」』）][”’]?)\n")
#: A document gets a warning if most of its links are omissions or score less than this.
_DOUBTFUL = 0.5
_EMBEDDED_AT_ONCE = 256


@dataclass
class Summary:
    """Counts what was written to the corpus, and what was left out."""

    documents: int = 0
    #: The written pairs by their numbers of source and target sentences, such as `1-2`.
    pairs: collections.Counter[str] = field(default_factory=collections.Counter)
    only_in_source: int = 0
    only_in_target: int = 0
    below_min_score: int = 0


def write_aligned(
    documents: Sequence[tuple[Text, Text]],
    stage: Stage,
    corpus: Sequence[Path],
    links_file: Path | None,
    embed: Embed | None,
    min_score: float,
) -> Summary:
    """Writes each link as a line of the `corpus`'s two files, with `<d>` after each document.

    Omissions and links below `min_score` go only to the `links_file`.
    """
    summary = Summary()
    total = sum(map(_size, documents))
    with contextlib.ExitStack() as stack:
        advance = stack.enter_context(progress_bar("Aligning", total))
        writers = [stack.enter_context(stage.open(path)) for path in corpus]
        write_link = stack.enter_context(stage.open(links_file)) if links_file else None
        embed = embed and _with_progress(embed, advance)
        for number, (source, target) in enumerate(documents):
            links = align_sentences(source.sentences, target.sentences, embed)
            if not embed:
                advance(_size((source, target)))
            _warn_if_doubtful(number, source, target, links)
            if write_link:
                write_link(b"".join(_record(number, source, target, link) for link in links))
            summary.only_in_source += sum(not link.target for link in links)
            summary.only_in_target += sum(not link.source for link in links)
            pairs = [link for link in links if link.source and link.target]
            kept = [link for link in pairs if link.score >= min_score]
            summary.below_min_score += len(pairs) - len(kept)
            summary.pairs.update(f"{len(link.source)}-{len(link.target)}" for link in kept)
            for part in _cut_into_documents(kept, source, target):
                summary.documents += 1
                for side, text in enumerate((source, target)):
                    lines = [_joined(text, (link.source, link.target)[side]) for link in part]
                    writers[side]("\n".join([*lines, BOUNDARY, ""]).encode())
        if not summary.pairs:
            cure = "Lower --min-score." if summary.below_min_score else "Check the files."
            raise DemptError(f"No pair of sentences was found, so nothing is written. {cure}")
    return summary


def _size(pair: tuple[Text, Text]) -> int:
    """Counts the sentences that are compared, which are none if one side is empty."""
    counts = [sum(map(bool, text.sentences)) for text in pair]
    return sum(counts) * all(counts)


def _with_progress(embed: Embed, advance: Advance) -> Embed:
    """Makes `embed`, which takes nearly all of the time, report progress within a document."""

    def embed_in_parts(sentences: Sequence[str]) -> Float[np.ndarray, "sentences width"]:
        parts = []
        for first in range(0, len(sentences), _EMBEDDED_AT_ONCE):
            parts.append(embed(sentences[first : first + _EMBEDDED_AT_ONCE]))
            advance(len(parts[-1]))
        return np.concatenate(parts)

    return embed_in_parts


def _cut_into_documents(links: Sequence[Link], source: Text, target: Text) -> Iterator[list[Link]]:
    """Groups links by the documents that were aligned as one."""
    part: list[Link] = []
    for link in links:
        if part and not (
            source.starts.isdisjoint(range(part[-1].source[0] + 1, link.source[0] + 1))
            and target.starts.isdisjoint(range(part[-1].target[0] + 1, link.target[0] + 1))
        ):
            yield part
            part = []
        part.append(link)
    if part:
        yield part


def _joined(text: Text, numbers: Sequence[int]) -> str:
    return as_one_line(_WIDE_END.sub("", "\n".join(text.sentences[n] for n in numbers)))


def _record(document: int, source: Text, target: Text, link: Link) -> bytes:
    record = {
        "document": document,
        "source": link.source,
        "target": link.target,
        "score": round(link.score, 4),
        "source_file": source.file,
        "target_file": target.file,
        "source_text": _joined(source, link.source),
        "target_text": _joined(target, link.target),
    }
    # A file's name may hold bytes that are not UTF-8, which this writes as JSON escapes.
    return f"{json.dumps(record, ensure_ascii=False)}\n".encode(errors="backslashreplace")


def _warn_if_doubtful(document: int, source: Text, target: Text, links: Sequence[Link]) -> None:
    sure = sum(bool(link.source and link.target) and link.score >= _DOUBTFUL for link in links)
    if 2 * sure < len(links):
        log.warning(
            f"Document {document} ({source.file}, {target.file}): only {sure} of {len(links)} "
            "links are likely pairs. Check that one text translates the other."
        )
