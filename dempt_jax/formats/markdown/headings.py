"""Keeps the links to headings working, whose addresses come from the untranslated text."""

import collections
import html
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath
from urllib.parse import unquote

_LINK = re.compile(
    r"""(?:\]\(<?|\]:[ \t]*|href=["'])(?!\w+://)([^\s#()<>"']{0,300})#([^\s()<>"']+)"""
)
_ID = re.compile(r"""\s(?:id|name)=["']([^"']+)|\{:?[ ]*#([\w:.-]+)""")


def linked_headings(texts: Iterable[str]) -> dict[str, set[str]]:
    """Collects the fragments of the texts' links by the name of their file, which may be empty."""
    fragments = collections.defaultdict[str, set[str]](set)
    for text in texts:
        for path, fragment in _LINK.findall(text) if "#" in text else ():
            fragments[_page(path)].add(unquote(fragment))
    return fragments


def _page(path: str) -> str:
    """Returns the name by which a link or a path knows a page. A folder stands for its index."""
    own = PurePosixPath(unquote(path))
    return own.parent.name or "index" if own.stem.lower() in ("index", "readme") else own.stem


class Anchors:
    """Gives a file's headings, in order, the ids that links need and the file lacks."""

    def __init__(self, file: str, text: str, by_others: Mapping[str, Collection[str]]) -> None:
        names = {_page(file), _page(PurePosixPath(file).name)}
        by_itself = linked_headings([text])
        linked = {*by_itself[""]}.union(
            *(own.get(n, ()) for n in names for own in (by_itself, by_others))
        )
        self._wanted, self._seen = (
            collections.defaultdict[str, list[str]](list),
            collections.Counter[str](),
        )
        for fragment in sorted(linked - {a or b for a, b in _ID.findall(text)} if linked else ()):
            self._wanted[_letters(fragment)].append(fragment)

    def next_heading(self, heading: str) -> list[str]:
        """Returns the tags for the next heading. Its second occurrence is linked as `name-1`."""
        name = _letters(heading)
        earlier, self._seen[name] = self._seen[name], self._seen[name] + 1
        fragments = self._wanted.pop(f"{name}{earlier or ''}", [])
        return [f'<a id="{html.escape(fragment)}"></a>' for fragment in fragments]


def _letters(text: str) -> str:
    """Returns what all the sites' rules for ids keep of a heading."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
