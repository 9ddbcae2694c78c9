"""Chooses the shape of packed rows: wide ones fill better, and narrow ones attend less."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dempt_jax.config.schema import ContextConfig
from dempt_jax.data.examples import ExampleSizes, Grouping
from dempt_jax.data.packing import Shape, arrange

_SAMPLE = 192  # The number of groups that are packed to judge a shape.
_WIDEST = 4096
_MOST_TRIMS = 4
_COMPILE_COST = 4000  # A compilation takes about as long as running this many slots.


class RowCosts(NamedTuple):
    """The cost of attention and of the LM head, relative to one token's pass through the layers.

    `pair` is for one query and one key, and `label` for one target position.
    """

    pair: float
    label: float

    def of_row(self, shape: Shape) -> float:
        """Estimates the cost of running one row of this shape."""
        c, s, t = shape
        # A query sees a prompt, the previous phase, and on average half of its own phase.
        pairs = c * (128 + c / 2) + s * (128 + c + s / 2) + t * (128 + s + t / 2)
        return c + s + t + self.label * t + self.pair * pairs


def choose_shape(
    sizes: ExampleSizes, costs: RowCosts, max_slots: int = _WIDEST, grid: int = 16
) -> Shape:
    """Finds the row shape with the least cost for these examples, by packing a sample.

    Every example fits the shape, even if that takes more than `max_slots`.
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
    def cost(shape: Shape) -> float:
        return _total_cost(sample, shape, costs) if sum(shape) <= room else math.inf

    widths = np.geomspace(sum(tightest) / 2, room, 16)
    best = min([tightest, *(on_grid(totals / totals.sum() * n) for n in widths)], key=cost)
    moves = [m * n * grid for m, n in itertools.product(np.eye(3), (-4, -2, -1, 1, 2, 4))]
    while cost(near := min((on_grid(best + move) for move in moves), key=cost)) < cost(best):
        best = near
    return best


def default_shape(context: ContextConfig, grouping: Grouping = "context") -> Shape:
    """Returns a default shape that suits typical prose."""
    window = 16 * (context.tokens // 8 + 1)  # Two sliding contexts or one shared, with the cue.
    if grouping != "context":
        return Shape(16, max(window, 256), max(window, 256) if context.many_to_many else 192)
    if context.origin == "sentence":
        return Shape(256, 256, 192)
    if context.empty:
        return Shape(1, 256, 192)
    source = max(window * 6 // 5 // 64 * 64 if context.policy == "shared" else 0, 256)
    if context.policy == "disjoint":  # One context, and all the sentences that read it.
        window = 16 * (context.tokens // 16 + 1)
        source = max(window * 3 // 2 // 64 * 64, 256)
    return Shape(window, source, source * 3 // 4)


def inference_shape(
    sizes: ExampleSizes, costs: RowCosts, context: ContextConfig, grouping: Grouping = "context"
) -> Shape:
    """Returns the default shape, unless the input does not fit it or repays compiling its own.

    The default depends only on the model, so a new file finds its program in the compilation cache.
    """
    usual = default_shape(context, grouping)
    if not sizes.slots[2].any():
        usual = usual._replace(target=0)
    if (_longest(sizes) > usual).any():
        return choose_shape(sizes, costs, grid=64)
    cost = _total_cost(sizes, usual, costs)
    if cost < 2 * _COMPILE_COST:
        return usual
    tuned = choose_shape(sizes, costs, grid=64)
    return tuned if _total_cost(sizes, tuned, costs) + _COMPILE_COST < cost else usual


def standard_trims(shape: Shape) -> list[Shape]:
    """Returns the shapes that rows of this shape are cut to in inference, itself included.

    They are few and do not depend on the input, so that they can be compiled ahead of time. The
    first two suit one sentence, without and with its context.
    """
    c, s, t = shape

    def share(slots: int, fraction: float) -> int:
        return min(math.ceil(slots * fraction / 16) * 16, slots)

    parts = (0, 1 / 4), (1 / 2, 1 / 2), (9 / 10, 1 / 2), (9 / 10, 3 / 4), (1, 1)
    trims = (Shape(share(c, x) or 1, share(s, y), share(t, y)) for x, y in parts)
    return list(dict.fromkeys(trims))


def all_trims(shape: Shape) -> list[Shape]:
    """Returns a grid of the shapes that rows of this shape can be cut to, itself included."""
    steps = (16 * math.ceil(n / 256) for n in shape)
    sides = ([*range(step, n, step), n] for n, step in zip(shape, steps, strict=True))
    return list(itertools.starmap(Shape, itertools.product(*sides)))


def choose_trims(
    used: Sequence[Shape], candidates: Sequence[Shape], costs: RowCosts, price: float
) -> list[Shape]:
    """Picks up to four of the `candidates` for batches that use these slots, cheapest first.

    Rows must be as wide as the longest example, so most use much less. A further shape is taken if
    it saves more than the `price` of compiling it, counted in slots.
    """
    cost = np.array([costs.of_row(shape) for shape in candidates])[:, None]
    # Its axes are the candidates and the batches.
    fits: np.ndarray = np.all(np.array(used) <= np.array(candidates)[:, None], axis=-1)
    chosen = [int(np.where(fits.all(1), cost[:, 0], np.inf).argmin())]
    while len(chosen) < _MOST_TRIMS:
        paid = np.where(fits[chosen], cost[chosen], np.inf).min(0)
        savings = (fits * np.maximum(paid - cost, 0)).sum(1)
        if savings.max() <= price:
            break
        chosen.append(int(savings.argmax()))
    return sorted((candidates[i] for i in chosen), key=costs.of_row)


def first_fit(used: Shape, trims: Sequence[Shape]) -> Shape:
    """Returns the first of the `trims` that has room for the `used` slots."""
    return next(trim for trim in trims if all(np.less_equal(used, trim)))


def _total_cost(sizes: ExampleSizes, shape: Shape, costs: RowCosts) -> float:
    return len(arrange(sizes, shape).tokens) * costs.of_row(shape)


def _longest(sizes: ExampleSizes) -> np.ndarray:
    """Returns the greatest lengths of C, S and T. C and S get a slot even if they are empty."""
    return np.maximum(sizes.slots.max(1), (1, 1, 0))
