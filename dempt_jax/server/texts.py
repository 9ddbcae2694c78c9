"""Translates a request's texts or its file, in the job's thread."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Piece, Translated
from dempt_jax.formats.fragments import XmlRules, line_pieces, xml_piece
from dempt_jax.formats.input_file import InputFile
from dempt_jax.markup.units import plain_unit
from dempt_jax.server.directions import Direction
from dempt_jax.server.service import Job
from dempt_jax.server.uploads import Reading, Upload, limited
from dempt_jax.text.documents import Document
from dempt_jax.translation.batching import FilePiece, TranslatedPiece
from dempt_jax.translation.pipeline import translate_pieces
from dempt_jax.translation.records import Record


def _rendered(pieces: Translated) -> Iterable[bytes]:
    return (piece.write(translations).encode() for piece, translations in pieces)


class Source(NamedTuple):
    """A text's pieces, and the function that writes them with their translations."""

    pieces: Iterable[Piece]
    write: Callable[[Translated], Iterable[bytes]] = _rendered

    @classmethod
    def of_file(cls, file: InputFile) -> "Source":
        return cls(file.pieces(), file.write)

    @classmethod
    def of_text(
        cls, text: str, direction: Direction, format: str | XmlRules | None = None
    ) -> "Source":
        """Reads a string in a format, as XML, or by default with a segment on each line."""
        if isinstance(format, XmlRules):
            return cls([xml_piece(text, direction.languages[0], format)])
        if format is None:
            return cls(line_pieces(text))
        return cls.of_file(
            Upload("The text", text.encode(), Reading(format, "utf-8")).open(direction.side)
        )


class TranslatedSource(NamedTuple):
    """A source, and its pieces with their records."""

    source: Source
    pieces: Sequence[TranslatedPiece]

    @property
    def records(self) -> list[Record]:
        return [record for piece in self.pieces for record in piece.records]

    def written(self, rank: int = 0) -> bytes:
        """Writes the text with each segment's candidate of this rank, or else with its best."""
        return b"".join(self.source.write(piece.assembled(rank) for piece in self.pieces))


def translate_sources(
    job: Job, sources: Sequence[Source], context: str = "", candidates: int | None = None
) -> list[TranslatedSource]:
    """Translates each source as a document of its own, which follows the `context`."""
    lead = [_context_piece(job, context)] if context.strip() else []
    own = [[*lead, *limited(source.pieces)] for source in sources]
    limited(piece for pieces in own for piece in pieces)
    items = (FilePiece(number, piece) for number, pieces in enumerate(own) for piece in pieces)
    translator = job.translator(job.direction.memory, candidates)
    done: list[list[TranslatedPiece]] = [[] for _ in sources]
    for piece in translate_pieces(items, translator):
        done[piece.item.number].append(piece)
    return [TranslatedSource(s, own[len(lead) :]) for s, own in zip(sources, done, strict=True)]


def _context_piece(job: Job, context: str) -> Piece:
    """Returns the context's last sentences. They are translated only if the model reads that."""
    direction = job.direction
    if not direction.reads_context:
        raise DemptError("context cannot be used: this server's model reads no earlier sentences.")
    pieces = limited(Source.of_text(context, direction, "text").pieces)
    sentences = [sentence for piece in pieces for sentence in piece.sentences]
    kept = sentences = sentences[len(sentences) - direction.backend.reach(reversed(sentences)) :]
    if direction.backend.abilities.context == "target":
        (records,) = job.translator(direction.memory).records([Document(sentences)])
        kept = [record.translation for record in records]
    return Piece(0, [*map(plain_unit, sentences, kept)], lambda _: "")
