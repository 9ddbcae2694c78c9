"""Reads XLIFF 1.2 and 2.x. A unit without a translation gains one, marked as a machine's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeGuard

from dempt_jax.errors import DemptError
from dempt_jax.formats import cat_tools
from dempt_jax.formats.common import columns
from dempt_jax.formats.common.codes import nodes_in, plain_text
from dempt_jax.formats.common.elements import Element
from dempt_jax.formats.common.messages import (
    all_approved,
    as_xml,
    check_language,
    is_marked_copy,
    read_message,
)
from dempt_jax.formats.common.pieces import FileHead, Piece, Reader, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.common.xml_source import (
    content_of,
    indentation,
    source_of,
    walk,
    with_attributes,
    with_content,
)
from dempt_jax.markup.units import NO_TEXT, Translation, Unit
from dempt_jax.text.annotations import Annotation
from dempt_jax.text.protected import message_syntaxes

_UNITS = "trans-unit", "unit"
#: The attributes that name the two languages: on `<file>` in 1.2, and on `<xliff>` in 2.x.
_LANGUAGES = ("source-language", "target-language"), ("srcLang", "trgLang")
#: How a machine's translation is marked: on `<target>` in 1.2, and on `<segment>` in 2.x.
_MACHINE_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_MACHINE_2 = {"state": "translated", "subState": "dempt:mt-suggestion"}
_APPROVED_1, _APPROVED_2 = {"state": "signed-off"}, {"state": "reviewed"}
_UNTRANSLATED = "new", "needs-translation", "needs-l10n"
_UNREVIEWED = "translated", "needs-review-translation"
_STATE = re.compile(r'(<(?:trans-unit|segment)\b[^<>]*?)\s(?:approved|state)="\w+"')
_SETTLED = "final", "signed-off", "reviewed"
#: The categories of notes in which Angular and Symfony keep their own records, and Xcode's filler.
_FOR_TOOLS, _NO_NOTE = ("location", "file-source", "state"), "No comment provided by engineer."


def recognise(head: FileHead) -> bool:
    return head.root == "xliff"


def read(stream: Stream, side: Side) -> Reader:
    """Reads each segment as a sentence, and each `<file>` as a document."""
    elements = (part for part in walk(stream, *_UNITS) if isinstance(part, Element))
    if (root := next(elements)).local != "xliff":
        raise DemptError(f"{stream.name} has the root <{root.name}>, so it is not XLIFF.")
    stated = _languages(root) or next(filter(None, map(_languages, elements)), None)
    names = [
        name or role for name, role in zip(stated or ("", ""), ("source", "target"), strict=False)
    ]
    if side.translating and stated:
        _check_languages(stated[0], stated[1], side, stream.name)
    reads_target = not side.translating and _column(names, side, stream.name) == 1

    def pieces() -> Iterator[Piece]:
        started = False
        for part in walk(stream, *_UNITS):
            if isinstance(part, str):
                yield Piece.fixed(1, part)
            elif part.local not in _UNITS:
                ends = started and _is_file(part)
                yield Piece.fixed(part.line, _opening(part, side, stream.name), ends)
                started = started and not ends
            elif part.inherited("translate") == "no":
                yield Piece.fixed(part.line, source_of(part))
            else:
                piece = (_unit if part.local == "unit" else _trans_unit)(part, side, reads_target)
                started = started or bool(piece.sentences)
                units = enumerate(piece.units)
                yield piece._replace(units=[u._replace(id=f"{_key(part)}/{n}") for n, u in units])

    text = "target" if reads_target else "source"
    description = f"XLIFF {root.attributes.get('version', '')}, {text}"
    return Reader(pieces, description, text, language=stated[0] if stated else None)


def merge(source: Stream, earlier: Stream | None, side: Side) -> str:
    """Returns the source's units, each as the earlier file has it if its text is the same there."""

    def identity(unit: Element) -> tuple[str, ...]:
        return _key(unit), *(" ".join(content_of(text).split()) for text in unit.all("source"))

    old = (part for part in (walk(earlier, *_UNITS) if earlier else ()) if _is_unit(part))
    known = {identity(unit): source_of(unit) for unit in old}

    def written(part: str | Element) -> str:
        if _is_unit(part):
            return known.get(identity(part)) or _without_targets(part)
        if isinstance(part, str):
            return part
        stated = _languages(part)
        return with_attributes(part.opening, {stated[2]: side.target_lang or ""} if stated else {})

    return "".join(map(written, walk(source, *_UNITS)))


