"""The units of bilingual files: a source with inline codes, and perhaps its translation."""

import html
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.elements import escape
from dempt_jax.formats.common.inline import (
    Atom,
    Node,
    Nodes,
    Span,
    check_length,
    check_spans,
    raw,
    required_atoms,
    sentence_of,
    stripped,
    verbatim_in,
    with_items,
)
from dempt_jax.formats.common.pieces import Piece, Side
from dempt_jax.formats.common.projection import Style, phrases_in, project
from dempt_jax.text.annotations import LINE_BREAK, NO_ANNOTATION, Annotation, StandIn
from dempt_jax.text.documents import clean
from dempt_jax.text.languages import read_alike
from dempt_jax.text.protected import find_items

_LINE_BREAK = re.compile(r"([^\S\n]*\n\s*)")


class OtherLanguages(DemptError):
    """A bilingual file is for another pair of languages."""


class Edited(str):
    """A translation that a reviewer has saved. It replaces even one that the file would keep."""


class Approved(Edited):
    """A translation that a reviewer has approved. A unit is then not marked as a machine's."""


def all_approved(written: Iterable[str]) -> bool:
    """Whether each of a unit's new translations is approved. Empty ones change nothing."""
    return all(isinstance(text, Approved) for text in written if text)


def is_marked_copy(source: str, translation: str) -> bool:
    """Whether a translation is Symfony's mark for a missing one: `__` and then the source."""
    return translation == f"__{source}"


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
    return [Atom(part, LINE_BREAK) if n % 2 else part for n, part in enumerate(parts)]


def placeholder(markup: str, stands_for: str, number: int) -> Atom:
    """Returns the atom of a code without a partner. The model sees it unless it is formatting.

    It sees the placeholder, line break or space that the code `stands_for`, or else `{number}`.
    """
    stands_for = stands_for.strip()
    items = [(item.kind, item.text) for item in find_items(stands_for)]
    if items == [("placeholder", stands_for)]:
        return Atom(code(markup), stands_for)
    if re.fullmatch(r"""(?i)(?:xlf:|x-)?lb|<br\s*/?>|<x\s.*ctype=["']lb["'].*""", stands_for):
        return Atom(code(markup), LINE_BREAK)
    if stands_for and html.unescape(stands_for).isspace():
        return Atom(code(markup), " ")
    is_formatting = stands_for.startswith(("<", "{\\", "\\")) or stands_for.endswith("image")
    is_formatting &= not re.match(r"<(?:x|ph)[\s/>]", stands_for)  # TMX may hold XLIFF's codes.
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
    nodes: Nodes,
    line: int,
    side: Side,
    existing: Nodes = (),
    style: Style | None = None,
    annotation: Annotation = NO_ANNOTATION,
) -> Piece:
    """Wraps one XLIFF, PO or TMX unit without splitting it into sentences.

    The piece renders the translation with the source's codes, or nothing if the `existing` one
    stays or the model wrote nothing.
    """
    check_length(nodes, line)
    if side.as_lines or not (side.translating or side.as_memory):
        return Piece(line, [_one_line(nodes)], lambda _: "")
    check_spans(nodes, line)
    if any(isinstance(node, Span) for node in nodes):  # Else a sentence's own protection suffices.
        nodes = list(with_items(nodes))
    # The sentence has no breaks at its ends, as those are written back as they are.
    before, inner, after = stripped(nodes, lambda node: _one_line([node]))
    sentence, whole = sentence_of(inner), raw(nodes)
    kept = "" if side.retranslate else _one_line(existing)
    phrases = [] if kept else list(dict.fromkeys(phrases_in(inner)))

    def render(translations: Sequence[str]) -> str:
        text, *glosses = translations
        if not text or (kept and not isinstance(text, Edited)):
            return ""
        known = dict(zip(phrases, glosses, strict=True))
        is_copy = text == sentence
        written = (
            whole if is_copy else before + project(inner, text, known, style or Style()) + after
        )
        return Approved(written) if isinstance(text, Approved) else written

    annotation = replace(annotation, verbatim=verbatim_in(inner), stand_ins=_stand_ins(inner))
    return Piece(
        line,
        [sentence],
        render,
        phrases=phrases,
        kept=[kept] * bool(kept),
        annotations=[annotation],
    )


def cell_piece(text: str, line: int, side: Side) -> Piece:
    """Wraps a table's cell or a JSON string. Its line breaks come back in the translation."""
    if "\n" in text.strip() and (side.translating or side.as_memory):
        return unit_piece(text_nodes(text.strip(), hard_breaks=True), line, side)
    return Piece(line, (clean(text),), operator.itemgetter(0))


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
    annotations = [
        annotation
        for piece in pieces
        for annotation in piece.annotations or [NO_ANNOTATION] * len(piece.sentences)
    ]
    kept = kept if any(kept) else []
    return Piece(line, sentences, render, phrases=phrases, kept=kept, annotations=annotations)


def hole(number: int) -> str:
    """Marks the place, within markup, of a text that is translated apart. See `with_holes`."""
    return f"\ud800{number}\ud800"  # No decoded text has half of a surrogate pair.


def with_holes(outer: Piece, inner: Sequence[Piece]) -> Piece:
    """Returns the outer piece with each `hole` filled by the inner piece of that number."""

    def fill(written: list[str]) -> str:
        return re.sub("\ud800(\\d+)\ud800", lambda found: written[1 + int(found[1])], written[0])

    return combine([outer, *inner], outer.line, fill) if inner else outer


def _stand_ins(nodes: Nodes) -> tuple[StandIn, ...]:
    """Lists the line breaks, codes and counts that a unit's sentence shows as something else."""
    return tuple(
        StandIn(atom.text, atom.raw.strip("\0"), is_markup=atom.raw.startswith("\0"))
        for atom in required_atoms(nodes)
        if atom.text != atom.raw and re.fullmatch(rf"{LINE_BREAK}|\{{\d+\}}|\d+", atom.text)
    )


def _one_line(nodes: Nodes) -> str:
    """Returns the text of a unit with a space for each line break."""
    return sentence_of([*map(_unbroken, nodes)])


def _unbroken(node: Node) -> Node:
    if isinstance(node, Span):
        return Span(node.opening, [*map(_unbroken, node.children)], node.closing)
    return " " if isinstance(node, Atom) and node.text == LINE_BREAK else node
