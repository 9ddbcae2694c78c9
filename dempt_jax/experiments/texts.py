"""Writes a pair's texts as the plain files that an experiment's steps read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import filelock

from dempt_jax.errors import DemptError
from dempt_jax.files import write_whole
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.corpus import open_pair, read_documents, read_together
from dempt_jax.formats.example_rows import format_rows
from dempt_jax.text.documents import Document, format_documents
from dempt_jax.text.example_rows import AnswerKey

_ROWS = ".jsonl"


class Files(NamedTuple):
    """A source file and a target file. Rows of examples have both sides in one file."""

    source: Path
    target: Path

    @property
    def has_examples(self) -> bool:
        return self.source.suffix == _ROWS

    @property
    def format(self) -> str:
        return "jsonl" if self.has_examples else "lines"


def write_split(
    stem: Path, parts: Mapping[str, Mapping[str, str]], side: Side, count: int | None = None
) -> Files:
    """Joins the first `count` documents of each part of a split, which may be of any format.

    A part's name, if it has one, is the kind of its rows.
    """
    rows: list[tuple[Document, Document, AnswerKey | None]] = []
    have_examples = set()
    for kind, files in parts.items():
        own = replace(side, document_ids=files.get("document_ids"))
        pair = open_pair(files["source"], files["target"], own)
        sources, targets = read_together(pair)
        if not any(map(any, targets)):
            raise DemptError(f"{files['target']} has no sentences.")
        have_examples.add(pair[0].has_examples)
        keys = pair[0].answer_keys() if pair[0].has_examples else [None] * len(sources)
        named = (key and key._replace(kind=kind or key.kind) for key in keys)
        rows += [*zip(sources, targets, named, strict=True)][:count]
    if len(have_examples) > 1:
        raise DemptError("Only some of the test files have rows with their own context.")
    return _write_rows(stem, rows, True in have_examples)


def write_start(stem: Path, test: Files, translation: Path, count: int) -> Files:
    """Writes the first `count` test documents, with a system's translation as their target."""
    sources = read_documents(test.source, format=test.format)
    column = "#hypothesis" * test.has_examples
    translations = read_documents(f"{translation}{column}", format=test.format)
    rows = [(*pair, None) for pair in zip(sources[:count], translations, strict=False)]
    return _write_rows(stem, rows, test.has_examples)


def _write_rows(
    stem: Path, rows: Sequence[tuple[Document, Document, AnswerKey | None]], as_examples: bool
) -> Files:
    if as_examples:
        path = stem.with_suffix(_ROWS)
        _write(path, format_rows(row for row in rows if len(row[0])))
        return Files(path, path)
    files = Files(stem.with_suffix(".source"), stem.with_suffix(".target"))
    _write(files.source, format_documents(source for source, _, _ in rows))
    _write(files.target, format_documents(target for _, target, _ in rows))
    return files


def _write(path: Path, text: str) -> None:
    """Writes the text under a lock, unless the file already has the same content."""
    content = text.encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_name(".texts")):
        if not path.exists() or path.read_bytes() != content:
            write_whole(path, content)
