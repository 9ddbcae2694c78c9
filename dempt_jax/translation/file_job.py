"""A file or folder to translate, checked before any model loads, and where its translation goes."""

import contextlib
import itertools
import os
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, check_output, explain_errors, in_bucket, whole_file
from dempt_jax.formats.common.pieces import Piece, Side
from dempt_jax.formats.common.stream import split_encoding, suffix
from dempt_jax.formats.input_file import InputFile, is_folder, split_name
from dempt_jax.formats.registry import XML, format_by_suffix, format_named, suffixes_of
from dempt_jax.reporting import log
from dempt_jax.translation.batching import FilePiece
from dempt_jax.translation.folder import copy_entry, describe_copies, sort_folder
from dempt_jax.translation.records import Record


@dataclass(frozen=True)
class FileJob:
    """The files to translate, and where their translations go."""

    texts: Sequence[InputFile]
    #: `None` is standard output.
    output: Path | None
    #: The input, if it is a folder, and those of its entries that are only copied.
    folder: Path | None
    copied: Sequence[Path]
    sentences: int
    #: The file that gets a JSON line for each sentence.
    report_file: Path | None = None
    #: How many sentences keep the translation that they have.
    kept: int = 0

    @classmethod
    def plan(
        cls,
        name: str,
        output: Path | None,
        side: Side,
        others: Sequence[str] = (),
        report_file: Path | None = None,
    ) -> "FileJob":
        """Reads the whole input once, so that bad input is refused before any model loads.

        `others` names further inputs, such as a glossary, which the output must not overwrite.
        """
        (file, ending), side = split_name(name), replace(side, translating=True)
        folder, copied = as_path(file) if is_folder(file) else None, list[Path]()
        names = [
            file,
            *(split_name(other)[0] for other in others),
            *filter(None, [side.document_ids]),
        ]
        inputs = [Path("/dev/stdin") if n == "-" else as_path(n) for n in names]
        if report_file:
            check_output(report_file, inputs)
            if output and os.path.realpath(report_file) == os.path.realpath(output):
                raise DemptError(f"{output} is named for the report and for the translation.")
        if folder:
            _check_folders(folder, output)
            side = replace(side, stated_encoding=split_encoding(name)[1])
            texts, copied = sort_folder(folder, ending, side)
        else:
            texts = [InputFile(name, side).resolve_blank_lines()]
            if _as_plain_lines(texts[0], output):  # They are to be scored, as a test set's are.
                texts = [InputFile(name, replace(side, retranslate=True))]
            if output:
                check_output(output, inputs)
                _check_output_kind(texts[0], output)
        count = kept = 0
        for piece in (piece for text in texts for piece in text.pieces()):
            count += len(piece.sentences) + len(piece.phrases)
            kept += sum(map(bool, piece.kept))
        return cls(texts, output, folder, copied, count, report_file, kept)

    def report(self) -> None:
        """Logs what was detected."""
        if self.kept:
            log.info(f"{self.kept} unit(s) keep their translations. --retranslate replaces them.")
        if not self.folder:
            self.texts[0].report()
            return
        formats = ", ".join(sorted({text.format.name for text in self.texts}))
        log.info(f"{self.folder}: {len(self.texts)} file(s) to translate ({formats}).")
        if kinds := describe_copies(self.copied):
            log.info(f"Copied as they are: {kinds}.")

    def write_reported(self, results: Iterable[tuple[FilePiece, list[Record]]]) -> None:
        """Writes the translations as `write` does, and their records if the job has a report."""

        def translations(
            report: Callable[[bytes], object] | None,
        ) -> Iterator[tuple[FilePiece, list[str]]]:
            for item, records in results:
                if report:
                    file, own = self.texts[item.number].file, records[: len(item.piece.sentences)]
                    lines = "".join(replace(record, file=file).as_json() for record in own)
                    report(lines.encode(errors="backslashreplace"))
                yield item, [record.translation for record in records]

        path = self.report_file
        with whole_file(path) if path else contextlib.nullcontext() as report:
            self.write(translations(report))

    def write(self, results: Iterable[tuple[FilePiece, list[str]]]) -> None:
        """Writes the translations of `pieces` as they come. The output appears when it is whole."""
        with self._output_paths() as paths:
            for number, own in itertools.groupby(results, lambda result: result[0].number):
                path, text = paths[number], self.texts[number]
                pieces = ((item.piece, translations) for item, translations in own)
                if _as_plain_lines(text, path):
                    _write(path, (piece.as_lines(texts).encode() for piece, texts in pieces))
                else:
                    _write(path, text.write(pieces))

    def pieces(self) -> Iterator[FilePiece]:
        for number, text in enumerate(self.texts):
            pieces = itertools.chain([Piece.fixed(1)], text.pieces())  # Even an empty file has one.
            name = text.name if self.folder else None
            yield from (FilePiece(number, piece, name) for piece in pieces)

    @contextlib.contextmanager
    def _output_paths(self) -> Iterator[list[Path | None]]:
        """Gives each file's output path. A folder has a hidden name until it is whole."""
        if not self.folder or not self.output:
            yield [self.output]
            return
        output = self.output.resolve()
        stage = output.with_name(f".{output.name}.partial")
        documents = [Path(text.file) for text in self.texts]
        staged = {
            path: stage / path.relative_to(self.folder) for path in (*documents, *self.copied)
        }
        try:
            with explain_errors("write", output):
                shutil.rmtree(stage, ignore_errors=True)
                stage.mkdir(parents=True)
                for path in self.copied:  # A folder comes before its contents.
                    copy_entry(path, self.folder, staged[path])
                yield [staged[path] for path in documents]
                for path in documents:
                    shutil.copymode(path, staged[path])
                _move_in(stage, output)
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def _as_plain_lines(text: InputFile, output: Path | None) -> bool:
    """Whether the output's name asks for a corpus as plain lines, rather than in its own form."""
    if text.format.is_work:
        return output is not None and suffix(output.name) in ("txt", text.side.target_lang)
    own = *suffixes_of("corpus"), suffix(text.file)
    return text.format.kind == "corpus" and output is not None and suffix(output.name) not in own


