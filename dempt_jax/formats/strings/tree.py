"""Turns the strings of a tree of keys, as JSON and YAML have it, into pieces of the file."""

import bisect
import collections
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from dempt_jax.formats.common.messages import text_nodes
from dempt_jax.formats.common.pieces import Piece, Side
from dempt_jax.formats.strings.messages import Form, forms_to_write, keyed_unit
from dempt_jax.markup.nodes import raw
from dempt_jax.markup.units import Translation
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.protected import message_syntaxes
from dempt_jax.text.syntax import icu

Path = tuple[str, ...]

_COUNT = re.compile(r"\{\{\s*count\s*\}\}|%?\{count\}|%count%")


@dataclass(frozen=True)
class Member:
    """A string in the tree, and its place in the file's text."""

    path: Path
    value: str
    #: Where the value before it ends, where its key starts, and the range of its own value.
    gap: int
    key: int
    start: int
    end: int
    #: Spells another value in its place.
    spell: Callable[[str], str]
    #: What stands between it and a new neighbour.
    separator: str
    note: str = ""


class Plural(NamedTuple):
    """Says which plural a member is a form of."""

    group: Path
    category: str
    ordinal: bool = False


def tree_pieces(
    text: str, members: Sequence[Member], plural_of: Callable[[Member], Plural | None], side: Side
) -> Iterator[Piece]:
    """Yields the whole text. Each of the members is a unit, and a plural has the target's forms."""
    breaks, done = [found.start() for found in re.finditer("\n", text)], 0
    groups = collections.defaultdict[Path, dict[str, Member]](dict)
    for member in members:
        if plural := plural_of(member):
            groups[plural.group].setdefault(plural.category, member)

    def piece(before: str, member: Member, form: Form | None = None) -> Piece:
        line, number = 1 + bisect.bisect(breaks, member.start), form.number if form else None
        syntaxes = message_syntaxes(*["icu"] * icu.has_arguments(member.value))
        about = Annotation(note=member.note, plural_form=number, syntaxes=syntaxes)
        nodes, key = text_nodes(member.value, hard_breaks=True), _id_of(member.path)
        unit = keyed_unit(key, nodes, line, side, about, form.shown_count if form else None)
        write = functools.partial(_write, before, text[member.start : member.end], member)
        return Piece(line, [unit], write)

    for member in members:
        plural = plural_of(member)
        group = groups[plural.group] if plural else {}
        if not plural or "other" not in group or len(group) < 2 or group[plural.category] != member:
            yield piece(text[done : member.start], member)
            done = member.end
            continue
        texts = {category: own.value for category, own in group.items()}
        id_of = functools.partial(_id_of_form, group["other"].path)
        wanted = forms_to_write(texts, _COUNT, side, id_of, plural.ordinal)
        forms = {form.category: form for form in wanted}
        if forms.keys() == group.keys():
            own = forms[plural.category]
            yield piece(
                text[done : member.start], replace(group[own.source], path=member.path), own
            )
        elif member == next(iter(group.values())):  # All forms take the first one's place.
            for number, form in enumerate(forms.values()):
                source = group[form.source]
                before = member.separator if number else text[done : member.key]
                before += _renamed(text[source.key : source.start], form)
                path = *source.path[:-1], _renamed(source.path[-1], form)
                yield piece(before, replace(source, path=path), form)
        else:
            yield Piece.fixed(1, text[done : member.gap])
        done = member.end
    yield Piece.fixed(1 + len(breaks), text[done:])


def _id_of(path: Path) -> str:
    return "/".join(key.replace("~", "~0").replace("/", "~1") for key in path)  # A JSON pointer.


def _id_of_form(other: Path, category: str) -> str:
    return _id_of((*other[:-1], _renamed(other[-1], Form(category, "other"))))


def _renamed(key: str, form: Form) -> str:
    before, _, after = key.rpartition(form.source)
    return before + form.category + after


def _write(before: str, original: str, member: Member, translations: Sequence[Translation]) -> str:
    new = raw(translations[0].nodes) or member.value
    return before + (original if new == member.value else member.spell(new))
