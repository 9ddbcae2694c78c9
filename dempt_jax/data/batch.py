"""The arrays of packed rows.

A row has one array for each phase. An example's C, S and T lie in the same row of the three, so
attention never leaves a row, and rows can be split among devices and micro-batches at will.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from dempt_jax.data.examples import Example
from dempt_jax.data.packing import Group, Row, Shape

#: From NumPy on the host, and from JAX inside `jit`. `jaxtyping.ArrayLike` would import JAX.
Slots = Int[Any, "rows slots"]


class Phase(NamedTuple):
    """One phase's tokens. All fields are 0 in unused slots."""

    tokens: Slots
    #: Numbers the row's windows (in phase 1) or examples (in phases 2 and 3) from 1.
    segments: Slots
    #: The token's index in its own sequence.
    offsets: Slots
    #: The segment of the token's window in phase 1, and how many tokens of it are its C.
    windows: Slots
    context_lengths: Slots
    source_lengths: Slots
    #: The separators in the example's S, and those before the token in its own sequence.
    separators: Slots
    sentences: Slots
    #: The token's index in its own sentence.
    inner_offsets: Slots
    #: Which of its example's candidate translations it is in. Each is a sequence of its own.
    candidates: Slots


class Batch(NamedTuple):
    context: Phase
    source: Phase
    target: Phase
    labels: Slots
    #: 1 for the labels of earlier sentences that are translated along, and of their separators.
    earlier: Slots
    #: In training: a number for each row that decides its dropout, wherever the row is computed.
    noise: Int[Any, "rows 1"] | None = None


class Placement(NamedTuple):
    """Where an example lies in its row."""

    example: Example
    context: slice
    source: slice
    target: slice


def to_batch(rows: Sequence[Row], shape: Shape, count: int) -> Batch:
    """The arrays of `rows`, followed by empty rows up to `count`."""
    context, source, target = (np.zeros((len(Phase._fields), count, n), np.int32) for n in shape)
    labels, earlier = np.zeros((2, count, shape.target), np.int32)

    def put(phase: np.ndarray, r: int, slots: slice, *columns: object) -> None:
        for field, column in zip(phase, columns, strict=False):
            field[r, slots] = column

    for r, row in enumerate(rows):
        start = 0
        for window, group in enumerate(row, start=1):
            tokens = group[0].window[: group_size(group).context]
            put(context, r, slice(start, start + len(tokens)), tokens, window, range(len(tokens)))
            start += len(tokens)
        windows = [window for window, group in enumerate(row, start=1) for _ in group]
        for segment, place in enumerate(placements(row), start=1):
            e = place.example
            shared = windows[segment - 1], e.context_length, len(e.source), len(e.source_breaks)
            for phase, slots, tokens, breaks, candidate_starts in (
                (source, place.source, e.source, e.source_breaks, ()),
                (target, place.target, e.target_inputs, e.target_breaks, e.candidate_starts),
            ):
                offsets, *within = _indices(len(tokens), breaks, candidate_starts)
                put(phase, r, slots, tokens, segment, offsets, *shared, *within)
            labels[r, place.target] = e.labels
            earlier[r, place.target][: e.earlier_labels] = 1
    return Batch(Phase(*context), Phase(*source), Phase(*target), labels, earlier)


def _indices(
    length: int, breaks: Sequence[int], candidate_starts: Sequence[int]
) -> tuple[Any, ...]:
    """A sequence's `offsets`, `sentences`, `inner_offsets` and `candidates`."""
    slots = np.arange(length)
    if not (breaks or candidate_starts):
        return slots, 0, slots, 0
    candidates, passed = (
        np.searchsorted(candidate_starts, slots, "right"),
        np.searchsorted(breaks, slots),
    )
    starts = np.array([0, *candidate_starts])[candidates]
    inner = slots - np.maximum(np.array([-1, *breaks])[passed] + 1, starts)
    return slots - starts, passed - np.searchsorted(breaks, starts), inner, candidates


def placements(row: Row) -> Iterator[Placement]:
    context = source = target = 0
    for group in row:
        for e in group:
            spans = (context, e.context_length), (source, len(e.source)), (target, len(e.labels))
            yield Placement(e, *(slice(start, start + length) for start, length in spans))
            source, target = source + len(e.source), target + len(e.labels)
        context += group_size(group).context


def group_size(group: Group) -> Shape:
    sources, targets = sum(len(e.source) for e in group), sum(len(e.labels) for e in group)
    return Shape(max(e.context_length for e in group), sources, targets)
