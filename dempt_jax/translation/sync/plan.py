"""Decides, without a model, which outputs are due and which of their units can stay."""

import collections
import difflib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rapidfuzz import fuzz, process

from dempt_jax.errors import DemptError
from dempt_jax.files import explain_errors
from dempt_jax.formats.common.pieces import Format, Side
from dempt_jax.formats.common.stream import Stream
from dempt_jax.formats.input_file import InputFile
from dempt_jax.formats.registry import detect, format_by_suffix
from dempt_jax.markup.nodes import raw
from dempt_jax.translation.sync.comments import Added, added_comments
from dempt_jax.translation.sync.earlier import (
    Earlier,
    EarlierSentence,
    Unmatched,
    earlier_units,
    sentence_digests,
)
from dempt_jax.translation.sync.lock import Entry, digest, in_stored_order
from dempt_jax.translation.sync.project import Output
from dempt_jax.translation.sync.units import Placed, UnitFile

#: The least likeness, in percent, at which a correction's source counts as an earlier version.
_ALIKE = 50


@dataclass
class Slot:
    """A unit of the source, and what earlier outputs have for it."""

    source: Placed
    entry: Entry
    #: The unit whose translation stays.
    kept: Earlier | None = None
    #: Otherwise, by their numbers: the sentences that stay, and the examples for the others.
    sentences: dict[int, EarlierSentence] = field(default_factory=dict)
    examples: dict[int, tuple[str, str]] = field(default_factory=dict)
    corrected: bool = False

    @property
    def missing(self) -> int:
        """How many sentences must be translated."""
        has_it = self.kept or self.source.kept
        return 0 if has_it else len(self.source.unit.segments) - len(self.sentences)

    def keep(self, earlier: Earlier) -> None:
        self.kept, self.corrected = earlier, earlier.corrected


@dataclass
class Plan:
    """What becomes of one output. Without a `source`, that has been deleted."""

    output: Output
    format: Format
    source: UnitFile | None
    #: The output's bytes, if it exists.
    existing: bytes | None
    slots: list[Slot]
    #: The output's units that no slot has kept.
    unused: list[Earlier]
    is_due: bool
    #: Whether it gives a translation to another output, or takes one, so both must be written.
    is_linked: bool = False
    comments: Sequence[Added] = ()

    @property
    def missing(self) -> int:
        return sum(slot.missing for slot in self.slots)

    @property
    def superseded(self) -> list[Earlier]:
        """The corrections that go, wholly or in part, as their source has changed or gone."""
        corrections = (earlier for earlier in self.unused if earlier.corrected)
        kept = self.kept_sources
        return [e for e in corrections if not e.entry.source or not kept.issuperset(e.entry.source)]

    @property
    def kept_sources(self) -> set[str]:
        """The sentences of changed units that keep their translation."""
        return {own.source for slot in self.slots for own in slot.sentences.values()}

    def lost_sentences(self) -> Iterator[tuple[Earlier, str, str]]:
        """Yields each correction that goes, with its source and with its text as it was written."""
        kept = self.kept_sources
        for earlier in self.superseded:
            pairs = [(own.source, raw(own.nodes)) for own in earlier.sentences()]
            whole = earlier.pair[0], earlier.unit.kept or earlier.unit.written
            yield from ((earlier, *pair) for pair in pairs or [whole] if pair[0] not in kept)


def existing_bytes(path: str) -> bytes | None:
    with explain_errors("read", Path(path)):
        return Path(path).read_bytes() if Path(path).exists() else None


def read_output(output: Output, content: bytes, format: Format, side: Side) -> UnitFile:
    """Reads an output, in UTF-8. A bilingual one is read as work, and any other as it is."""
    side = replace(side, options=replace(side.options, encoding=None))
    if not format.merge:
        side = replace(side, source_lang=output.lang, translating=False, as_memory=True)
    return UnitFile(InputFile(output.path, side, content, lambda *_: format), content)


