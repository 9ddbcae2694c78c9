"""Translates a request's texts or its file, in the job's thread."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Piece, Translated
from dempt_jax.formats.fragments import XmlRules, line_pieces, xml_piece
from dempt_jax.formats.input_file import InputFile
from dempt_jax.server.service import Job, Pair
from dempt_jax.server.uploads import Reading, Upload, limited
from dempt_jax.text.documents import Document
from dempt_jax.translation.batching import FilePiece, translate_pieces
from dempt_jax.translation.records import Record


def _rendered(pieces: Translated) -> Iterable[bytes]:
    return (piece.render(translations).encode() for piece, translations in pieces)


class Source(NamedTuple):
    """A text's pieces, and the function that writes them with their translations."""

    pieces: Iterable[Piece]
    write: Callable[[Translated], Iterable[bytes]] = _rendered

    @classmethod
    def of_file(cls, file: InputFile) -> "Source":
        return cls(file.pieces(), file.write)

    @classmethod
    def of_text(cls, text: str, pair: Pair, format: str | XmlRules | None = None) -> "Source":
        """Reads a string in a format, as XML, or by default with a segment on each line."""
        if isinstance(format, XmlRules):
            return cls([xml_piece(text, pair.languages[0], format)])
        if format is None:
            return cls(line_pieces(text))
        return cls.of_file(
            Upload("The text", text.encode(), Reading(format, "utf-8")).open(pair.side)
        )


class Translation(NamedTuple):
    """A source with the records of each piece's sentences and then of its phrases."""

    source: Source
    pieces: Sequence[tuple[Piece, Sequence[Record]]]

    @property
    def records(self) -> list[Record]:
        return [record for piece, own in self.pieces for record in own[: len(piece.sentences)]]

    def written(self, rank: int = 0) -> bytes:
        """Writes the text with each sentence's candidate of this rank, or else with its best."""

        def chosen(record: Record) -> str:
            has_it = 0 < rank < len(record.candidates)
            return record.candidates[rank].translation if has_it else record.translation

        return b"".join(self.source.write((p, [*map(chosen, own)]) for p, own in self.pieces))


def translate_sources(
    job: Job, sources: Sequence[Source], context: str = "", candidates: int | None = None
) -> list[Translation]:
    """Translates each source as a document of its own, which follows the `context`."""
    lead = [_context_piece(job, context)] if context.strip() else []
    own = [[*lead, *limited(source.pieces)] for source in sources]
    limited(piece for pieces in own for piece in pieces)
    items = (FilePiece(number, piece) for number, pieces in enumerate(own) for piece in pieces)
    translator = job.translator(job.pair.memory, candidates)
    done: list[list[tuple[Piece, Sequence[Record]]]] = [[] for _ in sources]
    for item, records in translate_pieces(items, translator.records, math.inf):
        done[item.number].append((item.piece, records))
    return [Translation(s, pieces[len(lead) :]) for s, pieces in zip(sources, done, strict=True)]


def _context_piece(job: Job, context: str) -> Piece:
    """Returns the context's last sentences. They are translated only if the model reads that."""
    pair = job.pair
    if not pair.reads_context:
        raise DemptError("context cannot be used: this server's model reads no earlier sentences.")
    pieces = limited(Source.of_text(context, pair, "text").pieces)
    sentences = [sentence for piece in pieces for sentence in piece.sentences]
    kept = sentences = sentences[len(sentences) - pair.within_context(reversed(sentences)) :]
    if pair.model.settings.context.target:
        (records,) = job.translator(pair.memory).records([Document(sentences)])
        kept = [record.translation for record in records]
    return Piece(0, sentences, "".join, kept=kept)
