"""Names the kinds of file that no format reads, so that none is taken for lines of text."""

import re

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.common.stream import Stream, suffix
from dempt_jax.text.languages import LANGUAGES, bare_language

_SAVE = "Save its text as Markdown or plain text."
_THROUGH_PO = (
    "Convert it to PO with {}, translate that, and convert it back. Converters skip the "
    "translations until you clear their fuzzy marks; translate-toolkit's take them with --fuzzy."
)
#: The programs of translate-toolkit that turn a resource file into a catalogue, by suffix.
_RESOURCES = {
    "toml": "toml2po",
    "ini": "ini2po",
    "properties": "prop2po",
    "resx": "resx2po",
    "ftl": "fluent2po",
}
#: Each kind's name, its suffixes, a pattern for its first bytes, and what to do instead.
_KINDS = (
    ("a PDF", "pdf", rb"%PDF-", _SAVE),
    ("a workbook", "xls ods numbers", None, "Save the sheet as CSV or .xlsx."),
    ("a word processor's document", "doc docm odt rtf pages", rb"\{\\rtf", "Save it as .docx."),
    ("an image", "png jpg jpeg gif webp svg", rb"\x89PNG|\xff\xd8\xff|GIF8", _SAVE),
    ("a compiled catalogue", "mo", None, "Give its .po file."),
    (
        "a Qt Linguist file",
        "",
        rb"(?:<\?xml[^>]*>)?\s*<!DOCTYPE TS>",
        _THROUGH_PO.format("`ts2po`"),
    ),
    ("a presentation", "ppt odp", None, "Save it as .pptx."),
    ("a zip archive or an Office file", "zip", rb"PK\x03\x04|\xd0\xcf\x11\xe0", _SAVE),
    *(
        ("a resource file", suffixes, None, _THROUGH_PO.format(f"translate-toolkit's `{program}`"))
        for suffixes, program in _RESOURCES.items()
    ),
    ("a resource file", "strings xcstrings stringsdict", None, "Export it from Xcode as XLIFF."),
    ("reStructuredText", "rst rest", None, _THROUGH_PO.format("`sphinx-build -b gettext`")),
    ("AsciiDoc", "adoc asciidoc", None, _THROUGH_PO.format("translate-toolkit's `asciidoc2po`")),
    ("marked-up text", "org textile wiki mediawiki", None, "Convert it to Markdown with pandoc."),
    (
        "another kind of subtitles",
        "ass ssa sbv ttml",
        rb"\[Script Info\]",
        "Save it as SRT or WebVTT.",
    ),
    ("LaTeX", "tex", rb"\s*\\documentclass", _THROUGH_PO.format("po4a")),
    (
        "source code or a program's data",
        "py ipynb js jsx ts tsx vue css scss lua java kt swift c h cc cpp go rs rb php sh sql",
        rb"#! ?/",
        "Extract its messages with xgettext, and translate that catalogue.",
    ),
)


def refuse_foreign(stream: Stream, side: Side, advice: str | None = None) -> None:
    """Raises if the file's suffix or first bytes show a kind of file that is not read."""
    ending, head = suffix(stream.name), stream.head().removeprefix("\ufeff".encode())
    languages = *LANGUAGES, *(bare_language(c or "") for c in (side.source_lang, side.target_lang))
    by_suffix = (k for k in _KINDS if ending in k[1].split() and ending not in languages)
    by_content = (k for k in _KINDS if k[2] and re.match(k[2], head))
    # Only its content tells a Qt Linguist file from TypeScript.
    kinds = (*by_content, *by_suffix) if ending == "ts" else (*by_suffix, *by_content)
    if kinds:
        kind = kinds[0]
        raise DemptError(f"{stream.name} is {kind[0]}, which is not read. {advice or kind[3]}")
