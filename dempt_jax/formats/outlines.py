"""Aligns the sides of a corpus from their blank lines and boundaries alone, without the text."""

import array
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Bool, Int

from dempt_jax.errors import DemptError
from dempt_jax.formats.common.pieces import Piece
from dempt_jax.formats.input_file import BLANKS_AS_BOUNDARIES, InputFile
from dempt_jax.reporting import log
from dempt_jax.text.documents import Document, align

T = TypeVar("T")


class Outline(NamedTuple):
    """A file's structure: which sentences are blank, their lines, and where documents end."""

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
        """The number of sentences, without the blank ones after the last text or boundary."""
        return int(max(np.flatnonzero(~self.blank).max(initial=-1) + 1, self.ends.max(initial=0)))


class Selection(NamedTuple):
    """The indices of the sentences to keep, and how many come before each document's end."""

    kept: Int[np.ndarray, " kept"]
    ends: Int[np.ndarray, " documents"]

    def cuts(self) -> Int[np.ndarray, " cuts"]:
        """Returns the boundaries that two sides must share. Empty documents add none."""
        return np.unique(np.r_[0, self.ends, len(self.kept)])


#: One way to read a file's blank lines: as "boundaries", "dropped", or "" for as they stand; and
#: the sentences and documents that this gives.
Reading = tuple[str, Selection]


def align_outlines(texts: Sequence[InputFile], outlines: Sequence[Outline]) -> list[Selection]:
    """Selects each side's sentences so that all sides match, or raises an error that says where.

    It tries the ways to read each side's blank lines, and takes the first in which all sides agree
    with the first side. All get the first side's documents, even a hypothesis that marks none.
    """
    _check_members(texts)
    _check_rows(texts, outlines)
    readings = itertools.chain(_shared_blanks(texts, outlines), _readings(texts[0], outlines[0]))
    for how, anchor in readings:
        for extra in _tails(anchor, outlines):
            longer = _extended(anchor, outlines[0], extra)
            others = zip(texts[1:], outlines[1:], strict=True)
            fits = [_fit(*side, longer, outlines[0]) for side in others]
            if all(fits):
                chosen = [(how, longer), *filter(None, fits)]
                _report(texts, outlines, chosen)
                return [Selection(selection.kept, longer.ends) for _, selection in chosen]
    raise _mismatch(texts, outlines)


def selected_sentences(text: InputFile, selection: Selection) -> Iterator[str]:
    """Yields the sentences that the selection keeps, without holding them in memory."""
    return selected(text.sentences(), selection)


def selected(items: Iterable[T], selection: Selection) -> Iterator[T]:
    """Picks from items, one for each sentence of a file, those that the selection keeps."""
    wanted = np.zeros(selection.kept.max(initial=-1) + 1, bool)
    wanted[selection.kept] = True
    return itertools.compress(items, wanted.tolist())


def _shared_blanks(texts: Sequence[InputFile], outlines: Sequence[Outline]) -> Iterator[Reading]:
    """Yields, if no side marks documents, the reading where lines blank on all sides end them."""
    count = max(outline.filled for outline in outlines)
    sides = zip(texts, outlines, strict=True)
    if len(texts) > 1 and all(t.ambiguous and len(o.blank) >= count for t, o in sides):
        shared = np.all([outline.blank[:count] for outline in outlines], 0)
        yield "boundaries" if shared.any() else "", _cut_at(shared)


def _readings(text: InputFile, outline: Outline) -> Iterator[Reading]:
    """Yields the ways to read a file's blank lines, the likeliest first."""
    blank = outline.blank[: outline.filled]
    if text.ambiguous and blank.any():
        yield "boundaries", _cut_at(blank)
    yield "", Selection(np.arange(len(blank)), outline.ends)
    if blank.any() and text.side.options.blank_lines != "sentence":
        kept = np.flatnonzero(~blank)
        yield "dropped", Selection(kept, np.searchsorted(kept, outline.ends))


def _cut_at(boundaries: Bool[np.ndarray, " lines"]) -> Selection:
    """Selects all lines but the `boundaries`, each of which ends a document."""
    kept = np.flatnonzero(~boundaries)
    ends = np.unique(np.searchsorted(kept, np.flatnonzero(boundaries)))
    return Selection(kept, ends[ends > 0])


def _tails(anchor: Selection, outlines: Sequence[Outline]) -> list[int]:
    """Lists how many trailing blank lines of the first side could be empty sentences.

    Besides 0, these are the counts that would make it as long as another side.
    """
    spare = len(outlines[0].blank) - int(anchor.kept.max(initial=-1)) - 1
    needs = {outline.filled - len(anchor.kept) for outline in outlines[1:]}
    return sorted({0} | {n for n in needs if 0 < n <= spare})


