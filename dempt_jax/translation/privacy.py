"""Decides which of a source folder's entries are private, and must not reach the output."""

import contextlib
import functools
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from dempt_jax.errors import DemptError, first_line

#: Hidden files, and the lock files in which Office writes its user's name.
_HIDDEN = ".", "~$"


class Privacy:
    """Knows the hidden and the git-ignored entries of a folder.

    `include` has patterns, as in `.gitignore`, for those that are wanted all the same.
    """

    def __init__(self, folder: Path, include: Sequence[str] = ()) -> None:
        self._folder, self._patterns = folder.resolve(), include
        self._include = _spec(include, "--include")
        self.has_exceptions = bool(include)
        checkouts = (p for p in (self._folder, *self._folder.parents) if (p / ".git").exists())
        self._checkout = next(checkouts, None)
        self._rules_in = functools.cache(self._read_rules)

    def is_included(self, relative: Path) -> bool:
        """Whether a pattern asks for this entry, which is given by its path within the folder.

        A pattern for a folder does not ask for what is hidden in it.
        """
        hidden = [step for step in (relative, *relative.parents) if step.name.startswith(_HIDDEN)]
        include = self._include
        if hidden and (around := hidden[0].parent).name:
            anything = f"{around.as_posix()}/\0"
            own = [p for p in self._patterns if not _spec([p], "--include").match_file(anything)]
            include = _spec(own, "--include")
        return include.match_file(_as_pattern_path(relative, self._folder / relative))

    def is_private(self, relative: Path) -> bool:
        """Whether the entry is hidden or ignored, or is a link that would copy such a file."""
        path = self._folder / relative
        if self._is_hidden_or_ignored(path):
            return True
        if not path.is_symlink() or not path.is_file():
            return False
        # A file outside the project is as likely to be a secret as a hidden one.
        target, project = Path(os.path.realpath(path)), self._checkout or self._folder.parent
        if not target.is_relative_to(project):
            return True
        steps = (
            step for step in (target, *target.parents) if not self._folder.is_relative_to(step)
        )
        return any(map(self._is_hidden_or_ignored, steps))

    def _is_hidden_or_ignored(self, path: Path) -> bool:
        if path.name.startswith(_HIDDEN):
            return True
        top = self._checkout or self._folder
        for parent in (parent for parent in path.parents if parent.is_relative_to(top)):
            name = _as_pattern_path(path.relative_to(parent), path)
            if (ignored := self._rules_in(parent).check_file(name).include) is not None:
                return ignored  # As in git, the nearest file of rules decides.
        return False

    def _read_rules(self, parent: Path) -> GitIgnoreSpec:
        """Reads a folder's rules, less those that ignore the whole folder that the user named."""
        files = [parent / ".git/info/exclude", parent / ".gitignore"]
        if parent == self._checkout:
            files.insert(0, _personal_rules(parent))
        files = [file for file in files if file.is_file()]
        lines = [line for f in files for line in f.read_text("utf-8-sig", "replace").splitlines()]
        if self._folder != parent and self._folder.is_relative_to(parent):
            anything = f"{self._folder.relative_to(parent).as_posix()}/\0"
            lines = [line for line in lines if not _spec([line], parent).match_file(anything)]
        return _spec(lines, parent / ".gitignore")


def _personal_rules(checkout: Path) -> Path:
    """Returns the file with the rules that the user has for every checkout."""
    with contextlib.suppress(OSError, subprocess.CalledProcessError):  # No git, or no such key.
        ask = ["git", "config", "--type=path", "core.excludesFile"]
        return checkout / subprocess.check_output(ask, cwd=checkout, text=True).rstrip("\n")
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")


def _spec(patterns: Sequence[str], origin: object) -> GitIgnoreSpec:
    try:
        return GitIgnoreSpec.from_lines(patterns)
    except ValueError as error:
        raise DemptError(f"{origin} has a pattern that is not valid: {first_line(error)}") from None


def _as_pattern_path(relative: Path, path: Path) -> str:
    """Spells a path as patterns expect it, with a slash after a folder."""
    return relative.as_posix() + "/" * (path.is_dir() and not path.is_symlink())
