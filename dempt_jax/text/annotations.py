"""What a file says about a sentence besides its text."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

#: Stands for a line break in a unit's sentence. It is protected, and ends a sentence.
LINE_BREAK = "<br/>"
_LONGEST_NOTE = 300  # In characters.


class StandIn(NamedTuple):
    """Text that a sentence shows in place of what the document has, such as `{1}` for `<x/>`."""

    shown: str
    original: str
    #: Whether the original is an inline code of XLIFF or TMX, rather than text.
    is_markup: bool = False


@dataclass(frozen=True)
class Annotation:
    """The facts about one sentence that the model, the memory, the checks and exports need."""

    #: gettext's context, which tells two meanings of one text apart.
    msgctxt: str = ""
    #: Which of a message's plural forms the sentence is for.
    plural_form: int | None = None
    #: The count's placeholder, in a form that is for one thing and so may do without it.
    optional_count: str = ""
    #: Code, formulas and the like, which the translation must have as they are.
    verbatim: tuple[str, ...] = ()
    stand_ins: tuple[StandIn, ...] = ()
    #: What the file's author tells translators about it.
    note: str = ""
    #: The syntaxes that it has besides those of any text, by their names in `protected.py`.
    syntaxes: tuple[str, ...] = ()
    #: The most characters that its translation may have.
    max_length: int | None = None
    #: Whether the translation that its file has is marked as a draft.
    needs_review: bool = False
    #: An earlier version of its source, with the translation that a person gave that.
    earlier: tuple[str, str] | None = None

    @property
    def description(self) -> str:
        """All that a model is told about the sentence, on one line."""
        limit = f"at most {self.max_length} characters" if self.max_length else ""
        parts = filter(None, (limit, self.msgctxt, self.note))
        return " ".join("; ".join(parts).split())[:_LONGEST_NOTE]

    def as_json(self) -> str:
        """Returns the fields that are set, as a JSON object."""
        return json.dumps({k: v for k, v in vars(self).items() if v != getattr(Annotation, k)})

    @classmethod
    def from_json(cls, text: str) -> "Annotation":
        stored = json.loads(text)
        verbatim = tuple(stored.pop("verbatim", ()))
        stand_ins = tuple(StandIn(*stand_in) for stand_in in stored.pop("stand_ins", ()))
        syntaxes = tuple(stored.pop("syntaxes", ()))
        return cls(**stored, syntaxes=syntaxes, verbatim=verbatim, stand_ins=stand_ins)


NO_ANNOTATION = Annotation()


def split_at_stand_ins(text: str, stand_ins: Sequence[StandIn]) -> Iterator[str | StandIn]:
    """Yields a sentence or its translation as plain stretches, and the stand-ins between them."""
    unused, done = list(stand_ins), 0
    # A number that stands in for a count is not part of a longer one.
    patterns = (rf"(?<!\d){s}(?!\d)" if s.isdigit() else re.escape(s) for s, *_ in stand_ins)
    for found in re.finditer("|".join(patterns), text) if stand_ins else ():
        if stand_in := next((other for other in unused if other.shown == found[0]), None):
            unused.remove(stand_in)
            yield from (text[done : found.start()], stand_in)
            done = found.end()
    yield text[done:]


def as_in_document(text: str, stand_ins: Sequence[StandIn]) -> str:
    """Returns a sentence or its translation with the original in each stand-in's place."""
    parts = split_at_stand_ins(text, stand_ins)
    return "".join(part if isinstance(part, str) else part.original for part in parts)


def without_line_breaks(text: str) -> str:
    return text.replace(LINE_BREAK, " ")
