"""The search table: one beam search in each row, refilled and resized on the devices."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Int

from dempt_jax.artifacts.model import Model
from dempt_jax.decoding import beam
from dempt_jax.decoding.beam import Hypothesis, SearchState, TokenRules
from dempt_jax.models.attention import KV
from dempt_jax.models.precision import in_network_precision
from dempt_jax.models.source import Network, Tree
from dempt_jax.parallel.axes import constrain, replicated
from dempt_jax.parallel.transfer import place
from dempt_jax.systems.interface import Stepper

_FEWEST_LANES = 16
#: More steps than any search takes.
UNLIMITED = 1 << 30


class Sentence(NamedTuple):
    """A source as `Stepper.encode` gave it, `[1, slots, ...]`, its length and its token limit."""

    encoded: Tree
    length: int
    limit: int
    guide: beam.Guide = beam.Guide()
    #: The token that its translation starts from, if not that of the rules.
    start: int | None = None


class Arrivals(NamedTuple):
    """The sentences of one encoded batch that start together. Only the first `count` are real."""

    count: Int[Any, ""]
    #: The row of the table that each takes, and its row and slots in the batch.
    rows: Int[Any, " n"]
    batch_rows: Int[Any, " n"]
    batch_slots: Int[Any, "n slots"]
    lengths: Int[Any, " n"]
    limits: Int[Any, " n"]
    starts: Int[Any, " n"]
    #: The guide, which they share.
    guide: beam.Guide


class Status(NamedTuple):
    """The rows when the search paused, the slots that each needs to go on, and the steps taken."""

    running: Bool[Any, " rows"]
    time: Int[Any, " rows"]
    best: Hypothesis
    slots_needed: Int[Any, " rows"]
    steps: Int[Any, ""]


@dataclass(frozen=True)
class SearchTable:
    """The compiled operations on a `SearchState` of one size, which is passed in and out."""

    stepper: Stepper[Any]
    mesh: Mesh
    beams: int
    #: The most tokens in a translation.
    steps: int
    rows: int = 0
    #: The KV slots of each row.
    slots: int = 0
    #: The most glossary terms in a sentence, and the most tokens in one.
    terms: int = 0
    term_length: int = 0
    #: The margin of `beam.Pruning`, if the search prunes.
    margin: float | None = None
    #: The ended hypotheses that each row keeps.
    kept: int = 1

    @property
    def pruning(self) -> beam.Pruning | None:
        """With lanes for half of the hypotheses, unless they are too few for that to save time."""
        if self.margin is None or self.beams == 1:
            return None
        lanes = max(self.rows * self.beams // 2, self.beams)
        # Packing would move states between devices.
        packs = self.stepper.uses_lanes and self.mesh.size == 1 and lanes >= _FEWEST_LANES
        return beam.Pruning(self.margin, lanes if packs else None)

    def start(self, rules: TokenRules, sentence: Sentence) -> SearchState:
        """Begins the search of one sentence, as a table of one row."""
        lengths, limits = jnp.atleast_1d(sentence.length), jnp.atleast_1d(sentence.limit)
        state = self.stepper.start(sentence.encoded, lengths, self.beams, self.slots)
        rules = (
            rules if sentence.start is None else replace(rules, start=jnp.asarray(sentence.start))
        )
        return beam.begin(state, rules, limits, self.beams, self.steps, sentence.guide, self.kept)

    # Unused arguments are kept, so that even a new table lands on the devices of `rules`.
    @functools.partial(jax.jit, static_argnums=0, keep_unused=True)
    def resize(
        self, rules: TokenRules, like: Sentence, search: Any, kept: Int[Array, " rows"]
    ) -> Any:
        """Copies the rows `kept` of a search of any size, or of `None`. -1 gives an empty row."""
        one = jax.eval_shape(self.start, rules, like)

        def fit(axis: int, new: Array, old: Array | None = None) -> Array:
            shape = (*new.shape[:axis], self.rows, *new.shape[axis + 1 :])
            if old is None:
                return jnp.zeros(shape, new.dtype)
            rows = jnp.take(old, kept, axis, mode="clip")
            widths = [(0, wanted - now, 0) for wanted, now in zip(shape, rows.shape, strict=True)]
            return jax.lax.pad(rows, jnp.zeros((), old.dtype), widths)

        resized = _map_rows(fit, one) if search is None else _map_rows(fit, one, search)
        return self._sharded(resized.replace(running=resized.running & (kept >= 0)))

    @functools.partial(jax.jit, static_argnums=0, donate_argnames="search")
    def admit(
        self, rules: TokenRules, encoded: Tree, arrivals: Arrivals, search: SearchState
    ) -> Any:
        """Cuts the sentences out of their `encoded` batch, and starts each in an empty row."""

        def admit_one(n: Array, search: SearchState) -> SearchState:
            def take(x: Array) -> Array:
                return x.at[arrivals.batch_rows[n], arrivals.batch_slots[n]].get(mode="clip")[None]

            def put(axis: int, old: Array, new: Array) -> Array:
                return jax.lax.dynamic_update_slice_in_dim(old, new, arrivals.rows[n], axis)

            own = jax.tree.map(take, encoded)
            sentence = Sentence(
                own, arrivals.lengths[n], arrivals.limits[n], arrivals.guide, arrivals.starts[n]
            )
            return self._sharded(_map_rows(put, search, self.start(rules, sentence)))

        return jax.lax.fori_loop(0, arrivals.count, admit_one, self._sharded(search))

    @functools.partial(jax.jit, static_argnums=0, donate_argnames="search")
    @in_network_precision
    def run(
        self,
        network: Network,
        adapter: Tree,
        rules: TokenRules,
        search: SearchState,
        length_penalty: Array,
        endings: Array,
        most_steps: Array | int = UNLIMITED,
    ) -> tuple[SearchState, Status]:
        """Searches until `endings` sentences have ended, a row needs more slots, or time is up."""

        def slots_needed(s: SearchState) -> Int[Array, " rows"]:
            return s.running * self.stepper.slots_needed(s.state, beam.STRIDE * self.beams)

        def pause(s: SearchState) -> Array:
            is_full = slots_needed(s).max() > self.slots
            is_late = (s.time - search.time).max() >= most_steps
            return ((s.running != search.running).sum() >= endings) | is_full | is_late

        step = functools.partial(self.stepper.step, network, self.stepper.prepare(network, adapter))
        s, steps = beam.advance(step, search, rules, length_penalty, pause, self.pruning)
        status = Status(s.running, s.time, s.best, slots_needed(s), steps)
        return self._sharded(s), constrain(self.mesh, status)  # Every host schedules alike.

    def _sharded(self, search: SearchState) -> SearchState:
        def split(axis: int, x: Array) -> Array:
            axes = (None, "rows", "heads") if axis else ("rows",)
            return constrain(self.mesh, x, *axes)

        return _map_rows(split, search)


def token_rules(model: Model) -> TokenRules:
    """Finds the tokens that start and end a translation, and those that it may never contain."""
    tokenizer, framing = model.tokenizer, model.settings.text.framing
    ends, control = {framing.target_end}, set(tokenizer.control)
    if framing.separator is None and (framing.target_end != tokenizer.eos or framing.pair_after):
        # An untrained or barely trained backbone may end a line in any of these ways.
        ends |= {*tokenizer.ends, *tokenizer.line_breaks}
    if framing.separator is not None:  # Any other line break would close a sentence uncounted.
        control |= set(tokenizer.line_breaks)
    control -= {*framing.target_before, *framing.reopen}  # The system says when these come.
    if model.settings.context.many_to_many:
        control -= {framing.written_separator}
    ids = np.arange(model.network.architecture.vocab)
    banned = np.isin(ids, list(control)) | (ids >= tokenizer.size)
    arrays = np.array(framing.target_start, np.int32), np.array(sorted(ends), np.int32), banned
    return TokenRules(*place(arrays, (replicated(model.mesh),) * 3))


def _map_rows(function: Callable[..., Array], *trees: Tree) -> Tree:
    """Calls `function(axis, *leaves)` with the rows' axis, which in a KV follows the layers."""

    def on(*nodes: Tree) -> Tree:
        return jax.tree.map(functools.partial(function, int(isinstance(nodes[0], KV))), *nodes)

    return jax.tree.map(on, *trees, is_leaf=lambda node: isinstance(node, KV))
