"""The table of formats. A new format needs a module beside this one and an entry here."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.formats import (
    delimited,
    extra_id,
    html,
    iwslt_tags,
    jsonl,
    mteval,
    plain,
    po,
    prose,
    review_store,
    subtitles,
    tmx,
    wmt_xml,
    workbook,
    xliff,
)
from dempt_jax.formats.common.pieces import FileHead, Reader, Side, Translated, write_text
from dempt_jax.formats.common.stream import Stream, suffix
from dempt_jax.formats.foreign import refuse_foreign
from dempt_jax.formats.markdown import reader as markdown
from dempt_jax.formats.word import package as word


class Format(NamedTuple):
    """How one kind of file is recognised, read and written."""

    name: str
    #: `lines` has a sentence on each line, and a `corpus` has more structure around its sentences.
    #: A `document` is running text, which the reader cuts into sentences.
    kind: Literal["lines", "corpus", "document"]
    read: Callable[[Stream, Side], Reader]
    #: File suffixes that identify this format.
    suffixes: tuple[str, ...] = ()
    #: Whether a file has this format, judged by its start. Used if no suffix identifies one.
    recognise: Callable[[FileHead], bool] = lambda _: False
    #: Suffixes that its files may have, but that do not identify it. Folder jobs look for these.
    shared_suffixes: tuple[str, ...] = ()
    #: Gives the bytes of the translated file. A binary format has a writer of its own.
    write: Callable[[Stream, Translated], Iterator[bytes]] = write_text
    binary: bool = False
    #: Whether its files are work to translate, although they can hold a corpus too.
    is_work: bool = False


#: The formats whose files may be named `.xml`.
XML = "xliff", "tmx", "wmt-xml", "iwslt-xml", "sgml"

#: Recognisers are tried in this order, but those of binary formats first.
FORMATS = [
    Format("docx", "document", word.read, ("docx",), word.recognise, write=word.write, binary=True),
    Format("xlsx", "corpus", workbook.read, ("xlsx", "xlsm"), workbook.recognise, binary=True),
    Format("review", "corpus", review_store.read, (), review_store.recognise, binary=True),
    Format(
        "xliff", "corpus", xliff.read, ("xlf", "xliff", "sdlxliff"), xliff.recognise, is_work=True
    ),
    Format("po", "corpus", po.read, ("po", "pot"), po.recognise, is_work=True),
    Format("html", "document", html.read, ("html", "htm", "xhtml"), html.recognise),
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
        return named
    own_bytes = (format for format in FORMATS if format.binary or format.write is not write_text)
    if binary := next((format for format in own_bytes if format.recognise(head)), None):
        return binary
    refuse_foreign(stream, side)
    return next((format for format in FORMATS if format.recognise(head)), format_named("lines"))


def _structured(head: FileHead, named: Format | None) -> Format | None:
    """Returns the file's format if its lines are markup or JSON, rather than sentences."""
    if named and named.name in (*XML, "jsonl"):
        return named
    return next((f for f in map(format_named, XML) if f.recognise(head)), None)


def suffixes_of(*kinds: str) -> list[str]:
    """Lists every suffix that formats of these kinds may have."""
    return [s for f in FORMATS if f.kind in kinds for s in (*f.shared_suffixes, *f.suffixes)]