def _is_unit(part: str | Element) -> TypeGuard[Element]:
    return isinstance(part, Element) and part.local in _UNITS


def _key(unit: Element) -> str:
    """Returns a unit's id, after its file's name."""
    files = (element.attributes for element in unit.ancestors() if _is_file(element))
    names = [file.get("original") or file.get("id", "") for file in files]
    return "/".join([*names, unit.attributes.get("id", "")])


def _without_targets(unit: Element) -> str:
    """Returns a unit as if nobody had worked on it, though the source language's file may have."""
    written = source_of(unit)
    for target in unit.all("target"):
        written = written.replace(indentation(target) + source_of(target), "", 1)
    return _STATE.sub(r"\1", written)


def _is_file(element: Element) -> bool:
    return element.local == "file"


def _languages(element: Element) -> tuple[str, str, str] | None:
    """Returns the two languages that an element states, and the name of the second attribute."""
    for source, target in _LANGUAGES:
        if stated := element.attributes.get(source.lower()):
            return stated, element.attributes.get(target.lower(), ""), target
    return None


def _check_languages(source: str, target: str, side: Side, file: str) -> None:
    check_language(file, source, side.source_lang, "source language")
    check_language(file, target, side.target_lang, "target language")


def _column(names: Sequence[str], side: Side, file: str) -> int:
    if side.column in ("source", "target"):
        return int(side.column == "target")
    return columns.text_column(names, side, file)


def _opening(element: Element, side: Side, file: str) -> str:
    """Returns an element's opening tag. One that states the languages gains the target's."""
    if not side.translating or not (stated := _languages(element)):
        return element.opening
    source, target, attribute = stated
    _check_languages(source, target, side, file)
    added = {attribute: side.target_lang} if side.target_lang and not target else {}
    return with_attributes(element.opening, added)


def _segment(
    source: Element, target: Element | None, marked: Element | None, side: Side, reads_target: bool
) -> Unit:
    """Reads one segment. `marked` is the element that has its state."""
    attributes = marked.attributes if marked else {}
    state, unit = attributes.get("state", "initial"), _unit_of(source)
    tool = cat_tools.tool_state(unit, source)
    is_approved = state in _SETTLED or tool.confirmed or unit.attributes.get("approved") == "yes"
    is_settled = is_approved or tool.locked
    qualifier = attributes.get("state-qualifier") or attributes.get("substate", "")
    if target and not is_settled and _is_missing(source, target, state, qualifier):
        target = None
    if tool.locked and not side.as_lines:
        side = replace(side, retranslate=False)
    data = {datum.attributes.get("id", ""): datum.text() for datum in unit.all("data")}
    existing = nodes_in(target, data, source) if target else []
    if is_settled and side.translating and not side.retranslate and not plain_text(target):
        return NO_TEXT
    if not reads_target:
        is_draft = state.startswith("needs-") or qualifier.endswith("mt-suggestion")
        annotation = Annotation(
            msgctxt=_msgctxt(unit),
            note=_note(unit),
            syntaxes=message_syntaxes(),
            max_length=_max_length(unit),
            needs_review=bool(existing) and not is_settled and (is_draft or tool.by_machine),
        )
        return read_message(nodes_in(source, data), source.line, side, existing, annotation)
    is_suggestion = qualifier.endswith(("mt-suggestion", "fuzzy-match"))
    by_machine = tool.by_machine or (is_suggestion and state in _UNREVIEWED)
    usable = is_approved or not by_machine or side.role == "hypothesis"
    return read_message(existing if usable else [], source.line, side)


def _unit_of(source: Element) -> Element:
    return next(element for element in source.ancestors() if element.local in _UNITS)


def _is_missing(source: Element, target: Element, state: str, qualifier: str) -> bool:
    """Whether a target holds no translation of this source, whatever text it has."""
    original, existing = plain_text(source), plain_text(target)
    # Tools fill a new target with a copy of its source, or with the translation of a similar one.
    is_copy = state == "initial" and existing == original
    is_stale = qualifier.endswith("fuzzy-match") and state != "translated"
    return state in _UNTRANSLATED or is_copy or is_stale or is_marked_copy(original, existing)


