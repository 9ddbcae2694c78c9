"""Sorts a folder's contents into documents to translate, entries to copy, and private ones."""

import codecs
import collections
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.files import is_real_folder
from dempt_jax.formats.common.messages import OtherLanguages
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.common.stream import Stream, suffix
from dempt_jax.formats.input_file import InputFile, natural_order, open_member
from dempt_jax.formats.markdown.headings import linked_headings
from dempt_jax.formats.registry import FORMATS, format_by_suffix, format_named, suffixes_of
from dempt_jax.outputs import MANIFEST
from dempt_jax.reporting import log
from dempt_jax.text.languages import LANGUAGES, bare_language
from dempt_jax.translation.privacy import Privacy

#: A copy of these would make the output a second checkout, or take the place of its manifest.
_NEVER_COPIED = ".git", ".hg", ".svn", MANIFEST
#: The paths of text files that are for programs, or are part of other people's packages.
_FOR_PROGRAMS = re.compile(
    r"(?:^|/)(?:robots|ads|app-ads|security|CMakeLists|runtime|constraints|VERSION)\.txt$"
    r"|requirements[^/]*(?:/[^/]*)?\.txt$|\.LICENSE\.txt$|(?:^|/)node_modules/"
)
_KINDS_NAMED, _ENTRIES_NAMED = 12, 50


class Contents(NamedTuple):
    """A folder's entries, by what becomes of them. A subfolder comes before what it holds."""

    documents: list[InputFile]
    copied: list[Path]
    left_behind: list[Path]


def sort_folder(folder: Path, chosen: str | None, side: Side, include: Sequence[str]) -> Contents:
    """Sorts the entries. `chosen` is the ending that follows `#`, and `include` is `--include`."""
    wanted, left_behind = list[Path](), list[Path]()
    for path, is_wanted in _entries(folder, Path(), Privacy(folder, include)):
        (wanted if is_wanted else left_behind).append(folder / path)
    endings = [chosen.lower().lstrip(".")] if chosen else [*suffixes_of("lines", "document")]
    endings += [bare_language(side.lang)] if side.lang and not chosen else []
    endings += [s for own in FORMATS if own.is_work and not chosen for s in own.suffixes]
    if side.options.format and format_named(side.options.format).kind == "corpus":
        endings += suffixes_of("corpus")
    files = [path for path in wanted if path.is_file() and not _links_within(path, folder)]
    files = [path for path in files if not _is_hidden(path.relative_to(folder))]
    files = sorted((path for path in files if path.stat().st_size), key=natural_order)
    # Beside files with suffixes, one without is a script, a Makefile or the like.
    if any(suffix(path.name) for path in files):
        files = [path for path in files if suffix(path.name) or path.name.upper() == "README"]
    files = [
        f for f in files if suffix(f.name) in endings and _is_source(f.relative_to(folder), side)
    ]
    if not files:
        message = (
            f"{folder} has no file that ends in .{', .'.join(filter(None, endings))}. Name the "
            f"ending to translate, as in '{folder}#tmx'."
        )
        raise DemptError(f"{message} {describe_left_behind(folder, left_behind)}".strip())
    side = with_linked_headings(side, files)
    texts = list(filter(None, (_open(path, side) for path in files)))
    documents = {Path(text.file) for text in texts}
    return Contents(texts, [path for path in wanted if path not in documents], left_behind)


def with_linked_headings(side: Side, files: Sequence[Path]) -> Side:
    """Tells the readers which headings the Markdown among the files links to."""
    pages = (path for path in files if suffix(path.name) in ("md", "markdown", "mdx"))
    texts = ("".join(Stream(str(path), encoding=side.options.encoding).blocks()) for path in pages)
    return replace(side, linked_headings=linked_headings(texts))


def describe_left_behind(folder: Path, entries: Sequence[Path]) -> str:
    """Names the private entries, or returns nothing if there are none."""
    names = [f"{path.relative_to(folder)}{'/' * is_real_folder(path)}" for path in entries]
    reason = "hidden, git-ignored, or linked to such a file or from outside the project"
    return f"Left behind, as {reason}: {_listed(names)}. --include PATTERN takes any." * bool(names)


