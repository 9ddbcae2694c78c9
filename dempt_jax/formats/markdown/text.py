"""Parses the text of one block into strings, atoms, gaps and spans."""

import bisect
import html
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import regex
from markdown_it.common.html_re import HTML_TAG_RE
from markdown_it.token import Token

from dempt_jax.formats.markdown.parser import parser
from dempt_jax.markup.nodes import Atom, Gap, Node, Span, frozen
from dempt_jax.markup.parsing import BLOCK_TAG, paired
from dempt_jax.text.syntax.common import ADDRESS

#: A start, an end, and what stands there: `open`, `close`, a reference's `close LABEL`, or a node.
_Mark = tuple[int, int, Any]

_DEEPEST = 20
#: What common extensions read as markup. The model sees the group `seen`.
_EXTENSIONS = r"""
    (?P<seen>\$[^\s$](?:[^$\n]{0,200}[^\s$])?\$(?![\d$])) | \$\$[^$]{1,5000}\$\$   # Formulas
  | \\\((?=.{0,3}\\\)|[^)\n]{0,200}[=+^_<>]|\\\w)(?P<seen>.{1,200}?)\\\)
  | !?\[\[(?:[^\[\]|\n]{1,200}\|)?(?P<seen>[^\[\]\n]{1,200})\]\](?![(\[])      # Wiki links
  | \[\^[^\]\s]{1,99}\] | ^\[[ xX]\][ ]+ | ^\[![A-Za-z]+\]              # Notes, tasks, alerts
  | (?P<attributes>[ ]?\\?\{:?[ ]*(?:(?:[.\#][\w:-]+|[\w-]+=(?:"[^"\n]*"|[^\s}]+))[ ]*){1,20}\})
  | \{\{[^{}]{0,200}\}\} | (?P<logic>\{%[^{}]{0,200}%\})                            # Templates
  | (?P<open>(?<!\\)!?\[)(?=[^\[\]]{1,300}(?P<close>          # Links that only a site can resolve
        \]\[(?=[^\]]*[.\#])[\w.\#-]{1,99}\]
      | \]\([^()\n]{0,99}\{[{%][^\n]{0,200}?[}%]\}[^()\n]{0,200}\)))
  | (?<![^\s\[]):[a-z][a-z0-9_+-]{1,60}:(?![\w:])                                        # Emoji
  | ^(?::::+[ ]*[\w-]*\[?|///+[ ]*[\w-]+[ |]*)[ ]*(?P<title>[^{\n]*?)\]?(?:\{.*)?$  # Directives
"""
_JSX = r"""
  | (?P<seen>\{[\w.]{1,60}\}) | (?P<braces>\{(?:[^{}]++|(?&braces))*+\})
  | (?P<tag></?>|</?[A-Za-z][\w.]*(?:[^<>{}"]++|"[^"]*+"|(?&braces))*+>)
"""
_MARKUP = {
    mdx: regex.compile(rf"(?P<address>{ADDRESS})|(?x:{_EXTENSIONS}{_JSX * mdx})", regex.MULTILINE)
    for mdx in (False, True)
}
_HTML = regex.compile(
    r"(?P<hidden>(?is:<(?P<name>script|style|pre|textarea)\b.*?(?:</(?P=name)>|\Z)"
    r"|<!--.*?(?:-->|\Z)|<[a-z][^>]*+\Z|```.*?(?:```|\Z)))"
    rf"|{HTML_TAG_RE.pattern.removeprefix('^')}|(?P<entity>&#?\w{{1,32}};)"
)


class _Attributes(Atom):
    """A list such as `{ .wide }`, which belongs to the link or the heading before it."""


