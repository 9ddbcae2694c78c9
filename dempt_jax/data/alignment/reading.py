"""Reads two files or folders as pairs of documents whose sentences are not yet aligned."""

import filecmp
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dempt_jax.data.alignment.file_pairs import pair_files
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.common.stream import split_encoding, suffix
from dempt_jax.formats.corpus import open_pair
from dempt_jax.formats.input_file import (
    BLANKS_AS_BOUNDARIES,
    InputFile,
    is_folder,
    open_member,
    split_name,
)
from dempt_jax.formats.prose import is_prose
from dempt_jax.reporting import log
from dempt_jax.text.languages import Languages

_LINES_SAMPLED = 40


class Text(NamedTuple):
    """One side of a document."""

    file: str
    sentences: Sequence[str]
    #: The sentences that start a new document, if several are aligned as one.
    starts: frozenset[int] = frozenset()


def read_pairs(
    source: str, target: str | None, languages: Languages, side: Side
) -> list[tuple[Text, Text]]:
    """Reads every document and its translation. Without a `target`, `source` must hold both."""
    names = source, target or source
    folders = [is_folder(split_name(name)[0]) for name in names]
    if folders[0] != folders[1]:
        raise DemptError("--source and --target must be two files or two folders, not one of each.")
    if not any(folders):
        files = open_pair(source, target, side)
        if files[0].file == files[1].file and files[0].column is None:
            raise DemptError(f"{files[0].name} is both the source and the target.")
        if files[0].file == files[1].file and (
            files[0].format.is_work or files[0].format.name == "tmx"
        ):
            raise DemptError(
                f"The units of {source} are pairs already. Give it to `dempt prepare`."
            )
        pairs = _documents(files, in_folder=False)
        for file in files:
            file.report()
    else:
        found = _open_folders(names, languages, side)
        pairs = [pair for files in found for pair in _documents(files, in_folder=True)]
    for index, name in enumerate(names):
        if not any(any(pair[index].sentences) for pair in pairs):
            raise DemptError(f"{name} has no text to align.")
    return pairs


def _open_folders(
    names: Sequence[str], languages: Languages, side: Side
) -> Iterator[list[InputFile]]:
    """Opens each pair of files, after naming the files that are left out."""
    folders, endings = zip(*map(split_name, names), strict=True)
    pairing = pair_files([*map(as_path, folders)], languages, endings)
    if pairing.unread:
        kinds = sorted({f".{suffix(path.name)}" for path in pairing.unread})
        log.info(f"{len(pairing.unread)} file(s) of other kinds are not read: {', '.join(kinds)}.")
    if pairing.unpaired:
        listed = ", ".join(map(str, pairing.unpaired))
        log.warning(f"These files have no single partner, and are left out: {listed}.")
    pairs = [pair for pair in pairing.pairs if not filecmp.cmp(*pair, shallow=False)]
    if copies := sorted({*pairing.pairs} - {*pairs}):
        listed = ", ".join(str(target) for _, target in copies)
        log.warning(f"These files are copies of their sources, and are left out: {listed}.")
    if not pairs:
        raise DemptError(
            f"No file in {names[0]} has a translation in {names[1]}. Give both the same name, or "
            f"names such as guide.{languages[0]}.md and guide.{languages[1]}.md."
        )
    source = replace(side, role="source").with_encoding(split_encoding(names[0])[1])
    target = replace(side, role="target").with_encoding(split_encoding(names[1])[1])
    for first, second in pairs:
        yield [open_member(first, source), open_member(second, target)]


def _documents(files: Sequence[InputFile], in_folder: bool) -> list[tuple[Text, Text]]:
    """Pairs the documents of two files in order, or if their numbers differ, the whole files."""
    sides = [[document.sentences for document in file.documents()] for file in files]
    for file in files:
        _warn_of_prose(file)
    if not in_folder and any(file.ambiguous for file in files):
        cut = [_blocks(s) if file.ambiguous else s for file, s in zip(files, sides, strict=True)]
        if len(cut[0]) == len(cut[1]) > 1:
            name = next(file.name for file in files if file.ambiguous)
            log.warning(f"{name} has no <d> lines, so {BLANKS_AS_BOUNDARIES}")
            sides = cut
    counts = [*map(len, sides)]
    if counts[0] == counts[1]:
        source, target = (file.name for file in files)
        return [(Text(source, a), Text(target, b)) for a, b in zip(*sides, strict=True)]
    if all(counts):
        log.warning(
            f"{files[0].name} has {counts[0]} document(s) but {files[1].name} has {counts[1]}, so "
            "they are aligned as one. The corpus keeps the boundaries of both."
        )
    first, second = (
        Text(
            file=file.name,
            sentences=[*itertools.chain.from_iterable(side)],
            starts=frozenset(itertools.accumulate(map(len, side))),
        )
        for file, side in zip(files, sides, strict=True)
    )
    return [(first, second)]


def _blocks(documents: Sequence[Sequence[str]]) -> list[Sequence[str]]:
    """Cuts the text at its blank lines."""
    runs = itertools.groupby(itertools.chain.from_iterable(documents), bool)
    return [[*run] for filled, run in runs if filled]


def _warn_of_prose(file: InputFile) -> None:
    if file.format.kind == "lines" and not file.side.options.format:
        lines = [*itertools.islice(filter(None, file.sentences()), _LINES_SAMPLED)]
        if 2 * sum(is_prose(line, file.side.lang) for line in lines) > len(lines):
            log.warning(
                f"Most lines of {file.name} have several sentences, and each line is aligned "
                "whole. To split them, give --format text."
            )
