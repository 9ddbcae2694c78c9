"""The units of bilingual files: a source with inline codes, and perhaps its translation."""

import html
import re
from collections.abc import Callable, Iterable, Sequence

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.elements import escape
from dempt_jax.formats.common.inline import (
    Atom,
    Node,
    Nodes,
    Span,
    raw,
    sentence_of,
    stripped,
    with_items,
)
from dempt_jax.formats.common.pieces import Piece, Side
from dempt_jax.formats.common.projection import Style, phrases_in, project
from dempt_jax.text.languages import read_alike
from dempt_jax.text.protected import find_items

#: Stands for a line break in a unit's sentence. It is protected, and ends a sentence.
_BREAK = "<br/>"
_LINE_BREAK = re.compile(r"([^\S\n]*\n\s*)")


class OtherLanguages(DemptError):
    """A bilingual file is for another pair of languages."""


class Approved(str):
    """A translation that a reviewer has approved. A unit is then not marked as a machine's."""


def all_approved(written: Iterable[str]) -> bool:
    """Whether each of a unit's new translations is approved. Empty ones change nothing."""
    return all(isinstance(text, Approved) for text in written if text)


def check_language(file: str, stated: str | None, wanted: str | None, what: str) -> None:
    """Refuses a file that states another language than the one wanted. `what` names the field."""
    if stated and wanted and not read_alike(stated.partition("@")[0], wanted):
        raise OtherLanguages(f"{file} has the {what} {stated}, not {wanted}. Check the languages.")


def code(markup: str) -> str:
    """Marks XML as a node's `raw`, among text that is not escaped yet. See `as_xml`."""
    return f"\0{markup}\0"


def as_xml(written: str) -> str:
    """Escapes all that `code` has not marked. No file that is read, and no model, has a NUL."""
    return "".join(part if n % 2 else escape(part) for n, part in enumerate(written.split("\0")))


def text_nodes(text: str, hard_breaks: bool) -> list[Node]:
    """Returns a unit's text as nodes. Unless its line breaks are hard, they only wrap the file."""
    parts = _LINE_BREAK.split(text)
    if not hard_breaks:
        return [" ".join(parts[::2])]
    return [Atom(part, _BREAK) if n % 2 else part for n, part in enumerate(parts)]


def placeholder(markup: str, stands_for: str, number: int) -> Atom:
    """Returns the atom of a code without a partner. The model sees it unless it is formatting.

    It sees the placeholder, line break or space that the code `stands_for`, or else `{number}`.
    """
    stands_for = stands_for.strip()
    items = [(item.kind, item.text) for item in find_items(stands_for)]
    if items == [("placeholder", stands_for)]:
        return Atom(code(markup), stands_for)
    if re.fullmatch(r"(?i)(?:xlf:|x-)?lb|<br\s*/?>", stands_for):
        return Atom(code(markup), _BREAK)
    if stands_for and html.unescape(stands_for).isspace():
        return Atom(code(markup), " ")
    is_formatting = stands_for.startswith(("<", "{\\", "\\")) or stands_for.endswith("image")
    return Atom(code(markup), "" if is_formatting else f"{{{number}}}")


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
            nodes[start:] = [Span(raw([nodes[start]]), nodes[start + 1 :], raw([node]))]
            continue
        if opens is not None:
            unclosed[opens] = len(nodes)
        nodes.append(node)
    return nodes


def unit_piece(
    nodes: Nodes, line: int, side: Side, existing: str = "", style: Style | None = None
) -> Piece:
    """Returns the piece of one source, which is one sentence however many it has.

    It renders the translation with the source's codes, or nothing if the `existing` one stays or
    the model wrote nothing.
    """
    if not side.translating:
        return Piece(line, [sentence_of([_unbroken(node) for node in nodes])], lambda _: "")
    if any(isinstance(node, Span) for node in nodes):  # Else a sentence's own protection suffices.
        nodes = list(with_items(nodes))
    if existing and not side.retranslate:
        return Piece(line, [sentence_of(nodes)], lambda _: "", kept=[existing.replace(_BREAK, " ")])
    # The sentence has no breaks at its ends, as those are written back as they are.
    before, inner, after = stripped(nodes, lambda node: sentence_of([_unbroken(node)]))
    sentence, whole = sentence_of(inner), raw(nodes)
    phrases = list(dict.fromkeys(phrases_in(inner)))

    def render(translations: Sequence[str]) -> str:
        text, *glosses = translations
        if text == sentence or not text:
            written = whole if text == sentence else ""
        else:
            known = dict(zip(phrases, glosses, strict=True))
            written = before + project(inner, text, known, style or Style()) + after
        return Approved(written) if isinstance(text, Approved) else written

    return Piece(line, [sentence], render, phrases=phrases)


def combine(pieces: Sequence[Piece], line: int, assemble: Callable[[list[str]], str]) -> Piece:
    """Returns one piece with the sentences of all, which `assemble`s what each of them renders."""
    sentences = [sentence for piece in pieces for sentence in piece.sentences]
    kept = [text for piece in pieces for text in piece.kept or [None] * len(piece.sentences)]

    def render(translations: Sequence[str]) -> str:
        own, glosses = iter(translations), iter(translations[len(sentences) :])
        return assemble(
            [
                piece.render(
                    [next(own) for _ in piece.sentences] + [next(glosses) for _ in piece.phrases]
                )
                for piece in pieces
            ]
        )

    phrases = [phrase for piece in pieces for phrase in piece.phrases]
    return Piece(line, sentences, render, phrases=phrases, kept=kept if any(kept) else ())


def hole(number: int) -> str:
    """Marks the place, within markup, of a text that is translated apart. See `with_holes`."""
    return f"\ud800{number}\ud800"  # No decoded text has half of a surrogate pair.


def with_holes(outer: Piece, inner: Sequence[Piece]) -> Piece:
    """Returns the outer piece with each `hole` filled by the inner piece of that number."""

    def fill(written: list[str]) -> str:
        return re.sub("\ud800(\\d+)\ud800", lambda found: written[1 + int(found[1])], written[0])

    return combine([outer, *inner], outer.line, fill) if inner else outer


def _unbroken(node: Node) -> Node:
    if isinstance(node, Span):
        return Span(node.opening, [*map(_unbroken, node.children)], node.closing)
    return " " if isinstance(node, Atom) and node.text == _BREAK else node
