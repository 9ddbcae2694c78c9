"""Finds the parts of a Word file that have text, and counts the text that is not translated."""

import posixpath
import re
import zipfile

from dempt_jax.formats.common.archive import member_stream
from dempt_jax.formats.common.elements import parse
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.ooxml.parts import UNREAD_KINDS, Part, main_part, related

#: The parts that are rewritten, in the order of reading. The styles hold the language for proofing.
_KINDS = "document", "footnotes", "endnotes", "header", "footer", "styles"
_USUAL_NAME = re.compile(rf"word/({'|'.join(_KINDS)}|comments)\d*\.xml")
#: Text that stays in the source language: in the rewritten parts, and in parts of other kinds.
_WITHIN_PARTS = {
    "hidden run(s)": re.compile(r"<w:vanish/>(?:(?!</w:rPr>|</w:p>).)*+</w:rPr>\s*<w:t[ >]", re.S),
    "picture description(s)": re.compile(
        r'<(?:wp:docPr|v:shape)\s[^>]*\b(?:descr|title|alt)="[^"]'
    ),
    "tracked deletion(s)": re.compile(r"<w:delText[ >]"),
}


def find_parts(stream: Stream, archive: zipfile.ZipFile) -> list[Part]:
    """Lists the main part and those that it refers to. Without a main part the list is empty."""
    members = archive.namelist()
    main = main_part(stream, archive) or "word/document.xml"
    if main not in members or posixpath.basename(main).startswith(("workbook", "presentation")):
        return []
    kinds = {found[0]: found[1] for found in filter(None, map(_USUAL_NAME.fullmatch, members))}
    kinds = {name: kind for name, kind in kinds.items() if kind != "document"}
    kinds |= {part.name: part.kind for part in related(stream, archive, main)} | {main: "document"}
    return [Part(name, kind) for name, kind in kinds.items()]


def rewritten_parts(parts: list[Part]) -> list[Part]:
    """Picks the parts that are translated, in the order of reading: `header2`, `header10`."""
    chosen = (part for part in parts if part.kind in _KINDS)
    return sorted(chosen, key=lambda part: (_KINDS.index(part.kind), len(part.name), part.name))


def describe_untranslated(stream: Stream, archive: zipfile.ZipFile, parts: list[Part]) -> str:
    """Counts the text that stays in the source language, as in `2 comment(s), 1 chart(s)`."""
    counts = dict.fromkeys(["comment(s)", *_WITHIN_PARTS, *UNREAD_KINDS.values()], 0)
    for name, kind, _ in parts:
        if kind in UNREAD_KINDS:
            counts[UNREAD_KINDS[kind]] += 1
        elif kind == "comments":
            counts["comment(s)"] += len([*parse(member_stream(stream, archive, name), "w:comment")])
        elif kind in _KINDS and kind != "styles":
            xml = "".join(member_stream(stream, archive, name).blocks())
            for label, pattern in _WITHIN_PARTS.items():
                counts[label] += len(pattern.findall(xml))
    return ", ".join(f"{count} {label}" for label, count in counts.items() if count)
