"""Handles paths on a disk or in a bucket, and writes files atomically."""

import contextlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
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
    """Writes a file atomically, on a disk or in a bucket."""
    if in_bucket(path):
        with explain_errors("write", path):
            path.write_bytes(content)  # An object appears only when its upload ends.
    else:
        with whole_file(path) as write:
            write(content)


def write_json(path: Path, content: object) -> None:
    write_whole(path, f"{json.dumps(content, indent=2)}\n".encode())


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[Callable[[bytes], object]]:
    """Yields a `write` function, and replaces `path` atomically when the block succeeds.

    A device or a pipe is written directly, as it must not be replaced.
    """
    if in_bucket(path):
        with tempfile.TemporaryFile() as file:
            yield file.write
            file.seek(0)
            write_whole(path, file.read())
    elif is_device(path):
        with path.open("wb") as device:
            yield device.write
    else:
        real = path.resolve()
        partial = real.with_name(f".{real.name}.partial")
        try:
            with explain_errors("write", path), partial.open("wb") as file:
                yield file.write
                file.flush()
                os.fsync(file.fileno())
                if real.exists():
                    shutil.copymode(real, partial)
                partial.replace(real)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()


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


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuses, before any long work, an output that cannot be written or is also an input."""
    if in_bucket(path):
        probe = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        with explain_errors("write", path):
            probe.write_bytes(b"")
            probe.unlink()
        is_input = path in inputs
    elif path.is_dir():
        raise DemptError(f"{path} is a folder. Name a file for the output.")
    elif not path.parent.is_dir():
        raise DemptError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    elif not os.access(path if path.exists() else path.parent, os.W_OK):
        raise DemptError(f"Cannot write {path}: permission denied.")
    else:
        is_input = path.is_file() and any(_includes(p, path) for p in inputs if not in_bucket(p))
    if is_input:
        raise DemptError(f"{path} is also an input. Name another file for the output.")


def _includes(source: Path, path: Path) -> bool:
    """Returns whether `source` is the file at `path`, or a folder that contains it."""
    inside = source.is_dir() and path.resolve().is_relative_to(source.resolve())
    return inside or (source.exists() and path.samefile(source))
