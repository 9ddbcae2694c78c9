"""Keeps the sentences that are in the target language already away from the model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from dempt_jax.text.detection import is_in_target_language
from dempt_jax.text.documents import Document, as_one_line, kept_for
from dempt_jax.text.languages import Languages
from dempt_jax.translation.records import Placed


@dataclass(frozen=True)
class LeftAlone:
    """Documents in which such sentences are blank. As context, they would teach a model to copy."""

    documents: Sequence[Document]
    originals: Sequence[Document]

    def restored(self, records: Iterable[Placed]) -> Iterator[Placed]:
        """Gives the record of each blanked sentence its text back, as its own translation."""
        for d, s, record in records:
            if (text := self.originals[d][s]) != self.documents[d][s]:
                record = replace(record, source=text, translation=as_one_line(text))
            yield d, s, record


def leave_alone(documents: Sequence[Document], languages: Languages) -> LeftAlone:
    def blanked(document: Document) -> Document:
        sentences = [
            "" if not kept_for(document, s) and is_in_target_language(text, languages) else text
            for s, text in enumerate(document)
        ]
        return replace(document, sentences=sentences)

    return LeftAlone([*map(blanked, documents)], documents)
