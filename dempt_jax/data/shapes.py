"""Chooses the shape of packed rows: wide ones fill better, and narrow ones attend less."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from dempt_jax.config.schema import ContextConfig
from dempt_jax.data.examples import ExampleSizes, Grouping
from dempt_jax.data.packing import Shape, arrange

_SAMPLE = 192  # Groups that are packed to judge a shape.
_WIDEST = 4096
_COMPILING = 4000  # A compilation takes about as long as running this many slots.


class RowCosts(NamedTuple):
    """The work for one query and one key, and for one label, if that for a slot is 1."""

    pair: float
    label: float

    def of_row(self, shape: Shape) -> float:
        c, s, t = shape
        # Beside the earlier phase: a prompt, and on average half of the phase itself.
        pairs = c * (128 + c / 2) + s * (128 + c + s / 2) + t * (128 + s + t / 2)
        return c + s + t + self.label * t + self.pair * pairs


def choose_shape(
    sizes: ExampleSizes, costs: RowCosts, max_slots: int = _WIDEST, grid: int = 16
) -> Shape:
    """The row shape that does the least work on these examples, found by packing a sample.

    Every example fits it, even if that takes more than `max_slots`.
    """
    windows = sizes.windows - sizes.windows[0]
    chosen = windows % (windows[-1] // _SAMPLE + 1) == 0
    sample = ExampleSizes(sizes.slots[:, chosen], windows[chosen])
    totals = sample.slots.sum(1)
    firsts = np.flatnonzero(np.diff(sample.windows, prepend=-1))
    totals[0] = np.maximum.reduceat(sample.slots[0], firsts).sum()
    longest = _longest(sizes)

    def on_grid(slots: np.ndarray) -> Shape:
        return Shape(*(math.ceil(n / grid) * grid for n in np.maximum(slots, longest)))

    tightest = on_grid(longest)
    room = max(min(max_slots, _WIDEST), sum(tightest))

    @functools.cache
    def work(shape: Shape) -> float:
        return _work(sample, shape, costs) if sum(shape) <= room else math.inf

    widths = np.geomspace(sum(tightest) / 2, room, 16)
    best = min([tightest, *(on_grid(totals / totals.sum() * n) for n in widths)], key=work)
    moves = [m * n * grid for m, n in itertools.product(np.eye(3), (-4, -2, -1, 1, 2, 4))]
    while work(near := min((on_grid(best + move) for move in moves), key=work)) < work(best):
        best = near
    return best


def usual_shape(context: ContextConfig, grouping: Grouping = "context") -> Shape:
    """A shape that suits prose."""
    window = 16 * (context.tokens // 8 + 1)  # Two sliding contexts or one shared, with the cue.
    if grouping != "context":
        return Shape(16, max(window, 256), max(window, 256) if context.many_to_many else 192)
    if context.origin == "sentence":
        return Shape(256, 256, 192)
    source = max(window * 6 // 5 // 64 * 64 if context.policy == "shared" else 0, 256)
    return Shape(window, source, source * 3 // 4)


def inference_shape(
    sizes: ExampleSizes, costs: RowCosts, context: ContextConfig, grouping: Grouping = "context"
) -> Shape:
    """A shape that only the model decides, unless the input is large enough to repay its own.

    A new file then finds its program in the compilation cache.
    """
    usual = usual_shape(context, grouping)
    if not sizes.slots[2].any():
        usual = usual._replace(target=0)
    if (_longest(sizes) > usual).any():
        return choose_shape(sizes, costs, grid=64)
    work = _work(sizes, usual, costs)
    if work < 2 * _COMPILING:
        return usual
    own = choose_shape(sizes, costs, grid=64)
    return own if _work(sizes, own, costs) + _COMPILING < work else usual


def _work(sizes: ExampleSizes, shape: Shape, costs: RowCosts) -> float:
    return len(arrange(sizes, shape).tokens) * costs.of_row(shape)


def _longest(sizes: ExampleSizes) -> np.ndarray:
    """Phase 1 has a slot even where no example has context."""
    return np.maximum(sizes.slots.max(1), (1, 1, 0))
