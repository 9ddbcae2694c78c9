"""What is known about each translated sentence, as `--report` writes it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from dempt_jax.text.documents import Document


@dataclass(frozen=True)
class Candidate:
    """One translation that the search found or drew, and its log-probability in nats."""

    translation: str
    logprob: float


@dataclass(frozen=True, kw_only=True)
class Record:
    """A sentence with its translation. `file` and `line` say where it stands, if that is known.

    `candidates` is empty unless `nbest`, `samples` or `mbr` was given. Its first is `translation`.
    """

    file: str | None = None
    line: int | None = None
    source: str
    translation: str
    candidates: Sequence[Candidate] = ()

    def as_json(self) -> str:
        """Returns the report's line. It escapes whatever any reader might take for a line break."""
        line = json.dumps(asdict(self), ensure_ascii=False)
        return line.translate({c: f"\\u{c:04x}" for c in (0x85, 0x2028, 0x2029)}) + "\n"


def translated(document: Document, records: Sequence[Record]) -> Document:
    """Returns the document with the translation from each of its records."""
    return replace(document, sentences=[record.translation for record in records])


#: A sentence's result in the journal and between hosts: its text, or its candidates as pairs.
Stored = str | list[Any]


def read_stored(stored: Stored) -> dict[str, Any]:
    """Returns the fields of a `Record` that a stored result gives."""
    if isinstance(stored, str):
        return {"translation": stored}
    return {"translation": stored[0][0], "candidates": tuple(Candidate(*c) for c in stored)}
