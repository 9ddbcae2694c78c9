"""Gathers a stream of pieces into batches of documents, so that memory stays flat."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dempt_jax.formats.common.pieces import Piece
from dempt_jax.markup.assembly import Target, assemble_all
from dempt_jax.markup.units import Segment, Translation
from dempt_jax.text.documents import Document
from dempt_jax.translation.records import Record

#: A batch ends at the first end of a document or a part after this many segments.
BATCH = 4096
#: A document is cut into parts of `PART` segments. Each has the `LEAD` before it as context.
PART, LEAD = 2048, 64


class FilePiece(NamedTuple):
    """A piece of the job's file with this `number`. In a folder, `file` is that file's name."""

    number: int
    piece: Piece
    file: str | None = None


class TranslatedPiece(NamedTuple):
    """A piece with the record of each of its segments, and of each of its phrases."""

    item: FilePiece
    records: Sequence[Record]
    phrases: Mapping[str, Record]

    def assembled(self, rank: int = 0) -> tuple[Piece, list[Translation]]:
        """Returns what a format writes, from each record's candidate of this rank or its best."""
        targets = (Target(record.ranked(rank)) for record in self.records)
        glosses = {phrase: record.ranked(rank) for phrase, record in self.phrases.items()}
        return self.item.piece, assemble_all(self.item.piece.units, targets, glosses)


@dataclass
class Batch:
    """Pieces, and the documents that their segments make up."""

    items: list[FilePiece] = field(default_factory=list)
    #: The documents, or parts of long ones, and how many segments of each are only context.
    parts: list[tuple[Document, int]] = field(default_factory=list)
    #: Each phrase is a document of its own.
    phrases: dict[str, Document] = field(default_factory=dict)

    @property
    def documents(self) -> list[Document]:
        """All that must be translated."""
        return [*(document for document, _ in self.parts), *self.phrases.values()]

    def translated(self, records: Sequence[Sequence[Record]]) -> Iterator[TranslatedPiece]:
        """Hands the records of the `documents` back to their pieces."""
        phrases = dict(zip(self.phrases, records[len(self.parts) :], strict=True))
        own = (part[lead:] for part, (_, lead) in zip(records, self.parts, strict=False))
        remaining = itertools.chain.from_iterable(own)
        for item in self.items:
            of_segments = [next(remaining) for _ in item.piece.segments]
            of_phrases = {phrase: phrases[phrase][0] for phrase in item.piece.phrases}
            yield TranslatedPiece(item, of_segments, of_phrases)


def batches(items: Iterable[FilePiece], size: float = BATCH) -> Iterator[Batch]:
    """Yields batches that hold the items in order."""
    batch, in_batch, lead = Batch(), 0, 0
    #: The segments of the current part, each with its line.
    part: list[tuple[Segment, int]] = []
    for item, following in itertools.pairwise(itertools.chain(items, [None])):
        assert item is not None
        piece = item.piece
        batch.items.append(item)
        batch.phrases |= {p: Document([p], line=piece.line, file=item.file) for p in piece.phrases}
        part += [(segment, piece.line) for segment in piece.segments]
        ends = piece.ends or following is None or following.number != item.number
        if not ends and len(part) - lead < PART:
            continue
        if len(part) > lead:
            batch.parts.append((_document(part, item), lead))
        in_batch += max(len(part) - lead, 1)
        lead = 0 if ends else min(LEAD, len(part))
        part = part[len(part) - lead :]
        if following is None or in_batch >= size:
            yield batch
            batch, in_batch = Batch(), 0


def _document(part: Sequence[tuple[Segment, int]], last: FilePiece) -> Document:
    segments, lines = zip(*part, strict=True)
    texts, kept, annotations = zip(*segments, strict=True)
    return Document(
        texts,
        line=lines[0],
        lines=lines,
        file=last.file,
        kept=kept,
        annotations=annotations,
        context=last.piece.context,
    )
