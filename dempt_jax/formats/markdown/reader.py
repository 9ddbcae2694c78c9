"""Finds the blocks of a Markdown file that have text, and makes a piece of each."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Piece, Reader, Side
from dempt_jax.formats.common.stream import LONGEST_FILE, LONGEST_LINE, Stream, too_long
from dempt_jax.formats.html import escape_text
from dempt_jax.formats.markdown.front_matter import Value, texts_in
from dempt_jax.formats.markdown.headings import Anchors
from dempt_jax.formats.markdown.parser import DEEPEST_BLOCK, SCRIPT, as_commonmark, parser
from dempt_jax.formats.markdown.regions import (
    open_admonitions,
    unread_directives,
    untranslated_ranges,
)
from dempt_jax.formats.markdown.text import BlockText
from dempt_jax.formats.markdown.writing import as_markdown, may_start_line
from dempt_jax.markup.nodes import Nodes, raw, visible
from dempt_jax.markup.units import Translation, prose_unit, verbatim_unit
from dempt_jax.reporting import log

#: YAML or TOML, whose first line after any comments is a key or a table's name.
_FRONT_MATTER = re.compile(
    r"""(---|\+\+\+)[ \t]*(?:\r\n?|\n)(?:(?:\#[^\r\n]*+\s*)*+)[ ]*
    (?:["']?[\w .$@-]+["']?[ ]*[:=]|\[[\w.]+\])
    .*?[\r\n](\1|\.\.\.)[ \t]*(?=[\r\n]|$)""",
    re.DOTALL | re.VERBOSE,
)
#: Each level of MyST's nested admonitions costs one more parse.
_DEEPEST_DIRECTIVE = 5


def read(stream: Stream, side: Side, mdx: bool = False) -> Reader:
    @functools.cache  # A file is read more than once.
    def warn(line: int, reason: str) -> None:
        log.warning(f"{stream.name}, line {line}: this text is left as it is, because {reason}.")

    return Reader(lambda: _pieces(stream, side, mdx, warn), "MDX" if mdx else "Markdown")


def read_mdx(stream: Stream, side: Side) -> Reader:
    return read(stream, side, mdx=True)


def _pieces(
    stream: Stream, side: Side, mdx: bool, warn: Callable[[int, str], None]
) -> Iterator[Piece]:
    lines, skipped = _read(stream)
    offsets = list(itertools.accumulate(map(len, lines), initial=0))
    text, done = "".join(lines), 0
    body = [line if n else line.removeprefix("\ufeff") for n, line in enumerate(lines)][skipped:]
    shown = [("\n", 0)] * skipped + [*map(as_commonmark, body)]
    source, env, parent = "".join(line for line, _ in shown), dict[str, Any](), ""
    tokens = parser(mdx).parse(source, env)
    if not mdx and any(
        t.level == 1 and t.type == "inline" and SCRIPT.match(t.content) for t in tokens
    ):
        mdx, tokens = True, parser(mdx=True).parse(source, env)  # As Docusaurus reads .md files.
    for _ in range(_DEEPEST_DIRECTIVE):
        if not open_admonitions(shown, tokens):
            break
        tokens = parser(mdx).parse("".join(line for line, _ in shown), env)
    for line, name in unread_directives(tokens) if side.translating else ():
        warn(line, f"the directive {{{name}}} is read as code")
    untranslated = list(untranslated_ranges(text, offsets, tokens))
    anchors = Anchors(stream.name, text, side.linked_headings)
    for value in texts_in(text[: offsets[skipped]]) if skipped else ():
        line = 1 + text.count("\n", 0, value.start)
        yield from _between(text, done, value.start, line)
        write = functools.partial(_write_value, text[value.start : value.end], value)
        yield Piece(line, [prose_unit([value.text], line, side.lang)._replace(kind="value")], write)
        done = value.end
    for token in tokens:
        kind, parent = parent, token.tag
        in_cell = kind in ("td", "th")
        if token.map and token.level == DEEPEST_BLOCK - 1 and token.nesting == 1:
            warn(token.map[0] + 1, "it is nested too deep")
        if not token.map or token.type not in ("inline", "html_block") or not token.content.strip():
            continue
        has_text = any(map(str.isalpha, token.content))
        line = token.map[0] + 1
        if len(token.content) > LONGEST_LINE:
            raise too_long(stream.name, line, "paragraph")
        content = token.content.replace("|", "\\|") if in_cell else token.content
        rows = [row.strip() for row in content.rstrip().split("\n")]
        starts = [
            text.find(row, max(offsets[n] + shown[n][1], done), offsets[n + 1])
            for n, row in enumerate(rows, token.map[0])
        ]
        if -1 in starts:
            if has_text:
                warn(line, "its place in the file is unclear")
            continue
        end = starts[-1] + len(rows[-1])
        yield from _between(text, done, starts[0], line)
        original, kind = text[starts[0] : end], kind if token.type == "inline" else "html"
        if not has_text:
            yield _verbatim(original, line, kind)
            done = end
            continue
        block = BlockText(
            text, rows, starts, [r for r in untranslated if r[0] < end and r[1] > done]
        )
        spell: Callable[[Nodes], str]
        if token.type == "inline":
            nodes = block.as_markdown(env, mdx)
            spell = functools.partial(as_markdown, nodes, env=env)
        else:
            nodes, spell = block.as_html(), functools.partial(raw, escape=escape_text)
        tags = (
            anchors.next_heading(visible(nodes)) if kind.startswith("h") and kind != "html" else []
        )
        unit = prose_unit(nodes, line, side.lang, may_start_line)._replace(kind=kind)
        yield Piece(line, [unit], functools.partial(_write, tags, original, spell))
        done = end
    yield from _between(text, done, len(text), len(lines))


def _between(text: str, start: int, end: int, line: int) -> Iterator[Piece]:
    """Yields what lies between two blocks of text. Any whole lines with words in it are a unit."""
    first = text.find("\n", start, end) + 1 if start else 0
    last = end if end == len(text) else text.rfind("\n", start, end)
    inner = text[first:last].strip() if start <= first <= last else ""
    if not any(map(str.isalnum, inner)):
        yield Piece.fixed(line, text[start:end])
        return
    first = text.index(inner, first)
    yield Piece.fixed(line, text[start:first])
    yield _verbatim(inner, line, "code")
    yield Piece.fixed(line, text[first + len(inner) : end])


def _verbatim(text: str, line: int, kind: str) -> Piece:
    return Piece(line, [verbatim_unit(text, kind)], lambda translations: raw(translations[0].nodes))


def _write(
    anchors: Sequence[str],
    original: str,
    spell: Callable[[Nodes], str],
    translations: Sequence[Translation],
) -> str:
    """Writes a block, as it was if no sentence has changed. A heading gets its `anchors`."""
    (translation,) = translations
    if not translation.is_new:
        return original
    written = spell(translation.nodes)
    return "".join(tag for tag in anchors if tag not in written) + written


def _write_value(original: str, value: Value, translations: Sequence[Translation]) -> str:
    new = raw(translations[0].nodes)
    return original if new == value.text else value.spell(new)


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
    front = _FRONT_MATTER.match("".join(lines[:5000]).removeprefix("\ufeff"))
    return lines, len(re.findall(r"\r\n|\r|\n", front[0])) + 1 if front else 0
