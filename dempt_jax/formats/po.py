"""Reads gettext catalogues. Each message without a translation gains one, marked fuzzy."""

import copy
import functools
import gettext
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import polib

from dempt_jax.errors import DemptError, first_line
from dempt_jax.formats.common.messages import (
    all_approved,
    check_language,
    doubled,
    is_marked_copy,
    read_message,
    text_nodes,
)
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.markup.nodes import Atom, NewText, Node, raw
from dempt_jax.markup.units import Translation
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.languages import bare_language
from dempt_jax.text.protected import (
    Syntaxes,
    count_items,
    find_items,
    message_syntaxes,
    without_items,
)
from dempt_jax.text.syntax import access_keys

_START = re.compile(r'(?:\s*#.*\n)*+\s*msg(?:id|ctxt) "')
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
#: A placeholder that takes a whole number, and one whose name says that it is the count.
_INTEGER = re.compile(r"%(?:\d+\$|\(\w+\))?l*[diu]|\{\w*:d\}")
#: KDE's count is its first argument, and Qt's is `%n`.
_QT_COUNTS = {"kde-format": "%1", "kde-kuit-format": "%1", "qt-plural-format": "%n"}
_NAME = r"(?:\w+_)?(?:n|nb|num|number|count|counter|total)(?:_\w+)?"
_NAMED_COUNT = re.compile(rf"%\({_NAME}\)[sdi]|\{{{_NAME}(?::[,\w]*)?\}}")
#: Opens the comment that ties a machine's fuzzy translation to the source that it was made for.
_SIGNATURE = "dempt: machine translation of source "
#: polib does not know octal and other rare escapes, so this stands in for their backslash.
_ESCAPE = "\ufdd0"
_ESCAPED = re.compile(rf"({_ESCAPE}(?:[0-7]{{1,3}}|x[0-9A-Fa-f]+|.)(?:\[[\d;]*m)?)")
#: The characters that must be doubled in a message with each flag.
_PRINTF = "c", "objc", "python", "php", "perl", "javascript", "java-printf", "ruby", "lua", "awk"
_DOUBLED = {f"{language}-format": "%" for language in _PRINTF} | {"python-brace-format": "{}"}
#: gettext joins a context to its message with this, so no text may have it.
_CONTEXT_SEPARATOR = "\x04"
#: The syntax that a flag states.
_SYNTAXES = {f"{language}-format": "printf" for language in _PRINTF} | {
    f"{name}-format": "qt" for name in ("qt", "qt-plural", "kde", "kde-kuit")
}
#: A label whose first word has GTK's kind of access key.
_UNDERLINED = re.compile(r"_[^\W\d_][^_\n]{0,40}")


class _Form(NamedTuple):
    """A plural form: a number that takes it, which is 1 only if no larger one does."""

    sample: int
    has_one: bool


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
    forms = _plural_forms(header.metadata.get("Plural-Forms", ""), stream.name)
    has_keys = any(_UNDERLINED.fullmatch(e.msgid) and e.msgid[1].isupper() for e in catalogue)

    def pieces() -> Iterator[Piece]:
        yield Piece.fixed(1, str(header).replace(_ESCAPE, "\\"))
        for entry in catalogue:
            if entry.obsolete or not entry.msgid.strip():
                yield Piece.fixed(entry.linenum, _written(entry))
            elif side.translating:
                yield _to_translate(entry, forms, side, _syntaxes(entry, has_keys))
            else:
                yield _as_corpus(entry, column, side)

    return Reader(pieces, f"gettext PO, {column}", column)


