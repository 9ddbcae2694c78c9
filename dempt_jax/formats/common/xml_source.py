"""Streams XML with its own spelling, so that a writer can change one element and keep the rest."""

import re
from collections.abc import Collection, Iterator, Mapping

from dempt_jax.formats.common.elements import Element, Parser, escape
from dempt_jax.formats.common.stream import Stream

_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*+>""")
_ENCODING = re.compile(r"""(<\?xml[^>]*encoding=["'])[\w.-]+""")
_ATTRIBUTE = re.compile(r"""\s+([^\s=/>]+)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s>]+))?""")


class Text(str):
    """Character data, which the file spells as `raw`. That includes any comments."""

    raw: str


def walk(stream: Stream, *names: str) -> Iterator[str | Element]:
    """Yields the whole file: the outermost elements with these names, and what is between them.

    An element around them comes as an `Element` that has only its `opening`, and the rest as text.
    A name matches with or without its prefix. The declaration is changed to UTF-8.
    """
    return _SourceParser(stream, names).run()


def source_of(node: Element | str, changed: Mapping[int, str] | None = None) -> str:
    """Returns a node as the file spells it. `changed` replaces elements, by their `id`."""
    if isinstance(node, str):
        return node.raw if isinstance(node, Text) else node
    if changed and id(node) in changed:
        return changed[id(node)]
    return node.opening + content_of(node, changed) + node.closing


def content_of(element: Element, changed: Mapping[int, str] | None = None) -> str:
    """Returns what lies between an element's tags, as `source_of` writes it."""
    return "".join(source_of(child, changed) for child in element.children)


def with_content(element: Element, content: str, attributes: Mapping[str, str]) -> str:
    """Returns the element with other content, and with these attributes set."""
    opening = with_attributes(element.opening, attributes)
    if element.closing:
        return opening + content + element.closing
    name = re.split(r"[\s/]", opening)[0][1:]
    return f"{opening[:-2].rstrip()}>{content}</{name}>"


def with_attributes(opening: str, attributes: Mapping[str, str], escaped: bool = False) -> str:
    """Sets attributes in an opening tag of XML or HTML. Their values may be `escaped` already."""
    for name, value in attributes.items():
        found = next(
            (m for m in _ATTRIBUTE.finditer(opening) if m[1].lower() == name.lower()), None
        )
        end = len(opening[: -2 if opening.endswith("/>") else -1].rstrip())
        start, end = found.span() if found else (end, end)
        spelt = opening[start : found.end(1)] if found else f" {name}"
        opening = f'{opening[:start]}{spelt}="{value if escaped else escape(value)}"{opening[end:]}'
    return opening


def indentation(element: Element) -> str:
    """Returns the space before an element, for a new sibling to have too."""
    siblings = element.parent.children if element.parent else []
    index = next((n for n, sibling in enumerate(siblings) if sibling is element), 0)
    before = source_of(siblings[index - 1]) if index else ""
    return before[len(before.rstrip()) :]


class _SourceParser(Parser):
    """Keeps the bytes since the last tag, and hands each stretch of them to its node."""

    def __init__(self, stream: Stream, names: Collection[str]) -> None:
        super().__init__(stream, names)
        self._bytes, self._first, self._done, self._decoded = bytearray(), 0, 0, list[str]()

    def _feed(self, text: str, last: bool = False) -> None:
        del self._bytes[: self._done - self._first]
        self._bytes += text.encode()
        self._first = self._done
        super()._feed(text, last)
        if last:
            self._ready.append(self._bytes[self._done - self._first :].decode())

    def _is_wanted(self, element: Element) -> bool:
        return element.name in self._names or element.local in self._names

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        opening = self._next_tag()
        super()._start(name, attributes)
        self._open[-1].opening = opening
        if not self._wanted_depth:
            self._ready.append(self._open[-1])

    def _end(self, name: str) -> None:
        element = self._open[-1]
        closing = "" if element.opening.endswith("/>") else self._next_tag()
        if self._wanted_depth:
            element.closing = closing
        else:
            self._ready.append(closing)
        super()._end(name)

    def _keep_text(self, text: str) -> None:
        self._decoded.append(text)

    def _next_tag(self) -> str:
        """Hands on what precedes the tag that the parser is at, and returns that tag."""
        start = self._expat.CurrentByteIndex - self._first
        tag, before = _TAG.match(self._bytes, start), self._bytes[self._done - self._first : start]
        assert tag
        if self._wanted_depth and before:
            self._open[-1].children.append(text := Text("".join(self._decoded)))
            text.raw = before.decode()
        elif before:
            raw = before.decode()
            self._ready.append(raw if self._open else _ENCODING.sub(_as_utf8, raw, 1))
        self._done, self._decoded = self._first + tag.end(), []
        return tag[0].decode()


def _as_utf8(declared: re.Match[str]) -> str:
    return declared[0] if declared[0].lower().endswith("utf-8") else f"{declared[1]}UTF-8"
