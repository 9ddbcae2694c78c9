"""Reads YAML, with Rails's plurals. The parser only locates the strings, so all else stays."""

import functools
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import replace

import yaml

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.strings.messages import keyed_reader
from dempt_jax.formats.strings.tree import Member, Path, Plural, tree_pieces
from dempt_jax.text.languages import bare_language
from dempt_jax.text.plurals import CATEGORIES

_STRING = "tag:yaml.org,2002:str"
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+)*")
#: Characters that YAML allows only as escapes, or takes for a line break.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_COMMENT = re.compile(r"#[^\r\n]*")
_DEEPEST = 100


def read(stream: Stream, side: Side) -> Reader:
    """Reads every string that is a value. A root key that names the language changes to the new."""
    text = stream.mark + stream.whole("YAML")
    try:
        members, roots = find_strings(text)
        is_rooted = len(roots) == 1 and _names(roots[0].value, side.lang)
        if is_rooted and side.translating and (lang := side.target_lang):
            start, end, style = roots[0].start_mark.index, roots[0].end_mark.index, roots[0].style
            text = text[:start] + _spelt(style, "", False, lang) + text[end:]
            members, _ = find_strings(text)
    except yaml.YAMLError as error:
        reason = " ".join(str(error).split("\n")[:2]).replace('in "<unicode string>", ', "")
        raise DemptError(f"{stream.name} is not valid YAML ({' '.join(reason.split())})") from None
    members = [replace(m, path=m.path[1:] or m.path) for m in members] if is_rooted else members
    parents = {m.path[:-1] for m in members if m.path[-1] not in CATEGORIES}

    def plural_of(member: Member) -> Plural | None:
        return None if member.path[:-1] in parents else Plural(member.path[:-1], member.path[-1])

    return keyed_reader(lambda: tree_pieces(text, members, plural_of, side), "YAML strings", side)


def comments(text: str) -> Iterator[tuple[int, str]]:
    """Yields the comments, which are all that stands between the parser's tokens."""
    done = 0
    for token in yaml.scan(text, yaml.SafeLoader):
        between = _COMMENT.finditer(text, done, max(token.start_mark.index, done))
        yield from ((found.start(), found[0]) for found in between)
        done = max(done, token.end_mark.index)


def _names(key: str, lang: str | None) -> bool:
    is_code = re.fullmatch(r"[a-z]{2,3}(?:[-_]\w{2,8})*", key)
    return bool(is_code and lang and bare_language(key) == bare_language(lang))


def find_strings(text: str) -> tuple[list[Member], list[yaml.ScalarEvent]]:
    """Lists the strings that are values, and the outermost keys. No alias is followed."""
    events, resolver = yaml.parse(text, yaml.SafeLoader), yaml.resolver.Resolver()
    members, roots, newline = [], [], "\r\n" if "\r\n" in text else "\n"

    def within(opening: yaml.CollectionStartEvent, path: Path) -> None:
        if len(path) > _DEEPEST:
            raise yaml.YAMLError(f"it is nested over {_DEEPEST} deep, which is the limit")
        gap, is_flow = 0, bool(opening.flow_style)
        inner = itertools.takewhile(lambda e: not isinstance(e, yaml.CollectionEndEvent), events)
        for number, key in enumerate(inner):
            name, value = str(number), key
            if isinstance(opening, yaml.MappingStartEvent):
                if isinstance(key, yaml.CollectionStartEvent):
                    raise yaml.YAMLError(
                        f"line {key.start_mark.line + 1} has a key that is no text"
                    )
                name, value = getattr(key, "value", name), next(events)
                roots.extend([key] * (not path and isinstance(key, yaml.ScalarEvent)))
            if isinstance(value, yaml.CollectionStartEvent):
                within(value, (*path, name))
            elif isinstance(value, yaml.ScalarEvent) and _is_text(value, resolver):
                start, end = _range_of(value, text)
                indent = newline + " " * key.start_mark.column
                spell = functools.partial(_spelt, value.style, f"{indent}  ", is_flow)
                places = gap or key.start_mark.index, key.start_mark.index, start, end
                separator, gap = ", " if is_flow else indent, end
                members.append(Member((*path, name), value.value, *places, spell, separator))

    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            within(event, ())
    return members, roots


def _is_text(scalar: yaml.ScalarEvent, resolver: yaml.resolver.Resolver) -> bool:
    """Whether it is a string, and not a number, a truth value or Ruby's symbol."""
    tag = scalar.tag or resolver.resolve(yaml.ScalarNode, scalar.value, scalar.implicit)
    return tag in (_STRING, "!") and bool(scalar.style or not scalar.value.startswith(":"))


def _range_of(scalar: yaml.ScalarEvent, text: str) -> tuple[int, int]:
    """Returns a scalar's place, without its anchor, its tag and the line breaks after it."""
    start, written = scalar.start_mark.index, text[scalar.start_mark.index : scalar.end_mark.index]
    properties = _PROPERTIES.match(written)
    return start + len(properties[0] if properties else ""), start + len(written.rstrip())


def _spelt(style: str | None, indent: str, is_flow: bool, value: str) -> str:
    """Spells a string in the given style if that can hold it, and else in double quotes."""
    body, is_one_line = value.removesuffix("\n"), "\n" not in value
    if not _UNPRINTABLE.search(value):
        if style in ("|", ">") and body == body.strip() != "":
            header = ("|" if "\n" in body else style) + "-" * (body == value)
            lines = (indent + line if line else indent.rstrip(" ") for line in body.split("\n"))
            return header + "".join(lines)
        if style == "'" and is_one_line:
            return "'{}'".format(value.replace("'", "''"))
        if not style and is_one_line and not is_flow and _is_plain(value):
            return value
    quoted = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


def _is_plain(value: str) -> bool:
    """Whether a string stays the same without quotes, as `No` and `a: b` do not."""
    try:
        members, _ = find_strings(f"key: {value}")
    except yaml.YAMLError:
        return False
    return [member.value for member in members] == [value] and value.lower() not in ("y", "n")
