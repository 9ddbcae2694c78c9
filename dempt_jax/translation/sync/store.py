"""Replaces outputs and the lock as if at once, so that they agree after a kill at any moment.

New contents go into hidden files first, and then a line of the journal lists them with their
entries. From then on they count as written: the next run makes any move that is still to be made.
"""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from dempt_jax.errors import DemptError
from dempt_jax.files import cache_folder, explain_errors, resolved, write_whole
from dempt_jax.reporting import log
from dempt_jax.translation.sync import lock as locks
from dempt_jax.translation.sync.lock import Entry, Lock, digest
from dempt_jax.translation.sync.plan import existing_bytes

JOURNAL = Path(".dempt.lock.journal")


class Change(NamedTuple):
    """An output's bytes before and after, where `None` is no file, and its new entries."""

    path: str
    old: bytes | None
    new: bytes | None
    entries: Sequence[Entry]


class Store:
    """The project's lock, with the changes of this run and of any run that was killed."""

    def __init__(self) -> None:
        self.lock: Lock = locks.read_lock()
        #: The outputs that somebody changed while they were being translated.
        self.refused: list[str] = []
        with explain_errors("read", JOURNAL):
            lines = JOURNAL.read_bytes().split(b"\n")[:-1] if JOURNAL.exists() else []
        for line in lines:
            self._apply(json.loads(line))

    def commit(self, changes: Sequence[Change]) -> None:
        """Writes some outputs together."""
        for path, old, new, _ in changes:
            if new not in (None, old):
                with explain_errors("write", Path(path)):
                    _stage(path).parent.mkdir(parents=True, exist_ok=True)
                    _write(_stage(path), new or b"", "wb")
        records = [
            {
                "path": path,
                "old": _digest(old),
                "new": _digest(new),
                "entries": [*map(Entry.stored, own)],
            }
            for path, old, new, own in changes
        ]
        with explain_errors("write", JOURNAL):
            _write(JOURNAL, f"{json.dumps(records)}\n".encode(), "ab")
        self._apply(records)

    def close(self) -> None:
        """Saves the lock if it has changed, and only then forgets the journal."""
        if JOURNAL.exists():
            write_whole(locks.FILE, locks.lock_bytes(self.lock))
            JOURNAL.unlink()
        while self.refused:
            _stage(self.refused.pop()).unlink(missing_ok=True)

    def _apply(self, records: Sequence[dict[str, Any]]) -> None:
        for record in records:
            path, is_removal = record["path"], record["new"] is None
            is_open = Path(path).exists() if is_removal else _stage(path).exists()
            if is_open and record["old"] != record["new"]:
                if _digest(existing_bytes(path)) != record["old"]:
                    log.warning(f"{path} was changed meanwhile, and is left alone. Run this again.")
                    self.refused.append(path)
                    continue
                with explain_errors("write", Path(path)):
                    _replace(path, is_removal)
            self.lock[path] = [*map(Entry.of, record["entries"])]


@contextlib.contextmanager
def open_store() -> Iterator[Store]:
    """Keeps other runs off the project, and finishes what an earlier one has left."""
    folder = cache_folder("projects") or Path(tempfile.gettempdir())
    try:
        with filelock.FileLock(folder / f"{digest(os.fsencode(Path.cwd()))}.lock", blocking=False):
            (store := Store()).close()
            with contextlib.closing(store):
                yield store
    except filelock.Timeout:
        raise DemptError("Another `dempt sync` is running in this project. Wait for it.") from None


def _stage(path: str) -> Path:
    real = resolved(Path(path))
    return real.with_name(f".{real.name}.dempt-new")


def _replace(path: str, is_removal: bool) -> None:
    if is_removal:
        return Path(path).unlink()
    if Path(path).exists():
        shutil.copymode(path, _stage(path))
    _stage(path).replace(resolved(Path(path)))


def _write(path: Path, content: bytes, mode: str) -> None:
    with path.open(mode) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _digest(content: bytes | None) -> str | None:
    return None if content is None else digest(content)
