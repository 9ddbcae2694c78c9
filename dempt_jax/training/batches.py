"""Chooses the packed rows of each training step, from one corpus or several."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from dempt_jax.config.schema import Config
from dempt_jax.data.batch import used_slots
from dempt_jax.data.cache import Arrays, cached
from dempt_jax.data.examples import Example, Examples, ExampleSizes
from dempt_jax.data.packing import Packing, Rows, Shape, arrange
from dempt_jax.data.shapes import RowCosts, all_trims, choose_shape, choose_trims
from dempt_jax.models.shape import ModelShape
from dempt_jax.reporting import log

_SAMPLE = 256  # The number of rows by which trimmed shapes are chosen.
_COMPILE_FLOPS = 1.5e12  # What a CPU computes while it compiles a step for one more shape.


class Batches:
    """The rows of each step, as a function of the seed and the step: resuming needs no state.

    Rows are packed once, each from one corpus. An epoch has as many rows as all corpora together.
    Each corpus supplies its share of them, and is shuffled anew on each pass through it. The number
    of devices changes nothing.
    """

    def __init__(self, corpora: Sequence[Examples], config: Config, costs: RowCosts) -> None:
        train, sizes, examples = config.train, [c.sizes() for c in corpora], _Joined(corpora)

        def packed() -> Iterator[Arrays]:
            shape = choose_shape(ExampleSizes.join(sizes), costs, train.batch_tokens)
            yield {"shape": np.array(shape), "starts": np.zeros(1, np.int64)}
            groups = 0
            for own, first in zip(sizes, examples.firsts.tolist(), strict=False):
                part = arrange(own, shape, np.random.default_rng(config.seed))
                yield {
                    "groups": part.groups + first,
                    "starts": part.starts[1:] + groups,
                    "tokens": part.tokens,
                    "counts": np.array([len(part.tokens)]),
                }
                groups += len(part.groups)

        key = [s.digest() for s in sizes], costs, train.batch_tokens, config.seed
        arrays = dict(cached("rows", key, packed))
        self.shape = Shape(*arrays.pop("shape").tolist())
        self._counts = counts = arrays.pop("counts")
        self.example_count, self.rows = len(examples), Rows(examples, Packing(**arrays))
        # A corpus of n pairs supplies pairs in proportion to n ** (1 / temperature).
        rounds = np.diff(examples.firsts) ** (1 / config.data.temperature - 1)
        quotas = rounds * counts / (rounds * counts).sum() * len(self.rows)
        self._quotas = np.maximum(np.rint(quotas), 1).astype(int)
        #: How often an epoch goes through each corpus.
        self.rounds = self._quotas / counts
        self.rows_per_step = min(rows_in_a_step(config, self.shape), len(self.rows))
        self.per_epoch = math.ceil(self._quotas.sum() / self.rows_per_step)
        by_epochs = math.ceil(train.epochs * self.per_epoch)
        self.steps = by_epochs if train.steps is None else train.steps
        self._seed = config.seed

    def rows_of(self, step: int) -> Rows:
        """Returns the rows of a step. Steps count from 1."""
        epoch, index = divmod(step - 1, self.per_epoch)
        order = _order(self._seed, epoch, tuple(self._counts), tuple(self._quotas))
        return self.rows[order[index * self.rows_per_step :][: self.rows_per_step]]

    def trims(self, architecture: ModelShape) -> list[Shape]:
        """Chooses the shapes that this run's rows are cut to, from a sample of them."""
        sample = self.rows[:: math.ceil(len(self.rows) / _SAMPLE)]
        # The last entry makes one of the shapes hold every row, sampled or not.
        used = [*(used_slots([row]) for row in sample), self.shape]
        runs_of_each = max(self.steps, 1) * self.rows_per_step / len(sample)
        price = _COMPILE_FLOPS / architecture.training_flops(Shape(0, 1, 0), 0) / runs_of_each
        return choose_trims(used, all_trims(self.shape), architecture.row_costs, price)


class _Joined(Sequence[Example]):
    """The examples of several corpora as one sequence."""

    def __init__(self, corpora: Sequence[Examples]) -> None:
        self._corpora, self.firsts = corpora, np.cumsum([0, *map(len, corpora)])

    def __len__(self) -> int:
        return int(self.firsts[-1])

    def __getitem__(self, index: Any) -> Any:
        corpus = np.searchsorted(self.firsts, index, "right") - 1
        return self._corpora[corpus][index - self.firsts[corpus]]


def rows_in_a_step(config: Config, shape: Shape) -> int:
    if sum(shape) > config.train.batch_tokens:
        log.warning(
            f"The longest examples need {sum(shape)} token slots, so batches are that "
            f"large, not train.batch_tokens ({config.train.batch_tokens})."
        )
    return max(1, config.train.batch_tokens // sum(shape))


@functools.lru_cache(1)
def _order(
    seed: int, epoch: int, counts: tuple[int, ...], quotas: tuple[int, ...]
) -> Int[np.ndarray, " rows"]:
    """Orders one epoch's rows. A corpus has `counts` rows, and supplies `quotas` an epoch."""
    rng = np.random.default_rng([seed, epoch, 1])
    owners = rng.permutation(np.repeat(range(len(counts)), quotas))
    order = np.empty(len(owners), np.int64)
    for corpus, (count, quota) in enumerate(zip(counts, quotas, strict=True)):
        first, skipped = divmod(epoch * quota, count)
        rounds = range(first, first + math.ceil((skipped + quota) / count))
        seeds = ([seed, n, 0, corpus] for n in rounds)
        stream = np.concatenate([np.random.default_rng(s).permutation(count) for s in seeds])
        order[owners == corpus] = sum(counts[:corpus]) + stream[skipped:][:quota]
    return order
