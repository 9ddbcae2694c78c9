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
_SCRIPTS = ((r"(?:import|export)\s", r"^\s*$"), (r"\{\s*/\*", r"\*/\s*\}"))
_LONGEST_BLOCK = 500  # Lines. An opening whose end is further off is taken for text.

#: The line that opens an indented block: a MkDocs admonition or tab, or a footnote.
_OPENER = re.compile(
    r"""(?P<indent>[ >]*)(?:
        (?:!!!|\?\?\?\+?)[ ]+[a-z][\w -]*(?:"(?P<title>.*)")?\s*$
      | ===[!+]*[ ]+"(?P<tab>.*)"\s*$
      | \[\^[^\]\s]{1,99}\]:[ ]*(?P<note>.*)
    )""",
    re.VERBOSE,
)


def as_commonmark(line: str) -> tuple[str, int]:
    """Rewrites a line that opens an indented block as a list item, which has the same structure.

    It also returns the column from which the line has text.
    """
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
    for number in range(start, min(end, start + _LONGEST_BLOCK) + 1):
        text = "" if number == end else line(number)[2 * (number == start) :]
        if re.search(closing, text):
            state.line = state.line if silent else min(number + 1, end)
            return True
        if not text.strip() and number > start:  # TeX allows no blank line in a formula.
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
