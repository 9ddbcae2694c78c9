"""Takes searches from a queue through encoding, just ahead of the table that will run them."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from dempt_jax.artifacts.model import Model
from dempt_jax.data.examples import Example
from dempt_jax.data.packing import Shape
from dempt_jax.decoding.forward import run_batches, run_empty_batches, usual_shapes
from dempt_jax.decoding.prefix_cache import PrefixCache
from dempt_jax.decoding.terms import TokenTerm
from dempt_jax.models.source import Tree

#: The results of encoding empty input, by the shapes or the cache that gave them.
EmptyBatches = dict[tuple[Shape, ...] | PrefixCache | None, list[Tree]]


@dataclass(frozen=True, eq=False)
class Search:
    """An example to translate, and any terms that its translation must contain."""

    example: Example
    terms: Sequence[TokenTerm] = ()


class Encoded(NamedTuple):
    """A search that waits for a row, and where it lies in the result of `Stepper.encode`."""

    search: Search
    batch: Tree
    row: int
    slots: Int[np.ndarray, " slots"]


class Intake:
    """The searches that have no row yet. Each is queued, then packed, and then encoded.

    If `shapes` are given, narrowest first, it encodes only in those.
    """

    def __init__(
        self, model: Model, shapes: Sequence[Shape] = (), prefixes: PrefixCache | None = None
    ) -> None:
        self._model, self._shapes, self._prefixes = model, shapes, prefixes
        self.queued: list[Search] = []
        #: Those that go on from a context in the prefix cache. They get the first free rows, so
        #: that no more documents are under way than the table has rows, and the cache holds them.
        self._continuing: list[Search] = []
        #: The packed searches, and the iterator that encodes them.
        self._packed: dict[Search, None] = {}
        self._encoding: Iterator[Encoded] = iter(())
        self._encoded: list[Encoded] = []

    @property
    def waiting(self) -> list[Search]:
        """The searches that are not packed yet."""
        return [*self._continuing, *self.queued]

    def add(self, search: Search) -> None:
        continues = self._prefixes and self._prefixes.takes(search.example)
        (self._continuing if continues else self.queued).append(search)

    def drop(self, searches: Collection[Search]) -> None:
        if any(search in self._packed for search in searches):  # The rest are packed again.
            self.queued, self._packed, self._encoding = [*self._packed, *self.queued], {}, iter(())
        self.queued = [search for search in self.queued if search not in searches]
        self._continuing = [search for search in self._continuing if search not in searches]
        self._encoded = [item for item in self._encoded if item.search not in searches]

    def take(self, count: int, ahead: int) -> list[Encoded]:
        """Encodes until `ahead` searches are ready, and hands over up to `count` of them.

        The queue is packed only when fewer than `count` are left, so that its rows fill well.
        """
        first, self._continuing = self._continuing[:count], self._continuing[count:]
        count -= len(first)
        self._encode_up_to(ahead)
        if self.queued and len(self._encoded) < count:
            self._packed, self._encoding = dict.fromkeys(self.queued), self.encode(self.queued)
            self.queued = []
            self._encode_up_to(ahead)
        if len(self._encoded) < ahead:
            # At the end the longest go first, so that the last rows to empty hold short ones.
            self._encoded.sort(key=lambda item: -len(item.slots))
        taken, self._encoded = self._encoded[:count], self._encoded[count:]
        return [*map(self._encode_after_prefix, first), *taken]

    def encode(self, searches: Sequence[Search]) -> Iterator[Encoded]:
        """Encodes each packed batch only when its sentences are asked for, so memory stays flat."""
        model, stepper = self._model, self._model.stepper
        examples = [replace(search.example) for search in searches]  # Two may hold the same one.
        owners = dict(zip(map(id, examples), searches, strict=True))
        batches = run_batches(model, type(stepper).encode, stepper, examples, self._shapes)
        for batch, shape, places in batches:
            for row, where in places:
                slots = self._slots(shape, where.context, where.source)
                yield Encoded(owners[id(where.example)], batch, row, slots)

    def _encode_after_prefix(self, search: Search) -> Encoded:
        assert self._prefixes
        batch, shape = self._prefixes.encode(example := search.example)
        context, source = slice(example.context_length), slice(len(example.source))
        return Encoded(search, batch, 0, self._slots(shape, context, source))

    def empty_batches(self, made: EmptyBatches) -> list[Tree]:
        """Compiles each usual way of encoding, and returns its result for empty input.

        That costs a large model seconds, so it takes what has been `made` for other tables.
        """
        model, stepper = self._model, self._model.stepper
        if (shapes := tuple(self._shapes or usual_shapes(model))) not in made:
            made[shapes] = [*run_empty_batches(model, type(stepper).encode, stepper, shapes)]
        if self._prefixes not in made:
            made[self._prefixes] = [*self._prefixes.empty_batches()] if self._prefixes else []
        return made[shapes] + made[self._prefixes]

    def _encode_up_to(self, count: int) -> None:
        for item in itertools.islice(self._encoding, max(count - len(self._encoded), 0)):
            del self._packed[item.search]
            self._encoded.append(item)

    def _slots(self, shape: Shape, context: slice, source: slice) -> Int[np.ndarray, " slots"]:
        if self._model.stepper.keeps_context:
            return np.r_[context, shape.context + np.r_[source]]
        return np.r_[source]
