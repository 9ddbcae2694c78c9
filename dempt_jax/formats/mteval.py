"""Reads mteval test sets (WMT's older SGML and IWSLT's XML), and writes them as submissions."""

import functools
import html
import re
from collections.abc import Iterator, Sequence

from dempt_jax.errors import DemptError
from dempt_jax.formats.common import elements
from dempt_jax.formats.common.elements import Element, tag
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import LONGEST_LINE, Stream, too_long

_TAG = re.compile(r"<(/?)(seg|doc|srcset|refset|tstset)(\s[^<>]*)?>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")


def recognise_xml(head: FileHead) -> bool:
    return head.root == "mteval"


def recognise_sgml(head: FileHead) -> bool:
    bare_documents = head.root == "doc" and "<seg" in head.text.lower()
    return bare_documents or head.root in ("srcset", "refset", "tstset")


def read_xml(stream: Stream, side: Side) -> Reader:
    return _read(stream, side, xml=True)


def read_sgml(stream: Stream, side: Side) -> Reader:
    return _read(stream, side, xml=False)


def _read(stream: Stream, side: Side, xml: bool) -> Reader:
    """Reads one version of each document.

    A file with several references or systems repeats the documents under each one's name. The name
    after `#` chooses among them, and the default is the first.
    """
    opening, closing = (f"{elements.DECLARATION}<mteval>\n", "</mteval>\n") if xml else ("", "")

    def documents() -> Iterator[Element]:
        return elements.parse(stream, "doc") if xml else _sgml_documents(stream)

    def author(doc: Element) -> str:
        parent = doc.parent.attributes if doc.parent else {}
        return doc.attributes.get("sysid") or parent.get("refid") or parent.get("sysid") or ""

    first = next((d for d in documents() if side.column in (None, author(d))), None)
    if first is None:
        authors = ", ".join(sorted({author(d) for d in documents()} - {""}))
        advice = f"After # give one of: {authors}." if authors else "Check --format."
        raise DemptError(f"{stream.name} has no <doc> to read. {advice}")

    def pieces() -> Iterator[Piece]:
        parent = first.parent.attributes if first.parent else {}
        header = {k: v for k, v in parent.items() if k != "refid"} | {"sysid": elements.SYSTEM_NAME}
        header |= {"trglang": side.target_lang} if side.target_lang else {}
        yield Piece.fixed(1, f"{opening}{tag('tstset', header)}\n")
        seen = set()
        for doc in documents():
            name = doc.attributes.get("docid")
            if author(doc) == author(first) or not (side.column or name in seen):
                seen.add(name)
                segments = elements.segments_by_id(doc)
                render = functools.partial(_render, doc, list(segments))
                yield Piece.plain(doc.line, segments.values(), render, ends=True)
        yield Piece.fixed(1, f"</tstset>\n{closing}")

    return Reader(pieces, "IWSLT XML" if xml else "SGML", side.column)


def _render(doc: Element, ids: list[tuple[str, int]], texts: Sequence[str]) -> str:
    opening = tag("doc", doc.attributes | {"sysid": elements.SYSTEM_NAME})
    return f"{opening}\n{elements.segments_xml(ids, texts)}</doc>\n"


def _sgml_documents(stream: Stream) -> Iterator[Element]:
    """Yields each `<doc>`. Only mteval's tags are parsed, as a segment may hold a bare < or &."""
    parent = doc = seg = None
    length = 0
    for number, line in enumerate(stream.lines(), start=1):
        parts = _TAG.split(line)
        for i in range(0, len(parts), 4):
            if seg:
                seg.children.append(_unescaped(parts[i]))
                if (length := length + len(parts[i])) > LONGEST_LINE:
                    raise too_long(stream.name, seg.line, "segment")
            if i + 1 == len(parts):
                break
            closing, name = parts[i + 1], parts[i + 2].lower()
            pairs = _ATTRIBUTE.findall(parts[i + 3] or "")
            attributes = {key.lower(): _unescaped("".join(value)) for key, *value in pairs}
            element, seg, length = Element(name, attributes, number, parent), None, 0
            if name == "seg" and not closing:
                if doc is None:
                    raise DemptError(f"{stream.name}, line {number}: a <seg> outside any <doc>.")
                doc.children.append(seg := element)
            elif name != "seg":
                if doc:
                    yield doc
                doc = element if name == "doc" and not closing else None
                parent = parent if name == "doc" else element
    if doc:
        raise DemptError(
            f"{stream.name}, line {doc.line}: this <doc> never ends. Is the file whole?"
        )


def _unescaped(text: str) -> str:
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text)
