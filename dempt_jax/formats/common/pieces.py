"""The types that every format's reader and writer take and return."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from dempt_jax.config.schema import FileOptions
from dempt_jax.formats.common.stream import Stream
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.documents import BOUNDARY

_ROOT = re.compile(
    r"(?:\s|<\?[^>]*>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\])?\s*>)*+<(\w+)[\s>]", re.DOTALL
)
_SAMPLE = 50


class Piece(NamedTuple):
    """A stretch of a file: the sentences in it, and how to write it with their translations."""

    line: int
    sentences: Sequence[str]
    #: Returns the text to write, given the translations of `sentences` and then of `phrases`.
    render: Callable[[Sequence[str]], str]
    #: Whether a document ends with it.
    ends: bool = False
    #: Parts of sentences, such as a link's text, that must be found again in the translation.
    phrases: Sequence[str] = ()
    #: Empty, or for each sentence the translation that it has already and keeps, if any.
    kept: Sequence[str | None] = ()
    #: Empty, or what the file says about each sentence.
    annotations: Sequence[Annotation] = ()

    @classmethod
    def fixed(cls, line: int, text: str = "", ends: bool = False) -> "Piece":
        """Returns a piece with nothing to translate, which is written as `text`."""
        return cls(line, (), lambda _: text, ends)

    def is_unchanged_by(self, translations: Sequence[str]) -> bool:
        """Returns whether each sentence's translation is empty or the sentence itself."""
        return all(new in ("", old) for old, new in zip(self.sentences, translations, strict=False))

    def as_lines(self, translations: Sequence[str]) -> str:
        """Renders the piece as plain lines: one for each sentence, and `<d>` if a document ends."""
        lines = (*translations[: len(self.sentences)], *[BOUNDARY] * self.ends)
        return "".join(f"{line}\n" for line in lines)


@dataclass(frozen=True)
class Side:
    """Which text is wanted from a file that may hold several, and how the file is read."""

    role: Literal["source", "target", "hypothesis"] = "source"
    source_lang: str | None = None
    target_lang: str | None = None
    options: FileOptions = field(default_factory=FileOptions)
    document_ids: str | None = None
    #: What follows `#` in the file's name.
    column: str | None = None
    #: Whether a row with too many cells gives empty sentences rather than an error.
    lenient: bool = False
    #: Whether the file is to be translated, so that none of its text may be passed over.
    translating: bool = False
    #: Whether a unit that has a translation gets a new one.
    retranslate: bool = False
    #: Whether the translations are written as plain lines, and not back into the file's layout.
    as_lines: bool = False
    #: Whether a table's text may be told by its place, if no name says which column has it.
    guess_column: bool = True
    #: Whether it is read as a memory, whose sentences must look as they would in translating.
    as_memory: bool = False

    def with_encoding(self, encoding: str | None) -> "Side":
        """Returns the side for a file whose name states this encoding, if it states one."""
        return replace(self, options=replace(self.options, encoding=encoding)) if encoding else self

    @property
    def lang(self) -> str | None:
        return self.source_lang if self.role == "source" else self.target_lang


class Reader(NamedTuple):
    """An open file: a function that yields its pieces from the start, and what was detected."""

    pieces: Callable[[], Iterator[Piece]]
    description: str
    #: Which of the file's several texts it gives.
    column: str | None = None
    #: Identifies anything else that the pieces depend on, such as a file of ids, for cache keys.
    depends: str = ""
    #: Whether it is a table of only a source and a target, laid out as corpora are published.
    is_bare_corpus: bool = False


#: Each piece of a file, with the translations that its `render` takes.
Translated = Iterable[tuple[Piece, Sequence[str]]]


def write_text(stream: Stream, pieces: Translated) -> Iterator[bytes]:
    """Writes any text format: each piece renders itself, and the output is UTF-8."""
    return (piece.render(translations).encode() for piece, translations in pieces)


@dataclass(frozen=True)
class FileHead:
    """The start of a file, from which its format is recognised. It is decoded only on demand."""

    stream: Stream
    side: Side

    @functools.cached_property
    def text(self) -> str:
        return next(self.stream.blocks(), "").lstrip("\ufeff")

    @functools.cached_property
    def lines(self) -> list[str]:
        """The first lines that are not blank, stripped."""
        lines = self.text.split("\n" if "\n" in self.text else "\r")
        return [line.strip() for line in lines if line.strip()][:_SAMPLE]

    @functools.cached_property
    def root(self) -> str | None:
        """The name of the opening XML or SGML tag, in lower case."""
        return match[1].lower() if (match := _ROOT.match(self.text)) else None


class Format(NamedTuple):
    """How one kind of file is recognised, read and written."""

    name: str
    #: `lines` has a sentence on each line, and a `corpus` has more structure around its sentences.
    #: A `document` is running text, which the reader cuts into sentences.
    kind: Literal["lines", "corpus", "document"]
    read: Callable[[Stream, Side], Reader]
    #: File suffixes that identify this format.
    suffixes: tuple[str, ...] = ()
    #: Whether a file has this format, judged by its start. Used if no suffix identifies one.
    recognise: Callable[[FileHead], bool] = lambda _: False
    #: Suffixes that its files may have, but that do not identify it. Folder jobs look for these.
    shared_suffixes: tuple[str, ...] = ()
    #: Gives the bytes of the translated file. A binary format has a writer of its own.
    write: Callable[[Stream, Translated], Iterator[bytes]] = write_text
    binary: bool = False
    #: Whether its files are work to translate, although they can hold a corpus too.
    is_work: bool = False
