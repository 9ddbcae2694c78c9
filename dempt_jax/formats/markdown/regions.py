"""Regions of a Markdown file that span several blocks: untranslated elements, and MyST's fences."""

import re
from collections.abc import Iterator, Sequence

from markdown_it.token import Token

from dempt_jax.markup.parsing import BLOCK_TAG

_UNTRANSLATED = re.compile(
    r"""<(\w+)\s[^<>]*?(?:(?<=\s)translate=["']?no\b|\bnotranslate\b)[^<>]*>""", re.IGNORECASE
)
#: MyST's directives whose body is Markdown, and those, or R Markdown's chunks, that are no prose.
_ADMONITIONS = (
    "admonition", "attention", "caution", "danger", "dropdown", "error", "hint", "important",
    "margin", "note", "seealso", "sidebar", "tip", "topic", "warning",
)  # fmt: skip
_NO_PROSE = (
    "bibliography", "code", "code-block", "code-cell", "contents", "image", "include",
    "literalinclude", "math", "mermaid", "raw", "toctree", "bash", "julia", "python", "r", "sql",
)  # fmt: skip
_DIRECTIVE = re.compile(r"\s*\{([\w:-]+)\}[ \t]*(.*)")
_OPTION = re.compile(r"[ >]*:[\w-]+:")


def untranslated_ranges(
    text: str, offsets: Sequence[int], tokens: Sequence[Token]
) -> Iterator[tuple[int, int]]:
    """Yields where each block element with `translate="no"` starts and ends in the file's text.

    `offsets` has the start of each line. An element that is never closed ends with the file.
    """
    examples = [
        range(offsets[token.map[0]], offsets[min(token.map[1], len(offsets) - 1)])
        for token in tokens
        if token.map and token.type in ("fence", "code_block")
    ]

    def is_tag(found: re.Match[str]) -> bool:
        in_code = text[found.start() - 1 : found.start()] == "`"
        return not in_code and not any(found.start() in example for example in examples)

    end = 0
    for opening in filter(is_tag, _UNTRANSLATED.finditer(text)):
        if opening.start() < end or not BLOCK_TAG.match(opening[0]) or opening[0].endswith("/>"):
            continue
        depth, end = 0, len(text)
        same_name = re.compile(rf"<(/?){opening[1]}(?:\s[^<>]*)?>", re.IGNORECASE)
        for tag in filter(is_tag, same_name.finditer(text, opening.start())):
            if not (depth := depth + (-1 if tag[1] else 1)):
                end = tag.end()
                break
        yield opening.start(), end


def open_admonitions(shown: list[tuple[str, int]], tokens: Sequence[Token]) -> bool:
    """Blanks the fences of MyST's admonitions, so that the parser sees their text.

    `shown` has each line as the parser gets it, and the column from which it has text. A title
    becomes a heading. Returns whether any fence was opened.
    """
    opened = False
    for token, directive in _directives(tokens):
        if directive[1] not in _ADMONITIONS or not token.map:
            continue
        first, end = token.map
        line, title = shown[first][0], directive[2].strip()
        margin = line[: line.index(token.markup)]
        shown[first] = (f"{margin}# {title}\n", line.rindex(title)) if title else (f"{margin}\n", 0)
        blank = re.sub(r"[^\s>]", " ", margin) + "\n", 0
        for number in range(first + 1, end):
            if not _OPTION.match(shown[number][0]):
                break
            shown[number] = blank
        if end - 1 > first and shown[end - 1][0].lstrip(" >").startswith(token.markup):
            shown[end - 1] = blank
        opened = True
    return opened


def unread_directives(tokens: Sequence[Token]) -> Iterator[tuple[int, str]]:
    """Yields the line and the name of each other directive, which may hold prose."""
    for token, directive in _directives(tokens):
        if directive[1] not in _NO_PROSE and token.map and any(map(str.isalpha, token.content)):
            yield token.map[0] + 1, directive[1]


def _directives(tokens: Sequence[Token]) -> Iterator[tuple[Token, re.Match[str]]]:
    for token in tokens:
        if token.type == "fence" and (directive := _DIRECTIVE.fullmatch(token.info)):
            yield token, directive
