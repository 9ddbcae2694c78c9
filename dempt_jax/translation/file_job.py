"""A file or folder to translate, checked before any model loads, and where its translation goes."""

import contextlib
import itertools
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, explain_errors, in_bucket, is_real_folder
from dempt_jax.formats.common.pieces import Piece, Side
from dempt_jax.formats.common.stream import split_encoding, suffix
from dempt_jax.formats.input_file import InputFile, is_folder, paths_read, split_name
from dempt_jax.formats.registry import XML, format_by_suffix, format_named, suffixes_of
from dempt_jax.outputs import Outputs
from dempt_jax.reporting import log
from dempt_jax.staging import Stage
from dempt_jax.translation.batching import FilePiece, TranslatedPiece
from dempt_jax.translation.folder import (
    Contents,
    copy_file,
    describe_copies,
    describe_left_behind,
    describe_left_over,
    sort_folder,
)


@dataclass(frozen=True)
class FileJob:
    """The files to translate, and where their translations go."""

    contents: Contents
    #: The input, if it is a folder.
    folder: Path | None
    #: `None` is standard output.
    output: Path | None
    #: The file that gets a JSON line for each sentence.
    report_file: Path | None
    outputs: Outputs
    sentences: int
    #: How many sentences keep the translation that they have.
    kept: int

    @classmethod
    def plan(
        cls,
        name: str,
        output: Path | None,
        side: Side,
        others: Sequence[Path] = (),
        report_file: Path | None = None,
        overwrite: bool = False,
        include: Sequence[str] = (),
    ) -> "FileJob":
        """Reads the whole input once, so that bad input is refused before any model loads.

        `others` are further inputs, such as a glossary, which no output may replace.
        """
        (file, ending), side = split_name(name), replace(side, translating=True)
        folder = as_path(file) if is_folder(file) else None
        inputs = [*paths_read(name, side.document_ids), *others]
        if folder:
            target = _checked_output_folder(folder, output)
            side = replace(side.with_encoding(split_encoding(name)[1]), guess_column=False)
            contents = sort_folder(folder, ending, side, include)
            copies = {_counterpart(path, folder, target): path for path in contents.copied}
            originals = {place: path for place, path in copies.items() if not is_real_folder(path)}
            translated = [_counterpart(Path(t.file), folder, target) for t in contents.documents]
            outputs = Outputs(
                files=[report_file] if report_file else [],
                folder=target,
                members=[*translated, *originals],
                subfolders=[place for place in copies if place not in originals],
                originals=originals,
                inputs=inputs,
                overwrite=overwrite,
            )
        elif include:
            raise DemptError(f"--include is for a folder, and {file} is none.")
        else:
            files = [*filter(None, (output, report_file))]
            outputs = Outputs(files=files, inputs=inputs, overwrite=overwrite)
            contents = Contents([_open_file(name, output, side)], [], [])
        count = kept = 0
        for piece in (piece for text in contents.documents for piece in text.pieces()):
            count += len(piece.sentences) + len(piece.phrases)
            kept += sum(bool(segment.kept) for segment in piece.segments)
        return cls(contents, folder, output, report_file, outputs, count, kept)

    @staticmethod
    def inputs(name: str, side: Side, include: Sequence[str] = ()) -> Sequence[InputFile]:
        """Opens the files that a job would translate, for a look at their text."""
        (file, ending), side = split_name(name), replace(side, translating=True)
        if not is_folder(file):
            return [InputFile(name, side)]
        side = replace(side.with_encoding(split_encoding(name)[1]), guess_column=False)
        return sort_folder(as_path(file), ending, side, include).documents

    @property
    def texts(self) -> Sequence[InputFile]:
        return self.contents.documents

    def report(self) -> None:
        """Logs what was detected."""
        if self.kept:
            log.info(f"{self.kept} unit(s) keep their translations. --retranslate replaces them.")
        if not self.folder:
            self.texts[0].report()
            return
        formats = ", ".join(sorted({text.format.name for text in self.texts}))
        log.info(f"{self.folder}: {len(self.texts)} file(s) to translate ({formats}).")
        if kinds := describe_copies(self.contents.copied):
            log.info(f"Copied as they are: {kinds}.")
        if self.contents.left_behind:
            log.warning(describe_left_behind(self.folder, self.contents.left_behind))
        if self.output and (left_over := self.outputs.left_over()):
            log.warning(describe_left_over(self.output, left_over))

    def pieces(self) -> Iterator[FilePiece]:
        for number, text in enumerate(self.texts):
            pieces = itertools.chain([Piece.fixed(1)], text.pieces())  # Even an empty file has one.
            name = text.name if self.folder else None
            yield from (FilePiece(number, piece, name) for piece in pieces)

    def write(self, pieces: Iterable[TranslatedPiece]) -> None:
        """Writes the translated `pieces`, and any report, as they come. Both appear when whole."""
        with self.outputs.writing() as stage, contextlib.ExitStack() as stack:
            if self.report_file:
                pieces = self._reported(pieces, stack.enter_context(stage.open(self.report_file)))
            self._write_on(stage, pieces)

    def _reported(
        self, pieces: Iterable[TranslatedPiece], report: Callable[[bytes], object]
    ) -> Iterator[TranslatedPiece]:
        for piece in pieces:
            file = self.texts[piece.item.number].file
            lines = "".join(replace(record, file=file).as_json() for record in piece.records)
            report(lines.encode(errors="backslashreplace"))
            yield piece

    def _write_on(self, stage: Stage, pieces: Iterable[TranslatedPiece]) -> None:
        for place, original in self.outputs.originals.items():
            assert self.folder
            with explain_errors("copy", original):
                copy_file(original, self.folder, stage.path(place))
        for number, group in itertools.groupby(pieces, lambda piece: piece.item.number):
            text, path = self.texts[number], self.output
            if self.folder and path:
                path = _counterpart(Path(text.file), self.folder, path)
            if text.side.as_lines:
                _write(stage, path, map(_as_lines, group))
            else:
                _write(stage, path, text.write(piece.assembled() for piece in group))
            if self.folder and path:
                shutil.copymode(text.file, stage.path(path))


