"""ICU's plurals and choices, as in `{n, plural, one {# file} other {# files}}`."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dempt_jax.text.plurals import CATEGORIES, Form, plural_forms
from dempt_jax.text.syntax.item import Item, Syntax

_HEADER = re.compile(r"\{\s*[\w.]+\s*,\s*(plural|selectordinal|select)\s*,(?:\s*offset:\s*\d+)?")
_SELECTOR = re.compile(r"\s*(=?[\w.-]+)\s*\{")
_END = re.compile(r"\s*\}")
_SIGN = re.compile(r"'[{}#]+'|[{}#]")
_DEEPEST = 10


class Body(NamedTuple):
    """A whole message or a branch's text: its range, its choices, and its `#` signs."""

    start: int
    end: int
    choices: Sequence["Choice"]
    counts: Sequence[int]


class Branch(NamedTuple):
    selector: str
    #: Where the space before its selector starts.
    start: int
    body: Body


class Choice(NamedTuple):
    kind: str
    start: int
    end: int
    branches: Sequence[Branch]


class Stretch(NamedTuple):
    """Text between two parts of the frame. `path` has each choice's number and selector to it."""

    path: tuple[int | str, ...]
    start: int
    end: int


def parse(text: str) -> Body | None:
    """Parses a message, unless it has no choice or is not well-formed."""
    try:
        body = _body(text, 0, 0) if _HEADER.search(text) else None
    except ValueError:
        return None
    return body if body and body.end == len(text) else None


def _body(text: str, start: int, depth: int) -> Body:
    choices, counts, position, braces = list[Choice](), list[int](), start, 0
    while sign := _SIGN.search(text, position):
        position = sign.end()
        if header := _HEADER.match(text, sign.start()):
            choices.append(_choice(text, header, depth + 1))
            position = choices[-1].end
        elif sign[0] == "}" and not braces:
            return Body(start, sign.start(), choices, counts)
        braces += {"{": not header, "}": -1}.get(sign[0], 0)
        counts += [sign.start()] * (sign[0] == "#" and not braces)
    return Body(start, len(text), choices, counts)


def _choice(text: str, header: re.Match[str], depth: int) -> Choice:
    branches, position = [], header.end()
    while depth <= _DEEPEST and (selector := _SELECTOR.match(text, position)):
        branches.append(Branch(selector[1], position, _body(text, selector.end(), depth)))
        position = branches[-1].body.end + 1
    if not branches or not (end := _END.match(text, position)):
        raise ValueError("The choice does not end.")
    return Choice(header[1], header.start(), end.end(), branches)


def stretches(body: Body, path: tuple[int | str, ...] = ()) -> Iterator[Stretch]:
    """Yields the text before, within and after each choice, in order. Some may be empty."""
    start = body.start
    for number, choice in enumerate(body.choices):
        yield Stretch((*path, number), start, choice.start)
        for branch in choice.branches:
            yield from stretches(branch.body, (*path, number, branch.selector))
        start = choice.end
    yield Stretch((*path, len(body.choices)), start, body.end)


def _counts(body: Body, plural: tuple[str, str] | None = None) -> Iterator[tuple[int, str, str]]:
    """Yields each `#` that is a count, with the kind and the selector of its plural."""
    yield from ((offset, *plural) for offset in body.counts if plural)
    for choice in body.choices:
        for branch in choice.branches:
            own = plural if choice.kind == "select" else (choice.kind, branch.selector)
            yield from _counts(branch.body, own)


def has_arguments(text: str) -> bool:
    """Whether a text has arguments such as `{name}`, and no other brace or `#`."""
    rest, count = re.subn(r"\{[\w.]+(?:,[^{}]*)?\}", "", text)
    return bool(count) and not re.search("[{}#]", rest)


def _items(text: str) -> Iterator[Item]:
    if not (body := parse(text)):
        return
    texts = list(stretches(body))
    for before, after in itertools.pairwise(texts):
        yield Item("syntax", text[before.end : after.start], before.end, after.start)
    yield from (Item("placeholder", "#", offset, offset + 1) for offset, _, _ in _counts(body))


def _escape(text: str) -> str:
    """Drops the signs of the syntax. An apostrophe before one would quote it."""
    return re.sub(r"'$", "’", re.sub("[{}#]", "", text))


ICU = Syntax(parse=_items, escape=_escape)


def sample_counts(text: str, lang: str) -> dict[int, str]:
    """Returns, by its offset, the number that the model sees for a `#`, where it needs one."""
    body = parse(text)
    return {
        offset: str(form.sample)
        for offset, kind, selector in (_counts(body) if body else ())
        for form in plural_forms(lang, kind == "selectordinal")
        if form.category == selector and form.needs_sample
    }


def with_plural_forms(text: str, lang: str) -> str:
    """Gives each plural of a source the branches that the language `lang` needs."""

    def written(body: Body) -> str:
        parts, start = [], body.start
        for choice in body.choices:
            parts.append(text[start : choice.branches[0].start])
            for selector, branch in _branches(choice, lang):
                opening = text[branch.start : branch.body.start].replace(branch.selector, selector)
                parts.append(f"{opening}{written(branch.body)}}}")
            start = choice.branches[-1].body.end + 1
        return "".join([*parts, text[start : body.end]])

    return written(body) if (body := parse(text)) else text


def _branches(choice: Choice, lang: str) -> list[tuple[str, Branch]]:
    """Lists a translation's selectors, each with the source's branch that it is made from."""
    known = {branch.selector: branch for branch in choice.branches}
    forms = plural_forms(lang, choice.kind == "selectordinal")
    if choice.kind == "select" or "other" not in known or not forms:
        return list(known.items())

    def is_needed(form: Form) -> bool:  # ICU falls back on `other`.
        is_covered = form.is_rare or (form.sample < 2 and f"={form.sample}" in known)
        return form.category in known or not is_covered

    needed = [*filter(is_needed, forms)]
    if {form.category for form in needed} == known.keys() & {*CATEGORIES}:
        return list(known.items())
    has_count = bool(known["other"].body.counts)
    exact = [(selector, own) for selector, own in known.items() if selector not in CATEGORIES]
    return exact + [(f.category, known[f.source_form(known, has_count)]) for f in needed]