def merge(source: Stream, earlier: Stream | None, side: Side) -> str:
    """Returns the source's messages with the earlier file's header, translations and comments."""
    catalogue, old = _parse(source), _parse(earlier) if earlier else None
    known = {_digest(entry): entry for entry in old or () if not entry.obsolete}
    if old is None:
        of_source = "Language", "Plural-Forms", "Language-Team", "Last-Translator"
        catalogue.metadata = {k: v for k, v in catalogue.metadata.items() if k not in of_source}
    entries = [entry for entry in catalogue if not entry.obsolete]
    for entry in entries:
        was = known.get(_digest(entry)) or polib.POEntry(tcomment=entry.tcomment)
        entry.msgstr, entry.tcomment = was.msgstr, was.tcomment
        entry.msgstr_plural = was.msgstr_plural or ({0: "", 1: ""} if entry.msgid_plural else {})
        entry.flags = ["fuzzy"] * was.fuzzy + [flag for flag in entry.flags if flag != "fuzzy"]
    header = _header(catalogue if old is None else old, replace(side, translating=False))
    return str(header).replace(_ESCAPE, "\\") + "".join(map(_written, entries))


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


def _plural_forms(rule: str, file: str) -> list[_Form]:
    if not (found := _PLURAL_FORMS.search(rule)):
        return [_Form(1, True), _Form(2, False)]
    try:
        form_of = gettext.c2py(found[2].strip())
        samples = {form_of(n): n for n in (0, 1, *range(200, 1, -1))}
    except (ValueError, ArithmeticError, SyntaxError) as error:
        raise DemptError(f"{file}: its Plural-Forms is no valid rule ({error}).") from None
    return [_Form(samples.get(form, 2), form == form_of(1)) for form in range(int(found[1]))]


def _as_corpus(entry: polib.POEntry, column: str, side: Side) -> Piece:
    """Returns a message's singular, and any plural, as one side of a corpus."""
    forms = [text for _, text in sorted(entry.msgstr_plural.items())] or [entry.msgstr]
    texts = [entry.msgid, entry.msgid_plural] if column == "msgid" else [forms[0], forms[:2][-1]]
    is_missing = entry.fuzzy or is_marked_copy(entry.msgid, entry.msgstr)
    if column == "msgstr" and is_missing and side.role != "hypothesis":
        texts = ["", ""]
    annotation = Annotation(msgctxt=entry.msgctxt or "")
    units = [
        read_message(_nodes(text, side.as_memory), entry.linenum, side, annotation=annotation)
        for text in texts[: 1 + bool(entry.msgid_plural)]
    ]
    return Piece(entry.linenum, units, lambda _: _written(entry))


def _syntaxes(entry: polib.POEntry, has_keys: bool) -> Syntaxes:
    stated = {_SYNTAXES[flag] for flag in entry.flags if flag in _SYNTAXES}
    return message_syntaxes(*sorted(stated), *[access_keys.ANYWHERE] * has_keys)


def _to_translate(
    entry: polib.POEntry, forms: Sequence[_Form], side: Side, syntaxes: Syntaxes
) -> Piece:
    """Returns the piece of a message, with a unit for each of the target's plural forms."""
    if entry.msgid_plural:
        existing = [entry.msgstr_plural.get(number, "") for number in range(len(forms))]
    else:
        existing = [entry.msgstr]
    # `msgmerge` fills a new message with the translation of a similar one, and marks it fuzzy.
    is_stale = entry.fuzzy and _signature(entry) not in entry.tcomment
    kept = ["" if is_stale or is_marked_copy(entry.msgid, text) else text for text in existing]

    def write(translations: Sequence[Translation]) -> str:
        if not any(translation.is_new for translation in translations):
            return _written(entry)
        result = _marked(entry, approved=all_approved(translations))
        escape = functools.partial(_escape, entry, syntaxes)
        written = (raw(new.nodes, escape) for new in translations)
        texts = [new or old for new, old in zip(written, kept, strict=True)]
        if entry.msgid_plural:
            result.msgstr_plural = dict(enumerate(texts))
        else:
            result.msgstr = texts[0]
        return _written(result)

    units = []
    for number, old in enumerate(kept):
        if entry.msgid_plural:
            source, translation = _plural_nodes(entry, forms, number, old)
        else:
            source, translation = _nodes(entry.msgid, True), _nodes(old, True)
        is_for_one = entry.msgid_plural and forms[number].sample == 1
        annotation = Annotation(
            msgctxt=entry.msgctxt or "",
            note=entry.comment.replace(_ESCAPE, "\\"),
            syntaxes=syntaxes,
            needs_review=bool(old and entry.fuzzy),
            plural_form=number if entry.msgid_plural else None,
            optional_count=(is_for_one and _count_in(entry)) or "",
        )
        unit = read_message(source, entry.linenum, side, translation, annotation)
        units.append(unit._replace(id=f"{_digest(entry)}/{number}"))
    return Piece(entry.linenum, units, write)


