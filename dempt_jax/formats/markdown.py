"""Reads Markdown. The parser only locates the text, so all else is written back unchanged."""

import bisect
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import regex
from markdown_it import MarkdownIt
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.inline import Atom, Gap, Node, Span, address, paired
from dempt_jax.formats.common.pieces import Piece, Reader, Side
from dempt_jax.formats.common.projection import Style, piece_of
from dempt_jax.formats.common.stream import LONGEST_LINE, Stream, too_long
from dempt_jax.text.protected import ADDRESS

#: The most characters that a file may have, as it is parsed whole.
LONGEST_FILE = 20_000_000

_DEEPEST = 20
_FRONT_MATTER = re.compile(
    r"(---|\+\+\+)[ \t]*[\r\n]+[\w-]+ *[:=].*?[\r\n](\1|\.\.\.)[ \t]*(?=[\r\n]|$)", re.DOTALL
)
#: What common extensions read as markup: formulas, notes, tasks, alerts, ids, templates, emoji.
_EXTENSIONS = regex.compile(
    r"(?P<seen>\$[^\s$](?:[^$\n]{0,200}[^\s$])?\$(?![\d$]))"
    r"|\$\$[^$]{1,5000}\$\$|^\[\^[^\]\s]{1,99}\]: +|\[\^[^\]\s]{1,99}\]|^\[[ xX]\] +|^\[![A-Z]+\]"
    r"| ?\{#[\w-]{1,99}\}$|\{\{[^{}]{0,200}\}\}|\{%[^{}]{0,200}%\}|^:::.*"
    r"|^(?:!!!|\?\?\?\+?) [a-z]+(?: \".*\")?$|(?<!\S):[a-z][a-z0-9_+-]{1,40}:(?![\w:])"
    rf"|(?P<address>{ADDRESS})",
    regex.MULTILINE,
)
_SPECIAL = re.compile(r"[\\`*\[\]<|~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|(?<!\S)#")
_OPENING = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[-+>=:]))")


def _escape(text: str, first: bool) -> str:
    """Escapes what Markdown would read as markup. `first` says that the text opens a sentence."""
    text = _SPECIAL.sub(r"\\\g<0>", text)
    return _OPENING.sub(r"\1\\", text) if first else text


_STYLE = Style(_escape, lambda character: character.isalpha() or character in "\"'«“‘")


def read(stream: Stream, side: Side) -> Reader:
    return Reader(lambda: _pieces(stream, side), "Markdown")


def _pieces(stream: Stream, side: Side) -> Iterator[Piece]:
    lines, skipped = _read(stream)
    offsets = list(itertools.accumulate(map(len, lines), initial=0))
    text, done = "".join(lines), 0
    env: dict[str, Any] = {}
    visible = "\n" * skipped + text[offsets[skipped] :].removeprefix("\ufeff")
    tokens = _parser().parse(visible, env)
    for opener, token in itertools.pairwise(tokens):
        if token.type != "inline" or not token.map or not any(map(str.isalpha, token.content)):
            continue
        if len(token.content) > LONGEST_LINE:
            raise too_long(stream.name, token.map[0] + 1, "paragraph")
        content = token.content.replace("|", "\\|") if opener.tag in ("td", "th") else token.content
        rows, starts = [row.strip() for row in content.split("\n")], []
        for number, row in enumerate(rows, token.map[0]):
            starts.append(text.find(row, max(offsets[number], done), offsets[number + 1]))
        if -1 in starts:  # The parser has rewritten it, so it stays as it is.
            continue
        before, done = text[done : starts[0]], starts[-1] + len(rows[-1])
        nodes = _Inline(text, rows, starts).nodes(env)
        yield piece_of([Gap(before, "stop"), *nodes], token.map[0] + 1, side.lang, _STYLE)
    yield Piece.fixed(len(lines), text[done:])


def _read(stream: Stream) -> tuple[list[str], int]:
    """Returns the file's lines, split as Markdown splits them, and how many are front matter."""
    lines, length = [], 0
    for line in stream.lines():
        if (length := length + len(line)) > LONGEST_FILE:
            raise DemptError(
                f"{stream.name} has over {LONGEST_FILE:,} characters, which is the limit for "
                "Markdown. Split it into a folder of files."
            )
        lines += re.findall(r"[^\r\n]+(?:\r\n|\r|\n)?|\r\n|\r|\n", line)
    front = _FRONT_MATTER.match("".join(lines[:500]).removeprefix("\ufeff"))
    return lines, len(re.findall(r"\r\n|\r|\n", front[0])) + 1 if front else 0


@functools.cache
def _parser() -> MarkdownIt:
    """Returns a parser that leaves inline text for later, and records its inline rules' matches."""
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.core.ruler.disable(["inline", "text_join"])
    parser.inline.ruler2.disable("fragments_join")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    ruler = parser.inline.ruler
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name not in ("text", "newline"):
            ruler.at(name, functools.partial(_traced, name, rule))
    return parser


