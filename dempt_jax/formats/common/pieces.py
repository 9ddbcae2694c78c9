"""The types that every format's reader and writer take and return."""

import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from dempt_jax.config.schema import FileOptions
from dempt_jax.formats.common.stream import Stream
from dempt_jax.markup.nodes import raw
from dempt_jax.markup.units import Segment, Translation, Unit, plain_unit
from dempt_jax.text.documents import BOUNDARY
from dempt_jax.text.example_rows import NO_CONTEXT, AnswerKey, OwnContext

_ROOT = re.compile(
    r"(?:\s|<\?[^>]*>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\])?\s*>)*+<(\w+)[\s>]", re.DOTALL
)
_SAMPLE = 50


#: Returns the text to write for a piece, given the translation of each of its units.
Writer = Callable[[Sequence[Translation]], str]


class Piece(NamedTuple):
    """A stretch of a file: the units in it, and how to write it with their translations."""

    line: int
    units: Sequence[Unit]
    write: Writer
    #: Whether a document ends with it.
    ends: bool = False
    #: In an archive, the name of the file that it is part of.
    member: str = ""
    #: For a row of examples, which is a whole document of one sentence.
    context: OwnContext = NO_CONTEXT
    answer_key: AnswerKey | None = None
    #: The row's `source`, whichever of its keys is read.
    row_source: str = ""

    @classmethod
    def fixed(cls, line: int, text: str = "", ends: bool = False) -> "Piece":
        """Returns a piece with nothing to translate, which is written as `text`."""
        return cls(line, (), lambda _: text, ends)

    @classmethod
    def plain(
        cls, line: int, texts: Iterable[str], write: Callable[[list[str]], str], ends: bool = False
    ) -> "Piece":
        """Returns a piece of texts without markup. `write` gets their translations as text."""
        units = [*map(plain_unit, texts)]
        return cls(line, units, lambda done: write([raw(unit.nodes) for unit in done]), ends)

    @property
    def segments(self) -> list[Segment]:
        return [segment for unit in self.units for segment in unit.segments]

    @property
    def sentences(self) -> list[str]:
        """The text of each segment, which a corpus takes for a sentence."""
        return [segment.text for unit in self.units for segment in unit.segments]

    @property
    def phrases(self) -> list[str]:
        return [phrase for unit in self.units for phrase in unit.phrases]

    def as_lines(self, texts: Sequence[str]) -> str:
        """Writes a line for each of the texts, and `<d>` if a document ends with the piece."""
        return "".join(f"{line}\n" for line in (*texts, *[BOUNDARY] * self.ends))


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
    #: For Markdown: the headings that the job's other files link to, by the name of each file.
    linked_headings: Mapping[str, Collection[str]] = field(default_factory=dict, compare=False)
    #: For app strings: the ids that an earlier translation has, whose plural forms then stay.
    earlier_ids: Collection[str] = field(default=(), compare=False)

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
    #: The source language, if the file states it otherwise than by a column's name.
    language: str | None = None
    #: Whether each sentence is an example with its own context.
    has_examples: bool = False


#: Each piece of a file, with the translations of its units.
Translated = Iterable[tuple[Piece, Sequence[Translation]]]


def write_text(stream: Stream, pieces: Translated) -> Iterator[bytes]:
    """Writes any text format: each piece writes itself, and the output is UTF-8."""
    return (piece.write(translations).encode() for piece, translations in pieces)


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
    #: A `document` is running text, which the reader cuts into sentences. `strings` are a
    #: program's messages by their keys, in a kind of file that mostly holds other things.
    kind: Literal["lines", "corpus", "document", "strings"]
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
    #: For such a format: makes the work for `side`'s target language from a source's units, and
    #: the translations in an earlier file, if there is one.
    merge: Callable[[Stream, Stream | None, Side], str] | None = None
    #: For app strings: yields each comment in a file's text, with the offset at which it starts.
    comments: Callable[[str], Iterable[tuple[int, str]]] = lambda text: ()
