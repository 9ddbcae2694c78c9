"""Reads the files of a corpus into memory, and aligns their documents."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dempt_jax.config.parsing import build
from dempt_jax.config.schema import FileOptions
from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.input_file import InputFile
from dempt_jax.formats.outlines import Outline, Selection, align_outlines
from dempt_jax.text.documents import Document
from dempt_jax.text.example_rows import NO_CONTEXT

Documents = list[Document]


def read_documents(
    path: str | os.PathLike[str],
    *,
    lang: str | None = None,
    document_ids: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Documents:
    """Reads the documents in a file or folder of any format.

    From a file with several languages it takes `lang`, or else the source. `path` may end in
    `#COLUMN`. The `options` are `format`, `encoding`, `blank_lines` and `document_column`. The
    encoding is UTF-8 unless it is given or the file states it, and the others are detected.
    """
    ids = os.fspath(document_ids) if document_ids else None
    side = Side(source_lang=lang, options=build(FileOptions, options), document_ids=ids)
    return InputFile(os.fspath(path), side).resolve_blank_lines().documents()


def open_pair(source: str, target: str | None, side: Side) -> tuple[InputFile, InputFile]:
    """Opens a corpus's source and target. Without a `target`, `source` must hold both."""
    first = InputFile(source, replace(side, role="source"))
    if target is None and first.column is None:
        raise DemptError(f"{first.name} has one language. Name a file with the other one too.")
    options = side.options if target else first.side.options  # These have any `#encoding=`.
    second = InputFile(target or first.file, replace(side, role="target", options=options))
    if first.file == second.file and first.column == second.column is not None:
        raise DemptError(
            f"{first.file} gives the same text as source and as target. Name each one's column "
            "after the file and a #."
        )
    return first, second


def read_parallel(source: str, target: str | None, side: Side | None = None) -> list[Documents]:
    """Returns the aligned source and target documents of a corpus."""
    return read_together(open_pair(source, target, side or Side()))


def read_together(texts: Sequence[InputFile]) -> list[Documents]:
    """Reads files that must have the same documents and sentence counts, and raises otherwise."""
    outlines = [Outline.of(text.pieces()) for text in texts]
    selections = align_outlines(texts, outlines)
    for text in texts:
        text.report()
    return [selected_documents(*side) for side in zip(texts, outlines, selections, strict=True)]


def selected_documents(text: InputFile, outline: Outline, selection: Selection) -> Documents:
    """Reads the sentences that `selection` keeps, and groups them into its documents."""
    everything = [s for piece in text.pieces() for s in piece.sentences]
    sentences = [everything[i] for i in selection.kept.tolist()]
    lines, ends = outline.lines[selection.kept].tolist(), selection.ends.tolist()
    last = [len(sentences)] if len(sentences) > max(ends, default=0) else []
    spans = itertools.pairwise([0, *ends, *last])
    contexts = itertools.chain(
        text.contexts() if text.has_examples else (), itertools.repeat(NO_CONTEXT)
    )
    return [
        Document(sentences[a:b], line=lines[a] if a < b else None, lines=lines[a:b], context=own)
        for (a, b), own in zip(spans, contexts, strict=False)
    ]
