"""A CommonMark parser that also knows the common extensions' blocks, and says where it matched."""

import functools
import re
from collections.abc import Callable
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

#: The parser skips blocks that are nested deeper than this. A list and its item count as two.
DEEPEST_BLOCK = 100

#: Blocks without text: a pattern for the first line, and one for the line that ends the block.
_FORMULAS = (
    (r"\$\$(?:(?!\$\$).)*(?:\$\$\s*)?$", r"\$\$\s*$"),
    (r"\\\[(?:\s*$|.*[=^_\\].*\\\]\s*$)", r"\\\]\s*$"),
    (r"\\begin\{\w+\*?\}", r"\\end\{\w+\*?\}\s*$"),
)
_DIRECTIVES = (
    (r"\[TOC\]\s*$|-+8<-+|\*\[[^\]]+\]:|///\s*$", ""),  # MkDocs: contents, snippet, abbreviation
    (r"::: \w+\.[\w.]+\s*$", r"^$"),  # mkdocstrings
    (r"\{%-?\s*(?:highlight|raw)\b", r"\{%-?\s*end(?:highlight|raw)"),
)
#: The line that opens an import or an export of MDX.
SCRIPT = re.compile(
    r"""import\s(?:.*\sfrom\s+["']|\s*["'{*])|export\s+(?:const|default|function|let|var|class|[{*])"""
)
_SCRIPTS = (
    (SCRIPT.pattern, r"^$"),
    (r"\{\s*/\*(?!.*\*/\s*\}\s*\S)", r"\*/\s*\}"),
    (r"<!--(?!.*-->\s*\S)", "-->"),
    (r"<pre\b", "</pre>"),
    (r"\{`", r"`\}"),
    (r"<[A-Za-z][\w.]*(?:\s[^>]*)?$", r">\s*$"),  # A tag over several lines
)
_LONGEST_BLOCK = 500  # Lines. An opening whose end is further off is taken for text.

#: The line that opens an indented block: a MkDocs admonition or tab, a footnote or a definition.
_OPENER = re.compile(
    r"""(?P<indent>[ >]*)(?:
        (?:!!!|\?\?\?\+?)[ ]+[A-Za-z][\w -]*(?:["'](?P<title>.*)["'])?\s*$
      | ===[!+]*[ ]+"(?P<tab>.*)"\s*$
      | (?:\[\^[^\]\s]{1,99}\]:[ ]*|:[ ]{3}|:\t)(?P<note>.*)
    )""",
    re.VERBOSE,
)
#: A tag on a line of its own, whose contents are Markdown.
_AROUND_MARKDOWN = re.compile(r"([ >]*)<\w+\s[^<>]*?(?<=\s)markdown\b[^<>]*>\s*$")


def as_commonmark(line: str) -> tuple[str, int]:
    """Rewrites a line that opens an indented block as a list item, which has the same structure.

    It also returns the column from which the line has text.
    """
    if tag := _AROUND_MARKDOWN.match(line):
        return f"{tag[1]}\n", 0
    if not (match := _OPENER.match(line.rstrip("\r\n"))):
        return line, 0
    group = next((name for name in ("title", "tab", "note") if match[name]), None)
    text = ("" if group == "note" else "# ") + (match[group] if group else "")
    return f"{match['indent']}-   {text}\n", match.start(group) if group else 0


@functools.cache
def parser(mdx: bool = False) -> MarkdownIt:
    """Returns a parser that leaves inline text for later, and records its inline rules' matches."""
    made = MarkdownIt("commonmark", {"maxNesting": DEEPEST_BLOCK}).enable(
        ["table", "strikethrough"]
    )
    made.core.ruler.disable(["inline", "text_join"])
    made.inline.ruler2.disable("fragments_join")
    made.validateLink = lambda url: True  # type: ignore[method-assign]
    interrupts: Any = {"alt": ["paragraph"]}
    made.block.ruler.before("fence", "formula", functools.partial(_skip, _FORMULAS), interrupts)
    made.block.ruler.before("fence", "directive", functools.partial(_skip, _DIRECTIVES), interrupts)
    if mdx:  # It has Markdown inside its tags, and no indented code.
        made.block.ruler.before("fence", "script", functools.partial(_skip, _SCRIPTS))
        made.block.ruler.disable(["html_block", "code"])
    ruler = made.inline.ruler
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name not in ("text", "newline"):
            ruler.at(name, functools.partial(_traced, name, rule))
    return made


def _skip(
    kinds: tuple[tuple[str, str], ...], state: StateBlock, start: int, end: int, silent: bool
) -> bool:
    """A block rule that passes over a block of one of these `kinds`."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]

    closing = next((last for first, last in kinds if re.match(first, line(start))), None)
    if closing is None:
        return False
    depth = 0  # JavaScript goes on while a bracket is open.
    for number in range(start, min(end, start + _LONGEST_BLOCK) + 1):
        text = "" if number == end else line(number).rstrip()
        depth += (
            sum(map(text.count, "{[(")) - sum(map(text.count, "}])")) if kinds is _SCRIPTS else 0
        )
        if depth <= 0 and re.search(closing, text[2 * (number == start) :]):
            state.line = state.line if silent else min(number + 1, end)
            return True
        if not text and kinds is _FORMULAS:  # TeX allows no blank line in a formula.
            break
    return False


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
