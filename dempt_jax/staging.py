"""Writes a set of files under hidden names, and then moves all of them into place or none."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock

from dempt_jax.errors import DemptError
from dempt_jax.files import (
    exists,
    explain_errors,
    in_bucket,
    is_device,
    is_real_folder,
    resolved,
    write_whole,
)

#: The stage within an output folder. It has the `new` files, and the `old` ones that they replace.
STAGE = ".dempt-partial"

#: A finished file or folder on a stage, and its place.
Move = tuple[Path, Path]


@dataclass(frozen=True)
class Stage:
    """The hidden places in which a command's outputs are written first."""

    _paths: Mapping[Path, Path]

    def path(self, output: Path) -> Path:
        """Returns where to write an output. For a device or a pipe, that is the output itself."""
        return self._paths[output]

    @contextlib.contextmanager
    def open(self, output: Path) -> Iterator[Callable[[bytes], None]]:
        """Yields a function that appends to an output. Its errors name that output."""

        def write(content: bytes) -> None:
            try:
                file.write(content)
            except OSError:
                with explain_errors("write", output):
                    raise

        with explain_errors("write", output), self.path(output).open("wb") as file:
            yield write
            file.flush()
            if not is_device(output):
                os.fsync(file.fileno())

    def write(self, output: Path, content: bytes) -> None:
        with self.open(output) as write:
            write(content)


@contextlib.contextmanager
def staged_file(output: Path) -> Iterator[Path]:
    """Yields the place in which to write a single file, and removes whatever is left there."""
    if in_bucket(output):
        with tempfile.TemporaryDirectory(prefix="dempt-") as folder:
            yield Path(folder, "file")
    elif is_device(output):  # It must not be replaced.
        yield output
    else:
        partial = _beside(resolved(output), "partial")
        try:
            yield partial
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()


@contextlib.contextmanager
def staged_folder(output: Path) -> Iterator[Path]:
    """Yields an empty, locked stage on the output's file system, and then removes it."""
    if in_bucket(output):
        with tempfile.TemporaryDirectory(prefix="dempt-") as folder:
            Path(folder, "new").mkdir()
            yield Path(folder)
        return
    output = resolved(output)
    stage = output / STAGE if output.exists() else _beside(output, "partial")
    with contextlib.ExitStack() as stack:
        with explain_errors("write in", output):
            stage.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(stage / "lock", blocking=False))
            except filelock.Timeout:
                raise DemptError(
                    f"Another job is writing {output}. Wait for it, or name another output."
                ) from None
            stack.callback(shutil.rmtree, stage, ignore_errors=True)
            for part in (stage / "new", stage / "old"):  # A job that was killed has left them.
                shutil.rmtree(part, ignore_errors=True)
                part.mkdir()
        yield stage


def merging_moves(new: Path, folder: Path, last: str = "") -> Iterator[Move]:
    """Yields the moves that add the contents of `new` to a folder, which keeps its other files.

    The entry named `last` moves last.
    """
    if is_real_folder(new) and (in_bucket(folder) or is_real_folder(folder)):
        for entry in sorted(new.iterdir(), key=lambda entry: (entry.name == last, entry)):
            yield from merging_moves(entry, folder / entry.name)
    else:
        yield new, folder


def move_all(moves: Sequence[Move], aside: Path | None = None) -> None:
    """Makes the moves in order. If one fails or is interrupted, the earlier ones are undone.

    Until the end, each replaced file waits in the folder `aside`, or else beside its place. An
    upload to a bucket is not undone.
    """
    replaced: list[Path] = []
    with contextlib.ExitStack() as undo:
        for number, (new, place) in enumerate(moves):
            with explain_errors("write", place):
                if in_bucket(place):
                    write_whole(place, new.read_bytes())
                    continue
                is_single = new == _beside(place, "partial")
                if is_single and place.exists():
                    shutil.copymode(place, new)
                if exists(place) and len(moves) > 1:
                    old = aside / str(number) if aside and not is_single else _beside(place, "old")
                    undo.callback(_move_back, old, place)
                    replaced.append(place.replace(old))
                undo.callback(_move_back, place, new)
                new.replace(place)
        undo.pop_all()
    for old in replaced:
        old.unlink()


def _move_back(moved: Path, origin: Path) -> None:
    """Undoes a move, if it was made."""
    if exists(moved) and not exists(origin):
        moved.replace(origin)


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(f".{path.name}.{ending}")