def plan_output(output: Output, side: Side, locked: Sequence[Entry]) -> Plan:
    """Compares an output with its source, and raises `Unmatched` if it must be left alone."""
    stream = Stream(output.source, encoding=side.options.encoding)
    format, existing = _format_of(output, stream, side), existing_bytes(output.path)
    source, written = _read_source(output, stream, format, side, None), None
    earlier, comments = list[Earlier](), list[Added]()
    if existing and existing.strip():
        try:
            written = read_output(output, existing, format, side)
            if format.kind not in ("document", "lines"):  # Its keys decide what is to be written.
                side = replace(side, earlier_ids={own.unit.id for own in written.units})
                source = _read_source(output, stream, format, side, existing)
            earlier = earlier_units(written, source, locked)
            comments = added_comments(written, source, locked)
        except DemptError as error:
            raise Unmatched(str(error).removesuffix(".")) from None
    if not source.units and any(own.corrected for own in earlier):
        raise Unmatched("its source has no text")
    slots = [*map(Slot, source.units, entries := source.entries())]
    plan = Plan(output, format, source, existing, slots, _keep(slots, earlier), is_due=True)
    plan.comments = comments
    if written and format.merge:
        is_same = [own.unit.id for own in written.units] == [entry.id for entry in entries]
    else:  # A file that is adopted keeps its own layout.
        is_same = existing is not None and _is_locked(entries, locked)
        is_same |= bool(written and not locked)
    if is_same and written and locked and locked[0].file:
        plan.slots, plan.is_due = [], False
    elif is_same:
        plan.is_due = bool(plan.unused) or any(not slot.kept for slot in slots)
    return plan


def _format_of(output: Output, stream: Stream, side: Side) -> Format:
    format, named = detect(stream, side), format_by_suffix(output.path)
    if format.kind == "corpus" and not format.merge:
        raise DemptError(f"{output.source} is {format.name}, a corpus. Translate it with `decode`.")
    if named and named not in (format, format_by_suffix(output.source)):
        raise DemptError(f"{output.path} needs the suffix of its source, {output.source}.")
    return format


def _is_locked(entries: Sequence[Entry], locked: Sequence[Entry]) -> bool:
    """Whether a source is as the lock has it."""
    return [*map(_as_source, locked)] == in_stored_order(entries)


def looks_current(output: Output, locked: Sequence[Entry]) -> bool:
    """Whether a document's source is unchanged, and it has that shape. Neither is parsed."""
    try:
        source, written = (
            (existing_bytes(p) or b"").decode() for p in (output.source, output.path)
        )
    except UnicodeError:
        return False
    source, done = source.replace("\r\n", "\n"), 0
    for entry in locked:
        if entry.id or entry.layout != digest(source[done : (done := done + entry.size)]):
            return False
    shapes = ([not line.strip() for line in text.splitlines()] for text in (source, written))
    return 0 < done == len(source) and next(shapes) == next(shapes)


def plan_removal(output: Output, side: Side, locked: Sequence[Entry]) -> Plan:
    """Plans for an output whose source is gone. Its translations may serve other outputs."""
    if (existing := existing_bytes(output.path)) is None:
        raise Unmatched("its source is gone")
    try:
        format = detect(Stream(output.path), side)
        written = read_output(output, existing, format, side)
        return Plan(
            output, format, None, existing, [], earlier_units(written, written, locked), True
        )
    except DemptError:
        raise Unmatched("its source is gone") from None


def _read_source(
    output: Output, stream: Stream, format: Format, side: Side, existing: bytes | None
) -> UnitFile:
    if not format.merge:
        return UnitFile(InputFile(output.source, side, detect=lambda *_: format))
    merged = format.merge(stream, Stream(output.path, existing) if existing else None, side)
    return read_output(output._replace(path=output.source), merged.encode(), format, side)


def _as_source(entry: Entry) -> Entry:
    return entry._replace(translation="", corrected=False, file="")