def _as_lines(piece: TranslatedPiece) -> bytes:
    return piece.item.piece.as_lines([record.translation for record in piece.records]).encode()


def _open_file(name: str, output: Path | None, side: Side) -> InputFile:
    """Opens a single input, for writing in the form that the output's name asks for."""
    text = InputFile(name, side).resolve_blank_lines()
    if output:
        _check_output_kind(text, output)
    if text.format.kind != "corpus":
        return text
    as_lines = _as_plain_lines(text, output)  # They are to be scored, as a test set's are.
    retranslate = side.retranslate or as_lines
    side = replace(side, as_lines=as_lines, retranslate=retranslate, guess_column=as_lines)
    return InputFile(name, side)


def _as_plain_lines(text: InputFile, output: Path | None) -> bool:
    """Whether a corpus is to be written as plain lines, rather than in its own form."""
    ending = suffix(output.name) if output else None
    if text.format.is_work:
        return ending in ("txt", text.side.target_lang)
    if text.is_bare_corpus:
        return ending not in suffixes_of("corpus")
    return ending not in (None, *suffixes_of("corpus"), suffix(text.file))


def _counterpart(path: Path, folder: Path, output: Path) -> Path:
    """Returns the place in the output folder of an entry of the input folder."""
    return output / path.relative_to(folder)


def _checked_output_folder(folder: Path, output: Path | None) -> Path:
    if output is None or in_bucket(output) or (output.exists() and not output.is_dir()):
        raise DemptError(f"{folder} is a folder, so --output must name a local folder too.")
    a, b = folder.resolve(), output.resolve()
    if a.is_relative_to(b) or b.is_relative_to(a):
        raise DemptError(
            f"{output} overlaps {folder}, so it is also an input. Name another folder."
        )
    return output


def _check_output_kind(text: InputFile, output: Path) -> None:
    """Refuses an output whose name promises another format than the one that is written."""
    own, ending = text.format, suffix(output.name)
    if ending in (suffix(text.file), *own.shared_suffixes) or (ending == "xml" and own.name in XML):
        return
    promised = format_named("wmt-xml") if ending == "xml" else format_by_suffix(output.name)
    differs = promised and promised != own and promised.kind == own.kind and own.name != "text"
    if differs or (ending and promised != own and (own.binary or (promised and promised.binary))):
        plain = " Or name it .txt, for plain lines." * (own.kind == "corpus")
        raise DemptError(
            f"{text.name} is written back as {own.name}, which {output} would not hold by its "
            f"name. Give the output the input's suffix.{plain}"
        )


def _write(stage: Stage, path: Path | None, blocks: Iterable[bytes]) -> None:
    """Writes to a file, gzipped if its name says so, or to standard output."""
    if path is None:
        sys.stdout.buffer.writelines(blocks)
        sys.stdout.buffer.flush()
        return
    packer = zlib.compressobj(wbits=31) if path.name.endswith(".gz") else None
    with stage.open(path) as write:
        for block in blocks:
            write(packer.compress(block) if packer else block)
        write(packer.flush() if packer else b"")
