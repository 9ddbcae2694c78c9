"""From a file's pieces, through a back end, to the translated file."""

import collections
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace

from dempt_jax.backends.interface import Backend
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.input_file import InputFile
from dempt_jax.reporting import Advance
from dempt_jax.translation.batching import BATCH, FilePiece, TranslatedPiece, batches
from dempt_jax.translation.brief import Brief
from dempt_jax.translation.document_translator import DocumentTranslator
from dempt_jax.translation.file_job import FileJob
from dempt_jax.translation.journal import journal_for, key_of
from dempt_jax.translation.memory import Memory
from dempt_jax.translation.records import FlagSummary, Record


def translate_pieces(
    items: Iterable[FilePiece], translator: DocumentTranslator, size: float = math.inf
) -> Iterator[TranslatedPiece]:
    """Yields the items in order with their records, translating `size` segments at a time."""
    for batch in batches(items, size):
        yield from batch.translated(translator.records(batch.documents, len(batch.phrases)))


def translate_job(job: FileJob, backend: Backend, brief: Brief, progress: Advance) -> int:
    """Translates a file or folder resumably, and returns how many segments have a flag.

    Every host must call it, and the leader writes.
    """
    hosts, summary = backend.hosts, FlagSummary()
    # Random context comes from the whole input, which is therefore one batch.
    size = math.inf if backend.abilities.context == "random" else BATCH * hosts.count
    with journal_for(job.output if hosts.is_leader else None, _job_key(backend, brief)) as journal:
        translator = DocumentTranslator(backend, brief, progress, journal)
        pieces = _counted(translate_pieces(job.pieces(), translator, size), summary)
        if hosts.is_leader:
            job.write(pieces)
        else:
            collections.deque(pieces, maxlen=0)
    translator.report()
    summary.warn(f"See {job.report_file}." if job.report_file else "--report FILE lists them.")
    return summary.flagged


def translate_string(
    text: str, side: Side, translator: DocumentTranslator
) -> tuple[str, list[Record]]:
    """Translates a string as if it were a file of the format that `side` names.

    It also returns the record of each segment.
    """
    side = replace(side.with_encoding("utf-8"), translating=True, guess_column=False)
    file = InputFile("the text", side, text.replace("\0", "").encode())
    pieces = list(translate_pieces((FilePiece(0, piece) for piece in file.pieces()), translator))
    written = b"".join(file.write(piece.assembled() for piece in pieces))
    return written.decode(), [record for piece in pieces for record in piece.records]


def _counted(pieces: Iterable[TranslatedPiece], summary: FlagSummary) -> Iterator[TranslatedPiece]:
    """Passes the pieces on, and adds their segments' records to the summary."""
    for piece in pieces:
        summary.add(piece.records, piece.item.file)
        yield piece


def _job_key(backend: Backend, brief: Brief) -> str:
    """Hashes everything but the text that a translation depends on."""
    return key_of(
        backend=backend.identity(brief.languages),
        languages=brief.languages,
        style=asdict(brief.style),
        glossary=sorted(brief.glossary.entries.items()) if brief.glossary else None,
        memory=brief.memory.digest if isinstance(brief.memory, Memory) else None,
    )
