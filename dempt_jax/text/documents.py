"""Documents, their plain-text form with `<d>` between them, and the check that two sides agree."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from dempt_jax.errors import DemptError
from dempt_jax.text.annotations import NO_ANNOTATION, Annotation
from dempt_jax.text.example_rows import NO_CONTEXT, OwnContext

BOUNDARY = "<d>"


class UnequalSides(DemptError):
    """Two sides of a corpus differ in their numbers of documents or sentences."""


@dataclass(frozen=True)
class Document:
    """Sentences in order. It iterates and indexes like a tuple of them.

    `line` is the first sentence's line in its file, `lines` that of each, `file` the file's name
    if it is one of several, and `closed` says that a `<d>` line follows the last. They serve
    messages and output layout, and take no part in comparisons.
    """

    sentences: Sequence[str]
    line: int | None = field(default=None, compare=False, kw_only=True)
    lines: Sequence[int] = field(default=(), compare=False, kw_only=True)
    file: str | None = field(default=None, compare=False, kw_only=True)
    closed: bool = field(default=True, compare=False, kw_only=True)
    #: Empty, or for each sentence the translation that it has already and keeps, if any.
    kept: Sequence[str | None] = field(default=(), compare=False, kw_only=True)
    #: Empty, or what the file says about each sentence.
    annotations: Sequence[Annotation] = field(default=(), compare=False, kw_only=True)
    context: OwnContext = field(default=NO_CONTEXT, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        sentences = tuple(self.sentences)
        if isinstance(self.sentences, str) or not all(isinstance(s, str) for s in sentences):
            raise TypeError("A document is a list of sentences, each a string.")
        object.__setattr__(self, "sentences", sentences)

    def __repr__(self) -> str:
        return f"Document(sentences={self.sentences!r})"

    def __len__(self) -> int:
        return len(self.sentences)

    def __iter__(self) -> Iterator[str]:
        return iter(self.sentences)

    def __getitem__(self, index: int) -> str:
        return self.sentences[index]


def sentences_of(documents: Iterable[Document]) -> list[str]:
    return [sentence for document in documents for sentence in document]


def after_context(document: Document) -> list[str]:
    """Returns the sentences of a source document's own context, and then its others."""
    return [*document.context.sources, *document]


def format_documents(documents: Iterable[Document]) -> str:
    """Returns the documents as text: a sentence a line, and `<d>` after each closed document."""
    return "".join(f"{line}\n" for d in documents for line in (*d, *[BOUNDARY] * d.closed))


def require_unicode(text: str) -> None:
    """Refuses a string with half of a surrogate pair, which no tokeniser takes."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise DemptError(
            f"The text has {text[error.start]!a} after {text[: error.start][-20:]!r}. That is no "
            "character: the text was probably decoded wrongly."
        ) from error


def clean(sentence: str) -> str:
    """Normalises a sentence: composed accents (NFC), one line, and no surrounding space."""
    return unicodedata.normalize("NFC", sentence).strip().replace("\n", " ")


def as_one_line(translation: str) -> str:
    """Makes a model's output safe to write as a line, so that it cannot shift the layout."""
    line = " ".join(translation.replace("\0", "").splitlines()).strip()
    return "< d >" if line.lstrip("\ufeff").strip() == BOUNDARY else line


def kept_for(document: Document, sentence: int) -> str | None:
    """Returns the translation that a sentence has already, if it has one."""
    return document.kept[sentence] if document.kept else None


def annotation_for(document: Document, sentence: int) -> Annotation:
    return document.annotations[sentence] if document.annotations else NO_ANNOTATION


def line_of(document: Document, sentence: int) -> int | None:
    """Returns a sentence's line in its file, if that is known."""
    if document.line is None:
        return None
    return document.lines[sentence] if document.lines else document.line + sentence


def locate(documents: Sequence[Document], document: int, sentence: int) -> str:
    """Describes a sentence's position for a message, by its line if that is known."""
    doc = documents[document]
    if (line := line_of(doc, sentence)) is None:
        return f"document {document + 1}, sentence {sentence + 1}"
    return f"line {line}" + (f" of {doc.file}" if doc.file else "")


def align(
    first: Sequence[Document], second: Sequence[Document], first_name: str, second_name: str
) -> tuple[list[Document], list[Document]]:
    """Returns both sides if their documents and sentence counts match, and raises otherwise.

    Blank lines at the very end that have no counterpart are taken for an editor's, and left out.
    """
    first, second = _trim(first, second), _trim(second, first)
    advice = "Both need the same sentences, one a line, and the same <d> lines."
    for number, (a, b) in enumerate(zip(first, second, strict=False), start=1):
        if len(a) != len(b):
            raise UnequalSides(
                f"Document {number} has {len(a)} sentences in {_place(first_name, a)} but "
                f"{len(b)} in {_place(second_name, b)}. {advice}"
            )
    if len(first) != len(second):
        shared = min(len(first), len(second))
        name, longer = (first_name, first) if len(first) > shared else (second_name, second)
        raise UnequalSides(
            f"{first_name} has {len(first)} documents but {second_name} has {len(second)}: "
            f"document {shared + 1} is only in {_place(name, longer[shared])}. {advice}"
        )
    return first, second


def _trim(side: Sequence[Document], other: Sequence[Document]) -> list[Document]:
    """Drops the blank sentences at the end of `side` that `other` does not have."""
    if not side or side[-1].closed:
        return list(side)
    *earlier, last = side
    keep = len(other[len(earlier)]) if len(other) > len(earlier) else 0
    if any(last.sentences[keep:]):
        return list(side)
    if len(other) <= len(earlier):
        return earlier
    return [*earlier, replace(last, sentences=last.sentences[:keep])]


def _place(name: str, document: Document) -> str:
    return name if document.line is None else f"{name} (from line {document.line})"