class BlockText:
    """The text of a paragraph, heading, cell or HTML block.

    Its `rows` start at `starts` in the file's `text`, whose `untranslated` ranges stay as they are.
    """

    def __init__(
        self,
        text: str,
        rows: Sequence[str],
        starts: Sequence[int],
        untranslated: Sequence[tuple[int, int]],
    ) -> None:
        self._text, self._starts, self._source = text, starts, "\n".join(rows)
        self._offsets = list(itertools.accumulate((len(row) + 1 for row in rows), initial=0))
        ranges = ((self._offset(start), self._offset(end)) for start, end in untranslated)
        self._untranslated = [(a, b, Gap(self._raw(a, b), "stop")) for a, b in ranges if a < b]

    def as_markdown(self, env: dict[str, Any], mdx: bool) -> list[Node]:
        """Parses it as inline Markdown. `env` has the file's link references."""
        ruled = list(self._commonmark(0, len(self._source), env))
        # An address in the text of a link ends with that text.
        closing = (at for at, _, mark in ruled if isinstance(mark, str) and self._source[at] == "]")
        stops = [0, *sorted(closing), len(self._source)]
        found = (
            m
            for ends in itertools.pairwise(stops)
            for m in _MARKUP[mdx].finditer(self._source, *ends)
        )
        return self._tree([*ruled, *(mark for m in found for mark in self._extension_marks(m))])

    def as_html(self) -> list[Node]:
        """Parses it as HTML, in which nothing is Markdown."""

        def node(match: regex.Match[str]) -> Node:
            raw = self._raw(*match.span())
            if match["entity"]:
                return Atom(raw, html.unescape(raw), optional=True)
            return Gap(raw, "stop") if match["hidden"] else self._tag(*match.span())

        return self._tree([(m.start(), m.end(), node(m)) for m in _HTML.finditer(self._source)])

    def _commonmark(self, start: int, end: int, env: dict[str, Any]) -> Iterator[_Mark]:
        """Yields CommonMark's own marks in a stretch."""
        source = self._source[start:end]
        env = env | {"source": source, "matches": []}
        parser().inline.parse(source, parser(), env, [])
        for rule, first, last, result in env["matches"]:
            result = start + result if rule in ("link", "image") else result
            yield from self._rule_marks(rule, start + first, start + last, result)
            if rule == "image" and not start:  # The parser reads its text as another source.
                yield from self._commonmark(first + 2, result, env)

    def _tree(self, marks: list[_Mark]) -> list[Node]:
        """Builds the nodes. Of marks that overlap, the first and longest counts."""
        stack: list[tuple[str, list[Node]]] = [("", [])]
        done = ignored = 0
        marks = [*self._untranslated, *marks]
        for start, end, mark in sorted(marks, key=lambda mark: (mark[0], -mark[1])):
            if start < done:
                continue
            stack[-1][1].extend(self._plain(done, start))
            done, raw = end, self._raw(start, end)
            last = next(filter(None, reversed(stack[-1][1])), None)
            if isinstance(mark, _Attributes) and isinstance(last, Span) and raw[0] != " ":
                stack[-1][1][:] = [node for node in stack[-1][1] if node]
                stack[-1][1][-1] = Span(last.opening, last.children, frozen([last.closing, raw]))
            elif not isinstance(mark, str):
                stack[-1][1].append(mark)
            elif mark == "open" and len(stack) <= _DEEPEST:
                stack.append((raw, []))
            elif mark != "open" and not ignored and len(stack) > 1:
                (opening, children), label = stack.pop(), mark.partition(" ")[2]
                stack[-1][1].append(
                    Span(opening, paired(children), f"][{label}]" if label else raw)
                )
            else:
                ignored = max(ignored + (1 if mark == "open" else -1), 0)
                stack[-1][1].append(Atom(raw))
        stack[-1][1].extend(self._plain(done, len(self._source)))
        return paired([node for opening, nodes in stack for node in (Atom(opening), *nodes)][1:])

    def _extension_marks(self, match: regex.Match[str]) -> Iterator[_Mark]:
        (start, end), groups = match.span(), match.groupdict()
        if groups["title"] is not None:
            for a, b in ((start, match.start("title")), (match.end("title"), end)):
                yield a, b, Gap(self._raw(a, b), "stop")
        elif groups["open"]:
            yield from ((start, end, "open"), (match.start("close"), match.end("close"), "close"))
        elif groups["logic"]:
            yield start, end, Gap(self._raw(start, end), "stop")
        elif groups["attributes"]:
            yield start, end, _Attributes(self._raw(start, end))
        elif groups.get("tag"):
            yield start, end, self._tag(start, end)
        else:
            raw = self._raw(start, end)
            yield start, end, Atom(raw, raw if groups["address"] else groups["seen"] or "")

    def _tag(self, start: int, end: int) -> Node:
        """Returns a tag's node. A block's tag, or a component alone on a line, ends a sentence."""
        raw, around = (
            self._raw(start, end),
            self._source[start - 1 : start] + self._source[end : end + 1],
        )
        is_component = not around.strip("\n") and raw.lstrip("</")[:1].isupper()
        return Gap(raw, "stop") if is_component or BLOCK_TAG.match(raw) else Atom(raw)

    def _rule_marks(self, rule: str, start: int, end: int, result: Any) -> Iterator[_Mark]:
        """Yields the marks for one match of an inline rule."""
        raw = self._raw(start, end)
        if rule in ("link", "image"):
            inner = start + 1 + (rule == "image")
            is_label = self._source[result:end] in ("]", "][]")  # Its text also names its target.
            label = self._source[inner:result].split() if is_label else []
            yield from ((start, inner, "open"), (result, end, " ".join(["close", *label])))
        elif rule in ("emphasis", "strikethrough"):
            yield from _delimiters(result, end, 2 if rule == "strikethrough" else 1)
        elif rule == "escape" and "\n" in self._source[start:end]:
            yield start, end, Gap(raw, "stop")
        elif rule in ("escape", "entity"):
            yield start, end, Atom(raw, result[0].content if result else raw, optional=True)
        elif rule == "autolink":
            yield start, end, Atom(raw, raw[1:-1])
        elif rule == "backticks" and result:
            yield start, end, Atom(raw, result[0].content.strip()[:100])
        elif rule == "html_inline":
            yield start, end, self._tag(start, end)

    def _plain(self, start: int, end: int) -> Iterator[Node]:
        """Yields a stretch without markup as strings, with a gap for each line break."""
        for number, part in enumerate(self._source[start:end].split("\n")):
            if number:
                raw = self._raw(start - 1, start)
                yield Gap(raw, "stop" if raw.startswith("  ") else "wrap")
            yield part
            start += len(part) + 1

    def _offset(self, place: int) -> int:
        """Returns the offset in the parsed source that is nearest to a place in the file."""
        row = max(bisect.bisect_right(self._starts, place) - 1, 0)
        within = max(place - self._starts[row], 0)
        return min(self._offsets[row] + within, self._offsets[row + 1] - 1)

    def _raw(self, start: int, end: int) -> str:
        """Returns the file's own text for a range of the parsed source."""

        def place(offset: int) -> int:
            row = bisect.bisect_right(self._offsets, offset) - 1
            return self._starts[row] + offset - self._offsets[row]

        return self._text[place(start) : place(end)]


def _delimiters(tokens: Sequence[Token], end: int, width: int) -> Iterator[_Mark]:
    """Yields the marks that open and close emphasis or strikethrough in a run of delimiters.

    The parser makes a token of each `*`, and turns the inner one of a pair into a tag.
    """
    for number, token in enumerate(reversed(tokens)):
        last = end - number * width
        if token.nesting == 1:
            yield last - len(token.markup), last, "open"
        elif token.nesting == -1:
            yield last - width, last - width + len(token.markup), "close"