def _extended(selection: Selection, outline: Outline, count: int) -> Selection:
    """Adds up to `count` of the file's trailing blank lines to a selection."""
    start = max(outline.filled, int(selection.kept.max(initial=-1)) + 1)
    more = np.arange(start, min(start + count, len(outline.blank)))
    return selection._replace(kept=np.r_[selection.kept, more])


def _fit(text: InputFile, outline: Outline, anchor: Selection, first: Outline) -> Reading | None:
    """Returns the first reading of a file that matches `anchor`, the first side's selection."""
    readings = list(_readings(text, outline))
    if text.unmarked and len(outline.blank) > anchor.kept.max(initial=-1):
        rest = np.ones(len(outline.blank), bool)
        rest[anchor.kept] = False
        in_step = len(anchor.kept) <= anchor.kept.max(initial=-1) and not len(first.ends)
        if in_step and outline.blank[rest].all():  # Line for line with the first side.
            readings.insert(0, ("", anchor))
    if text.unmarked and text.side.role == "hypothesis":
        unmarked = [(how, fitted) for how, fitted in readings if not len(fitted.ends)]
        readings += [(how, fitted._replace(ends=anchor.ends)) for how, fitted in unmarked]
    for how, fitted in readings:
        fitted = _extended(fitted, outline, len(anchor.kept) - len(fitted.kept))
        if len(fitted.kept) == len(anchor.kept) and np.array_equal(fitted.cuts(), anchor.cuts()):
            return how, fitted
    return None


def _report(
    texts: Sequence[InputFile], outlines: Sequence[Outline], chosen: Sequence[Reading]
) -> None:
    """Logs how blank lines were read, wherever the user might have meant otherwise."""
    sides = list(zip(texts, outlines, chosen, strict=True))
    if text := next((text for text, _, (how, _) in sides if how == "boundaries"), None):
        log.warning(f"{text.name} has no <d> lines, so {BLANKS_AS_BOUNDARIES}")
    first = outlines[0].blank[chosen[0][1].kept]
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
    """Checks that folders hold the same documents. If they share no name, order pairs them."""
    first = set(texts[0].members)
    for text in texts[1:]:
        if first & (names := set(text.members)) and first != names:
            name = min(first ^ names)
            has, lacks = (texts[0], text) if name in first else (text, texts[0])
            raise DemptError(f"The document {name} is in {has.name} but not in {lacks.name}.")


def _check_rows(texts: Sequence[InputFile], outlines: Sequence[Outline]) -> None:
    """Checks that the files with rows of examples have the same sources, in the same order."""
    sides = [side for side in zip(texts, outlines, strict=True) if side[0].has_examples]
    for (first, its), (second, own) in itertools.pairwise(sides):
        if first.file == second.file or len(its.ends) != len(own.ends):
            continue
        rows = ((piece for piece in text.pieces() if piece.sentences) for text in (first, second))
        for a, b in zip(*rows, strict=False):
            if a.row_source != b.row_source:
                raise DemptError(
                    f"Line {a.line} of {first.name} and line {b.line} of {second.name} have "
                    "different sources. Both need the same rows, in the same order."
                )


def _mismatch(texts: Sequence[InputFile], outlines: Sequence[Outline]) -> DemptError:
    """Returns an error for the first document that differs, in each side's likeliest reading."""
    sides = []
    for text, outline in zip(texts, outlines, strict=True):
        selection = next(_readings(text, outline))[1]
        lines, cuts = outline.lines[selection.kept], selection.cuts().tolist()
        spans = itertools.pairwise(cuts)
        sides.append([Document(["."] * (b - a), line=int(lines[a])) for a, b in spans])
    for text, outline, side in zip(texts[1:], outlines[1:], sides[1:], strict=True):
        if len(texts) > 2:  # This raises, for the first side that does not fit on its own.
            align_outlines([texts[0], text], [outlines[0], outline])
            continue
        counts = [sum(map(len, documents)) for documents in (sides[0], side)]
        if counts[0] != counts[1] and (texts[0].has_examples or text.has_examples):
            return DemptError(
                f"{texts[0].name} has {counts[0]} sentence(s) but {text.name} has {counts[1]}. "
                "Each row of examples needs its own row or line in the other file."
            )
        try:
            align(sides[0], side, texts[0].name, text.name)
        except DemptError as error:
            return error
    return DemptError(
        "The files agree only if their blank lines differ in meaning. Give --blank-lines."
    )
