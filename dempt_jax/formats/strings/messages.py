"""What the formats of app strings share: units with a key, and the target's plural forms."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from dempt_jax.formats.common.messages import read_message
from dempt_jax.formats.common.pieces import Piece, Reader, Side
from dempt_jax.markup.nodes import Atom, Node, Nodes
from dempt_jax.markup.units import Unit
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.plurals import CATEGORIES, plural_forms


class Form(NamedTuple):
    """A plural form to write, the source's form that it is made from, and its count's stand-in."""

    category: str
    source: str
    shown_count: Atom | None = None

    @property
    def number(self) -> int:
        return CATEGORIES.index(self.category)


def forms_to_write(
    texts: Mapping[str, str],
    count: re.Pattern[str],
    side: Side,
    id_of: Callable[[str], str],
    ordinal: bool = False,
) -> list[Form]:
    """Lists a plural's forms in the target language. `texts` has the source's, with `other`.

    A `zero` stays, as programs use it for 0 in any language. A form that is only for millions or
    fractions is not added. `id_of` gives the id of a form's unit.
    """
    forms = plural_forms(side.target_lang or "", ordinal) if side.translating else []
    found = count.search(texts["other"])
    earlier = [name for name in CATEGORIES if id_of(name) in side.earlier_ids]
    wanted = {"zero": Form("zero", "zero")} if "zero" in texts else {}
    wanted |= {name: Form(name, name if name in texts else "other") for name in earlier}
    for form in forms:
        if form.is_rare and form.category not in (*texts, *earlier):
            continue
        shown = Atom(found[0], str(form.sample)) if found and form.needs_sample else None
        wanted[form.category] = Form(form.category, form.source_form(texts, bool(found)), shown)
    if not forms or wanted.keys() == texts.keys():  # They keep their order.
        return [wanted.get(category, Form(category, category)) for category in texts]
    return sorted(wanted.values(), key=lambda form: form.number)


def keyed_unit(
    key: str, nodes: Nodes, line: int, side: Side, annotation: Annotation, count: Atom | None = None
) -> Unit:
    """Returns a message's unit, in which the model sees a number in place of the `count`."""

    def with_count(node: Node) -> Nodes:
        if not count or not isinstance(node, str) or count.raw not in node:
            return [node]
        before, _, after = node.partition(count.raw)
        return [before, count, after]

    shown = [part for node in nodes for part in with_count(node)]
    return read_message(shown, line, side, annotation=annotation)._replace(id=key)


def keyed_reader(pieces: Callable[[], Iterable[Piece]], description: str, side: Side) -> Reader:
    """As a corpus, a file gives its messages in the order of their keys, so that sides agree."""

    def in_order() -> Iterator[Piece]:
        if side.translating:
            return iter(pieces())
        return iter(sorted((p for p in pieces() if p.units), key=lambda piece: piece.units[0].id))

    return Reader(in_order, description)
