"""Lines up the sides of a corpus by their blank lines and boundaries alone, without their text."""

import array
import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Piece
from dempt_jax.formats.input_file import BLANKS_AS_BOUNDARIES, InputFile
from dempt_jax.text.documents import Document, align

log = logging.getLogger(__name__)


class Outline(NamedTuple):
    """A file's sentences as it was read, empty ones too."""

    blank: Bool[np.ndarray, " sentences"]
    lines: Int[np.ndarray, " sentences"]
    #: The number of sentences before each document's end. The last document may have none.
    ends: Int[np.ndarray, " ends"]

    @classmethod
    def of(cls, pieces: Iterable[Piece]) -> "Outline":
        blank, lines, ends = bytearray(), array.array("q"), array.array("q")
        for piece in pieces:
            for sentence in piece.sentences:
                blank.append(not sentence)
                lines.append(piece.line)
            if piece.ends:
                ends.append(len(blank))
        return cls(np.frombuffer(blank, bool), np.array(lines), np.array(ends))

    @property
    def filled(self) -> int:
        """The sentences without the blank ones at the very end."""
        return int(max(np.flatnonzero(~self.blank).max(initial=-1) + 1, self.ends.max(initial=0)))


class Selection(NamedTuple):
    """The sentences that count, and how many of them come before each document's end."""

    kept: Int[np.ndarray, " kept"]
    ends: Int[np.ndarray, " documents"]

    def cuts(self) -> Int[np.ndarray, " cuts"]:
        """What two sides must share. Empty documents make no difference."""
        return np.unique(np.r_[0, self.ends, len(self.kept)])


#: One way to read a file's blank lines: as "boundaries", "dropped", or "" for as they stand; and
#: the sentences and documents that this gives.
Reading = tuple[str, Selection]


def align_outlines(texts: Sequence[InputFile], outlines: Sequence[Outline]) -> list[Selection]:
    """Of the ways to read each side's blank lines, the first in which all agree with the first.

    All get the first side's documents. A hypothesis that marks none takes them too.
    """
    _check_members(texts)
    readings = itertools.chain(_shared_blanks(texts, outlines), _readings(texts[0], outlines[0]))
    for how, anchor in readings:
        for extra in _tails(anchor, outlines):
            longer = _extended(anchor, outlines[0], extra)
            others = zip(texts[1:], outlines[1:], strict=True)
            fits = [_fit(*side, longer, outlines[0]) for side in others]
            if all(fits):
                found = [(how, longer), *filter(None, fits)]
                _report(texts, outlines, found)
                return [Selection(selection.kept, longer.ends) for _, selection in found]
    raise _mismatch(texts, outlines)


def _shared_blanks(texts: Sequence[InputFile], outlines: Sequence[Outline]) -> Iterator[Reading]:
    count = max(outline.filled for outline in outlines)
    sides = zip(texts, outlines, strict=True)
    if len(texts) > 1 and all(t.ambiguous and len(o.blank) >= count for t, o in sides):
        shared = np.all([outline.blank[:count] for outline in outlines], 0)
        yield "boundaries" if shared.any() else "", _cut_at(shared)


def _readings(text: InputFile, outline: Outline) -> Iterator[Reading]:
    blank = outline.blank[: outline.filled]
    if text.ambiguous and blank.any():
        yield "boundaries", _cut_at(blank)
    yield "", Selection(np.arange(len(blank)), outline.ends)
    if blank.any() and text.side.options.blank_lines != "sentence":
        kept = np.flatnonzero(~blank)
        yield "dropped", Selection(kept, np.searchsorted(kept, outline.ends))


def _cut_at(boundaries: Bool[np.ndarray, " lines"]) -> Selection:
    kept = np.flatnonzero(~boundaries)
    ends = np.unique(np.searchsorted(kept, np.flatnonzero(boundaries)))
    return Selection(kept, ends[ends > 0])


