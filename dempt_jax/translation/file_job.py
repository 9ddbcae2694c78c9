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
from dempt_jax.formats.common.stream import suffix
from dempt_jax.formats.input_file import InputFile, files_in, is_folder, split_name
from dempt_jax.formats.registry import format_by_suffix, format_named, suffixes_of
from dempt_jax.reporting import log
from dempt_jax.text.languages import bare_language
from dempt_jax.translation.batching import FilePiece
from dempt_jax.translation.records import Record


@dataclass(frozen=True)
class FileJob:
    """The files to translate, and where their translations go."""

    texts: Sequence[InputFile]
    #: `None` is standard output.
    output: Path | None
    #: The input, if it is a folder, and those of its files that are only copied.
    folder: Path | None
    copied: Sequence[Path]
    sentences: int
    #: The file that gets a JSON line for each sentence.
    report_file: Path | None = None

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
        file = split_name(name)[0]
        folder, copied = as_path(file) if is_folder(file) else None, list[Path]()
        names = [file, *others, *filter(None, [side.document_ids])]
        inputs = [Path("/dev/stdin") if n == "-" else as_path(n) for n in names]
        if report_file:
            check_output(report_file, inputs)
            if output and os.path.realpath(report_file) == os.path.realpath(output):
                raise DemptError(f"{output} is named for the report and for the translation.")
        if folder:
            _check_folders(folder, output)
            texts, copied = _select_files(folder, name[len(file) + 1 :], side)
        else:
            texts = [InputFile(name, side).resolve_blank_lines()]
            if output:
                check_output(output, inputs)
        count = sum(len(p.sentences) + len(p.phrases) for text in texts for p in text.pieces())
        return cls(texts, output, folder, copied, count, report_file)

    def report(self) -> None:
        """Logs what was detected."""
        if not self.folder:
            self.texts[0].report()
            return
        formats = ", ".join(sorted({text.format.name for text in self.texts}))
        copies = f"; {len(self.copied)} more are copied as they are" if self.copied else ""
        log.info(f"{self.folder}: {len(self.texts)} file(s) to translate ({formats}){copies}.")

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
                # A corpus keeps its form, unless the output's name asks for plain lines.
                same = not path or suffix(path.name) in (*suffixes_of("corpus"), suffix(text.file))
                if same or text.format.kind != "corpus":
                    _write(path, text.write(pieces))
                else:
                    _write(path, (piece.as_lines(texts).encode() for piece, texts in pieces))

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
        inputs = [Path(text.file) for text in self.texts] + list(self.copied)
        names = [path.relative_to(self.folder) for path in inputs]
        try:
            with explain_errors("write", output):
                shutil.rmtree(stage, ignore_errors=True)
                for name in names:
                    (stage / name).parent.mkdir(parents=True, exist_ok=True)
                for name in names[len(self.texts) :]:
                    shutil.copyfile(self.folder / name, stage / name)
                yield [stage / name for name in names]
                if not output.exists():
                    stage.rename(output)
                for name in (
                    names if stage.exists() else ()
                ):  # An existing folder keeps its other files.
                    (output / name).parent.mkdir(parents=True, exist_ok=True)
                    (stage / name).replace(output / name)
        finally:
            shutil.rmtree(stage, ignore_errors=True)


def _check_folders(folder: Path, output: Path | None) -> None:
    if output is None or in_bucket(output) or (output.exists() and not output.is_dir()):
        raise DemptError(f"{folder} is a folder, so --output must name a local folder too.")
    a, b = folder.resolve(), output.resolve()
    if a.is_relative_to(b) or b.is_relative_to(a):
        raise DemptError(
            f"{output} overlaps {folder}, so it is also an input. Name another folder."
        )
    check_output(b.with_name(f".{b.name}.resume"), [])


def _select_files(folder: Path, chosen: str, side: Side) -> tuple[list[InputFile], list[Path]]:
    """Divides a folder into files to translate and files to copy. `chosen` follows its `#`."""
    usual = [*suffixes_of("lines", "document"), bare_language(side.lang or "")]
    endings = [chosen.lower()] if chosen else usual
    if side.options.format and format_named(side.options.format).kind == "corpus":
        endings += suffixes_of("corpus")
    files = files_in(folder)
    wanted = {path for path in files if suffix(path.name) in endings}
    if not wanted:
        raise DemptError(
            f"{folder} has no file that ends in .{', .'.join(filter(None, endings))}. Name the "
            f"ending to translate, as in '{folder}#rst'."
        )
    opened = (InputFile(str(path), _side_for(path, side)) for path in files if path in wanted)
    texts = [text.resolve_blank_lines() for text in opened]
    return texts, [path for path in files if path not in wanted]


def _side_for(path: Path, side: Side) -> Side:
    """Keeps a `--format` that is meant for a folder's plain files off Markdown and subtitles."""
    given, own = side.options.format, format_by_suffix(path.name)
    if given and format_named(given).kind != "corpus" and own and own.kind == "document":
        return replace(side, options=replace(side.options, format=None))
    return side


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
