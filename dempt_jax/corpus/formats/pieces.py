"""What every reader is given, and what it gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from dempt_jax.config.schema import FileOptions
from dempt_jax.corpus.documents import BOUNDARY
from dempt_jax.corpus.formats.lines import Stream


class Piece(NamedTuple):
    """A stretch of a file: the sentences in it, and how to write it with their translations."""

    line: int
    sentences: Sequence[str]
    #: Takes the translations of `sentences`, and then those of `phrases`.
    render: Callable[[Sequence[str]], str]
    #: Whether a document ends with it.
    ends: bool = False
    #: Parts of sentences, such as a link's text, that must be found again in the translation.
    phrases: Sequence[str] = ()

    @classmethod
    def fixed(cls, line: int, text: str = "", ends: bool = False) -> "Piece":
        return cls(line, (), lambda _: text, ends)

    def as_lines(self, translations: Sequence[str]) -> str:
        """Instead of `render`: a line for each sentence, and one for the document's end."""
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

    @property
    def lang(self) -> str | None:
        return self.source_lang if self.role == "source" else self.target_lang


class Reader(NamedTuple):
    """A file's pieces, from its start each time, and what was found out about it, in words."""

    pieces: Callable[[], Iterator[Piece]]
    description: str
    #: Which of the file's several texts it gives.
    column: str | None = None
    #: Identifies any other file that it reads.
    depends: str = ""


Opener = Callable[[Stream, Side], Reader]
