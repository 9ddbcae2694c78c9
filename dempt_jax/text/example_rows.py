"""What a row of examples gives besides its sentence: its own context, and how it is judged."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple


class OwnContext(NamedTuple):
    """Sentences before a document's first. They are read, but never translated or trained on."""

    sources: tuple[str, ...] = ()
    #: One for each source. It is empty if the translation is not known.
    translations: tuple[str, ...] = ()


NO_CONTEXT = OwnContext()


class AnswerKey(NamedTuple):
    """The words by which a translation is judged, and the kind of difficulty that they test."""

    expected: tuple[str, ...]
    wrong: tuple[str, ...]
    kind: str

    def accepts(self, translation: str) -> bool:
        """Whether the translation has one of the expected words, and none of the wrong ones."""
        text = _spaced_words(translation)

        def has_any(entries: Sequence[str]) -> bool:
            return any(_spaced_words(entry) in text for entry in entries)

        return has_any(self.expected) and not has_any(self.wrong)


def _spaced_words(text: str) -> str:
    """Returns the text's words without their case, each between spaces."""
    words = re.findall(r"\w+", unicodedata.normalize("NFC", text.casefold()))
    return f" {' '.join(words)} "
