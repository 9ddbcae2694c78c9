"""From a file's pieces, through the engine, to the translated file."""

import collections
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace

import jax

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.input_file import InputFile
from dempt_jax.parallel import hosts
from dempt_jax.reporting import Advance
from dempt_jax.text.glossary import Glossary
from dempt_jax.translation.batching import BATCH, FilePiece, translate_pieces
from dempt_jax.translation.document_translator import DocumentTranslator
from dempt_jax.translation.file_job import FileJob
from dempt_jax.translation.journal import journal_for, key_of
from dempt_jax.translation.memory import Memory
from dempt_jax.translation.records import FlagSummary, Record


def translate_job(
    job: FileJob,
    model: Model,
    config: DecodeConfig,
    glossary: Glossary | None,
    progress: Advance,
    memory: Memory | None = None,
) -> int:
    """Translates a file or folder resumably, and returns how many sentences have a flag.

    Every host must call it, and the leader writes.
    """
    # Random context comes from the whole input, which is therefore one batch.
    whole = model.settings.context.origin == "random"
    size, leader = math.inf if whole else BATCH * jax.process_count(), hosts.is_leader()
    key = _job_key(model, config, glossary, memory)
    with journal_for(job.output if leader else None, key) as journal:
        translator = DocumentTranslator(model, config, glossary, progress, journal, memory)
        summary = FlagSummary()
        results = _counted(translate_pieces(job.pieces(), translator.records, size), summary)
        if leader:
            job.write_reported(results)
        else:
            collections.deque(results, maxlen=0)
    translator.report()
    summary.warn(f"See {job.report_file}." if job.report_file else "--report FILE lists them.")
    return summary.flagged


def translate_string(
    text: str, side: Side, translator: DocumentTranslator
) -> tuple[str, list[Record]]:
    """Translates a string as if it were a file of the format that `side` names.

    It also returns the record of each sentence.
    """
    side = replace(side.with_encoding("utf-8"), translating=True, guess_column=False)
    file = InputFile("the text", side, text.replace("\0", "").encode())
    pieces = (FilePiece(0, piece) for piece in file.pieces())
    results = [(i.piece, own) for i, own in translate_pieces(pieces, translator.records, math.inf)]
    blocks = file.write((piece, [r.translation for r in own]) for piece, own in results)
    records = [record for piece, own in results for record in own[: len(piece.sentences)]]
    return b"".join(blocks).decode(), records


def _counted(
    results: Iterable[tuple[FilePiece, list[Record]]], summary: FlagSummary
) -> Iterator[tuple[FilePiece, list[Record]]]:
    """Passes the results on, and adds those of sentences, but not of phrases, to the summary."""
    for item, records in results:
        summary.add(records[: len(item.piece.sentences)], item.file)
        yield item, records


def _job_key(
    model: Model, config: DecodeConfig, glossary: Glossary | None, memory: Memory | None
) -> str:
    """Hashes everything but the text that a translation depends on."""
    return key_of(
        adapter=model.digest(),
        settings=asdict(model.settings),
        prompted=model.prompted,
        compute_dtype=str(model.network.dtype),
        weight_dtypes=sorted({str(leaf.dtype) for leaf in jax.tree.leaves(model.network)}),
        search=asdict(replace(config, batch_size=None)),  # No translation depends on its batch.
        glossary=sorted(glossary.entries.items()) if glossary else None,
        memory=memory.digest if memory else None,
    )
