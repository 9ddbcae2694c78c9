"""Gathers a stream of pieces into batches of documents, so that memory stays flat."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from dempt_jax.formats.common.pieces import Piece
from dempt_jax.text.annotations import NO_ANNOTATION, Annotation
from dempt_jax.text.documents import Document

#: A batch ends at the first end of a document or a part after this many sentences.
BATCH = 4096
#: A document is cut into parts of `PART` sentences. Each has the `LEAD` before it as context.
PART, LEAD = 2048, 64

T = TypeVar("T")
#: Gives a result, such as a translation, for each sentence of each document.
Translate = Callable[[list[Document]], Sequence[Sequence[T]]]


class FilePiece(NamedTuple):
    """A piece of the job's file with this `number`. In a folder, `file` is that file's name."""

    number: int
    piece: Piece
    file: str | None = None


@dataclass
class _Batch:
    """Pieces, and the documents that their sentences make up."""

    items: list[FilePiece] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)
    #: How many of each document's sentences are only there as context.
    leads: list[int] = field(default_factory=list)
    size: int = 0

    def translated(self, translate: Translate[T]) -> Iterator[tuple[FilePiece, list[T]]]:
        """Translates the documents, and each phrase on its own, and hands them to their pieces."""
        phrases = {
            phrase: Document([phrase], line=item.piece.line, file=item.file)
            for item in self.items
            for phrase in item.piece.phrases
        }
        documents = [*self.documents, *phrases.values()]
        results = translate(documents) if documents else []
        phrase_translations = dict(zip(phrases, results[len(self.documents) :], strict=True))
        own = (list(result)[lead:] for result, lead in zip(results, self.leads, strict=False))
        sentences = itertools.chain.from_iterable(own)
        for item in self.items:
            texts = list(itertools.islice(sentences, len(item.piece.sentences)))
            yield item, texts + [phrase_translations[phrase][0] for phrase in item.piece.phrases]


def translate_pieces(
    items: Iterable[FilePiece], translate: Translate[T], size: float = BATCH
) -> Iterator[tuple[FilePiece, list[T]]]:
    """Yields each item in order, with the results of its piece's sentences and then phrases."""
    batch, lead = _Batch(), 0
    sentences: list[str] = []
    lines: list[int] = []
    kept: list[str | None] = []
    annotations: list[Annotation] = []
    in_part = 0
    for item, following in itertools.pairwise(itertools.chain(items, [None])):
        assert item is not None
        batch.items.append(item)
        sentences += item.piece.sentences
        lines += [item.piece.line] * len(item.piece.sentences)
        kept += item.piece.kept or [None] * len(item.piece.sentences)
        annotations += item.piece.annotations or [NO_ANNOTATION] * len(item.piece.sentences)
        in_part += len(item.piece.sentences)
        ends = item.piece.ends or following is None or following.number != item.number
        if not ends and in_part < PART:
            continue
        if in_part:
            document = Document(
                sentences,
                line=lines[0],
                lines=lines,
                file=item.file,
                kept=kept,
                annotations=annotations,
            )
            batch.documents.append(document)
            batch.leads.append(lead)
        batch.size, in_part = batch.size + (in_part or 1), 0
        lead = 0 if ends else min(LEAD, len(sentences))
        first = len(sentences) - lead
        sentences, lines, kept = sentences[first:], lines[first:], kept[first:]
        annotations = annotations[first:]
        if following is None or batch.size >= size:
            yield from batch.translated(translate)
            batch = _Batch()
