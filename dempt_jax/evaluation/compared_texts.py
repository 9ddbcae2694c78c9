"""The texts of a comparison: read together, and cut into the segments that metrics take."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.corpus import read_together
from dempt_jax.formats.input_file import InputFile
from dempt_jax.text.documents import Document, align

Documents = Sequence[Document]


class Segments(NamedTuple):
    """Sentences or whole documents. `references` and `hypotheses` have a list for each file."""

    source: Sequence[str] | None
    references: Sequence[Sequence[str]]
    hypotheses: Sequence[Sequence[str]]


@dataclass(frozen=True)
class ComparedTexts:
    source: Documents | None
    references: Sequence[Documents]
    hypotheses: Sequence[Documents]

    @classmethod
    def read(
        cls,
        source: str | None,
        references: Sequence[str],
        hypotheses: Sequence[str],
        side: Side,
        by_sentence: bool = True,
    ) -> "ComparedTexts":
        """Unless `by_sentence`, the hypotheses need only have as many documents as the rest."""
        given = [InputFile(name, replace(side, role="target")) for name in references]
        given += [InputFile(source, side)] if source else []
        systems = [InputFile(name, replace(side, role="hypothesis")) for name in hypotheses]
        try:
            sides = read_together([*given, *systems])
        except DemptError:
            if by_sentence:
                raise
            sides = read_together(given)
            for text in systems:
                own = text.alone().documents()
                own = own[:-1] if len(own) > len(sides[0]) and not any(own[-1]) else own
                align(_whole(sides[0]), _whole(own), given[0].name, text.name)
                sides.append(own)
        for name, reference in zip(references, sides, strict=False):
            if not any(map(any, reference)):
                raise DemptError(f"{name} has no sentences. Check --reference.")
        return cls(
            sides[len(references)] if source else None,
            sides[: len(references)],
            sides[len(given) :],
        )

    def sentences(self) -> Segments:
        return self._segments(lambda documents: (s for d in documents for s in d))

    def documents(self, joiner: str = " ") -> Segments:
        return self._segments(lambda documents: (joiner.join(filter(None, d)) for d in documents))

    def _segments(self, cut: Callable[[Documents], Iterator[str]]) -> Segments:
        """Without those that are empty on every side: they are spacing, and would change draws."""
        sides = [*self.references, *self.hypotheses, *filter(None, [self.source])]
        rows = filter(any, zip(*map(cut, sides), strict=True))
        columns, count = list(zip(*rows, strict=True)), len(self.references)
        source = columns.pop() if self.source else None
        return Segments(source, columns[:count], columns[count:])


def _whole(documents: Documents) -> list[Document]:
    return [Document(["."], line=document.line) for document in documents]
