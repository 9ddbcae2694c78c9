"""Sorts a folder's contents into the documents to translate, and all else, which is copied."""

import collections
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.common.stream import suffix
from dempt_jax.formats.common.units import OtherLanguages
from dempt_jax.formats.input_file import InputFile, files_in, open_member
from dempt_jax.formats.registry import FORMATS, format_by_suffix, format_named, suffixes_of
from dempt_jax.reporting import log
from dempt_jax.text.languages import LANGUAGES, bare_language

#: A copy of these would make the output a second checkout.
_VERSION_CONTROL = (".git", ".hg", ".svn")
#: The paths of text files that are for programs, or are part of other people's packages.
_FOR_PROGRAMS = re.compile(
    r"(?:^|/)(?:robots|ads|app-ads|security|CMakeLists|runtime|constraints|VERSION)\.txt$"
    r"|requirements[^/]*(?:/[^/]*)?\.txt$|\.LICENSE\.txt$|(?:^|/)node_modules/"
)
_KINDS_NAMED = 12


def sort_folder(folder: Path, chosen: str | None, side: Side) -> tuple[list[InputFile], list[Path]]:
    """Returns the documents, and every other entry. `chosen` is the ending that follows `#`."""
    endings = [chosen.lower().lstrip(".")] if chosen else [*suffixes_of("lines", "document")]
    endings += [bare_language(side.lang)] if side.lang and not chosen else []
    endings += [s for own in FORMATS if own.is_work and not chosen for s in own.suffixes]
    if side.options.format and format_named(side.options.format).kind == "corpus":
        endings += suffixes_of("corpus")
    files = [path for path in files_in(folder) if not _links_within(path, folder)]
    # Beside files with suffixes, one without is a script, a Makefile or the like.
    if any(suffix(path.name) for path in files):
        files = [path for path in files if suffix(path.name) or path.name.upper() == "README"]
    files = [
        f for f in files if suffix(f.name) in endings and _is_source(f.relative_to(folder), side)
    ]
    if not files:
        raise DemptError(
            f"{folder} has no file that ends in .{', .'.join(filter(None, endings))}. Name the "
            f"ending to translate, as in '{folder}#tmx'."
        )
    texts = list(filter(None, (_open(path, side) for path in files)))
    documents = {Path(text.file) for text in texts}
    return texts, [path for path in _entries(folder) if path not in documents]


def describe_copies(entries: Sequence[Path]) -> str:
    """Names the kinds of file among the entries, as in `.png (3), Makefile`."""
    files = (path for path in entries if path.is_symlink() or not path.is_dir())
    kinds = collections.Counter(f".{suffix(p.name)}" if suffix(p.name) else p.name for p in files)
    named = [kind + f" ({n})" * (n > 1) for kind, n in kinds.most_common(_KINDS_NAMED)]
    return ", ".join(named) + " and others" * (len(kinds) > _KINDS_NAMED)


def copy_entry(path: Path, folder: Path, target: Path) -> None:
    """Copies an entry with its mode. A link stays one, unless it leads to a file elsewhere."""
    if path.is_symlink() and (_links_within(path, folder) or not path.is_file()):
        target.symlink_to(path.readlink())
    elif path.is_dir():
        target.mkdir(exist_ok=True)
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
    try:
        return open_member(path, side).resolve_blank_lines()
    except OtherLanguages as error:
        log.warning(f"{error} It is copied as it is.")
        return None


def _entries(folder: Path) -> Iterator[Path]:
    """Yields the files, links and folders at any depth, hidden ones too."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name not in _VERSION_CONTROL)
        paths = (Path(parent, name) for name in (*folders, *sorted(names)))
        yield from (path for path in paths if path.is_symlink() or path.is_file() or path.is_dir())


def _links_within(path: Path, folder: Path) -> bool:
    """Whether it is a relative link that stays in the folder, and so will lead to the output's."""
    if not path.is_symlink() or path.readlink().is_absolute():
        return False
    return Path(os.path.realpath(path)).is_relative_to(folder.resolve())
