"""The lock file: which source each unit of each output was made from. The manual has its format."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dempt_jax.errors import DemptError, first_line
from dempt_jax.files import explain_errors

FILE = Path("dempt.lock")
FORMAT_VERSION = 1


class Entry(NamedTuple):
    """One unit of an output, as it was last written or adopted. Most fields are digests."""

    #: The unit's key, in a format that has keys.
    id: str = ""
    #: The source's sentences, to show the model what a correction was made for.
    source: tuple[str, ...] = ()
    #: The source with its markup, and each of its sentences so, unless they are the same.
    markup: str = ""
    sentences: tuple[str, ...] = ()
    #: The source file's text from the unit before to this one, or for the last to the end.
    layout: str = ""
    #: How many characters that text has, so that it can be compared without parsing the file.
    size: int = 0
    #: The source's comments there, which tells them from those that people add to an output.
    comments: tuple[str, ...] = ()
    translation: str = ""
    #: Whether a person wrote or changed that translation.
    corrected: bool = False
    #: Stands for `translation` if the output has other units than its source: the whole file.
    file: str = ""

    @property
    def text(self) -> tuple[tuple[str, ...], str]:
        """What must stay the same for the translation to stay."""
        return self.source, self.markup

    def stored(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if value}

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Entry":
        fields: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in stored.items()}
        return cls(**fields)


#: The entries of each output, by its path.
Lock = dict[str, list[Entry]]


def digest(content: str | bytes) -> str:
    encoded = content if isinstance(content, bytes) else content.replace("\r\n", "\n").encode()
    return hashlib.blake2b(encoded, digest_size=6).hexdigest()


def in_stored_order(entries: Sequence[Entry]) -> list[Entry]:
    """Sorts entries by their keys. Those without keep the order of their file."""
    return sorted(entries, key=lambda entry: entry.id)


def read_lock() -> Lock:
    with explain_errors("read", FILE):
        lines = FILE.read_bytes().splitlines() if FILE.exists() else []
    lock: Lock = {}
    for number, line in enumerate(lines, 1):
        try:
            if number == 1 and (version := json.loads(line)["format_version"]) != FORMAT_VERSION:
                raise DemptError(
                    f"{FILE} has format version {version}, and this release reads "
                    f"{FORMAT_VERSION}. Upgrade dempt_jax."
                )
            if number > 1 and line.strip():
                stored = json.loads(line)
                lock.setdefault(stored.pop("output"), []).append(Entry.of(stored))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            is_conflict = line.startswith((b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||"))
            raise DemptError(
                f"{FILE}, line {number}, has a merge conflict. Resolve it like its output's."
                if is_conflict
                else f"{FILE}, line {number}, is damaged ({first_line(error)}). Restore the file."
            ) from None
    return lock


def lock_bytes(lock: Lock) -> bytes:
    """A blank line after each entry lets git merge changes to neighbours."""

    def records() -> Iterator[dict[str, Any]]:
        yield {"format_version": FORMAT_VERSION}
        for path, entries in sorted(lock.items()):
            yield from ({"output": path, **entry.stored()} for entry in in_stored_order(entries))

    return "".join(f"{json.dumps(r, ensure_ascii=False)}\n\n" for r in records()).encode()
