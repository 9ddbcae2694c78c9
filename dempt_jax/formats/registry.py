"""The table of formats. A new format needs a module beside this one and an entry here."""

from collections.abc import Callable

from dempt_jax.errors import DemptError
from dempt_jax.formats import (
    delimited,
    epub,
    extra_id,
    html,
    iwslt_tags,
    jsonl,
    mteval,
    plain,
    po,
    prose,
    subtitles,
    tmx,
    wmt_xml,
    workbook,
    xliff,
)
from dempt_jax.formats.common.archive import write_archive
from dempt_jax.formats.common.pieces import FileHead, Format, Reader, Side, write_text
from dempt_jax.formats.common.stream import HTML_SUFFIXES, Stream, suffix
from dempt_jax.formats.foreign import refuse_foreign
from dempt_jax.formats.markdown import reader as markdown
from dempt_jax.formats.ooxml import powerpoint, word
from dempt_jax.formats.review import approvals
from dempt_jax.formats.strings import android, json_file, yaml_file

#: The formats whose files may be named `.xml`.
XML = "xliff", "tmx", "android", "wmt-xml", "iwslt-xml", "sgml"


def _read_store(stream: Stream, side: Side) -> Reader:
    return approvals.read(stream, side, detect_upload)


def _archive(
    name: str, read: Callable[[Stream, Side], Reader], recognise: Callable[[FileHead], bool]
) -> Format:
    return Format(name, "document", read, (name,), recognise, write=write_archive, binary=True)


#: Recognisers are tried in this order, but those of binary formats first.
FORMATS = [
    _archive("docx", word.read, word.recognise),
    _archive("pptx", powerpoint.read, powerpoint.recognise),
    _archive("epub", epub.read, epub.recognise),
    Format("xlsx", "corpus", workbook.read, ("xlsx", "xlsm"), workbook.recognise, binary=True),
    Format("review", "corpus", _read_store, (), approvals.recognise, binary=True),
    Format(
        "xliff",
        "corpus",
        xliff.read,
        ("xlf", "xliff", "sdlxliff", "mqxliff", "mxliff"),
        xliff.recognise,
        is_work=True,
        merge=xliff.merge,
    ),
    Format("po", "corpus", po.read, ("po", "pot"), po.recognise, is_work=True, merge=po.merge),
    Format(
        "android",
        "strings",
        android.read,
        (),
        android.recognise,
        ("xml",),
        comments=android.comments,
    ),
    Format("json", "strings", json_file.read, (), shared_suffixes=("json",)),
    Format("arb", "strings", json_file.read_arb, ("arb",)),
    Format("yaml", "strings", yaml_file.read, ("yaml", "yml"), comments=yaml_file.comments),
    Format("html", "document", html.read, HTML_SUFFIXES, html.recognise),
    Format("tmx", "corpus", tmx.read, ("tmx",), tmx.recognise),
    Format("wmt-xml", "corpus", wmt_xml.read, (), wmt_xml.recognise, ("xml",)),
    Format("iwslt-xml", "corpus", mteval.read_xml, (), mteval.recognise_xml, ("xml",)),
    Format("sgml", "corpus", mteval.read_sgml, ("sgm", "sgml"), mteval.recognise_sgml),
    Format("iwslt-tags", "corpus", iwslt_tags.read, (), iwslt_tags.recognise),
    Format("lines", "lines", plain.read_lines, (), plain.recognise, ("", "txt", "text", "src")),
    Format("blank", "lines", plain.read_blank),
    Format("sentences", "lines", plain.read_sentences),
    Format("text", "document", prose.read),
    Format("markdown", "document", markdown.read, ("md", "markdown")),
    Format("mdx", "document", markdown.read_mdx, ("mdx",)),
    Format("vtt", "document", subtitles.read_vtt, ("vtt",), subtitles.recognise_vtt),
    Format("srt", "document", subtitles.read_srt, ("srt",), subtitles.recognise_srt),
    Format("jsonl", "corpus", jsonl.read, ("jsonl", "ndjson", "json"), jsonl.recognise),
    Format("extra-id", "corpus", extra_id.read, (), extra_id.recognise),
    Format("tsv", "corpus", delimited.read_tsv, ("tsv",), delimited.recognise_tsv),
    Format("csv", "corpus", delimited.read_csv, ("csv",), delimited.recognise_csv),
]


def format_named(name: str) -> Format:
    formats = {format.name: format for format in FORMATS}
    if name not in formats:
        raise DemptError(f"format is {name!r}; it must be one of: {', '.join(formats)}.")
    return formats[name]


def format_by_suffix(file: str) -> Format | None:
    return next((format for format in FORMATS if suffix(file) in format.suffixes), None)


def detect(stream: Stream, side: Side) -> Format:
    """Finds a file's format from `--format`, else its suffix, else its first lines."""
    head, named = FileHead(stream, side), format_by_suffix(stream.name)
    if given := side.options.format:
        if given in ("sentences", "blank") and (own := _structured(head, named)):
            raise DemptError(
                f"--format {given} is for plain lines, and {stream.name} is {own.name}. Leave the "
                "flag out. Or, to read the file as it is, give --format lines."
            )
        return format_named(given)
    if named:
        if (named.binary or named.name in (*XML, "po")) and stream.is_blank():
            raise DemptError(f"{stream.name} is empty.")
        is_tree = suffix(stream.name) == "json" and jsonl.is_tree(head)
        return format_named("json") if is_tree else named
    own_bytes = (format for format in FORMATS if format.binary or format.write is not write_text)
    if binary := next((format for format in own_bytes if format.recognise(head)), None):
        return binary
    refuse_foreign(stream, side)
    return next((format for format in FORMATS if format.recognise(head)), format_named("lines"))


def detect_upload(stream: Stream, side: Side) -> Format:
    """Finds the format of a file that a client sent. A `.txt` without `<d>` lines is prose."""
    format = detect(stream, side)
    is_plain = format.name == "lines" and suffix(stream.name) == "txt" and not side.options.format
    is_prose = is_plain and format.read(stream, side).description == plain.UNMARKED
    return format_named("text") if is_prose else format


def _structured(head: FileHead, named: Format | None) -> Format | None:
    """Returns the file's format if its lines are markup or JSON, rather than sentences."""
    if named and named.name in (*XML, "jsonl"):
        return named
    return next((f for f in map(format_named, XML) if f.recognise(head)), None)


def suffixes_of(*kinds: str) -> list[str]:
    """Lists every suffix that formats of these kinds may have."""
    return [s for f in FORMATS if f.kind in kinds for s in (*f.shared_suffixes, *f.suffixes)]
