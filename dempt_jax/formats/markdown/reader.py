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
from dempt_jax.formats.markdown.parser import DEEPEST_BLOCK, SCRIPT, as_commonmark, parser
from dempt_jax.formats.markdown.regions import (
    open_admonitions,
    unread_directives,
    untranslated_ranges,
)
from dempt_jax.formats.markdown.text import BlockText
from dempt_jax.formats.markdown.writing import as_markdown, may_start_line
from dempt_jax.markup.nodes import Nodes, raw
from dempt_jax.markup.units import Translation, prose_unit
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

    if side.translating and any("](#" in block for block in stream.blocks()):
        log.warning(
            f"{stream.name} links to its headings. Such a link breaks when its heading is "
            "translated, unless that has an id, as in {#id}."
        )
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
    for token in tokens:
        in_cell, parent = parent in ("td", "th"), token.tag
        if token.map and token.level == DEEPEST_BLOCK - 1 and token.nesting == 1:
            warn(token.map[0] + 1, "it is nested too deep")
        has_text = token.type in ("inline", "html_block") and any(map(str.isalpha, token.content))
        if not token.map or not has_text:
            continue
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
            warn(line, "its place in the file is unclear")
            continue
        end = starts[-1] + len(rows[-1])
        block = BlockText(
            text, rows, starts, [r for r in untranslated if r[0] < end and r[1] > done]
        )
        spell: Callable[[Nodes], str]
        if token.type == "inline":
            nodes = block.as_markdown(env, mdx)
            spell = functools.partial(as_markdown, nodes, env=env)
        else:
            nodes, spell = block.as_html(), functools.partial(raw, escape=escape_text)
        write = functools.partial(_write, text[done : starts[0]], text[starts[0] : end], spell)
        yield Piece(line, [prose_unit(nodes, line, side.lang, may_start_line)], write)
        done = end
    yield Piece.fixed(len(lines), text[done:])


def _write(
    before: str, original: str, spell: Callable[[Nodes], str], translations: Sequence[Translation]
) -> str:
    """Writes what precedes a block, and the block, as it was if no sentence has changed."""
    (translation,) = translations
    return before + (spell(translation.nodes) if translation.is_new else original)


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