def _keep(slots: Sequence[Slot], earlier: Sequence[Earlier]) -> list[Earlier]:
    """Gives each slot the unit with its source in its place, and returns the other units."""
    old = [(e.entry.id, e.entry.text) for e in earlier]
    new = [(slot.entry.id, slot.entry.text) for slot in slots]
    if any(entry_id for entry_id, _ in new) or old == new:
        places = {key: number for number, key in enumerate(old)}
        pairs = [(n if old == new else places.get(key), n) for n, key in enumerate(new)]
    else:  # Of equal units, each keeps the translation that has its neighbours.
        blocks = difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        pairs = [(a + n, b + n) for a, b, size in blocks for n in range(size)]
    for before, now in pairs:
        if before is not None:
            slots[now].keep(earlier[before])
    used = {before for before, _ in pairs}
    return [own for number, own in enumerate(earlier) if number not in used]


def reuse(plans: Sequence[Plan]) -> None:
    """Lets the slots take the units that have moved, and then the sentences that have stayed."""
    for plan in plans:
        _take_moved([plan])
    _take_moved(plans)
    for plan in (plan for plan in plans if plan.unused):
        _take_sentences(plan)
        _choose_examples(plan)


def _take_moved(plans: Sequence[Plan]) -> None:
    def key(plan: Plan, entry: Entry) -> Hashable:
        return plan.output.lang, plan.format.name, entry.text

    # Links in an archive hold only in their own file, and a bilingual one is merged by its keys.
    able = [p for p in plans if not p.format.merge and (len(plans) == 1 or not p.format.binary)]
    pool = collections.defaultdict[Hashable, list[tuple[Plan, Earlier]]](list)
    for plan in able:
        for earlier in plan.unused:
            pool[key(plan, earlier.entry)].append((plan, earlier))
    taken = set()
    open_slots = [(plan, slot) for plan in able for slot in plan.slots if not slot.kept]
    for plan, slot in open_slots:
        if offers := pool.get(key(plan, slot.entry)):
            giver, earlier = offers.pop(0)
            slot.keep(earlier)
            taken.add(id(earlier))
            if giver is not plan:
                giver.is_linked = plan.is_linked = True
    for plan in able:
        plan.unused = [earlier for earlier in plan.unused if id(earlier) not in taken]


def _take_sentences(plan: Plan) -> None:
    pool = collections.defaultdict[Hashable, list[tuple[Earlier, EarlierSentence]]](list)
    for earlier in plan.unused:
        for sentence in earlier.sentences():
            pool[sentence.source, sentence.markup].append((earlier, sentence))
    for slot in (slot for slot in plan.slots if slot.missing and slot.source.unit.is_prose):
        keys = zip(slot.entry.source, sentence_digests(slot.entry), strict=True)
        for number, offers in enumerate(map(pool.get, keys)):
            if offers:
                earlier, slot.sentences[number] = offers.pop(0)
                slot.corrected |= earlier.corrected


def _choose_examples(plan: Plan) -> None:
    """Gives each sentence to translate the correction that was made for its earlier version."""
    corrections = [earlier for earlier in plan.superseded if earlier.entry.source]
    kept = plan.kept_sources
    pairs = [pair for earlier in corrections for pair in _pairs(earlier) if pair[0] not in kept]
    by_id = {earlier.entry.id: earlier.pair for earlier in corrections if earlier.entry.id}
    sources = [source for source, _ in pairs]
    for slot in (slot for slot in plan.slots if slot.missing and pairs):
        for number, text in enumerate(slot.entry.source):
            best = process.extractOne(text, sources, scorer=fuzz.WRatio, score_cutoff=_ALIKE)
            if example := by_id.get(slot.entry.id) or (best and pairs[best[2]]):
                slot.examples[number] = example


def _pairs(earlier: Earlier) -> Iterator[tuple[str, str]]:
    yield from [(own.source, own.translation) for own in earlier.sentences()] or [earlier.pair]