def _msgctxt(unit: Element) -> str:
    """Returns the context that a unit has from a gettext catalogue."""
    kinds = "x-gettext-msgctxt", "x-po-msgctxt"
    contexts = (c for c in unit.all("context") if c.attributes.get("context-type") in kinds)
    return next((context.text() for context in contexts), "")


def _max_length(unit: Element) -> int | None:
    """Returns a unit's limit in characters. XLIFF 1.2 counts pixels unless it says otherwise."""
    in_characters = unit.inherited("size-unit") == "char"
    limit = unit.inherited("maxwidth" if in_characters else "slr:sizerestriction") or ""
    most = limit.rpartition(",")[2]
    return int(most) if most.isdecimal() and len(most) < 10 else None


def _note(unit: Element) -> str:
    """Joins a unit's notes for translators."""
    notes = (
        n.sentence() for n in unit.all("note") if n.attributes.get("category") not in _FOR_TOOLS
    )
    return " ".join(note for note in notes if note != _NO_NOTE)


def _unit(unit: Element, side: Side, reads_target: bool) -> Piece:
    """Returns the piece of a `<unit>` of XLIFF 2."""
    found = ((s, s.child("source"), s.child("target")) for s in unit.each("segment"))
    segments = [(segment, source, target) for segment, source, target in found if source]

    def write(translations: Sequence[Translation]) -> str:
        changed = {}
        for (segment, source, target), translation in zip(segments, translations, strict=True):
            if translation.is_new:
                inner = _with_target(source, target, as_xml(translation.nodes), {})
                content = content_of(segment, inner)
                state = _APPROVED_2 if translation.approved else _MACHINE_2
                changed[id(segment)] = with_content(segment, content, state)
        return source_of(unit, changed)

    messages = [_segment(s, t, segment, side, reads_target) for segment, s, t in segments]
    return Piece(unit.line, messages, write)


def _trans_unit(unit: Element, side: Side, reads_target: bool) -> Piece:
    """Returns the piece of a `<trans-unit>` of XLIFF 1.2, which `<mrk>` may cut into segments."""
    source, cut, target = (unit.child(name) for name in ("source", "seg-source", "target"))
    if source is None:
        return Piece.fixed(unit.line, source_of(unit))
    sources, targets = _marked_segments(cut), _marked_segments(target)
    is_whole = not sources or (plain_text(target) and not targets)
    pairs = [(source, target)] if is_whole else [(s, targets.get(k)) for k, s in sources.items()]

    def write(translations: Sequence[Translation]) -> str:
        written = [as_xml(translation.nodes) for translation in translations]
        if not any(written):
            return source_of(unit)
        content = written[0]
        if cut and not is_whole:
            # The target keeps its own frame, if that has a place for every segment.
            frame = target if target and sources.keys() <= targets.keys() else cut
            marks: dict[int, str] = {}
            for (own, old), text in zip(pairs, written, strict=True):
                new = source_of(old) if old and not text else with_content(own, text, {})
                marks |= {id(own): new, id(old): new}
            content = content_of(frame, marks)
        state = _APPROVED_1 if (approved := all_approved(translations)) else _MACHINE_1
        changed = _with_target(cut or source, target, content, state)
        for (segment, _), translation in zip(pairs, translations, strict=True):
            if translation.is_new:
                changed |= cat_tools.segment_changes(unit, segment, translation.approved)
        attributes = cat_tools.unit_attributes(unit, approved)
        return with_content(unit, content_of(unit, changed), attributes)

    return Piece(unit.line, [_segment(s, t, target, side, reads_target) for s, t in pairs], write)


def _marked_segments(text: Element | None) -> dict[str, Element]:
    marks = (m for m in text.all("mrk") if m.attributes.get("mtype") == "seg") if text else ()
    return {mark.attributes.get("mid", str(n)): mark for n, mark in enumerate(marks)}


def _with_target(
    source: Element, target: Element | None, content: str, attributes: dict[str, str]
) -> dict[int, str]:
    """Returns the change that fills the target, or adds one after the source."""
    if target:
        return {id(target): with_content(target, content, attributes)}
    name = source.name.removesuffix(source.local) + "target"
    space = {key: value for key, value in source.attributes.items() if key == "xml:space"}
    opening = with_attributes(f"<{name}>", space | attributes)
    return {id(source): f"{source_of(source)}{indentation(source)}{opening}{content}</{name}>"}
