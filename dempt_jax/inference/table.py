"""A search whose rows can be refilled, and whose size can change, without leaving the devices."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Int

from dempt_jax.backbones.attention import KV
from dempt_jax.backbones.base import Backbone
from dempt_jax.inference.model import Model
from dempt_jax.parallel.axes import constrain
from dempt_jax.search.beam import STRIDE, Guide, Result, Search, Vocabulary, advance, begin
from dempt_jax.systems.interface import System, Tree


class Sentence(NamedTuple):
    """What `System.encode` gave for one source, `[1, width, ...]`; its length; its token limit."""

    encoded: Tree
    length: int
    limit: int
    guide: Guide = Guide()


class Status(NamedTuple):
    """Each row when the search paused, and the steps that it took since the last pause."""

    running: Bool[Any, " rows"]
    extent: Int[Any, " rows"]
    time: Int[Any, " rows"]
    best: Result
    steps: Int[Any, ""]


@dataclass(frozen=True)
class Plan:
    """With the numbers of rows and slots, all that a compiled search depends on."""

    system: System
    mesh: Mesh
    beam: int
    steps: int

    def start(self, vocabulary: Vocabulary, sentence: Sentence, slots: int) -> Search:
        lengths, limits = jnp.atleast_1d(sentence.length), jnp.atleast_1d(sentence.limit)
        state = self.system.start(sentence.encoded, lengths, self.beam, slots)
        return begin(state, vocabulary, limits, self.beam, self.steps, sentence.guide)

    def sharded(self, search: Search) -> Search:
        def split(axis: int, x: Array) -> Array:
            return constrain(self.mesh, x, *((None, "rows", "heads") if axis else ("rows",)))

        return _map_rows(split, search)


class Table:
    """`rows` searches with `slots` cache slots each. All rows start empty."""

    def __init__(
        self,
        model: Model,
        plan: Plan,
        vocabulary: Vocabulary,
        like: Sentence,
        rows: int,
        slots: int,
    ) -> None:
        self._model, self._plan, self._vocabulary, self._like = model, plan, vocabulary, like
        self.rows, self.slots = rows, slots
        self._search = _resize(plan, vocabulary, like, None, np.arange(rows), slots)

    def admit(self, row: int, sentence: Sentence) -> None:
        self._search = _admit(self._plan, self._vocabulary, sentence, self._search, row, self.slots)

    def resize(self, rows: list[int], slots: int) -> None:
        """Keeps only these rows. No running one may have an extent over `slots`."""
        self.rows, self.slots = len(rows), slots
        self._search = _resize(
            self._plan, self._vocabulary, self._like, self._search, np.array(rows), slots
        )

    def run(self, length_penalty: float, until: int) -> Status:
        """Searches until at most `until` rows are running, or one may run out of slots."""
        model, fullest = self._model, self.slots - STRIDE * self._plan.beam
        self._search, status = _run(
            *(self._plan, model.backbone, model.adapter, self._vocabulary, self._search),
            *(float(length_penalty), until, fullest),
        )
        return jax.device_get(status)


@functools.partial(jax.jit, static_argnames=("plan", "slots"))
def _resize(
    plan: Plan,
    vocabulary: Vocabulary,
    like: Sentence,
    search: Search | None,
    rows: Int[Array, " rows"],
    slots: int,
) -> Search:
    one = jax.eval_shape(lambda: plan.start(vocabulary, like, slots))

    def fit(axis: int, model: Array, old: Array | None = None) -> Array:
        shape = (*model.shape[:axis], len(rows), *model.shape[axis + 1 :])
        if old is None:
            return jnp.zeros(shape, model.dtype)
        kept = jnp.take(old, rows, axis, mode="clip")
        widths = [(0, new - now, 0) for new, now in zip(shape, kept.shape, strict=True)]
        return jax.lax.pad(kept, jnp.zeros((), old.dtype), widths)

    return plan.sharded(_map_rows(fit, one, *([] if search is None else [search])))


@functools.partial(jax.jit, static_argnames=("plan", "slots"), donate_argnames="search")
def _admit(
    plan: Plan, vocabulary: Vocabulary, sentence: Sentence, search: Search, row: Array, slots: int
) -> Search:
    def put(axis: int, old: Array, new: Array) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(old, new, row, axis)

    return plan.sharded(_map_rows(put, search, plan.start(vocabulary, sentence, slots)))


@functools.partial(jax.jit, static_argnames="plan", donate_argnames="search")
def _run(
    plan: Plan,
    backbone: Backbone,
    adapter: Tree,
    vocabulary: Vocabulary,
    search: Search,
    length_penalty: Array,
    until: Array,
    fullest: Array,
) -> tuple[Search, Status]:
    def extent(s: Search) -> Int[Array, " rows"]:
        return jnp.where(s.running, plan.system.extent(s.state), 0)

    def pause(s: Search) -> Array:
        return (s.running.sum() <= until) | (extent(s).max() > fullest)

    step = functools.partial(plan.system.step, backbone, adapter)
    s, steps = advance(step, search, vocabulary, length_penalty, pause)
    status = Status(s.running, extent(s), s.time, s.best, steps)
    return plan.sharded(s), constrain(plan.mesh, status)  # Every host schedules alike.


def _map_rows(function: Callable[..., Array], *trees: Tree) -> Tree:
    """Calls `function(axis, *leaves)` with the rows' axis, which in a KV follows the layers."""

    def on(*nodes: Tree) -> Tree:
        return jax.tree.map(functools.partial(function, int(isinstance(nodes[0], KV))), *nodes)

    return jax.tree.map(on, *trees, is_leaf=lambda node: isinstance(node, KV))
