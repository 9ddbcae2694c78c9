"""Guards everything that a command writes: nothing of the user's is replaced by accident.

A command lists its outputs in an `Outputs` before it does any work, and writes them within
`Outputs.writing`, so that they appear together or not at all.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dempt_jax.errors import DemptError
from dempt_jax.files import (
    exists,
    explain_errors,
    in_bucket,
    is_device,
    is_link,
    is_real_folder,
    resolved,
    write_json,
)
from dempt_jax.staging import STAGE, Stage, merging_moves, move_all, staged_file, staged_folder

#: The file in an output folder that records what was last written there.
MANIFEST = ".dempt-outputs.json"
#: Marks an SQLite file as a review store, in its header's `application_id`.
STORE_APPLICATION_ID = b"DeMP"

_MANIFEST_VERSION = 1
_FILES_NAMED = 20


def is_store_header(start: bytes) -> bool:
    """Returns whether a file that starts with these bytes is a review store."""
    return start.startswith(b"SQLite format 3\0") and start[68:72] == STORE_APPLICATION_ID


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """All that one command writes. Making it refuses the outputs that must not be replaced.

    Those are the `inputs`, review stores, and files in the `folder` that are not as they were last
    written. `overwrite` allows all three, and is `None` for a command that lacks that flag.
    """

    #: The files that the user named one by one.
    files: Sequence[Path] = ()
    folder: Path | None = None
    #: The files and links that may be written in the folder, and the subfolders to make there.
    members: Sequence[Path] = ()
    subfolders: Sequence[Path] = ()
    #: The original of each member that is only a copy. A file that equals it loses nothing.
    originals: Mapping[Path, Path] = field(default_factory=dict)
    inputs: Collection[Path] = ()
    overwrite: bool | None = None

    def __post_init__(self) -> None:
        taken = {self._place(path) for path in (*self.members, *self.subfolders)}
        taken |= {resolved(self.folder), resolved(self.folder) / MANIFEST} if self.folder else set()
        for path in self.files:
            if resolved(path) in taken and not is_device(path):
                raise DemptError(f"{path} is named for two outputs. Name another file for one.")
            taken.add(resolved(path))
            if not self._is_in_folder(path):
                check_writable(path)
        if self.folder:
            _check_writable_folder(self.folder)
        self._refuse_protected()

    @contextlib.contextmanager
    def writing(self) -> Iterator[Stage]:
        """Yields a stage to write the outputs on, and moves them into place if the block succeeds.

        They are checked again first, as someone may have edited one during a long job.
        """
        with contextlib.ExitStack() as stack:
            paths = {p: stack.enter_context(staged_file(p)) for p in self._files_elsewhere()}
            moves = [(new, resolved(path)) for path, new in paths.items() if new != path]
            if not self.folder:
                yield Stage(paths)
                self._refuse_protected()
                move_all(moves)
                return
            stage = stack.enter_context(staged_folder(self.folder))
            names = {path: self._name(path) for path in self._files_in_folder()}
            paths |= {path: stage / "new" / name for path, name in names.items()}
            with explain_errors("write in", self.folder):
                for folder in [stage / "new" / self._name(path) for path in self.subfolders]:
                    folder.mkdir(parents=True, exist_ok=True)
                for path in names:
                    paths[path].parent.mkdir(parents=True, exist_ok=True)
            yield Stage(paths)
            self._refuse_protected()
            with explain_errors("write in", self.folder):
                written = {
                    name: _fingerprint(paths[path])
                    for path, name in names.items()
                    if exists(paths[path])
                }
                _write_manifest(stage / "new", _read_manifest(self.folder) | written)
                moves = [
                    *merging_moves(stage / "new", resolved(self.folder), last=MANIFEST),
                    *moves,
                ]
            move_all(moves, stage / "old")

    def left_over(self) -> list[str]:
        """Names the files that an earlier command wrote in the folder, and this one will not."""
        assert self.folder
        own = map(self._name, (*self._files_in_folder(), *self.subfolders))
        earlier = _read_manifest(self.folder).keys() - own
        return sorted(name for name in earlier if exists(self.folder / name))

    def _refuse_protected(self) -> None:
        found: dict[str, list[Path]] = {}
        for path, reason in self._protected():
            found.setdefault(reason, []).append(path)
        if found and not self.overwrite:
            reasons = " ".join(f"{_listed(paths)}: {reason}." for reason, paths in found.items())
            flag = "" if self.overwrite is None else ", or give --overwrite to replace such files"
            raise DemptError(f"Nothing is written. {reasons} Name another output{flag}.")

    def _protected(self) -> Iterator[tuple[Path, str]]:
        """Yields each output that exists and must be kept, with the reason."""
        inputs = {_identity(path) for path in self.inputs} - {None}
        in_folder, recorded = {*self._files_in_folder()}, self._recorded()
        # A file or a link where a subfolder belongs is replaced, and nothing lies within it.
        obstacles = {p for p in self.subfolders if exists(p) and not is_real_folder(p)}
        for path in (*self._files_elsewhere(), *sorted(in_folder | obstacles)):
            if not exists(path) or is_device(path) or not obstacles.isdisjoint(path.parents):
                continue
            if is_real_folder(path):
                raise DemptError(f"{path} is a folder, and a file must go there. Move it away.")
            is_member = path in in_folder or path in obstacles
            with explain_errors("read", path):
                # Replacing a link in the folder leaves the file that it leads to alone.
                is_file = not (is_member and is_link(path))
                if is_file and _identity(path) in inputs:
                    yield path, "also an input"
                elif is_file and _is_store(path):
                    yield path, "a review store"
                elif is_member and not self._is_as_written(path, recorded):
                    yield path, "not written by dempt, or changed since"

    def _is_as_written(self, path: Path, recorded: Collection[tuple[str, str]]) -> bool:
        fingerprint, original = _fingerprint(path), self.originals.get(path)
        if (self._name(path), fingerprint) in recorded:
            return True
        return original is not None and fingerprint == _fingerprint(original)

    def _recorded(self) -> set[tuple[str, str]]:
        """Returns the names and fingerprints of the files that were written in the folder.

        A command that was killed while it moved them into place left its manifest on the stage.
        """
        folders = [self.folder, self.folder / STAGE / "new"] if self.folder else []
        return {entry for folder in folders for entry in _read_manifest(folder).items()}

    def _is_in_folder(self, path: Path) -> bool:
        if not self.folder or in_bucket(path) or in_bucket(self.folder) or is_device(path):
            return False
        return resolved(path).is_relative_to(resolved(self.folder))

    def _files_in_folder(self) -> list[Path]:
        return [*self.members, *filter(self._is_in_folder, self.files)]

    def _files_elsewhere(self) -> list[Path]:
        return [path for path in self.files if not self._is_in_folder(path)]

    def _name(self, path: Path) -> str:
        """Returns an output's path within the folder, as the manifest spells it."""
        assert self.folder
        folder, path = (
            (resolved(self.folder), resolved(path)) if path in self.files else (self.folder, path)
        )
        return "/".join(path.parts[len(folder.parts) :])

    def _place(self, member: Path) -> Path:
        assert self.folder
        return resolved(self.folder) / self._name(member)