def _signature(entry: polib.POEntry) -> str:
    """Returns the comment for a machine's translation. `msgmerge` copies it along."""
    return _SIGNATURE + _digest(entry)[:8]


def _digest(entry: polib.POEntry) -> str:
    source = json.dumps([entry.msgctxt, entry.msgid, entry.msgid_plural])
    return hashlib.sha256(source.encode()).hexdigest()[:16]


def _marked(entry: polib.POEntry, approved: bool) -> polib.POEntry:
    """Returns a copy of the entry with the marks of an approved or a machine's translation."""
    result = copy.deepcopy(entry)
    comments = [line for line in entry.tcomment.splitlines() if not line.startswith(_SIGNATURE)]
    result.tcomment = "\n".join(comments if approved else [*comments, _signature(entry)])
    result.flags = ["fuzzy"] * (not approved) + [flag for flag in entry.flags if flag != "fuzzy"]
    result.previous_msgctxt = result.previous_msgid = result.previous_msgid_plural = None
    return result


def _plural_nodes(
    entry: polib.POEntry, forms: Sequence[_Form], number: int, existing: str
) -> tuple[list[Node], list[Node]]:
    """Returns the source of one plural form, and its `existing` translation, as they are shown.

    Unless the target has just a singular and a plural, a number that takes the form stands in for
    the count, so that the model can choose the form.
    """
    form, count = forms[number], _count_in(entry)
    placeholders = [
        count_items(find_items(t), "placeholder") for t in (entry.msgid, entry.msgid_plural)
    ]
    # With no count to show, the singular serves the form of 1, though 21 may take that form too.
    only_singular_tells = not count and len(forms) > 1 and placeholders[0] == placeholders[1]
    is_singular = form.sample == 1 or (form.has_one and only_singular_tells)
    text = entry.msgid if is_singular else entry.msgid_plural
    is_plain = len(forms) == 1 or (len(forms) == 2 and any(other.sample == 1 for other in forms))
    # A translation may have the count where the source says "One file".
    if not count or (is_plain and count in text):
        return _nodes(text, True), _nodes(existing, True)
    return _with_number(text, count, form.sample), _with_number(existing, count, form.sample)


def _count_in(entry: polib.POEntry) -> str | None:
    """Returns the placeholder of a plural that takes the count, if only one can be it."""
    stated = (
        re.compile(rf"{_QT_COUNTS[flag]}(?!\d)") for flag in entry.flags if flag in _QT_COUNTS
    )
    patterns = *stated, _NAMED_COUNT, _INTEGER
    candidates = (pattern.findall(entry.msgid_plural) for pattern in patterns)
    return next((found[0] for found in candidates if len(found) == 1), None)


def _with_number(text: str, count: str, number: int) -> list[Node]:
    before, found, after = text.partition(count)
    return [*_nodes(before, True), *[Atom(count, str(number))] * bool(found), *_nodes(after, True)]


def _escape(entry: polib.POEntry, syntaxes: Syntaxes, new: NewText) -> str:
    """Doubles what would be read as a placeholder, unless the source has one that is not known."""
    rest = without_items(entry.msgid, find_items(entry.msgid, syntaxes))
    signs = [s for flag in entry.flags for s in _DOUBLED.get(flag, "") if s not in rest]
    return doubled(new.text.replace(_CONTEXT_SEPARATOR, " "), signs, syntaxes)
