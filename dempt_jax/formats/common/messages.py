"""What bilingual files and tables share: messages with inline codes, and their translations."""

import html
import re
from collections.abc import Collection, Iterable, Sequence

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.elements import escape
from dempt_jax.formats.common.pieces import Side
from dempt_jax.markup.nodes import Atom, Node, Nodes, Span, XmlCode, leaves, raw
from dempt_jax.markup.units import Translation, Unit, corpus_unit, message_unit, plain_unit
from dempt_jax.text.annotations import LINE_BREAK, NO_ANNOTATION, Annotation
from dempt_jax.text.documents import clean
from dempt_jax.text.languages import read_alike
from dempt_jax.text.protected import Syntaxes, find_items

_LINE_BREAK = re.compile(r"([^\S\n]*\n\s*)")
#: What a code for a line break stands for, in XLIFF, HTML and memoQ.
_BREAK_CODE = (
    r"""(?is)(?:xlf:|x-)?lb|<br(?:\s[^<>]*)?/?>|<x\s.*ctype=["']lb["'].*"""
    r'|<mq:ch\s+val="(?:\n|&#10;)".*'
)


class OtherLanguages(DemptError):
    """A bilingual file is for another pair of languages."""


def all_approved(translations: Iterable[Translation]) -> bool:
    """Whether a reviewer has approved each of the translations that is new."""
    return all(translation.approved for translation in translations if translation.is_new)


def is_marked_copy(source: str, translation: str) -> bool:
    """Whether a translation is Symfony's mark for a missing one: `__` and then the source."""
    return translation == f"__{source}"


def check_language(file: str, stated: str | None, wanted: str | None, what: str) -> None:
    """Refuses a file that states another language than the one wanted. `what` names the field."""
    if stated and wanted and not read_alike(stated.partition("@")[0], wanted):
        raise OtherLanguages(f"{file} has the {what} {stated}, not {wanted}. Check the languages.")


def as_xml(nodes: Nodes) -> str:
    """Writes the nodes of an XML format, escaping all but their codes."""
    return "".join(
        leaf.raw if isinstance(leaf, XmlCode) else escape(raw([leaf])) for leaf in leaves(nodes)
    )


def text_nodes(text: str, hard_breaks: bool) -> list[Node]:
    """Parses a message's text. Unless its line breaks are hard, they only wrap the file."""
    parts = _LINE_BREAK.split(text)
    if not hard_breaks:
        return [" ".join(parts[::2])]
    return [Atom(part, LINE_BREAK) if n % 2 else part for n, part in enumerate(parts)]


def placeholder(markup: str, stands_for: str, number: int) -> Atom:
    """Returns the atom of a code without a partner. The model sees it unless it is formatting.

    It sees the placeholder, line break or space that the code `stands_for`, or else `{number}`.
    """
    stands_for = stands_for.strip()
    items = [(item.kind, item.text) for item in find_items(stands_for)]
    if items == [("placeholder", stands_for)]:
        return XmlCode(markup, stands_for)
    if re.fullmatch(_BREAK_CODE, stands_for):
        return XmlCode(markup, LINE_BREAK)
    if stands_for and html.unescape(stands_for).isspace():
        return XmlCode(markup, " ")
    is_formatting = stands_for.startswith(("<", "{\\", "\\")) or stands_for.endswith("image")
    is_formatting &= not re.match(r"<(?:x|ph)[\s/>]", stands_for)  # TMX may hold XLIFF's codes.
    return XmlCode(markup, "" if is_formatting else f"{{{number}}}")


def pair_codes(marked: Sequence[tuple[Node, str | None, str | None]]) -> list[Node]:
    """Makes a span of each two codes that are partners, unless they cross another pair.

    Each node comes with the id that it opens and the id that it closes, if it does.
    """
    nodes: list[Node] = []
    unclosed: dict[str, int] = {}
    for node, opens, closes in marked:
        if closes is not None and closes in unclosed:
            start = unclosed[closes]
            unclosed = {key: at for key, at in unclosed.items() if at < start}
            nodes[start:] = [Span(nodes[start], nodes[start + 1 :], node)]
            continue
        if opens is not None:
            unclosed[opens] = len(nodes)
        nodes.append(node)
    return nodes


def read_message(
    nodes: Nodes,
    line: int,
    side: Side,
    existing: Nodes = (),
    annotation: Annotation = NO_ANNOTATION,
) -> Unit:
    """Returns a message's unit. It has markup only where a translation may be written into it."""
    if side.as_lines or not (side.translating or side.as_memory):
        return corpus_unit(nodes, line)
    return message_unit(nodes, line, () if side.retranslate else existing, annotation)


def doubled(text: str, signs: Collection[str], syntaxes: Syntaxes) -> str:
    """Doubles the `signs` outside placeholders, so that a program takes them for text."""
    in_item = {n for item in find_items(text, syntaxes) for n in range(item.start, item.end)}
    return "".join(c * (1 + (c in signs and n not in in_item)) for n, c in enumerate(text))


def read_cell(text: str, line: int, side: Side) -> Unit:
    """Returns the unit of a table's cell or a JSON string, whose translation keeps its lines."""
    if "\n" in text.strip() and (side.translating or side.as_memory):
        return read_message(text_nodes(text.strip(), hard_breaks=True), line, side)
    return plain_unit(clean(text))
