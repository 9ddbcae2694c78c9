"""The syntaxes that enclose text: reStructuredText, and links and shortcodes in brackets."""

import functools
from collections.abc import Iterator, Sequence

import regex

from dempt_jax.text.syntax.item import Item, Syntax

#: In both patterns, the text between the groups `open` and `close` is translated. A match without
#: them is kept whole.
_RST = regex.compile(
    r"""``\S.{0,500}?``(?!`)
      | (?P<open>:(?:\w+:)?(?:ref|doc|term|download|any|pep|rfc):`)[^`<]{1,500}?
        (?P<close>\s<[^`<>]{1,500}>`)
      | (?P<open>:(?:dfn|emphasis|strong|guilabel):`)[^`]{1,500}(?P<close>`)
      | :[\w.+-]{1,40}(?::[\w.+-]{1,40}){0,3}:`[^`]{1,500}`
      | (?P<open>`)[^`<]{1,500}?(?P<close>\s<[^`<>]{1,2000}>`__?)
      | `[^`'\s]{1,60}'(?!\w) | `[^`]{1,500}`_{0,2}      # GNU's quotes; a reference by its name
      | \[(?:\d+|[\#*][\w-]*|[\w.-]+)\]_(?!\w)           # A footnote or a citation
      | (?<![^\s(])\|\w(?:[\w.-]{0,60}\w)?\|_{0,2}(?![\w%:{])  # A substitution
      | (?<![\w*\\/.])(?P<open>\*\*?)(?=\w)[^*`]{1,500}(?<![\s\\/.])(?P<close>(?P=open))(?![\w*])
    """,
    regex.VERBOSE,
)
_BRACKETS = regex.compile(
    r"""(?P<open>[!^]?\[)[^\[\]]{1,500}(?P<close>\]\([^()]{1,2000}\))    # Markdown and Xcode
      | (?P<open>\[(?P<name>[A-Za-z][\w-]{0,40})(?:[\s=][^\[\]]{0,2000})?\])
        .{0,5000}?(?P<close>\[/(?P=name)\])
      | \[[A-Za-z][\w-]{0,40}(?:\s+[\w-]+="[^"\]]{0,2000}")+\s*/?\]
    """,
    regex.VERBOSE,
)
_DEEPEST = 5


def _items(
    pattern: regex.Pattern[str], text: str, start: int = 0, end: int | None = None, depth: int = 0
) -> Iterator[Item]:
    for found in pattern.finditer(text, start, end):
        if found["open"] is None:
            yield Item("placeholder", found[0], *found.span())
            continue
        yield Item("tag", found["open"], found.start("open"), found.end("open"), edge="open")
        if depth < _DEEPEST:
            yield from _items(pattern, text, found.end("open"), found.start("close"), depth + 1)
        yield Item("tag", found["close"], found.start("close"), found.end("close"), edge="close")


RST = Syntax(
    parse=functools.partial(_items, _RST), escape=lambda text: regex.sub(r"[`*]", "", text)
)
BRACKETS = Syntax(
    parse=functools.partial(_items, _BRACKETS),
    escape=lambda text: text.replace("[", "(").replace("]", ")"),
)


def apart_from_letters(text: str, items: Sequence[Item]) -> str:
    """Puts an escaped space between a letter and a role or literal, as Chinese text needs."""
    for item in reversed(items):
        if item.syntax == "rst" and regex.search(r"``|:`|`_|>`", item.text):
            before = item.edge != "close" and text[item.start - 1 : item.start].isalnum()
            after = item.edge != "open" and text[item.end : item.end + 1].isalnum()
            spelt = r"\ " * before + item.text + r"\ " * after
            text = text[: item.start] + spelt + text[item.end :]
    return text
