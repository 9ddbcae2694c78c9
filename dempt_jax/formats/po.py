"""Reads gettext catalogues. Each message without a translation gains one, marked fuzzy."""

import copy
import gettext
import re
from collections.abc import Iterator

import polib

from dempt_jax.errors import DemptError, first_line
from dempt_jax.formats.common.inline import Atom, Node
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.projection import Style
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.units import (
    all_approved,
    check_language,
    combine,
    text_nodes,
    unit_piece,
)
from dempt_jax.text.languages import bare_language
from dempt_jax.text.protected import find_items, without_items

_START = re.compile(r'(?:\s*#.*\n)*+\s*msg(?:id|ctxt) "')
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
#: A placeholder that takes a whole number.
_COUNT = re.compile(r"%(?:\d+\$|\(\w+\))?l*[diu]|\{(?:n|num|count|number|\w*:d)\}")
#: polib does not know octal and other rare escapes, so this stands in for their backslash.
_ESCAPE = "\ufdd0"
_ESCAPED = re.compile(rf"({_ESCAPE}(?:[0-7]{{1,3}}|x[0-9A-Fa-f]+|.)(?:\[[\d;]*m)?)")
#: The characters that must be doubled in a message with each flag.
_DOUBLED = {"c-format": "%", "python-format": "%", "php-format": "%", "python-brace-format": "{}"}


def recognise(head: FileHead) -> bool:
    return bool(_START.match(head.text))


def read(stream: Stream, side: Side) -> Reader:
    """Reads each `msgid` or `msgstr` as a sentence, and the file as a document."""
    catalogue = _parse(stream)
    language = catalogue.metadata.get("Language", "")
    # As a corpus, a catalogue may serve the other direction too.
    backwards = (
        language and side.source_lang and bare_language(language) == bare_language(side.source_lang)
    )
    if side.translating or not backwards:
        check_language(stream.name, language, side.target_lang, "language")
    wants_target = (side.role != "source") != bool(backwards)
    column = side.column if side.column in ("msgid", "msgstr") else None
    column = column or ("msgstr" if wants_target else "msgid")
    header = _header(catalogue, side)
    samples = _plural_samples(header.metadata.get("Plural-Forms", ""), stream.name)

    def pieces() -> Iterator[Piece]:
        yield Piece.fixed(1, str(header).replace(_ESCAPE, "\\"))
        for entry in catalogue:
            if entry.obsolete or not entry.msgid.strip():
                yield Piece.fixed(entry.linenum, _written(entry))
            elif side.translating:
                yield _to_translate(entry, samples, side)
            else:
                texts = (_nodes(text, False) for text in _texts(entry, column, side))
                yield combine(
                    [unit_piece(t, entry.linenum, side) for t in texts], entry.linenum, "".join
                )

    return Reader(pieces, f"gettext PO, {column}", column)


def _parse(stream: Stream) -> polib.POFile:
    text = re.sub("\r\n?", "\n", stream.whole("a gettext catalogue"))
    try:
        if not re.search(r'^(?:#~ )?\s*msgid\s*"', text, re.MULTILINE):
            raise ValueError("it has no msgid")
        text = re.sub("[\v\f\x1c-\x1e\x85\u2028\u2029]", _refuse, text)  # polib ends lines there.
        text = re.sub(r"\\(.)", lambda m: m[0] if m[1] in '\\"ntr' else _ESCAPE + m[1], text)
        text = re.sub(r"(?m)^#(?=[^\s.:,|~#])", "# ", text)
        return polib.pofile(f"{text}\n")  # It would take a single line for a path.
    except (OSError, ValueError) as error:
        raise DemptError(
            f"{stream.name} is not a gettext catalogue ({first_line(error)}). Mend it, or check "
            "--format."
        ) from None


def _written(entry: polib.POEntry) -> str:
    # Wrapping could cut an escape that polib does not know.
    text = entry.__unicode__(wrapwidth=0) if _ESCAPE in str(entry) else str(entry)
    return "\n" + text.replace(_ESCAPE, "\\")


def _nodes(text: str, hard_breaks: bool) -> list[Node]:
    parts = enumerate(_ESCAPED.split(text))
    return [
        node
        for n, own in parts
        for node in ([Atom(own)] if n % 2 else text_nodes(own, hard_breaks))
    ]


def _refuse(found: re.Match[str]) -> str:
    line = 1 + found.string.count("\n", 0, found.start())
    raise ValueError(f"line {line} has the control character {found[0]!a}")


