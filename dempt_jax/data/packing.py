"""Decides which examples share a row, from their sizes alone."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from dempt_jax.data.examples import Example, ExampleSizes, measure

#: Consecutive examples with one window, which is encoded once for all of them.
Group = Sequence[Example]
Row = list[Group]

_POOL = 1024  # The number of groups among which a row's next one is chosen.


class Shape(NamedTuple):
    """The token slots that a row has for each phase."""

    context: int
    source: int
    target: int


class Packing(NamedTuple):
    """An assignment of examples to rows.

    Row r holds `groups[starts[r] : starts[r + 1]]`, and each group is a range of examples.
    """

    groups: Int[np.ndarray, "groups 2"]
    starts: Int[np.ndarray, " rows+1"]
    #: The number of tokens in each row, without padding.
    tokens: Int[np.ndarray, " rows"]


class Rows(Sequence[Row]):
    """A lazy list of packed rows. Each is built only when it is indexed."""

    def __init__(
        self,
        examples: Sequence[Example],
        packing: Packing,
        numbers: Int[np.ndarray, " rows"] | None = None,
    ) -> None:
        self._examples, self._packing = examples, packing
        self._numbers = np.arange(len(packing.tokens)) if numbers is None else numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        """Returns one row, or `Rows` for a slice or an array of indices."""
        number = self._numbers[index]
        if np.ndim(number):
            return Rows(self._examples, self._packing, number)
        groups, starts, _ = self._packing
        spans = groups[starts[number] : starts[number + 1]]
        return [[self._examples[i] for i in range(*span)] for span in spans]

    @property
    def tokens(self) -> int:
        return int(self._packing.tokens[self._numbers].sum())


def pack(examples: Sequence[Example], shape: Shape, rng: np.random.Generator | None = None) -> Rows:
    """Packs examples into rows of this shape."""
    return Rows(examples, arrange(measure(examples), shape, rng))


def arrange(sizes: ExampleSizes, shape: Shape, rng: np.random.Generator | None = None) -> Packing:
    """Assigns each example to a row. With `rng`, the groups are shuffled first."""
    groups: np.ndarray = np.fromiter(_groups(sizes, shape), np.dtype((np.int32, 5)))
    if (groups[:, 2:] > np.array(shape)).any():
        raise ValueError(f"An example does not fit {shape}.")
    if rng is not None:
        groups = groups[rng.permutation(len(groups))]
    counts: list[int] = []
    for first in range(0, len(groups), _POOL):
        pool = groups[first : first + _POOL]
        rows = list(_fill(pool[:, 2:], shape))
        pool[:] = pool[[*itertools.chain(*rows)]]
        counts += map(len, rows)
    starts = np.cumsum([0, *counts])
    return Packing(groups[:, :2], starts, np.add.reduceat(groups[:, 2:].sum(1), starts[:-1]))


def _groups(sizes: ExampleSizes, shape: Shape) -> Iterator[tuple[int, ...]]:
    """Yields each group's first example, its end, and its slots for C, S and T.

    A group that is too large for a row is cut, and each part encodes the window again.
    """
    first = context = source = target = 0
    previous = None
    columns = (np.ascontiguousarray(column).data for column in (sizes.windows, *sizes.slots))
    for i, (window, c, s, t) in enumerate(zip(*columns, strict=True)):
        if i and (window != previous or source + s > shape.source or target + t > shape.target):
            yield first, i, context, source, target
            first, context, source, target = i, 0, 0, 0
        previous, context, source, target = window, max(context, c), source + s, target + t
    if previous is not None:
        yield first, len(sizes.windows), context, source, target


def _fill(sizes: Int[np.ndarray, "groups 3"], shape: Shape) -> Iterator[list[int]]:
    """Yields the groups of each row, by greedy vector bin packing.

    A row repeatedly takes the group that best matches the room that it has left.
    """
    slots = sizes.T.astype(np.float64, order="C")
    weights = slots / np.square(np.maximum(shape, 1))[:, None]
    left = len(sizes)
    while left:
        row, room = [], np.array(shape, np.float64)[:, None]
        while True:
            # No matrix product: its rounding differs among machines, and all must pack alike.
            scores = np.where((slots <= room).all(0), (weights * room).sum(0), -1)
            if scores[best := int(scores.argmax())] < 0:
                break
            row.append(best)
            room -= slots[:, best, None]
            slots[0, best] = np.inf
        left -= len(row)
        yield row
