"""A file or folder of any format, opened for one side of a corpus."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

from dempt_jax.errors import DemptError
from dempt_jax.files import as_path, in_bucket
from dempt_jax.formats import plain
from dempt_jax.formats.common.pieces import Format, Piece, Reader, Side, Translated, write_text
from dempt_jax.formats.common.stream import STANDARD_INPUT, Stream, split_encoding, suffix
from dempt_jax.formats.registry import detect, format_by_suffix, format_named
from dempt_jax.markup.units import OverLimit
from dempt_jax.reporting import log
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.documents import Document
from dempt_jax.text.example_rows import AnswerKey, OwnContext
from dempt_jax.text.languages import LANGUAGES, bare_language

#: The most sentences that a document may have.
LONGEST_DOCUMENT = 1_000_000

BLANKS_AS_BOUNDARIES = (
    "its blank lines are read as the ends of documents. If they are empty sentences, give "
    "--blank-lines sentence."
)


class InputFile:
    """One side of a corpus, with its format detected and its reader open.

    `name` is a file or a folder, and may end in `#COLUMN` and then in `#encoding=NAME`. If
    `content` is given, it is read instead.
    """

    def __init__(
        self,
        name: str,
        side: Side,
        content: bytes | None = None,
        detect: Callable[[Stream, Side], Format] = detect,
    ) -> None:
        self._detect = detect
        name, encoding = split_encoding(name)
        side = side.with_encoding(encoding)
        file, column = split_name(name) if content is None else (name, None)
        self.name, self.file, self.side = name, file, replace(side, column=column or side.column)
        #: For a folder, the name of each document.
        self.members: list[str] = []
        self._streams: list[Stream] = []
        self._formats: list[Format] = []
        if content is None and is_folder(file):
            self._reader = self._open_folder(as_path(file))
        else:
            self._reader = self._open(file, content)
            self.name = name.replace(file, self._streams[0].name, 1)
        if column and self._reader.column is None:
            raise DemptError(f"{file} has no columns, so #{column} chooses nothing.")
        #: Whether the file marks its documents by nothing, or at most by blank lines.
        self.unmarked = self._reader.description == plain.UNMARKED
        #: Whether it is still open if blank lines end documents or are empty sentences.
        self.ambiguous = self.unmarked and not (side.options.format or side.options.blank_lines)

    @property
    def format(self) -> Format:
        return self._formats[0]

    @property
    def column(self) -> str | None:
        """Which of the file's several texts is read, or `None` if it has only one."""
        return self._reader.column

    @property
    def stated_language(self) -> str | None:
        """The language of its text, if the file or the column's name says it."""
        is_code = re.fullmatch(r"(?i)[a-z]{2}([-_][a-z]{2,4})?", column := self.column or "")
        return self._reader.language or (
            column if is_code and bare_language(column) in LANGUAGES else None
        )

    @property
    def is_bare_corpus(self) -> bool:
        return self._reader.is_bare_corpus

    @property
    def has_examples(self) -> bool:
        """Whether each sentence is an example with its own context, and a document of its own."""
        return self._reader.has_examples

    def resolve_blank_lines(self) -> "InputFile":
        """Decides what blank lines mean in a file that has no other side to compare with."""
        if self.ambiguous and plain.has_inner_blank(self._streams[0]):
            log.warning(f"{self.name} has no <d> lines, so {BLANKS_AS_BOUNDARIES}")
            self._reader = plain.read_blank(self._streams[0], self.side)
        self.ambiguous = False
        return self

    def report(self) -> None:
        """Logs the detected format, and any encoding other than UTF-8."""
        opened = zip(self._streams, self._formats, strict=True)
        encodings = {
            s.encoding for s, format in opened if not format.binary and format.write is write_text
        } - {"utf-8"}
        log.info(f"{self.name}: {', in '.join([self._reader.description, *encodings])}.")

    def digest(self) -> str:
        """Returns a hash of a single file's bytes."""
        return self._streams[0].digest()

    def identity(self) -> tuple[object, ...]:
        """Returns a cache key that covers everything that the sentences depend on."""
        content = [stream.digest() for stream in self._streams]
        side = self.side
        reading = asdict(side.options), side.role, side.lang, side.column
        formats = [format.name for format in self._formats]
        return content, formats, self.column, self._reader.depends, reading

    def pieces(self, limited: bool = True) -> Iterator[Piece]:
        """Yields the file's pieces from its start.

        `limited` refuses overlong documents, for callers that may hold a whole one in memory.
        """
        count = 0
        for piece in self._pieces():
            count += len(piece.sentences)
            if limited and count > LONGEST_DOCUMENT:
                raise DemptError(
                    f"{self.name}, line {piece.line}: the document has over {LONGEST_DOCUMENT:,} "
                    "sentences, which is the limit. Mark its documents, or for plain lines give "
                    "--format sentences."
                )
            yield piece
            count *= not piece.ends

    def sentences(self) -> Iterator[str]:
        """Yields every sentence, however long its document is."""
        return (sentence for piece in self._pieces() for sentence in piece.sentences)

    def annotations(self) -> Iterator[Annotation]:
        """Yields what the file says about each of its `sentences`."""
        return (segment.annotation for piece in self._pieces() for segment in piece.segments)

    def contexts(self) -> Iterator[OwnContext]:
        """Yields the own context of each document that has an end."""
        return (piece.context for piece in self._pieces() if piece.ends)

    def answer_keys(self) -> list[AnswerKey | None]:
        """Lists the answer key of each document that has an end."""
        return [piece.answer_key for piece in self._pieces() if piece.ends]

    def documents(self) -> list[Document]:
        documents, sentences, lines = [], list[str](), list[int]()
        for piece in self.pieces():
            sentences += piece.sentences
            lines += [piece.line] * len(piece.sentences)
            if piece.ends:
                line = (*lines, piece.line)[0]
                documents.append(Document(sentences, line=line, lines=lines, context=piece.context))
                sentences, lines = [], []
        if sentences:
            documents.append(Document(sentences, line=lines[0], lines=lines, closed=False))
        return documents

    def write(self, pieces: Translated) -> Iterator[bytes]:
        """Yields the bytes of this file with its sentences translated."""
        return self.format.write(self._streams[0], pieces)

    def _pieces(self) -> Iterator[Piece]:
        try:
            yield from self._reader.pieces()
        except OverLimit as error:
            raise DemptError(f"{self.name}, line {error.line}: {error}") from None

    def _open(self, name: str, content: bytes | None = None) -> Reader:
        options = self.side.options
        stream = Stream(name, content, options.encoding, is_html=options.format == "html")
        self._streams.append(stream)
        self._formats.append(format := self._detect(stream, self.side))
        return format.read(stream, self.side)

    def _open_folder(self, folder: Path) -> Reader:
        """Reads each file as a document. If some names have the side's language, only those."""
        files = [path for path in files_in(folder) if path.name != "DOCUMENT_IDS.tsv"]
        tag = (self.side.column or self.side.lang or "").lower()
        tags = {tag, bare_language(tag), "src" if self.side.role == "source" else "tgt"} - {""}
        matching = [path for path in files if tags & {*path.name.lower().split(".")[1:]}]
        if not files or (self.side.column and not matching):
            raise DemptError(f"The folder {self.name} has no files to read.")
        files = matching or files
        self.members = [str(p.relative_to(folder).with_name(_stem(p.name, tags))) for p in files]
        if not matching and len({suffix(path.name) for path in files} - {"txt", "md", ""}) > 1:
            kinds = ", ".join(sorted({suffix(path.name) for path in files}))
            raise DemptError(
                f"The folder {folder} has files of several kinds ({kinds}). Choose one, as in "
                f"'{folder}#{suffix(files[0].name)}'."
            )
        readers = [self._open(str(path)) for path in files]

        def pieces() -> Iterator[Piece]:
            for reader in readers:
                ended = False
                for piece in reader.pieces():
                    ended = piece.ends or (ended and not piece.sentences)
                    yield piece
                yield Piece.fixed(1, ends=not ended)

        column = tag if matching else readers[0].column
        if len({reader.has_examples for reader in readers}) > 1:
            raise DemptError(
                f"Only some files in {folder} have rows with their own context. Keep those apart."
            )
        description = f"a folder of {len(files)} documents"
        depends = str(self.members) + readers[0].depends * readers[0].has_examples
        return Reader(pieces, description, column, depends, has_examples=readers[0].has_examples)