def _header(catalogue: polib.POFile, side: Side) -> polib.POFile:
    """Returns the catalogue without its messages. Its fields gain the target's rules."""
    from babel import localedata  # Slow to import.
    from babel.messages.plurals import get_plural

    header, fields = polib.POFile(), dict(catalogue.metadata)
    header.header, header.metadata_is_fuzzy = catalogue.header, catalogue.metadata_is_fuzzy
    header.metadata = fields
    fields["Content-Type"] = "text/plain; charset=UTF-8"
    if side.translating and side.target_lang:
        fields["Language"] = fields.get("Language") or side.target_lang.replace("-", "_")
        has_rule = _PLURAL_FORMS.search(fields.get("Plural-Forms", ""))
        if not has_rule and ("Plural-Forms" in fields or any(e.msgid_plural for e in catalogue)):
            if not localedata.exists(language := bare_language(side.target_lang)):
                raise DemptError(
                    f"The plurals of {language} are not known. Add Plural-Forms to the header."
                )
            fields["Plural-Forms"] = get_plural(language).plural_forms
    return header


def _plural_samples(rule: str, file: str) -> list[int]:
    """Returns a number for each plural form. It is 1 only if no larger number takes the form."""
    if not (found := _PLURAL_FORMS.search(rule)):
        return [1, 2]
    try:
        form_of = gettext.c2py(found[2].strip())
        forms = {form_of(n): n for n in (0, 1, *range(200, 1, -1))}
    except (ValueError, ArithmeticError, SyntaxError) as error:
        raise DemptError(f"{file}: its Plural-Forms is no valid rule ({error}).") from None
    return [forms.get(form, 2) for form in range(int(found[1]))]


def _texts(entry: polib.POEntry, column: str, side: Side) -> list[str]:
    """Returns a message's singular, and any plural, as one side of a corpus."""
    forms = [text for _, text in sorted(entry.msgstr_plural.items())] or [entry.msgstr]
    texts = [entry.msgid, entry.msgid_plural] if column == "msgid" else [forms[0], forms[:2][-1]]
    unreviewed = column == "msgstr" and entry.fuzzy and side.role != "hypothesis"
    return ["" if unreviewed else text for text in texts[: 1 + bool(entry.msgid_plural)]]


def _to_translate(entry: polib.POEntry, samples: list[int], side: Side) -> Piece:
    """Returns the piece of a message, with a sentence for each of the target's plural forms."""
    if entry.msgid_plural:
        sources = [_plural_source(entry, n, spelt=len(samples) > 2) for n in samples]
        existing = [entry.msgstr_plural.get(form, "") for form in range(len(samples))]
    else:
        sources, existing = [_nodes(entry.msgid, True)], [entry.msgstr]

    def assemble(written: list[str]) -> str:
        result = copy.deepcopy(entry) if any(written) else entry
        if any(written):
            texts = [new or old for new, old in zip(written, existing, strict=True)]
            if all_approved(written):
                result.flags = [flag for flag in entry.flags if flag != "fuzzy"]
            elif not entry.fuzzy:
                result.flags = ["fuzzy", *entry.flags]
            if entry.msgid_plural:
                result.msgstr_plural = dict(enumerate(texts))
            else:
                result.msgstr = texts[0]
        return _written(result)

    pairs, style = zip(sources, existing, strict=True), _style(entry)
    pieces = [
        unit_piece(own, entry.linenum, side, " ".join(old.split()), style) for own, old in pairs
    ]
    return combine(pieces, entry.linenum, assemble)


def _plural_source(entry: polib.POEntry, number: int, spelt: bool) -> list[Node]:
    """Returns the source of the form that a number takes.

    Where there are several plurals, the model is shown that number, so that it can choose the form.
    """
    text = entry.msgid if number == 1 else entry.msgid_plural
    counts = list(_COUNT.finditer(text))
    if not spelt or len(counts) != 1:
        return _nodes(text, True)
    before, after = (_nodes(t, True) for t in (text[: counts[0].start()], text[counts[0].end() :]))
    return [*before, Atom(counts[0][0], str(number)), *after]


def _style(entry: polib.POEntry) -> Style:
    """Doubles what would be read as a placeholder, unless the source has one that is not known."""
    rest = without_items(entry.msgid, find_items(entry.msgid))
    signs = [s for flag in entry.flags for s in _DOUBLED.get(flag, "") if s not in rest]

    def escape(text: str, _: bool) -> str:
        in_item = {n for item in find_items(text) for n in range(item.start, item.end)}
        return "".join(c * (1 + (c in signs and n not in in_item)) for n, c in enumerate(text))

    return Style(escape)
