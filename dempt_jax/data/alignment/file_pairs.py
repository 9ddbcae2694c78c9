"""Pairs the files of two folders by their names, which may differ by a language tag."""

import collections
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from dempt_jax.formats.common.stream import suffix
from dempt_jax.formats.input_file import files_in
from dempt_jax.formats.registry import FORMATS, suffixes_of
from dempt_jax.text.languages import Languages, bare_language, names_of

#: A script or a region after a language, as in `zh-Hans` and `pt_BR`.
_VARIANT = r"(?:[-_](?:han[st]|latn|cyrl))?(?:[-_](?:{region}|\d{{3}}))?"


class Pairing(NamedTuple):
    """The pairs in the source's order, and the files that are in none."""

    pairs: list[tuple[Path, Path]]
    unpaired: list[Path]
    #: The files of kinds that no format reads.
    unread: list[Path]


class _File(NamedTuple):
    path: Path
    #: The path within its folder, and the same without its side's language.
    name: str
    untagged: str

    @property
    def is_tagged(self) -> bool:
        return self.name != self.untagged


def pair_files(
    folders: Sequence[Path], languages: Languages, endings: Sequence[str | None] = (None, None)
) -> Pairing:
    """Pairs each source file with its translation. The two folders may be the same, or nested.

    `endings` restricts a side to the files with that suffix. A name that fits several files equally
    pairs none of them.
    """
    sides, unread = [], list[Path]()
    for own, other in ((0, 1), (1, 0)):
        untag = _tag_remover(languages[own], languages[other])
        paths = _own_files(folders[own], folders[other])
        names = (path.relative_to(folders[own]).as_posix() for path in paths)
        files = [_File(path, name, untag(name)) for path, name in zip(paths, names, strict=True)]
        sides.append([file for file in files if _is_read(file, endings[own])])
        unread += [file.path for file in files if not _is_read(file, endings[own])]

    keys: list[Callable[[_File], str | None]] = [
        lambda file: file.untagged if file.is_tagged else None,
        lambda file: file.name,
        lambda file: file.untagged,
        lambda file: _without_suffix(file.untagged),
    ]
    partners, taken = dict[Path, Path](), set[Path]()
    for key in keys:
        sources, targets = (
            _by_key([file for file in side if file.path.absolute() not in taken], key)
            for side in sides
        )
        for name in filter(targets.__contains__, sources):
            both = {sources[name].absolute(), targets[name].absolute()}
            if not both & taken and not sources[name].samefile(targets[name]):
                partners[sources[name]] = targets[name]
                taken |= both
    read = dict.fromkeys(file.path for side in sides for file in side)
    return Pairing(
        pairs=[(file.path, partners[file.path]) for file in sides[0] if file.path in partners],
        unpaired=[path for path in read if path.absolute() not in taken],
        unread=[path for path in dict.fromkeys(unread) if path not in read],
    )


def _own_files(folder: Path, other: Path) -> list[Path]:
    """Lists a folder's files, without those of the other side's folder if that lies within it."""
    files, outer, inner = files_in(folder), folder.resolve(), other.resolve()
    if outer not in inner.parents:
        return files
    return [path for path in files if not path.is_relative_to(folder / inner.relative_to(outer))]


def _is_read(file: _File, ending: str | None) -> bool:
    """Whether the file has the chosen ending, or else that of a format or of its language."""
    if ending:
        return suffix(file.path.name) == ending.lower()
    return suffix(file.untagged) in suffixes_of(*{format.kind for format in FORMATS})


def _tag_remover(code: str, other: str) -> Callable[[str], str]:
    """Returns a function that takes a language's tags out of a path.

    A tag is a folder, a part between dots, or the start or the end of the name. Elsewhere, as in
    `mise-en-page`, it is a word.
    """
    exact = "[-_]".join(map(re.escape, re.split("[-_]", code)))
    tag = opening = exact
    if (bare := bare_language(code)) != bare_language(other):
        names = "|".join(map(re.escape, sorted({bare, *names_of(bare)})))
        tag = f"{exact}|(?:{names}){_VARIANT.format(region='[a-z]{2}')}"
        opening = f"{exact}|(?:{names}){_VARIANT.format(region='(?-i:[A-Z]{2})')}"
    folder = re.compile(rf"(?<![^/])(?:{tag})/", re.IGNORECASE)
    patterns = (
        rf"\.(?:{tag})(?=\.|$)",
        rf"(?:[-_ ]+(?:{tag})| ?\((?:{tag})\))(?=\.|$)",
        rf"^(?:{opening})(?:[-_ ]+|(?=\.|$))",
    )

    def untag(path: str) -> str:
        parents, slash, name = folder.sub("", path).rpartition("/")
        shorter = (re.sub(pattern, "", name, count=1, flags=re.IGNORECASE) for pattern in patterns)
        return parents + slash + next((short for short in shorter if short != name), name)

    return untag


def _without_suffix(name: str) -> str:
    name = name.removesuffix(".gz")
    return name.rpartition(".")[0] if suffix(name) else name


def _by_key(files: Sequence[_File], key: Callable[[_File], str | None]) -> dict[str, Path]:
    """Returns the one file that has each key. A tagged file goes before an untagged one."""
    groups = collections.defaultdict(list)
    for file in files:
        if (name := key(file)) is not None:
            groups[name].append(file)
    best = {name: [f for f in group if f.is_tagged] or group for name, group in groups.items()}
    return {name: group[0].path for name, group in best.items() if len(group) == 1}