def check_writable(path: Path) -> None:
    """Refuses, before any long work, a file that cannot be written."""
    if in_bucket(path):
        probe = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        with explain_errors("write", path):
            probe.write_bytes(b"")
            probe.unlink()
    elif path.is_dir():
        raise DemptError(f"{path} is a folder. Name a file for the output.")
    elif not path.parent.is_dir():
        raise DemptError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    elif not os.access(path if path.exists() else path.parent, os.W_OK):
        raise DemptError(f"Cannot write {path}: permission denied.")


def _check_writable_folder(folder: Path) -> None:
    if in_bucket(folder):
        check_writable(folder / MANIFEST)
        return
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise DemptError(f"Cannot write in {folder}: {nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK):
        raise DemptError(f"Cannot write in {folder}: permission denied.")


def _listed(paths: Sequence[Path]) -> str:
    more = len(paths) - _FILES_NAMED
    return ", ".join(map(str, paths[:_FILES_NAMED])) + f" and {more:,} more" * (more > 0)


def _identity(path: Path) -> object:
    """Returns what all the names of one file share, or `None` if there is no such file."""
    if in_bucket(path):
        return str(path)
    with contextlib.suppress(OSError):
        return (status := path.stat()).st_dev, status.st_ino
    return None


def _is_store(path: Path) -> bool:
    with path.open("rb") as file:
        return is_store_header(file.read(100))


def _fingerprint(path: Path) -> str:
    if is_link(path):
        return f"link to {path.readlink()}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_manifest(folder: Path) -> dict[str, str]:
    """Returns each written file's fingerprint. Without a readable manifest, no file is ours."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] == _MANIFEST_VERSION:
            return {name: str(value) for name, value in dict(manifest["files"]).items()}
    return {}


def _write_manifest(folder: Path, files: Mapping[str, str]) -> None:
    manifest = {"format_version": _MANIFEST_VERSION, "files": dict(sorted(files.items()))}
    write_json(folder / MANIFEST, manifest)
