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

#: A NumPy array on the host, and a JAX array inside `jit`. `jaxtyping.ArrayLike` would import JAX.
Slots = Int[Any, "rows slots"]


class Phase(NamedTuple):
    """The tokens of one phase, and what masks and positions need. Unused slots hold 0."""

    tokens: Slots
    #: Numbers the row's windows (in phase 1) or examples (in phases 2 and 3) from 1.
    segments: Slots
    #: The token's index in its own sequence.
    offsets: Slots
    #: The phase 1 segment that holds the example's window, and how many of its tokens are C.
    windows: Slots
    context_lengths: Slots
    source_lengths: Slots
    #: The number of separators in the example's S, and before the token in its own sequence.
    separators: Slots
    sentences: Slots
    #: The token's index in its own sentence.
    inner_offsets: Slots
    #: Which candidate translation of its example the token is in. Each is a sequence of its own.
    candidates: Slots

    @property
    def padding(self) -> Any:
        """Whether each slot is unused."""
        return self.segments == 0


class Batch(NamedTuple):
    """Packed rows as arrays: the three phases, and the labels of the target phase."""

    context: Phase
    source: Phase
    target: Phase
    labels: Slots
    #: 1 for labels of earlier sentences that are translated only as context, and their separators.
    earlier: Slots
    #: In training, each row's dropout seed, so that dropout does not depend on where the row runs.
    noise: Int[Any, "rows 1"] | None = None

    def fits(self, shape: Shape) -> Any:
        """Whether no row uses a slot beyond `shape`. Rows are filled from the left."""
        c, s, t = (phase.segments[:, n:].any() for phase, n in zip(self[:3], shape, strict=True))
        return ~(c | s | t)

    def trimmed(self, shape: Shape) -> "Batch":
        """Cuts the rows to a shape that they fit, which changes no result."""
        c, s, t = (
            Phase(*(x[:, :n] for x in phase)) for phase, n in zip(self[:3], shape, strict=True)
        )
        labels, earlier = self.labels[:, : shape.target], self.earlier[:, : shape.target]
        return Batch(c, s, t, labels, earlier, self.noise)


class Placement(NamedTuple):
    """The slots that an example occupies in each phase of its row."""

    example: Example
    context: slice
    source: slice
    target: slice


def to_batch(rows: Sequence[Row], shape: Shape, count: int) -> Batch:
    """Converts `rows` to arrays, and pads them with empty rows up to `count`."""
    phases = (Phase(*np.zeros((len(Phase._fields), count, n), np.int32)) for n in shape)
    context, source, target = phases
    labels, earlier = np.zeros((2, count, shape.target), np.int32)

    for r, row in enumerate(rows):
        windows = [window for window, group in enumerate(row, start=1) for _ in group]
        for segment, place in enumerate(placements(row), start=1):
            e, window = place.example, windows[segment - 1]
            # The examples of a group write prefixes of one window to the same slots.
            offsets = np.arange(e.context_length)
            _put(context, r, place.context, tokens=e.context, segments=window, offsets=offsets)
            shared = {
                "segments": segment,
                "windows": window,
                "context_lengths": e.context_length,
                "source_lengths": len(e.source),
                "separators": len(e.source_breaks),
            }
            _put(source, r, place.source, **shared, **_token_fields(e.source, e.source_breaks))
            fields = _token_fields(e.target_inputs, e.target_breaks, e.candidate_starts)
            _put(target, r, place.target, **shared, **fields)
            labels[r, place.target] = e.labels
            earlier[r, place.target][: e.earlier_labels] = 1
    return Batch(context, source, target, labels, earlier)


def _put(phase: Phase, row: int, slots: slice, **fields: object) -> None:
    for name, values in fields.items():
        getattr(phase, name)[row, slots] = values


def _token_fields(
    tokens: Sequence[int], breaks: Sequence[int], candidate_starts: Sequence[int] = ()
) -> dict[str, Any]:
    """Returns the fields of `Phase` that vary within one example's S or T."""
    slots = np.arange(len(tokens))
    if not (breaks or candidate_starts):
        return {"tokens": tokens, "offsets": slots, "inner_offsets": slots}
    candidates = np.searchsorted(candidate_starts, slots, "right")
    passed = np.searchsorted(breaks, slots)
    starts = np.array([0, *candidate_starts])[candidates]
    return {
        "tokens": tokens,
        "offsets": slots - starts,
        "sentences": passed - np.searchsorted(breaks, starts),
        "inner_offsets": slots - np.maximum(np.array([-1, *breaks])[passed] + 1, starts),
        "candidates": candidates,
    }


def placements(row: Row) -> Iterator[Placement]:
    """Yields the slots of each example in a row, in order."""
    context = source = target = 0
    for group in row:
        for e in group:
            spans = (context, e.context_length), (source, len(e.source)), (target, len(e.labels))
            yield Placement(e, *(slice(start, start + length) for start, length in spans))
            source, target = source + len(e.source), target + len(e.labels)
        context += group_size(group).context


def group_size(group: Group) -> Shape:
    """Returns the slots that a group needs. Its examples share the context slots."""
    sources, targets = sum(len(e.source) for e in group), sum(len(e.labels) for e in group)
    return Shape(max(e.context_length for e in group), sources, targets)


def used_slots(rows: Sequence[Row]) -> Shape:
    """Returns the smallest shape that holds each of the rows."""
    sizes = [np.sum([group_size(group) for group in row], axis=0) for row in rows]
    return Shape(*np.max(sizes, axis=0).tolist())
