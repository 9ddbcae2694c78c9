"""Stands between a file's segments and the model, which gets only sentences without markup.

A segment is whatever a format or a caller hands over as one unit, such as a corpus's line. Its
placeholders, tags, addresses and emoji become the same nodes as Markdown's markup, and are put
back into the translation in the same way.
"""

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from dempt_jax.formats.common.inline import BLOCK_TAG, Atom, Gap, Node, paired, parse_items
from dempt_jax.formats.common.pieces import Piece
from dempt_jax.formats.common.projection import Style, piece_of
from dempt_jax.reporting import Advance, scaled
from dempt_jax.text.documents import Document, annotation_for, as_one_line, kept_for, line_of
from dempt_jax.text.protected import Item, conform, find_items, in_source_order
from dempt_jax.translation.checks import Checks
from dempt_jax.translation.records import FLAGS, Candidate, Placed, Record

#: Yields the record of each of the documents' sentences once, in any order.
TranslateSentences = Callable[[Sequence[Document], Advance], Iterator[Placed]]
_Place = tuple[int, int]
_ADDRESS_SHOWN = 40  # The model sees this much of an address. More would only cost tokens.


def protected_records(
    documents: Sequence[Document], translate: TranslateSentences, checks: Checks, progress: Advance
) -> Iterator[Placed]:
    """Has the segments' sentences translated, and yields each segment's record once it is whole."""
    segments = [
        [_Segment.of(text, checks.source_lang, kept_for(d, s)) for s, text in enumerate(d)]
        for d in documents
    ]
    inner = [*map(_sentences, documents, segments)]
    phrases = {
        phrase: Document([phrase], line=line_of(document, s), file=document.file)
        for document, own in zip(documents, segments, strict=True)
        for s, segment in enumerate(own)
        for phrase in segment.piece.phrases
    }
    phrase_places = {phrase: (d, 0) for d, phrase in enumerate(phrases, start=len(inner))}
    inner += phrases.values()
    total, sentences = sum(map(len, documents)), sum(map(len, inner))
    progress(0 if sentences else total)

    # Where each segment's sentences and then its phrases stand in `inner`, and the reverse.
    parts: dict[_Place, list[_Place]] = {}
    owners = collections.defaultdict[_Place, list[_Place]](list)
    for d, own in enumerate(segments):
        numbers = itertools.count()
        for s, segment in enumerate(own):
            parts[d, s] = [(d, next(numbers)) for _ in segment.piece.sentences]
            parts[d, s] += [phrase_places[phrase] for phrase in segment.piece.phrases]
            for part in parts[d, s]:
                owners[part].append((d, s))
    found: dict[_Place, Record] = {}
    missing = {place: len(own) for place, own in parts.items()}

    def whole(d: int, s: int) -> Placed:
        segment, records = segments[d][s], [found[part] for part in parts[d, s]]
        count = len(segment.piece.sentences)
        record = segment.record(records[:count], [r.translation for r in records[count:]], checks)
        return d, s, replace(record, file=documents[d].file, line=line_of(documents[d], s))

    yield from (whole(*place) for place, count in missing.items() if not count)
    for d, s, record in translate(inner, scaled(progress, total, sentences)):
        found[d, s] = record
        for place in owners[d, s]:
            missing[place] -= 1
            if not missing[place]:
                yield whole(*place)


@dataclass(frozen=True)
class _Segment:
    """A segment, its protected items, and the piece that has its sentences."""

    text: str
    items: Sequence[Item]
    piece: Piece

    @classmethod
    def of(cls, text: str, lang: str, kept: str | None) -> "_Segment":
        if kept:  # It only serves as context.
            return cls(text, [], Piece(0, [text], "".join))
        items = find_items(text)
        piece = piece_of(paired(parse_items(text, _node)), 0, lang, Style())
        if not items and len(piece.sentences) == 1:  # The model gets it as it is.
            piece = piece._replace(sentences=[text])
        return cls(text, items, piece)

    def record(self, sentences: Sequence[Record], glosses: Sequence[str], checks: Checks) -> Record:
        """Joins the records of its sentences, given the translations of its piece's phrases."""
        if not sentences:
            copy = as_one_line(self.text)
            return Record(source=self.text, translation=copy, origin="copied", confidence=1.0)
        if not self.items and len(sentences) == 1:
            return sentences[0]
        translation = self._render([*(record.translation for record in sentences), *glosses])
        candidates = tuple(
            Candidate(
                self._render([*(candidate.translation for candidate in nth), *glosses]),
                sum(candidate.logprob for candidate in nth),
            )
            for nth in zip(*(record.candidates for record in sentences), strict=False)
        )
        # A sentence's flag stays even if the whole passes: a lost placeholder's place is a guess.
        failed = {*checks.flags(self.text, translation)}.union(*(r.flags for r in sentences))
        known = [record.confidence for record in sentences if record.confidence is not None]
        return Record(
            source=self.text,
            translation=translation,
            confidence=min(known, default=None),
            flags=tuple(flag for flag in FLAGS if flag in failed),
            candidates=candidates,
        )

    def _render(self, translations: Sequence[str]) -> str:
        """Returns the segment's translation, which has each of its items as often as it does."""
        kinds = {item.kind for item in self.items}
        shown = (*self.piece.sentences, *self.piece.phrases)
        mended = [conform(t, s, kinds) for t, s in zip(translations, shown, strict=True)]
        whole = conform(self.piece.render(mended), self.text, kinds)
        return as_one_line(in_source_order(whole, self.text))


def _node(item: Item) -> Node:
    """Returns an item's node. The model sees placeholders and addresses, but no tags or emoji."""
    if item.kind == "syntax" or BLOCK_TAG.match(item.text):
        return Gap(item.text, "stop")
    if item.kind == "address":
        return _address(item.text)
    return Atom(item.text, item.text if item.kind == "placeholder" else "")


def _address(raw: str) -> Atom:
    """Returns an atom for a web or mail address, of which the model sees at most the start."""
    if len(raw) <= _ADDRESS_SHOWN:
        return Atom(raw, raw)
    start = raw[:_ADDRESS_SHOWN].rpartition("/")[0]
    return Atom(raw, start if "." in start else raw[:100])


def _sentences(document: Document, segments: Sequence[_Segment]) -> Document:
    """Returns the document of the segments' sentences, each with its segment's line."""
    owned = [(s, text) for s, segment in enumerate(segments) for text in segment.piece.sentences]
    lines = [line for s, _ in owned if (line := line_of(document, s)) is not None]
    kept = [kept_for(document, s) for s, _ in owned]
    annotations = [annotation_for(document, s) for s, _ in owned]
    sentences = [text for _, text in owned]
    return replace(document, sentences=sentences, lines=lines, kept=kept, annotations=annotations)
