"""Finds what an existing output has for each unit, and whether a person has changed that."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dempt_jax.errors import DemptError
from dempt_jax.markup.nodes import Nodes
from dempt_jax.translation.sync.lock import Entry, digest
from dempt_jax.translation.sync.units import Placed, UnitFile


class Unmatched(DemptError):
    """An output cannot be matched to its source. The message says why."""


class EarlierSentence(NamedTuple):
    """A source sentence with the digest of its markup, and its translation."""

    source: str
    markup: str
    translation: str
    nodes: Nodes


class Earlier(NamedTuple):
    """A unit of an output, and the entry of the source that it translates."""

    entry: Entry
    unit: Placed
    translation: str
    corrected: bool

    @property
    def pair(self) -> tuple[str, str]:
        return " ".join(self.entry.source), self.translation

    def sentences(self) -> list[EarlierSentence]:
        """Pairs the sentences of prose, if both sides have as many."""
        sources, nodes = self.entry.source, self.unit.sentences()
        if len(sources) != len(nodes):
            return []
        texts = (segment.text for segment in self.unit.unit.segments)
        return [*map(EarlierSentence, sources, sentence_digests(self.entry), texts, nodes)]


def sentence_digests(entry: Entry) -> Sequence[str]:
    return entry.sentences or [entry.markup]


def translation_digest(file: UnitFile, unit: Placed) -> str:
    return digest(unit.kept) if file.file.format.merge else unit.digest


def earlier_units(output: UnitFile, source: UnitFile, locked: Sequence[Entry]) -> list[Earlier]:
    """Pairs an output's units with their `locked` entries. A unit that has none is adopted."""
    if output.file.format.merge:  # It has its sources itself.
        by_id = {entry.id: entry for entry in locked}
        units = (pair for pair in zip(output.entries(), output.units, strict=True) if pair[1].kept)
        pairs = [(_bilingual(entry, by_id.get(entry.id)), unit) for entry, unit in units]
    elif output.file.format.kind == "strings":
        pairs = list(_by_key(output, source, locked))
    else:
        pairs = _by_order(output, source, locked)

    def earlier(entry: Entry, unit: Placed) -> Earlier:
        is_corrected = entry.corrected or entry.translation != translation_digest(output, unit)
        return Earlier(entry, unit, unit.kept or unit.text, is_corrected)

    return [earlier(*pair) for pair in pairs]


def _bilingual(entry: Entry, locked: Entry | None) -> Entry:
    return locked if locked and locked.text == entry.text else entry


def _by_key(
    output: UnitFile, source: UnitFile, locked: Sequence[Entry]
) -> Iterator[tuple[Entry, Placed]]:
    entries = {entry.id: entry for entry in (*source.entries(), *locked)}
    if output.units and entries and not any(own.unit.id in entries for own in output.units):
        raise Unmatched("it has none of its source's keys")
    return ((entries.get(own.unit.id) or Entry(own.unit.id), own) for own in output.units)


def _by_order(
    output: UnitFile, source: UnitFile, locked: Sequence[Entry]
) -> list[tuple[Entry, Placed]]:
    entries, units = locked or source.entries(), output.units
    if not units or (locked and locked[0].file == output.file.digest()):
        return []  # There is nothing of a person's to keep.
    if len(units) != len(entries):
        raise Unmatched(
            f"it has {len(units)} blocks of text or code, where {len(entries)} are expected"
        )
    written = {entry.translation: number for number, entry in enumerate(entries)}
    for number, (entry, own) in enumerate(zip(entries, units, strict=True)):
        line = output.pieces[own.place[0]].line
        if not locked and own.unit.kind != source.units[number].unit.kind:
            raise Unmatched(f"its line {line} is another kind of block than the source has there")
        place = written.get(own.digest, number) if own.digest != entry.translation else number
        if place != number and units[place].digest != own.digest:
            raise Unmatched(f"the text at its line {line} was moved there")
    return list(zip(entries, units, strict=True))
