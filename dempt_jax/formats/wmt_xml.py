"""Reads WMT's XML test sets, and writes them back as submissions with a `<hyp>`."""

import functools
from collections.abc import Iterator, Sequence

from dempt_jax.errors import DemptError
from dempt_jax.formats.common import elements
from dempt_jax.formats.common.elements import Element, tag
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.text.languages import bare_language


def recognise(head: FileHead) -> bool:
    return head.root == "dataset"


def read(stream: Stream, side: Side) -> Reader:
    """Reads one version of each `<doc>`: its `<src>`, or one of its `<ref>` or `<hyp>`."""
    first = next(filter(None, (_version(d, side) for d in elements.parse(stream, "doc"))), None)
    if first is None:
        names = {_name(v) for doc in elements.parse(stream, "doc") for v in _versions(doc)}
        available = sorted(names) or ["no text"]
        raise DemptError(
            f"{stream.name} has no {side.column or side.role}. It has: {', '.join(available)}. "
            "Name one after the file and a #, or check the languages."
        )

    def pieces() -> Iterator[Piece]:
        yield Piece.fixed(1, elements.DECLARATION)
        around: list[Element] = []
        for doc in elements.parse(stream, "doc"):
            yield Piece.fixed(doc.line, _between(around, around := doc.ancestors()))
            version = _version(doc, side)
            source = next(doc.all("src"), version) or doc
            texts = elements.segments_by_id(version) if version else {}
            # A reference may lack segments, or whole documents.
            ids = list(elements.segments_by_id(source) | texts)
            render = functools.partial(_render, doc, source, ids, side.target_lang or "")
            yield Piece.plain(doc.line, [texts.get(i, "") for i in ids], render, ends=True)
        yield Piece.fixed(1, _between(around, []))

    return Reader(pieces, f"WMT XML, {_name(first)}", _name(first))


def _versions(doc: Element) -> list[Element]:
    return [version for kind in ("src", "ref", "hyp") for version in doc.all(kind)]


def _name(version: Element) -> str:
    """Returns the name by which `#` chooses a version, such as `src` or `ref:A`."""
    author = version.attributes.get("translator") or version.attributes.get("system")
    return version.name + (f":{author}" if author and version.name != "src" else "")


def _version(doc: Element, side: Side) -> Element | None:
    """Chooses a document's version by the name after `#`, or else by role and language."""
    versions = _versions(doc)
    if side.column:
        named = (v for v in versions if side.column in (*_name(v).split(":", 1), _name(v)))
        return next(named, None)
    kinds = {"source": ("src", "ref"), "target": ("ref", "src"), "hypothesis": ("hyp", "ref")}
    for rank, kind in enumerate(kinds[side.role]):
        for version in (v for v in versions if v.name == kind):
            lang = version.attributes.get("lang") or version.attributes.get("language")
            if side.lang and lang:
                if bare_language(lang) == bare_language(side.lang):
                    return version
            elif not rank or side.role == "hypothesis":
                return version
    return None


def _render(
    doc: Element, source: Element, ids: list[tuple[str, int]], lang: str, texts: Sequence[str]
) -> str:
    original = elements.segments_by_id(source)
    sources = elements.segments_xml(original, original.values())
    author = {"system": elements.SYSTEM_NAME, "lang": lang}
    return (
        f"{tag('doc', doc.attributes)}\n"
        f"{tag('src', source.attributes)}\n<p>\n{sources}</p>\n</src>\n"
        f"{tag('hyp', author)}\n<p>\n{elements.segments_xml(ids, texts)}</p>\n</hyp>\n"
        "</doc>\n"
    )


def _between(before: Sequence[Element], after: Sequence[Element]) -> str:
    """Returns the tags that lead from one document's ancestors to those of the next."""
    shared = sum(a is b for a, b in zip(before, after, strict=False))
    closing = [f"</{element.name}>\n" for element in reversed(before[shared:])]
    return "".join([*closing, *(f"{tag(e.name, e.attributes)}\n" for e in after[shared:])])
