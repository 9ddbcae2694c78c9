"""Reads the texts of a comparison, and cuts them into the segments that metrics take."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dempt_jax.config.schema import FileOptions
from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.corpus import read_together
from dempt_jax.formats.input_file import InputFile
from dempt_jax.text.documents import Document, align, format_documents, sentences_of
from dempt_jax.text.example_rows import AnswerKey

Documents = Sequence[Document]
#: A file's name, or documents in memory.
Text = str | Documents


class Segments(NamedTuple):
    """Parallel sentences or whole documents, with a list for each reference and each system."""

    source: Sequence[str] | None
    references: Sequence[Sequence[str]]
    hypotheses: Sequence[Sequence[str]]


@dataclass(frozen=True)
class ComparedTexts:
    """The documents of the source, if it is given, of each reference and of each system."""

    source: Documents | None
    references: Sequence[Documents]
    hypotheses: Sequence[Documents]
    #: If the documents are rows of examples, and some expect words: the answer key of each.
    answer_keys: Sequence[AnswerKey | None] = ()

    @classmethod
    def read(
        cls,
        source: Text | None,
        references: Sequence[Text],
        hypotheses: Sequence[Text],
        side: Side,
        by_sentence: bool = True,
    ) -> "ComparedTexts":
        """Reads the files, and checks that they line up.

        Unless `by_sentence`, a hypothesis need only have as many documents as the other files.
        """
        given = [_open(text, replace(side, role="target")) for text in references]
        given += [_open(source, side)] if source else []
        systems = [_open(text, replace(side, role="hypothesis")) for text in hypotheses]
        try:
            sides = read_together([*given, *systems])
        except DemptError:
            if by_sentence or not given:
                raise
            sides = read_together(given)
            for text in systems:
                documents = text.resolve_blank_lines().documents()
                if len(documents) > len(sides[0]) and not any(documents[-1]):
                    documents.pop()
                align(_placeholders(sides[0]), _placeholders(documents), given[0].name, text.name)
                sides.append(documents)
        for text, reference in zip(given[: len(references)], sides, strict=False):
            if not any(map(any, reference)):
                raise DemptError(f"{text.name} has no sentences. Check --reference.")
        if source and not references and not any(map(any, sides[0])):
            raise DemptError(f"{given[0].name} has no sentences. Check --source.")
        if references and given[0].format.name == "review":
            sides = [_where_translated(documents, sides[0]) for documents in sides]
        keys = (text.answer_keys() for text in (*given, *systems) if text.has_examples)
        return cls(
            source=sides[len(references)] if source else None,
            references=sides[: len(references)],
            hypotheses=sides[len(given) :],
            answer_keys=next(filter(any, keys), ()),
        )

    def sentences(self) -> Segments:
        return self._segments(sentences_of)

    def documents(self, joiner: str = " ") -> Segments:
        """Returns each document as one segment, with `joiner` between its sentences."""
        return self._segments(lambda documents: (joiner.join(filter(None, d)) for d in documents))

    def _segments(self, cut: Callable[[Documents], Iterable[str]]) -> Segments:
        """Cuts each text into segments, and drops those that are empty in every text.

        Those are only spacing, and would change the draws of the bootstrap.
        """
        sides = [*self.references, *self.hypotheses, *filter(None, [self.source])]
        rows = filter(any, zip(*map(cut, sides), strict=True))
        columns, count = list(zip(*rows, strict=True)), len(self.references)
        source = columns.pop() if self.source else None
        return Segments(source, columns[:count], columns[count:])


def _open(text: Text, side: Side) -> InputFile:
    if isinstance(text, str):
        return InputFile(text, side)
    options = FileOptions(format="lines", blank_lines="sentence")
    content = format_documents(text).encode()
    return InputFile(f"the {side.role}", Side(side.role, options=options), content)


def _where_translated(documents: Documents, reference: Documents) -> list[Document]:
    """Empties the sentences that are only context, as nobody has approved a translation."""
    return [
        replace(own, sentences=[text * bool(other) for text, other in zip(own, pair, strict=True)])
        for own, pair in zip(documents, reference, strict=True)
    ]


def _placeholders(documents: Documents) -> list[Document]:
    """Replaces each document by one sentence, so that `align` checks only their number."""
    return [Document(["."], line=document.line) for document in documents]