def describe_left_over(output: Path, names: Sequence[str]) -> str:
    """Names the files of earlier jobs whose sources are now gone or left behind."""
    return f"{output} still has these from an earlier job: {_listed(names)}. Delete any unwanted."


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _ENTRIES_NAMED
    return ", ".join(names[:_ENTRIES_NAMED]) + f" and {more:,} more" * (more > 0)


def describe_copies(entries: Sequence[Path]) -> str:
    """Names the kinds of file among the entries, as in `.png (3), Makefile`."""
    files = (path for path in entries if path.is_symlink() or not path.is_dir())
    kinds = collections.Counter(f".{suffix(p.name)}" if suffix(p.name) else p.name for p in files)
    named = [kind + f" ({n})" * (n > 1) for kind, n in kinds.most_common(_KINDS_NAMED)]
    return ", ".join(named) + " and others" * (len(kinds) > _KINDS_NAMED)


def copy_file(path: Path, folder: Path, target: Path) -> None:
    """Copies a file with its mode. A link stays one, unless it leads to a file elsewhere."""
    if path.is_symlink() and (_links_within(path, folder) or not path.is_file()):
        target.symlink_to(path.readlink())
    else:
        shutil.copy2(path, target)


def _is_source(path: Path, side: Side) -> bool:
    """Whether a file is for people, and is not named as a translation, as `index.en.md` is."""
    if (own := format_by_suffix(path.name)) and own.is_work:  # As `locale/es/a.po` is for Spanish.
        named = {*map(bare_language, (*path.parent.parts, *path.name.split(".")[:-1]))} & {
            *LANGUAGES
        }
        elsewhere = named and not named & {
            bare_language(c or "") for c in (side.lang, side.target_lang)
        }
    else:
        elsewhere = side.target_lang != side.lang and side.target_lang in path.name.split(".")[1:-1]
    return not elsewhere and not _FOR_PROGRAMS.search(path.as_posix())


def _open(path: Path, side: Side) -> InputFile | None:
    """Opens a document, unless it is a catalogue or the like for other languages."""
    _refuse_other_encoding(path, side.options.encoding)
    try:
        return open_member(path, side).resolve_blank_lines()
    except OtherLanguages as error:
        log.warning(f"{error} It is copied as it is.")
        return None


def _refuse_other_encoding(path: Path, given: str | None) -> None:
    """Refuses a UTF-8 file in a folder that is read in another encoding, which would garble it."""
    stream = Stream(str(path), encoding=given)
    if not given or codecs.lookup(stream.encoding).name.startswith("utf-8"):
        return
    try:
        is_ascii = [text.isascii() for text in codecs.iterdecode(stream.unpacked(), "utf-8")]
    except UnicodeDecodeError:
        return
    if not all(is_ascii):
        raise DemptError(
            f"{path} is UTF-8, but {given} was named for its folder. Save all the folder's files "
            "in one encoding, or translate those of each encoding apart."
        )


def _entries(
    folder: Path, parent: Path, privacy: Privacy, in_private: bool = False
) -> Iterator[tuple[Path, bool]]:
    """Yields the files, links and subfolders below `parent`, and whether each is wanted.

    Their paths are relative to the folder. A private subfolder with nothing wanted is one entry.
    """
    for name in sorted(set(os.listdir(folder / parent)) - {*_NEVER_COPIED}):
        relative, path = parent / name, folder / parent / name
        is_private = (in_private or privacy.is_private(relative)) and not privacy.is_included(
            relative
        )
        if not is_real_folder(path):
            yield from [(relative, not is_private)] if path.is_symlink() or path.is_file() else []
            continue
        may_hold_wanted = not is_private or privacy.has_exceptions
        inner = list(_entries(folder, relative, privacy, is_private)) if may_hold_wanted else []
        is_wanted = not is_private or any(wanted for _, wanted in inner)
        yield from [(relative, is_wanted), *(inner if is_wanted else ())]


def _is_hidden(relative: Path) -> bool:
    return any(part.startswith((".", "~$")) for part in relative.parts)


def _links_within(path: Path, folder: Path) -> bool:
    """Whether it is a relative link that stays in the folder, and so will lead to the output's."""
    if not path.is_symlink() or path.readlink().is_absolute():
        return False
    return Path(os.path.realpath(path)).is_relative_to(folder.resolve())
