"""Reads nested JSON, with i18next's plurals, and Flutter's ARB. Only the strings change."""

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dempt_jax.errors import DemptError, first_line
from dempt_jax.formats.common.pieces import Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.strings.messages import keyed_reader
from dempt_jax.formats.strings.tree import Member, Path, Plural, tree_pieces
from dempt_jax.text.plurals import CATEGORIES

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s,:"\[\]{}\ufeff]+|[\[\]{}]')
_SUFFIX = re.compile(rf"(.+?)(_ordinal)?_({'|'.join(CATEGORIES)})", re.DOTALL)
_LOCALE = re.compile(r'("@@locale"\s*:\s*")[^"]*')
#: In Chrome's, Docusaurus's and FormatJS's files: a message's text, and what else describes it.
_TEXTS, _ABOUT = {"message", "defaultMessage"}, {"description", "placeholders"}
_DEEPEST = 100


def read(stream: Stream, side: Side) -> Reader:
    text, tree = _parse(stream)
    members = [member for member in _members(text, stream.name) if member.path != ("$schema",)]
    if isinstance(tree, dict) and all(map(_is_described, tree.values())):
        texts = (m for m in members if len(m.path) == 2 and m.path[1] in _TEXTS)
        members = [_with_note(member, tree[member.path[0]]) for member in texts]
    return keyed_reader(lambda: tree_pieces(text, members, _plural_of, side), "JSON strings", side)


def read_arb(stream: Stream, side: Side) -> Reader:
    """Reads the keys without `@`. Their plurals are ICU's, within the string."""
    text, tree = _parse(stream)
    if not isinstance(tree, dict):
        raise DemptError(f"{stream.name} is not ARB, which is one JSON object.")
    if side.translating and (lang := side.target_lang):
        text = _LOCALE.sub(lambda found: found[1] + json.dumps(lang.replace("-", "_"))[1:-1], text)
    texts = (m for m in _members(text, stream.name) if not m.path[0].startswith("@"))
    members = [_with_note(member, tree.get(f"@{member.path[0]}")) for member in texts]
    members = [replace(member, spell=functools.partial(_in_arb, member)) for member in members]
    return keyed_reader(lambda: tree_pieces(text, members, lambda _: None, side), "ARB", side)


def _in_arb(source: Member, text: str) -> str:
    """Flutter would take a brace for an argument's, even in a message that has none."""
    return source.spell(text if "{" in source.value else re.sub("[{}]", "", text))


def _parse(stream: Stream) -> tuple[str, Any]:
    text = stream.whole("JSON")
    try:
        tree = json.loads(text)
        json.dumps(tree, ensure_ascii=False).encode()  # Raises for a lone surrogate.
    except (ValueError, RecursionError) as error:
        raise DemptError(
            f"{stream.name} is not valid JSON ({first_line(error)}). JSON has no comments, and no "
            "comma after a last item."
        ) from None
    return stream.mark + text, tree


def _members(text: str, file: str) -> Iterator[Member]:
    """Yields the strings of valid JSON that are values."""
    tokens, spell = _TOKEN.finditer(text), functools.partial(json.dumps, ensure_ascii=False)
    last = 0  # Where the latest value or bracket ends.

    def within(opening: re.Match[str], path: Path) -> Iterator[Member]:
        nonlocal last
        if len(path) > _DEEPEST:
            raise DemptError(f"{file} is nested over {_DEEPEST} deep, which is the limit.")
        last, number = opening.end(), 0
        while (key := next(tokens))[0] not in ("]", "}"):
            value = next(tokens) if opening[0] == "{" else key
            own = *path, json.loads(key[0]) if opening[0] == "{" else str(number)
            gap, last, number = last, value.end(), number + 1
            if value[0] in ("[", "{"):
                yield from within(value, own)
            elif value[0].startswith('"'):
                separator = "," + text[gap : key.start()].rpartition(",")[2]
                places = gap, key.start(), value.start(), value.end()
                yield Member(own, json.loads(value[0]), *places, spell, separator)
        last = key.end()

    root = next(tokens)
    return within(root, ()) if root[0] in ("[", "{") else iter(())


def _is_described(value: Any) -> bool:
    return isinstance(value, dict) and len(value.keys() & _TEXTS) == 1 == len(value.keys() - _ABOUT)


def _with_note(member: Member, about: Any) -> Member:
    note = about.get("description") if isinstance(about, dict) else None
    return replace(member, note=note) if isinstance(note, str) else member


def _plural_of(member: Member) -> Plural | None:
    found = _SUFFIX.fullmatch(member.path[-1])
    group = (*member.path[:-1], found[1], found[2] or "") if found else ()
    return Plural(group, found[3], bool(found[2])) if found else None
