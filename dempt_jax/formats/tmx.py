"""Reads TMX translation memories. Each unit is written back as its source and translation."""

import functools
import itertools
from collections.abc import Iterator, Sequence

from dempt_jax.errors import DemptError
from dempt_jax.formats.common import columns
from dempt_jax.formats.common.elements import DECLARATION, Element, escape, parse, tag
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.text.languages import bare_language

#: The elements that hold the original file's markup, and no text.
_CODES = ("bpt", "ept", "ph", "it", "ut")
_DOCUMENT = ("document", "doc", "docid", "documentid", "file", "filename", "txtdocno")
_SAMPLE = 100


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
        header = {"creationtool": "dempt_jax", "creationtoolversion": "1", "segtype": "sentence"}
        header |= {"o-tmf": "none", "adminlang": "en", "srclang": lang, "datatype": "plaintext"}
        opening = f'{DECLARATION}<tmx version="1.4">\n{tag("header", header)}</header>\n<body>\n'
        yield Piece.fixed(1, opening)
        current = None
        for number, unit in enumerate(parse(stream, "tu")):
            document = _document(unit, side) or current
            yield Piece.fixed(unit.line, ends=bool(number) and document != current)
            current, variants = document, _variants(unit)
            near = (v for name, v in variants.items() if bare_language(name) == bare_language(lang))
            variant = variants.get(lang) or next(near, None)
            text = " ".join(seg.sentence(_CODES) for seg in variant.all("seg")) if variant else ""
            languages = lang, side.target_lang or "und"
            yield Piece(unit.line, (text,), functools.partial(_render, document, languages, text))
        yield Piece.fixed(1, "</body>\n</tmx>\n")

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


def _render(
    document: str | None, languages: tuple[str, str], source: str, translations: Sequence[str]
) -> str:
    prop = f'<prop type="x-document">{escape(document)}</prop>' if document else ""
    sides = zip(languages, (source, translations[0]), strict=True)
    variants = (f"{tag('tuv', {'xml:lang': a})}<seg>{escape(b)}</seg></tuv>" for a, b in sides)
    return f"<tu>{prop}{''.join(variants)}</tu>\n"
