"""Has the missing sentences of some outputs translated, and makes those outputs' new contents."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.markup.assembly import Target, assemble
from dempt_jax.markup.nodes import phrases_in
from dempt_jax.markup.sentences import sentences_in
from dempt_jax.markup.units import Segment, Translation, Unit
from dempt_jax.translation.batching import LEAD, FilePiece, TranslatedPiece
from dempt_jax.translation.document_translator import DocumentTranslator
from dempt_jax.translation.pipeline import translate_pieces
from dempt_jax.translation.records import Record
from dempt_jax.translation.sync.comments import with_comments
from dempt_jax.translation.sync.earlier import translation_digest
from dempt_jax.translation.sync.lock import Entry
from dempt_jax.translation.sync.plan import Plan, Slot, read_output
from dempt_jax.translation.sync.units import UnitFile, as_it_is, nodes_of


class Updated(NamedTuple):
    """An output's new bytes and entries, and the records of its newly translated sentences."""

    plan: Plan
    content: bytes
    entries: list[Entry]
    records: list[Record]


def update(plans: Sequence[Plan], translator: DocumentTranslator | None) -> Iterator[Updated]:
    """Translates for all the plans at once. If nothing is missing, it needs no `translator`."""
    asked = [list(_to_ask(plan)) for plan in plans]
    items = (
        FilePiece(number, plan.source.pieces[slot.source.place[0]]._replace(units=[unit]), path)
        for number, (plan, own) in enumerate(zip(plans, asked, strict=True))
        for path in [plan.output.source]
        for slot, unit in own
        if plan.source
    )
    answers = translate_pieces(items, translator) if translator else iter(())
    for plan, own in zip(plans, asked, strict=True):
        yield _updated(plan, {slot.source.place: next(answers) for slot, _ in own})


def context_count(plan: Plan) -> int:
    """Counts what `update` hands to the translator besides the missing sentences."""
    return sum(len(unit.segments) + len(unit.phrases) for _, unit in _to_ask(plan)) - plan.missing


def _to_ask(plan: Plan) -> Iterator[tuple[Slot, Unit]]:
    """Yields the units to translate, and those before them as context that has its translation."""
    wanted = [number for number, slot in enumerate(plan.slots) if slot.missing]
    near = {number - back for number in wanted for back in range(min(LEAD, number) + 1)}
    for slot in map(plan.slots.__getitem__, sorted(near)):
        unit = slot.source.unit
        if slot.missing:
            segments = [_segment(slot, n, segment) for n, segment in enumerate(unit.segments)]
            new = (own for n, own in enumerate(sentences_in(unit.parts)) if n not in slot.sentences)
            phrases = dict.fromkeys(phrase for own in new for phrase in phrases_in(own.nodes))
            yield slot, unit._replace(segments=segments, phrases=list(phrases))
        elif context := _as_context(slot):
            yield slot, Unit(context)


def _segment(slot: Slot, number: int, segment: Segment) -> Segment:
    if number in slot.sentences:
        return segment._replace(kept=slot.sentences[number].translation)
    annotation = replace(segment.annotation, earlier=slot.examples.get(number))
    return segment._replace(annotation=annotation)


def _as_context(slot: Slot) -> list[Segment]:
    if not slot.kept:
        return [_segment(slot, *numbered) for numbered in enumerate(slot.source.unit.segments)]
    pairs = [(own.source, own.translation) for own in slot.kept.sentences()] or [slot.kept.pair]
    return [Segment(*pair) for pair in pairs if all(pair)]


def _updated(plan: Plan, answers: dict[tuple[int, int], TranslatedPiece]) -> Updated:
    assert plan.source
    done = {s.source.place: _translation(plan, s, answers.get(s.source.place)) for s in plan.slots}
    pieces = (
        (piece, [done.get((p, n)) or _unchanged(plan, unit) for n, unit in enumerate(piece.units)])
        for p, piece in enumerate(plan.source.pieces)
    )
    content = b"".join(plan.source.file.write(pieces))
    if plan.comments:
        content = with_comments(read_back(plan, content), plan.comments).encode()
    written = read_back(plan, content)
    by_id = {own.unit.id: written.line_of(own) for own in written.units if own.unit.id}
    in_order = [*map(written.line_of, written.units)] * (len(written.units) == len(plan.slots))
    records = [
        replace(record, file=plan.output.path, line=by_id.get(slot.entry.id, line))
        for slot, line in itertools.zip_longest(plan.slots, in_order)
        if (answer := answers.get(slot.source.place))
        for record in answer.records
        if record.origin != "kept"
    ]
    return Updated(plan, content, entries_of(plan, written), records)


def _unchanged(plan: Plan, unit: Unit) -> Translation:
    return Translation([], is_new=False) if plan.format.merge else as_it_is(unit)


def _translation(plan: Plan, slot: Slot, answer: TranslatedPiece | None) -> Translation:
    unit = slot.source.unit
    if plan.format.merge and not slot.missing:
        return _unchanged(plan, unit)
    if slot.kept:
        return slot.source.with_content_of(slot.kept.unit)
    records = answer.records if answer and slot.missing else ()
    targets = {n: Target(record.translation) for n, record in enumerate(records)}
    targets |= {n: Target(own.translation, nodes=own.nodes) for n, own in slot.sentences.items()}
    glosses = {
        text: record.translation for text, record in (answer.phrases if answer else {}).items()
    }
    translation = assemble(unit, [target for _, target in sorted(targets.items())], glosses)
    # An empty line would shift all that follow.
    return (
        translation
        if translation.nodes or plan.format.merge
        else Translation(nodes_of(unit), False)
    )


def read_back(plan: Plan, content: bytes) -> UnitFile:
    """Reads a new output as the next run will."""
    assert plan.source
    try:
        written = read_output(plan.output, content, plan.format, plan.source.file.side)
        _ = written.units
    except DemptError as error:
        message = f"The translation of {plan.output.source} is not valid: {error}"
        raise DemptError(message) from error
    return written


def entries_of(plan: Plan, written: UnitFile) -> list[Entry]:
    """Returns an output's entries, with the digests that the next run will find in it."""
    digests = [translation_digest(written, own) for own in written.units]
    entries = [slot.entry._replace(corrected=slot.corrected) for slot in plan.slots]
    if any(entry.id for entry in entries):
        by_id = dict(zip((own.unit.id for own in written.units), digests, strict=True))
        digests = [by_id.get(entry.id, "") for entry in entries]
    elif len(digests) != len(entries):
        return [entry._replace(file=written.file.digest()) for entry in entries]
    return [entry._replace(translation=own) for entry, own in zip(entries, digests, strict=True)]
