"""Reads a source or an output as a list of units that can be compared, and used again."""

import bisect
import collections
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dempt_jax.formats.common.pieces import Piece
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.input_file import InputFile
from dempt_jax.markup.nodes import Gap, Node, Nodes, XmlCode, leaves, raw
from dempt_jax.markup.sentences import nodes_in, sentences_in, stripped
from dempt_jax.markup.units import Translation, Unit
from dempt_jax.translation.sync.lock import Entry, digest

_PREAMBLE = re.compile(r"(?:[\s\ufeff]|---|<\?xml[^>]*>)*")


class Comment(NamedTuple):
    text: str
    #: Whether it stands before all of its file's content, as credits do.
    is_heading: bool


class Placed(NamedTuple):
    """A unit with some content, and the numbers of its piece and of itself in that."""

    unit: Unit
    place: tuple[int, int]
    #: What stands before the content, the content, and what follows it.
    before: Nodes
    content: Nodes
    after: Nodes

    @property
    def text(self) -> str:
        return " ".join(segment.text for segment in self.unit.segments)

    @property
    def kept(self) -> str:
        """The translation that a bilingual file has for it."""
        return "".join(segment.kept or "" for segment in self.unit.segments)

    @property
    def written(self) -> str:
        return raw(self.content)

    @property
    def digest(self) -> str:
        return digest(self.written)

    def sentences(self) -> list[Nodes]:
        """Lists each sentence of prose with its markup."""
        parts = self.unit.parts if self.unit.is_prose else ()
        return [_as_written(sentence.nodes) for sentence in sentences_in(parts)]

    def with_content_of(self, other: "Placed") -> Translation:
        """Returns this unit's translation, which the `other` unit is."""
        nodes = other.unit.content or [*self.before, *_as_written(other.content), *self.after]
        return Translation(nodes, is_new=True)


@dataclass(frozen=True)
class UnitFile:
    """A file that is read whole."""

    file: InputFile
    #: An output's bytes. Its pieces may be in another order, and without what lies between them.
    content: bytes | None = None

    @functools.cached_property
    def pieces(self) -> list[Piece]:
        return list(self.file.pieces())

    @functools.cached_property
    def units(self) -> list[Placed]:
        """Lists the units that are not blank. A key that comes again gets a number."""
        units, seen = [], collections.Counter[str]()
        for p, piece in enumerate(self.pieces):
            for n, unit in enumerate(piece.units):
                seen[unit.id] += 1
                if unit.id and seen[unit.id] > 1:
                    unit = unit._replace(id=f"{unit.id}#{seen[unit.id]}")
                nodes = nodes_of(unit)
                parts = stripped(nodes, _content_of) if unit.is_prose else ([], nodes, [])
                if raw(parts[1]).strip():
                    units.append(Placed(unit, (p, n), *parts))
        return units

    def entries(self) -> list[Entry]:
        """Returns each unit's entry as a source, without a translation."""
        layouts = itertools.repeat(("", 0)) if self.file.format.merge else self._layouts()
        entries = [_entry(own, *layout) for own, layout in zip(self.units, layouts, strict=False)]
        for number, comment in self.comments if entries else ():
            entry = entries[number := min(number, len(entries) - 1)]
            entries[number] = entry._replace(comments=(*entry.comments, digest(comment.text)))
        return entries

    def line_of(self, unit: Placed) -> int:
        return self.pieces[unit.place[0]].line

    @functools.cached_property
    def text(self) -> str:
        """An output's text, or a source's as it is written if nothing changes."""
        stream = self.content and Stream(self.file.name, self.content)
        return "".join(stream.blocks() if stream else self._written)

    @functools.cached_property
    def _written(self) -> list[str]:
        return [piece.write([as_it_is(unit) for unit in piece.units]) for piece in self.pieces]

    @functools.cached_property
    def comments(self) -> list[tuple[int, Comment]]:
        """Lists the comments of app strings, each with the number of units on earlier lines."""
        if self.file.format.kind != "strings":
            return []
        breaks = [found.start() for found in re.finditer("\n", self.text)]
        lines, listed, done = sorted(map(self.line_of, self.units)), [], 0
        for start, text in self.file.format.comments(self.text):
            is_heading = done >= 0 and bool(_PREAMBLE.fullmatch(self.text, done, start))
            done = start + len(text) if is_heading else -1
            number = bisect.bisect_left(lines, 1 + bisect.bisect(breaks, start))
            listed.append((number, Comment(text, is_heading)))
        return listed

    def _layouts(self) -> Iterator[tuple[str, int]]:
        """Yields the digest and size of the text up to each unit. A key's order counts too."""
        ends = [own.place[0] + 1 for own in self.units[:-1]] + [len(self.pieces)]
        start, earlier_id = 0, ""
        for own, end in zip(self.units, ends, strict=False):
            text = "".join(self._written[start:end]).replace("\r\n", "\n")
            yield digest(earlier_id + text), len(text)
            start, earlier_id = end, own.unit.id


def nodes_of(unit: Unit) -> list[Node]:
    return list(nodes_in(unit.parts)) or [segment.text for segment in unit.segments]


def as_it_is(unit: Unit) -> Translation:
    """Returns the translation that changes no text. Prose gets what any translation of it gets."""
    return Translation(nodes_of(unit), is_new=unit.is_prose and bool(unit.segments))


def _entry(own: Placed, layout: str, size: int) -> Entry:
    segments = own.unit.segments
    form = next((segment.annotation.plural_form for segment in segments), None)
    markup = own.digest if form is None else digest(f"{own.digest}{form}")
    sentences = tuple(digest(raw(nodes)) for nodes in own.sentences())
    source = tuple(segment.text for segment in segments)
    return Entry(own.unit.id, source, markup, sentences * (sentences != (markup,)), layout, size)


def _content_of(node: Node) -> str:
    """Space and the tags of blocks at a unit's ends belong to the file's layout."""
    return "" if isinstance(node, Gap) else raw([node]).strip()


def _as_written(nodes: Sequence[Node]) -> Nodes:
    """Returns nodes that a writer takes as they are, without looking for its own units in them."""
    return [leaf if isinstance(leaf, XmlCode) else raw([leaf]) for leaf in leaves(nodes)]