def _move_in(source: Path, target: Path) -> None:
    """Moves a file or folder to its place. A folder that is there keeps its other files."""
    if source.is_dir() and not source.is_symlink() and target.is_dir():
        for entry in list(source.iterdir()):
            _move_in(entry, target / entry.name)
    else:
        source.replace(target)


def _check_folders(folder: Path, output: Path | None) -> None:
    if output is None or in_bucket(output) or (output.exists() and not output.is_dir()):
        raise DemptError(f"{folder} is a folder, so --output must name a local folder too.")
    a, b = folder.resolve(), output.resolve()
    if a.is_relative_to(b) or b.is_relative_to(a):
        raise DemptError(
            f"{output} overlaps {folder}, so it is also an input. Name another folder."
        )
    check_output(b.with_name(f".{b.name}.resume"), [])


def _check_output_kind(text: InputFile, output: Path) -> None:
    """Refuses an output whose name promises another format than the one that is written."""
    own, ending = text.format, suffix(output.name)
    if ending == suffix(text.file) or (ending == "xml" and own.name in XML):
        return
    promised = format_named("wmt-xml") if ending == "xml" else format_by_suffix(output.name)
    differs = promised and promised != own and promised.kind == own.kind and own.name != "text"
    if differs or (ending and promised != own and (own.binary or (promised and promised.binary))):
        plain = " Or name it .txt, for plain lines." * (own.kind == "corpus")
        raise DemptError(
            f"{text.name} is written back as {own.name}, which {output} would not hold by its "
            f"name. Give the output the input's suffix.{plain}"
        )


def _write(path: Path | None, blocks: Iterable[bytes]) -> None:
    """Writes to a file, gzipped if its name says so, or to standard output."""
    if path is None:
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()
        return
    packer = zlib.compressobj(wbits=31) if path.name.endswith(".gz") else None
    with whole_file(path) as write:
        for block in blocks:
            write(packer.compress(block) if packer else block)
        write(packer.flush() if packer else b"")
