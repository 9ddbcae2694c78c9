"""What is known about each translated sentence, as `--report` writes it."""

import collections
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal, get_args

from dempt_jax.reporting import log
from dempt_jax.text.documents import Document

Flag = Literal[
    "number",
    "placeholder",
    "address",
    "term",
    "loop",
    "length",
    "empty",
    "untranslated",
    "ambiguous",
]
FLAGS: tuple[Flag, ...] = get_args(Flag)


@dataclass(frozen=True)
class Candidate:
    """One translation that the search found or drew, and its log-probability in nats if known."""

    translation: str
    logprob: float | None


@dataclass(frozen=True)
class Match:
    """A pair from the memory, and how like the sentence its source is, from 0 to 1."""

    source: str
    translation: str
    score: float


@dataclass(frozen=True, kw_only=True)
class Record:
    """A sentence with its translation. `file` and `line` say where it stands, if that is known.

    `origin` is `memory` for an exact match, `kept` if the file had its translation, and `copied` if
    there was nothing to translate or it is in the target language already. `sync` also reports
    each `superseded` correction. `match` is the memory's best.
    `confidence` is the geometric mean of the probabilities of the translation's tokens.
    `flags` names the checks that failed.
    `candidates` is empty unless `nbest`, `samples` or `mbr` was given. Its first is `translation`.
    """

    file: str | None = None
    line: int | None = None
    source: str
    translation: str
    origin: Literal["model", "memory", "kept", "copied", "superseded"] = "model"
    confidence: float | None = None
    flags: Sequence[Flag] = ()
    candidates: Sequence[Candidate] = ()
    match: Match | None = None

    def ranked(self, rank: int) -> str:
        """Returns the candidate of this rank, counted from 0, or else the translation."""
        has_it = 0 < rank < len(self.candidates)
        return self.candidates[rank].translation if has_it else self.translation

    def as_json(self) -> str:
        """Returns the report's line. It escapes whatever any reader might take for a line break."""
        line = json.dumps(asdict(self), ensure_ascii=False)
        return line.translate({c: f"\\u{c:04x}" for c in (0x85, 0x2028, 0x2029)}) + "\n"


def with_flags(record: Record, *flags: Flag) -> Record:
    """Returns the record with these flags too, in the usual order."""
    return replace(record, flags=tuple(flag for flag in FLAGS if flag in (*record.flags, *flags)))


#: A record after the numbers of its document and of its sentence.
Placed = tuple[int, int, Record]


def in_order(documents: Sequence[Document], placed: Iterable[Placed]) -> list[list[Record]]:
    """Sorts records that come in any order into their documents."""
    found = {(d, s): record for d, s, record in placed}
    return [[found[d, s] for s in range(len(document))] for d, document in enumerate(documents)]


def translated(document: Document, records: Sequence[Record]) -> Document:
    """Returns the document with the translation from each of its records."""
    return replace(document, sentences=[record.translation for record in records])


class FlagSummary:
    """Counts the flags of a job's records, for one warning at its end."""

    def __init__(self) -> None:
        self.sentences = self.flagged = 0
        self._counts, self._first = collections.Counter[str](), ""

    def add(self, records: Iterable[Record], file: str | None = None) -> None:
        """Counts records. `file` names theirs, if it is one of several."""
        for record in records:
            self.sentences += 1
            self.flagged += bool(record.flags)
            self._counts.update(record.flags)
            if record.flags and not self._first:
                place = f"line {record.line}" if record.line else f"sentence {self.sentences}"
                self._first = f"{place} of {file}" if file else place

    def warn(self, advice: str) -> None:
        if self.flagged:
            counts = ", ".join(f"{flag}: {count}" for flag, count in self._counts.most_common())
            log.warning(
                f"{self.flagged} of {self.sentences} translation(s) failed a check ({counts}), "
                f"first at {self._first}. {advice}"
            )