def _traced(name: str, rule: Callable[..., bool], state: StateInline, silent: bool) -> bool:
    """Runs an inline rule, and records in `env["matches"]` where it matched `env["source"]`.

    A record has the rule's name, the start, the end, and the tokens that the rule made, or for a
    link or image the end of its label.
    """
    start, count = state.pos, len(state.tokens) + bool(state.pending)
    if not rule(state, silent):
        return False
    if not silent and state.src is state.env["source"]:
        result: Any = state.tokens[count:]
        if name in ("link", "image"):
            result = parseLinkLabel(state, start + (name == "image"))
        state.env["matches"].append((name, start, state.pos, result))
    return True


class _Inline:
    """The text of a paragraph, heading or cell: its `rows`, which start at `starts` in the file."""

    def __init__(self, text: str, rows: Sequence[str], starts: Sequence[int]) -> None:
        self._text, self._starts, self._source = text, starts, "\n".join(rows)
        self._offsets = list(itertools.accumulate((len(row) + 1 for row in rows), initial=0))

    def nodes(self, env: dict[str, Any]) -> list[Node]:
        """Parses the text into a tree of strings, atoms, gaps and spans."""
        stack: list[tuple[str, list[Node]]] = [("", [])]
        done = ignored = 0
        for start, end, mark in self._marks(env):
            stack[-1][1].extend(self._plain(done, start))
            done, raw = end, self._raw(start, end)
            if mark == "open" and len(stack) <= _DEEPEST:
                stack.append((raw, []))
            elif mark == "close" and not ignored and len(stack) > 1:
                opening, children = stack.pop()
                stack[-1][1].append(Span(opening, children, raw))
            elif isinstance(mark, str):
                ignored = max(ignored + (1 if mark == "open" else -1), 0)
                stack[-1][1].append(Atom(raw))
            else:
                stack[-1][1].append(mark)
        stack[-1][1].extend(self._plain(done, len(self._source)))
        return paired([node for opening, nodes in stack for node in (Atom(opening), *nodes)][1:])

    def _marks(self, env: dict[str, Any]) -> Iterator[tuple[int, int, Any]]:
        """Yields non-overlapping marks: a start, an end, and `open`, `close` or a node."""
        env = env | {"source": self._source, "matches": []}
        _parser().inline.parse(self._source, _parser(), env, [])
        marks = [mark for record in env["matches"] for mark in self._rule_marks(*record)]
        # An address in the text of a link ends with that text.
        stops = sorted(at for at, _, mark in marks if mark == "close" and self._source[at] == "]")
        for stretch in itertools.pairwise([0, *stops, len(self._source)]):
            for match in _EXTENSIONS.finditer(self._source, *stretch):
                raw = self._raw(*match.span())
                atom = address(raw) if match["address"] else Atom(raw, match["seen"] or "")
                marks.append((*match.span(), atom))
        marks.sort(key=lambda mark: (mark[0], -mark[1]))
        done = 0
        for start, end, mark in marks:
            if start >= done:
                yield start, end, mark
                done = end

    def _rule_marks(self, rule: str, start: int, end: int, result: Any) -> Iterator[Any]:
        """Yields the marks for one match of an inline rule."""
        raw = self._raw(start, end)
        if rule in ("link", "image"):
            inner = start + 1 + (rule == "image")
            if self._source[result:end] in ("]", "][]"):  # Its text is also its target.
                yield start, end, Atom(raw, self._source[inner:result])
            else:
                yield from ((start, inner, "open"), (result, end, "close"))
        elif rule in ("emphasis", "strikethrough"):
            yield from _delimiters(result, end, 2 if rule == "strikethrough" else 1)
        elif rule == "escape" and "\n" in self._source[start:end]:
            yield start, end, Gap(raw, "stop")
        elif rule in ("escape", "entity"):
            yield start, end, Atom(raw, result[0].content if result else raw, optional=True)
        elif rule == "autolink":
            yield start, end, Atom(raw, address(raw[1:-1]).text)
        elif rule == "backticks" and result:
            yield start, end, Atom(raw, result[0].content.strip()[:100])
        elif rule == "html_inline":
            yield start, end, Gap(raw, "stop") if re.match("<br", raw, re.IGNORECASE) else Atom(raw)

    def _plain(self, start: int, end: int) -> Iterator[Node]:
        """Yields a stretch without markup as strings, with a gap for each line break."""
        for number, part in enumerate(self._source[start:end].split("\n")):
            if number:
                raw = self._raw(start - 1, start)
                yield Gap(raw, "stop" if raw.startswith("  ") else "wrap")
            yield part
            start += len(part) + 1

    def _raw(self, start: int, end: int) -> str:
        """Returns the file's own text for a range of the parsed source."""

        def place(offset: int) -> int:
            row = bisect.bisect_right(self._offsets, offset) - 1
            return self._starts[row] + offset - self._offsets[row]

        return self._text[place(start) : place(end)]


def _delimiters(tokens: Sequence[Token], end: int, width: int) -> Iterator[Any]:
    """Yields the marks that open and close emphasis or strikethrough in a run of delimiters.

    The parser makes a token of each `*`, and turns the inner one of a pair into a tag.
    """
    for number, token in enumerate(reversed(tokens)):
        last = end - number * width
        if token.nesting == 1:
            yield last - len(token.markup), last, "open"
        elif token.nesting == -1:
            yield last - width, last - width + len(token.markup), "close"
