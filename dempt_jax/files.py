"""Handles paths on a disk or in a bucket, and writes files atomically."""

import contextlib
import json
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from dempt_jax.errors import DemptError, first_line

_SECONDS_BETWEEN_UPLOADS = 30


def as_path(name: str | os.PathLike[str]) -> Path:
    """Returns the path, with `~` expanded.

    A `gs://` name gives an object with those methods of `Path` that make sense in a bucket.
    """
    if not in_bucket(name):
        return Path(name).expanduser()
    from etils import epath

    return cast(Path, epath.Path(name))


def in_bucket(name: str | os.PathLike[str]) -> bool:
    return os.fspath(name).startswith("gs://")


@contextlib.contextmanager
def explain_errors(action: str, path: Path, cure: str = "") -> Iterator[None]:
    """Turns an I/O error into a `DemptError`: "Cannot `action` `path`", the cause and `cure`."""
    try:
        yield
    except Exception as error:  # A bucket's client raises more than `OSError`.
        if isinstance(error, DemptError) or not (isinstance(error, OSError) or in_bucket(path)):
            raise
        reason = getattr(error, "strerror", None) or first_line(error)
        if isinstance(error, FileNotFoundError):
            reason = "No such file or directory"
        cure = "Check the path and your access to the bucket." if in_bucket(path) else cure
        raise DemptError(f"Cannot {action} {path}: {reason}. {cure}".strip()) from error


def make_folder(path: Path) -> None:
    """Creates the folder and its parents, if they are missing."""
    with explain_errors("make the folder", path):
        path.mkdir(parents=True, exist_ok=True)


def cache_folder(name: str) -> Path | None:
    """Returns the cache's private subfolder `name`, or `None` if it cannot be written."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = Path(os.environ.get("DEMPT_CACHE") or Path(home, "dempt_jax"))
    with contextlib.suppress(OSError):
        root.mkdir(parents=True, exist_ok=True)
        (root / name).mkdir(mode=0o700, exist_ok=True)
    return root / name if os.access(root / name, os.W_OK) else None


def write_whole(path: Path, content: bytes) -> None:
    """Writes one of our own files atomically, on a disk or in a bucket.

    A file that the user names goes through `outputs.Outputs` instead.
    """
    if in_bucket(path):
        with explain_errors("write", path):
            path.write_bytes(content)  # An object appears only when its upload ends.
        return
    real = path.resolve()
    partial = real.with_name(f".{real.name}.partial")
    try:
        with explain_errors("write", path):
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if real.exists():
                shutil.copymode(real, partial)
            partial.replace(real)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def json_bytes(content: object) -> bytes:
    return f"{json.dumps(content, indent=2)}\n".encode()


def write_json(path: Path, content: object) -> None:
    write_whole(path, json_bytes(content))


def resolved(path: Path) -> Path:
    """Returns the absolute path with its links followed. A bucket has neither kind of alias."""
    return path if in_bucket(path) else Path(os.path.realpath(path))


def exists(path: Path) -> bool:
    """Returns whether anything is at the path, even a link that leads nowhere."""
    return is_link(path) or path.exists()


def is_link(path: Path) -> bool:
    return not in_bucket(path) and path.is_symlink()


def is_real_folder(path: Path) -> bool:
    """Returns whether the path is a folder, and not a link to one."""
    return path.is_dir() and not is_link(path)


def is_device(path: Path) -> bool:
    """Returns whether the path is a special file, such as a device or a pipe."""
    return not in_bucket(path) and path.exists() and not path.is_file() and not path.is_dir()


class GrowingFile:
    """A file that starts with `content` and is appended to, on a disk or in a bucket.

    An object in a bucket cannot be appended to, so there the whole file is uploaded now and then.
    """

    def __init__(self, path: Path, content: bytes = b"") -> None:
        write_whole(path, content)
        self._path, self._content = path, bytearray(content)
        self._uploaded, self._upload_time = len(content), time.monotonic()

    def append(self, content: bytes) -> None:
        if in_bucket(self._path):
            self._content += content
            if time.monotonic() - self._upload_time > _SECONDS_BETWEEN_UPLOADS:
                self.flush()
        else:
            with explain_errors("write", self._path), self._path.open("ab") as file:
                file.write(content)

    def flush(self) -> None:
        """Uploads the file if it is in a bucket and has grown since the last upload."""
        if len(self._content) > self._uploaded:
            write_whole(self._path, bytes(self._content))
            self._uploaded, self._upload_time = len(self._content), time.monotonic()
