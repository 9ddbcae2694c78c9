"""Reads TMX translation memories. A unit without the target language gains it."""

import itertools
from collections.abc import Iterator, Sequence

from dempt_jax.errors import DemptError
from dempt_jax.formats.common import columns
from dempt_jax.formats.common.codes import nodes_in
from dempt_jax.formats.common.elements import SYSTEM_NAME, Element, parse, tag
from dempt_jax.formats.common.messages import as_xml, read_message
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.xml_source import (
    content_of,
    indentation,
    source_of,
    walk,
    with_content,
)
from dempt_jax.markup.units import Translation
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.languages import bare_language, read_alike

#: The elements that hold the original file's markup, and no text.
_CODES = ("bpt", "ept", "ph", "it", "ut")
_DOCUMENT = ("document", "doc", "docid", "documentid", "file", "filename", "txtdocno")
_SAMPLE = 100
#: The author of a translation that was approved on the review page.
REVIEWER = "dempt-review"
#: The type of the property that holds gettext's context.
MSGCTXT = "x-msgctxt"


def recognise(head: FileHead) -> bool:
    return head.root == "tmx"


def read(stream: Stream, side: Side) -> Reader:
    sample = list(itertools.islice(parse(stream, "header", "tu"), _SAMPLE))
    first = next((e.attributes.get("srclang", "") for e in sample if e.name == "header"), "")
    names = list(dict.fromkeys(lang for unit in sample for lang in _variants(unit)))
    if not names:
        raise DemptError(f"{stream.name} has no translation units. Check --format.")
    names.sort(key=lambda name: bare_language(name) != bare_language(first))
    lang = names[columns.text_column(names, side, stream.name)]

    def pieces() -> Iterator[Piece]:
        current, started = None, False
        for part in walk(stream, "tu"):
            if isinstance(part, str) or part.local != "tu":
                yield Piece.fixed(1, source_of(part))
                continue
            document = _document(part, side) or current
            yield Piece.fixed(part.line, ends=started and document != current)
            current, started = document, True
            yield _unit(part, lang, side)

    return Reader(pieces, f"TMX, language {lang}", lang)


def _variants(unit: Element) -> dict[str, Element]:
    """Returns a translation unit's `<tuv>` elements by language."""
    variants = unit.all("tuv")
    return {v.attributes.get("xml:lang") or v.attributes.get("lang", ""): v for v in variants}


def _document(unit: Element, side: Side) -> str | None:
    """Returns the name of a unit's document, if one of its properties gives it."""
    for prop in unit.all("prop"):
        kind = prop.attributes.get("type", "")
        key = "".join(filter(str.isalnum, kind.lower().removeprefix("x-")))
        if kind == side.options.document_column or key in _DOCUMENT:
            return prop.sentence()
    return None


def _variant(unit: Element, lang: str) -> Element | None:
    """Returns the unit's `<tuv>` in this language, or else in one of its other regions."""
    variants = _variants(unit)
    near = (v for name, v in variants.items() if bare_language(name) == bare_language(lang))
    return variants.get(lang) or next(near, None)


def _unit(unit: Element, lang: str, side: Side) -> Piece:
    """Returns the piece of a `<tu>`, whose sentence is its text in `lang`."""
    variant = _variant(unit, lang)
    segments = list(variant.all("seg")) if variant else []
    authors = variant.attributes if variant else {}
    if (
        side.role == "target"
        and (authors.get("changeid") or authors.get("creationid")) == SYSTEM_NAME
    ):
        segments = []  # Nobody has reviewed it.
    contexts = (prop.text() for prop in unit.all("prop") if prop.attributes.get("type") == MSGCTXT)
    annotation = Annotation(msgctxt=next(contexts, ""))
    if side.as_memory and len(segments) == 1:
        source = _variant(unit, side.source_lang or lang)
        nodes = nodes_in(segments[0], source=source and source.child("seg"), hard_breaks=True)
        message = read_message(nodes, unit.line, side, annotation=annotation)
        return Piece(unit.line, [message], lambda _: source_of(unit))
    if not side.translating or not segments:
        text = " ".join(segment.sentence(_CODES) for segment in segments)
        return Piece.plain(unit.line, [text], lambda _: source_of(unit))
    wanted = side.target_lang or "und"
    target = _variant(unit, wanted)
    names = {id(own): name for name, own in _variants(unit).items()}
    if target and (target is variant or not read_alike(names[id(target)], wanted)):
        target = _variants(unit).get(wanted)
    old = target.child("seg") if target else None

    def write(translations: Sequence[Translation]) -> str:
        (translation,) = translations
        if not translation.is_new:
            return source_of(unit)
        content = as_xml(translation.nodes)
        author = REVIEWER if translation.approved else SYSTEM_NAME
        if target and old:
            inner = {id(old): with_content(old, content, {})}
            children = content_of(target, inner)
            return source_of(
                unit, {id(target): with_content(target, children, {"changeid": author})}
            )
        *_, last = unit.each("tuv")
        opening = tag("tuv", {"xml:lang": wanted, "creationid": author})
        new = f"{opening}<seg>{content}</seg></tuv>"
        return source_of(unit, {id(last): source_of(last) + indentation(last) + new})

    existing = nodes_in(old, source=segments[0]) if old else []
    message = read_message(nodes_in(segments[0]), unit.line, side, existing, annotation)
    return Piece(unit.line, [message], write)