def open_member(path: Path, side: Side) -> InputFile:
    """Opens a folder's file. A `--format` for plain files spares Markdown and the like."""
    given = side.options.format
    if given and format_by_suffix(path.name) and format_named(given).kind != "corpus":
        side = replace(side, options=replace(side.options, format=None))
    return InputFile(str(path), side)


def split_name(name: str) -> tuple[str, str | None]:
    """Splits `FILE#COLUMN` into its parts, unless a file has that whole name."""
    name, _ = split_encoding(name)
    file, separator, column = name.rpartition("#")
    if not (separator and file and column) or "/" in column or as_path(name).exists():
        return name, None
    return file, column


def paths_read(*names: str | None) -> list[Path]:
    """Lists the files behind the names of inputs, which may be folders or have a `#`."""
    paths = []
    for file, _ in map(split_name, filter(None, names)):
        path = Path("/dev/stdin") if file == STANDARD_INPUT else as_path(file)
        paths += files_in(path) if is_folder(file) else [path]
    return paths


def is_folder(name: str) -> bool:
    return not in_bucket(name) and name != "-" and as_path(name).is_dir()


def files_in(folder: Path) -> list[Path]:
    """Lists a folder's files at any depth, but no hidden or lock files, with 2 before 10."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    return sorted(filter(Path.is_file, files), key=natural_order)


def natural_order(path: Path) -> list[object]:
    """A key that sorts `2` before `10`."""
    parts = re.split(r"([0-9]+)", str(path))
    return [[int(part) if i % 2 else part for i, part in enumerate(parts)], path]


def _stem(name: str, tags: set[str]) -> str:
    """Strips the suffix and any language from a file's name, so that both sides' names match."""
    first, *rest = name.split(".")
    return ".".join([first, *(p for p in rest[:-1] if p.lower() not in (*tags, "txt"))])