def _tails(anchor: Selection, outlines: Sequence[Outline]) -> list[int]:
    """How many of the first side's last blank lines may be the empty sentences of other sides'."""
    spare = len(outlines[0].blank) - int(anchor.kept.max(initial=-1)) - 1
    needs = {outline.filled - len(anchor.kept) for outline in outlines[1:]}
    return sorted({0} | {n for n in needs if 0 < n <= spare})


def _extended(selection: Selection, outline: Outline, count: int) -> Selection:
    """With so many of the blank lines at the end, if there are enough."""
    start = max(outline.filled, int(selection.kept.max(initial=-1)) + 1)
    more = np.arange(start, min(start + count, len(outline.blank)))
    return selection._replace(kept=np.r_[selection.kept, more])


def _fit(text: InputFile, outline: Outline, anchor: Selection, model: Outline) -> Reading | None:
    readings = list(_readings(text, outline))
    if text.unmarked and len(outline.blank) > anchor.kept.max(initial=-1):
        rest = np.ones(len(outline.blank), bool)
        rest[anchor.kept] = False
        in_step = len(anchor.kept) <= anchor.kept.max(initial=-1) and not len(model.ends)
        if in_step and outline.blank[rest].all():  # Line for line with the first side.
            readings.insert(0, ("", anchor))
    if text.unmarked and text.side.role == "hypothesis":
        readings += [
            (how, own._replace(ends=anchor.ends)) for how, own in readings if not len(own.ends)
        ]
    for how, own in readings:
        own = _extended(own, outline, len(anchor.kept) - len(own.kept))
        if len(own.kept) == len(anchor.kept) and np.array_equal(own.cuts(), anchor.cuts()):
            return how, own
    return None


def _report(
    texts: Sequence[InputFile], outlines: Sequence[Outline], found: Sequence[Reading]
) -> None:
    sides = list(zip(texts, outlines, found, strict=True))
    if text := next((text for text, _, (how, _) in sides if how == "boundaries"), None):
        log.warning(f"{text.name} has no <d> lines, so {BLANKS_AS_BOUNDARIES}")
    first = outlines[0].blank[found[0][1].kept]
    for text, outline, (how, selection) in sides:
        blank = outline.blank[selection.kept]
        moved = blank.sum() == first.sum() and (blank != first).any()
        if how == "dropped":
            log.info(f"{text.name}: its blank lines are left out, as the other side lacks them.")
        elif moved and not text.side.options.blank_lines:
            log.warning(
                f"{text.name} and {texts[0].name} have blank lines in different places, first at "
                f"line {outline.lines[selection.kept][(blank != first).argmax()]}. They are read "
                "as empty sentences. If they are only spacing, give --blank-lines ignore."
            )


def _check_members(texts: Sequence[InputFile]) -> None:
    """Folders whose files have other names altogether are paired by order."""
    first = set(texts[0].members)
    for text in texts[1:]:
        if first & (own := set(text.members)) and first != own:
            name = min(first ^ own)
            has, lacks = (texts[0], text) if name in first else (text, texts[0])
            raise DemptError(f"The document {name} is in {has.name} but not in {lacks.name}.")


def _mismatch(texts: Sequence[InputFile], outlines: Sequence[Outline]) -> DemptError:
    """Names the first document that differs, in the likeliest reading of each side."""
    sides = []
    for text, outline in zip(texts, outlines, strict=True):
        selection = next(_readings(text, outline))[1]
        lines, cuts = outline.lines[selection.kept], selection.cuts().tolist()
        sides.append(
            [Document(["."] * (b - a), line=int(lines[a])) for a, b in itertools.pairwise(cuts)]
        )
    for text, outline, side in zip(texts[1:], outlines[1:], sides[1:], strict=True):
        if len(texts) > 2:  # This raises, for the first side that does not fit on its own.
            align_outlines([texts[0], text], [outlines[0], outline])
            continue
        try:
            align(sides[0], side, texts[0].name, text.name)
        except DemptError as error:
            return error
    return DemptError(
        "The files agree only if their blank lines differ in meaning. Give --blank-lines."
    )
