"""The files of WMT and IWSLT, which have `<doc>` and `<seg>`. They come back as submissions."""

import functools
import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from dempt_jax.corpus.documents import BOUNDARY
from dempt_jax.corpus.formats.elements import Element, elements, escape, tag
from dempt_jax.corpus.formats.lines import LONGEST_LINE, Stream, too_long
from dempt_jax.corpus.formats.pieces import Piece, Reader, Side
from dempt_jax.corpus.formats.plain import as_line, clean_lines
from dempt_jax.corpus.languages import bare_language
from dempt_jax.errors import DemptError

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'

_SYSTEM = "dempt"
_TAG = re.compile(r"<(/?)(seg|doc|srcset|refset|tstset)(\s[^<>]*)?>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"']+))""")
_ENTITY = re.compile(r"&(amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_METADATA = re.compile(
    r"<(/?doc|url|keywords|speaker|talkid|title|description|reviewer|translator)\b"
)


def open_wmt_xml(stream: Stream, side: Side) -> Reader:
    """Each `<doc>` has a `<src>`, and any number of `<ref>` and `<hyp>`."""
    first = next(filter(None, (_version(d, side) for d in elements(stream, ["doc"]))), None)
    if first is None:
        docs = elements(stream, ["doc"])
        found = sorted({_name(v) for doc in docs for v in _versions(doc)}) or ["no text"]
        raise DemptError(
            f"{stream.name} has no {side.column or side.role}. It has: {', '.join(found)}. "
            "Name one after the file and a #, or check the languages."
        )

    def pieces() -> Iterator[Piece]:
        for number, doc in enumerate(elements(stream, ["doc"])):
            if not number:
                root = _root(doc)
                yield Piece.fixed(1, f"{DECLARATION}{tag('dataset', root.attributes)}\n")
            version = _version(doc, side)
            source = next(doc.all("src"), version) or doc
            texts = _segments(version) if version else {}
            # A reference may lack segments, or whole documents.
            ids = list(_segments(source) | texts)
            render = functools.partial(_wmt_document, doc, source, ids, side.target_lang or "")
            yield Piece(doc.line, [texts.get(i, "") for i in ids], render, ends=True)
        yield Piece.fixed(1, "</dataset>\n")

    return Reader(pieces, f"WMT XML, {_name(first)}", _name(first))


def open_iwslt_xml(stream: Stream, side: Side) -> Reader:
    frame = f"{DECLARATION}<mteval>\n", "</mteval>\n"
    return _one_language(lambda: elements(stream, ["doc"]), stream, side, "IWSLT XML", frame)


def open_sgml(stream: Stream, side: Side) -> Reader:
    return _one_language(lambda: _sgml_documents(stream), stream, side, "SGML", ("", ""))


def open_iwslt_tags(stream: Stream, side: Side) -> Reader:
    """`train.tags.*`: a sentence a line, and lines of metadata between the talks."""

    def pieces() -> Iterator[Piece]:
        started = False
        for number, line in enumerate(clean_lines(stream), start=1):
            if _METADATA.match(line):
                yield Piece.fixed(number, f"{BOUNDARY}\n" * started, ends=started)
                started = False
            elif line or started:
                yield Piece(number, (line,), as_line)
                started = True

    return Reader(pieces, "IWSLT's training text")


def _versions(doc: Element) -> list[Element]:
    return [version for kind in ("src", "ref", "hyp") for version in doc.all(kind)]


def _name(version: Element) -> str:
    author = version.attributes.get("translator") or version.attributes.get("system")
    return version.name + (f":{author}" if author and version.name != "src" else "")


def _version(doc: Element, side: Side) -> Element | None:
    versions = _versions(doc)
    if side.column:
        return next(
            (v for v in versions if side.column in (*_name(v).split(":", 1), _name(v))), None
        )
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


def _segments(parent: Element) -> dict[tuple[str, int], str]:
    """By id, and by how many before had that id."""
    segments, seen = {}, dict[str, int]()
    for number, seg in enumerate(parent.all("seg"), start=1):
        name = seg.attributes.get("id", str(number))
        seen[name] = seen.get(name, 0) + 1
        segments[name, seen[name]] = seg.sentence()
    return segments


def _written(ids: Iterable[tuple[str, int]], texts: Iterable[str]) -> str:
    pairs = zip(ids, texts, strict=True)
    return "".join(f"{tag('seg', {'id': name})}{escape(text)}</seg>\n" for (name, _), text in pairs)


def _wmt_document(
    doc: Element, source: Element, ids: list[tuple[str, int]], lang: str, texts: Sequence[str]
) -> str:
    original = _segments(source)
    sources, author = _written(original, original.values()), {"system": _SYSTEM, "lang": lang}
    return (
        f"{tag('doc', doc.attributes)}\n"
        f"{tag('src', source.attributes)}\n<p>\n{sources}</p>\n</src>\n"
        f"{tag('hyp', author)}\n<p>\n{_written(ids, texts)}</p>\n</hyp>\n"
        "</doc>\n"
    )


def _root(element: Element) -> Element:
    return _root(element.parent) if element.parent else element


def _one_language(
    documents: Callable[[], Iterator[Element]],
    stream: Stream,
    side: Side,
    kind: str,
    frame: tuple[str, str],
) -> Reader:
    """Several references or systems repeat the documents, each under its own name."""

    def author(doc: Element) -> str:
        around = doc.parent.attributes if doc.parent else {}
        return doc.attributes.get("sysid") or around.get("refid") or around.get("sysid") or ""

    first = next((d for d in documents() if side.column in (None, author(d))), None)
    if first is None:
        found = ", ".join(sorted({author(d) for d in documents()} - {""}))
        cure = f"After # give one of: {found}." if found else "Check --format."
        raise DemptError(f"{stream.name} has no <doc> to read. {cure}")

    def pieces() -> Iterator[Piece]:
        around = first.parent.attributes if first.parent else {}
        own = {k: v for k, v in around.items() if k != "refid"} | {"sysid": _SYSTEM}
        own |= {"trglang": side.target_lang} if side.target_lang else {}
        yield Piece.fixed(1, f"{frame[0]}{tag('tstset', own)}\n")
        seen = set()
        for doc in documents():
            name = doc.attributes.get("docid")
            if author(doc) == author(first) or not (side.column or name in seen):
                seen.add(name)
                segments = _segments(doc)
                render = functools.partial(_plain_document, doc, list(segments))
                yield Piece(doc.line, list(segments.values()), render, ends=True)
        yield Piece.fixed(1, f"</tstset>\n{frame[1]}")

    return Reader(pieces, kind, side.column)


def _plain_document(doc: Element, ids: list[tuple[str, int]], texts: Sequence[str]) -> str:
    return f"{tag('doc', doc.attributes | {'sysid': _SYSTEM})}\n{_written(ids, texts)}</doc>\n"


def _sgml_documents(stream: Stream) -> Iterator[Element]:
    """Only the tags that matter are tags: a segment may hold a bare `<` or `&`."""
    around = doc = seg = None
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
            found = _ATTRIBUTE.findall(parts[i + 3] or "")
            attributes = {key.lower(): _unescaped("".join(value)) for key, *value in found}
            element, seg, length = Element(name, attributes, number, around), None, 0
            if name == "seg" and not closing:
                if doc is None:
                    raise DemptError(f"{stream.name}, line {number}: a <seg> outside any <doc>.")
                doc.children.append(seg := element)
            elif name != "seg":
                if doc:
                    yield doc
                doc = element if name == "doc" and not closing else None
                around = around if name == "doc" else element
    if doc:
        raise DemptError(
            f"{stream.name}, line {doc.line}: this <doc> never ends. Is the file whole?"
        )


def _unescaped(text: str) -> str:
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text)
