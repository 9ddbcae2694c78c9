"""Reads and translates text without a model."""

import gzip
import unicodedata
from dataclasses import replace

from dempt_jax.config.schema import FileOptions
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.input_file import InputFile
from dempt_jax.translation.batching import BATCH, FilePiece, batches
from dempt_jax.translation.records import Record

#: Ways to save a text that must not change what is read.
SAVED = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "nfd": lambda text: unicodedata.normalize("NFD", text).encode(),
    "trailing spaces": lambda text: text.replace("\n", " \n").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "extra blank lines": lambda text: f"{text}\n\n".encode(),
}


def side(**options):
    return Side("source", "fr", "en", FileOptions(**options))


def parse(content, format="lines", name="file"):
    content = content if isinstance(content, bytes) else content.encode()
    return InputFile(name, side(format=format), content).documents()


def by_sentence(function):
    return lambda documents: [replace(d, sentences=[*map(function, d)]) for d in documents]


def rewritten(text, format, function=str, **changes):
    own = replace(side(format=format), **{"translating": True} | changes)
    content = text if isinstance(text, bytes) else text.encode()
    items = (FilePiece(0, p) for p in InputFile("x", own, content).pieces())
    pieces = (piece.assembled() for piece in translated(items, by_sentence(function)))
    return "".join(piece.write(translations) for piece, translations in pieces)


def translated(items, translate, size=BATCH):
    """The pieces with their records, given a function from documents to their translations."""
    for batch in batches(items, size):
        documents = translate(batch.documents) if batch.documents else []
        yield from batch.translated(
            [[Record(source="", translation=x) for x in d] for d in documents]
        )


def run_job(job, translate, size=BATCH):
    job.write(translated(job.pieces(), translate, size))
