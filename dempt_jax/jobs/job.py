"""A file or folder to translate, checked before any model loads, and where its translation goes."""

import contextlib
import itertools
import logging
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dempt_jax.corpus.formats.detection import BY_SUFFIX, suffix
from dempt_jax.corpus.formats.pieces import Piece, Side
from dempt_jax.corpus.formats.text import RUNNING, Text, files_in, is_folder, split_name
from dempt_jax.corpus.languages import bare_language
from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, attempt, check_output, in_bucket, whole_file
from dempt_jax.jobs.batching import BATCH, Item, Translate, translated

log = logging.getLogger(__name__)

#: In a folder, the files that are translated. So are those that end in the source language.
_TRANSLATED = ("", "txt", "text", "src", "md", "markdown", "srt", "vtt")
_PLAIN = (*RUNNING, "lines", "blank", "sentences")
_STRUCTURED = ("tsv", "csv", "jsonl", "ndjson", "json", "xml", "sgm", "sgml", "tmx")


@dataclass(frozen=True)
class Job:
    texts: Sequence[Text]
    #: `None` is standard output.
    output: Path | None
    #: The input, if it is a folder, and those of its files that are only copied.
    folder: Path | None
    copied: Sequence[Path]
    sentences: int

    @classmethod
    def plan(cls, name: str, output: Path | None, side: Side, others: Sequence[str] = ()) -> "Job":
        """Reads the whole input once, so it is refused now or never. `others` are inputs too."""
        file = split_name(name)[0]
        folder, copied = as_path(file) if is_folder(file) else None, list[Path]()
        if folder:
            _check_folders(folder, output)
            texts, copied = _sorted_out(folder, name[len(file) + 1 :], side)
        else:
            texts = [Text(name, side).alone()]
            if output:
                inputs = [file, *others, *filter(None, [side.document_ids])]
                check_output(
                    output, [Path("/dev/stdin") if n == "-" else as_path(n) for n in inputs]
                )
        count = sum(len(p.sentences) + len(p.phrases) for text in texts for p in text.pieces())
        return cls(texts, output, folder, copied, count)

    def report(self) -> None:
        if not self.folder:
            self.texts[0].report()
            return
        formats = ", ".join(sorted({text.format for text in self.texts}))
        copies = f"; {len(self.copied)} more are copied as they are" if self.copied else ""
        log.info(f"{self.folder}: {len(self.texts)} file(s) to translate ({formats}){copies}.")

    def run(self, translate: Translate, size: float = BATCH, writes: bool = True) -> None:
        """Of several processes that translate together, only one `writes`."""
        results = translated(self._items(), translate, size)
        if not writes:
            for _ in results:
                pass
            return
        with self._places() as paths:
            for number, own in itertools.groupby(results, lambda result: result[0].number):
                path, text = paths[number], self.texts[number]
                # A corpus keeps its form, unless the output's name asks for plain lines.
                same = path is None or suffix(path.name) in (*_STRUCTURED, suffix(text.file))
                with _writer(path) as write:
                    for (_, piece, _), texts in own:
                        keep = same or text.format in _PLAIN
                        write(piece.render(texts) if keep else piece.as_lines(texts))

    def _items(self) -> Iterator[Item]:
        for number, text in enumerate(self.texts):
            pieces = itertools.chain([Piece.fixed(1)], text.pieces())  # Even an empty file has one.
            yield from (Item(number, piece, text.name if self.folder else None) for piece in pieces)

    @contextlib.contextmanager
    def _places(self) -> Iterator[list[Path | None]]:
        """A folder is built under a hidden name, and appears when all its files are there."""
        if not self.folder or not self.output:
            yield [self.output]
            return
        output = self.output.resolve()
        stage = output.with_name(f".{output.name}.partial")
        inputs = [Path(text.file) for text in self.texts] + list(self.copied)
        names = [path.relative_to(self.folder) for path in inputs]
        try:
            with attempt("write", output):
                shutil.rmtree(stage, ignore_errors=True)
                for name in names:
                    (stage / name).parent.mkdir(parents=True, exist_ok=True)
                for name in names[len(self.texts) :]:
                    shutil.copyfile(self.folder / name, stage / name)
                yield [stage / name for name in names]
                if not output.exists():
                    stage.rename(output)
                for name in names if stage.exists() else ():  # Its other files stay.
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


def _sorted_out(folder: Path, chosen: str, side: Side) -> tuple[list[Text], list[Path]]:
    """`chosen` is what follows `#`: the ending of the files to translate."""
    endings = [chosen.lower()] if chosen else [*_TRANSLATED, bare_language(side.lang or "")]
    endings += _STRUCTURED if side.options.format not in (None, *_PLAIN) else ()
    files = files_in(folder)
    wanted = {path for path in files if suffix(path.name) in endings}
    if not wanted:
        raise DemptError(
            f"{folder} has no file that ends in .{', .'.join(filter(None, endings))}. Name the "
            f"ending to translate, as in '{folder}#rst'."
        )
    texts = [Text(str(path), _side_for(path, side)).alone() for path in files if path in wanted]
    return texts, [path for path in files if path not in wanted]


def _side_for(path: Path, side: Side) -> Side:
    """A format for a folder's plain files leaves its Markdown and subtitles as what they are."""
    if side.options.format in _PLAIN and BY_SUFFIX.get(suffix(path.name)) in RUNNING:
        return replace(side, options=replace(side.options, format=None))
    return side


@contextlib.contextmanager
def _writer(path: Path | None) -> Iterator[Callable[[str], object]]:
    """UTF-8, whatever the locale; gzipped if the name says so."""
    if path is None:
        yield lambda text: sys.stdout.buffer.write(text.encode())
        sys.stdout.buffer.flush()
        return
    with whole_file(path) as write:
        if not path.name.endswith(".gz"):
            yield lambda text: write(text.encode())
            return
        packer = zlib.compressobj(wbits=31)
        yield lambda text: write(packer.compress(text.encode()))
        write(packer.flush())
