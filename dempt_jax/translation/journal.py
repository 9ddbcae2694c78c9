"""The finished documents of a job, kept until its output is whole."""

import contextlib
import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from dempt_jax.backends.interface import Draft
from dempt_jax.errors import DemptError
from dempt_jax.files import cache_folder, in_bucket, is_device, make_folder
from dempt_jax.text.documents import Document, after_context, kept_for

#: Part of every key. Raise it when what is stored, or how it is computed, changes.
_VERSION = 4


class Journal:
    """Stores translations under a hash of all that they depend on. With no path, it keeps none."""

    def __init__(self, path: Path | None, job_key: str = "") -> None:
        self._path, self._job_key = path, job_key
        self._database = _connect(path) if path else None

    def keys(self, documents: Sequence[Document], interdependent: bool) -> list[str]:
        """Makes each document's key. Random context makes them `interdependent`."""
        others = key_of(documents=[*map(after_context, documents)]) if interdependent else None
        return [
            key_of(
                job=self._job_key,
                sentences=document.sentences,
                kept=[kept_for(document, s) for s in range(len(document))],
                notes=[annotation.as_json() for annotation in document.annotations],
                context=document.context,
                others=others,
                place=number if interdependent else None,
            )
            for number, document in enumerate(documents)
        ]

    def get(self, key: str) -> list[list[Draft]] | None:
        """Returns the drafts of each of a document's sentences."""
        found = self._execute("SELECT text FROM documents WHERE key = ?", key)
        return [[Draft(*draft) for draft in own] for own in json.loads(found[0])] if found else None

    def put(self, key: str, sentences: Sequence[Sequence[Draft]]) -> None:
        self._execute("REPLACE INTO documents VALUES (?, ?)", key, json.dumps(sentences))

    def close(self, keep: bool) -> None:
        if self._database and self._path:
            with contextlib.suppress(DemptError):
                keep = keep and bool(self._execute("SELECT 1 FROM documents LIMIT 1"))
            self._database.close()
            if not keep:
                self._path.unlink(missing_ok=True)

    def _execute(self, statement: str, *values: str) -> tuple[str] | None:
        try:
            return self._database.execute(statement, values).fetchone() if self._database else None
        except sqlite3.Error as error:
            raise DemptError(
                f"Cannot use {self._path}: {error}. Make room, or delete it."
            ) from error


def key_of(**parts: object) -> str:
    """Hashes named values, which must be JSON's."""
    text = json.dumps({"version": _VERSION, **parts}, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


@contextlib.contextmanager
def journal_for(output: Path | None, job_key: str = "") -> Iterator[Journal]:
    """Opens the hidden journal beside the output, and deletes it if the job ends well.

    That of an output in a bucket is in the cache. Standard output and pipes have none.
    """
    path = None
    if output and in_bucket(output):
        path = folder / key_of(output=str(output)) if (folder := cache_folder("jobs")) else None
    elif output and not is_device(output):
        path = output.resolve().with_name(f".{output.resolve().name}.resume")
        make_folder(path.parent)
    journal, whole = Journal(path, job_key), False
    try:
        yield journal
        whole = True
    finally:
        journal.close(keep=not whole)


def _connect(path: Path, again: bool = True) -> sqlite3.Connection:
    """Opens the database with an exclusive lock, which keeps a second job off the output."""
    try:
        database = sqlite3.connect(path, timeout=0, isolation_level=None)
        database.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
            "PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE;"
            "CREATE TABLE IF NOT EXISTS documents (key TEXT PRIMARY KEY, text TEXT); COMMIT;"
        )
        return database
    except sqlite3.Error as error:
        if error.sqlite_errorname == "SQLITE_BUSY":
            raise DemptError(
                f"Another job is writing this output, and holds {path}. Wait for it, or name "
                "another output."
            ) from error
        if not again or isinstance(error, sqlite3.OperationalError):
            raise DemptError(f"Cannot write {path}: {error}.") from error
    path.unlink()  # A damaged journal is dropped, which only costs time.
    return _connect(path, again=False)
