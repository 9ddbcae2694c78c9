"""The search table: beam searches in rows that are refilled and resized on the devices."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Int

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.decoding.beam import (
    STRIDE,
    Guide,
    Hypothesis,
    SearchState,
    TokenRules,
    advance,
    begin,
)
from dempt_jax.decoding.sizes import TableSize
from dempt_jax.decoding.terms import Term, TermGuide, token_letters
from dempt_jax.models.attention import KV
from dempt_jax.models.source import Network, Tree
from dempt_jax.parallel.axes import constrain, replicated
from dempt_jax.parallel.transfer import place
from dempt_jax.systems.interface import Stepper
from dempt_jax.text.languages import is_spaced


class Sentence(NamedTuple):
    """A source as `Stepper.encode` gave it, `[1, slots, ...]`, its length and its token limit."""

    encoded: Tree
    length: int
    limit: int


class Status(NamedTuple):
    """Each row when the search paused, the slots that it needs to go on, and the steps it took."""

    running: Bool[Any, " rows"]
    time: Int[Any, " rows"]
    best: Hypothesis
    slots_needed: Int[Any, ""]
    steps: Int[Any, ""]


@dataclass(frozen=True)
class Program:
    """Everything but array shapes that the compiled search depends on."""

    stepper: Stepper[Any]
    mesh: Mesh
    beam: int

    def start(
        self, size: TableSize, rules: TokenRules, sentence: Sentence, guide: Guide
    ) -> SearchState:
        lengths, limits = jnp.atleast_1d(sentence.length), jnp.atleast_1d(sentence.limit)
        state = self.stepper.start(sentence.encoded, lengths, self.beam, size.slots)
        return begin(state, rules, limits, self.beam, size.steps, guide)

    def sharded(self, search: SearchState) -> SearchState:
        def split(axis: int, x: Array) -> Array:
            axes = (None, "rows", "heads") if axis else ("rows",)
            return constrain(self.mesh, x, *axes)

        return _map_rows(split, search)


class SearchTable:
    """Holds one search in each row. All rows start empty; `like` only gives the arrays' shapes."""

    def __init__(
        self, model: Model, config: DecodeConfig, rules: TokenRules, size: TableSize, like: Sentence
    ) -> None:
        self._model, self._config, self._rules, self._like = model, config, rules, like
        self._program, self._search = Program(model.stepper, model.mesh, config.beam), None
        self.resize(size, [])

    def admit(self, row: int, sentence: Sentence, terms: Sequence[Term] = ()) -> None:
        """Starts a search in an empty row."""
        guide = self._guide(terms)
        self._search = _admit(
            self._program, self.size, self._rules, sentence, guide, self._search, row
        )

    def resize(self, size: TableSize, kept: Sequence[int]) -> None:
        """Moves the rows `kept` to the front and empties the rest. They must fit the new size."""
        self.size, rows = size, np.array([*kept, *[-1] * (size.rows - len(kept))])
        self._search = _resize(
            self._program, size, self._rules, self._like, self._guide(()), self._search, rows
        )

    def run(self, until: int) -> Status:
        """Searches until at most `until` rows are running, or one needs more slots."""
        self._search, status = _run(
            self._program,
            network=self._model.network,
            adapter=self._model.adapter,
            rules=self._rules,
            search=self._search,
            length_penalty=float(self._config.length_penalty),
            until=until,
            slots=self.size.slots,
        )
        return jax.device_get(status)

    def compile(self, sizes: Sequence[TableSize], sentences: Sequence[Sentence]) -> None:
        """Takes an empty table through each size, and each change of rows or of slots alone."""
        for size in sizes:
            for other in (s for s in sizes if (s.rows == size.rows) != (s.slots == size.slots)):
                self.resize(other, [])
                self.resize(size, [])
            for sentence in sentences:
                self.admit(0, sentence._replace(limit=0))  # With no steps to take, it never runs.
            self.run(until=0)
        self.resize(sizes[0], [])

    def _guide(self, terms: Sequence[Term]) -> Guide:
        if not self.size.terms:
            return Guide()
        model, spaced = self._model, is_spaced(self._model.settings.target_lang)
        letters = token_letters(model.tokenizer, model.network.architecture.vocab, spaced)
        return TermGuide.of(
            terms, letters, self._config.beam, self.size.terms, self.size.term_length
        )


def token_rules(model: Model) -> TokenRules:
    """Finds the tokens that start and end a translation, and those that it may never contain."""
    tokenizer, framing = model.tokenizer, model.settings.text.framing
    ends, control = {framing.target_end}, set(tokenizer.control)
    if framing.target_end != tokenizer.eos:
        # A backbone that has not learnt our line break yet ends a line in any of these ways.
        ends |= {tokenizer.eos, *tokenizer.line_breaks}
    if framing.separator is not None:  # Any other line break would close a sentence uncounted.
        control |= set(tokenizer.line_breaks)
    control -= {*framing.target_before, *framing.reopen}  # The system says when these come.
    if model.settings.context.many_to_many:
        control -= {framing.written_separator}
    ids = np.arange(model.network.architecture.vocab)
    banned = np.isin(ids, list(control)) | (ids >= tokenizer.size)
    arrays = np.array(framing.target_start, np.int32), np.array(sorted(ends), np.int32), banned
    return TokenRules(*place(arrays, (replicated(model.mesh),) * 3))


# Keeping the unused `rules` puts a new table on their devices, so it needs no programs of its own.
@functools.partial(jax.jit, static_argnames=("program", "size"), keep_unused=True)
def _resize(
    program: Program,
    size: TableSize,
    rules: TokenRules,
    like: Sentence,
    guide: Guide,
    search: SearchState | None,
    rows: Int[Array, " rows"],
) -> Any:
    one = jax.eval_shape(lambda: program.start(size, rules, like, guide))

    def fit(axis: int, new: Array, old: Array | None = None) -> Array:
        shape = (*new.shape[:axis], size.rows, *new.shape[axis + 1 :])
        if old is None:
            return jnp.zeros(shape, new.dtype)
        kept = jnp.take(old, rows, axis, mode="clip")
        widths = [(0, wanted - now, 0) for wanted, now in zip(shape, kept.shape, strict=True)]
        return jax.lax.pad(kept, jnp.zeros((), old.dtype), widths)

    resized = _map_rows(fit, one) if search is None else _map_rows(fit, one, search)
    return program.sharded(resized.replace(running=resized.running & (rows >= 0)))


@functools.partial(jax.jit, static_argnames=("program", "size"), donate_argnames="search")
def _admit(
    program: Program,
    size: TableSize,
    rules: TokenRules,
    sentence: Sentence,
    guide: Guide,
    search: Any,
    row: Array,
) -> Any:
    def put(axis: int, old: Array, new: Array) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(old, new, row, axis)

    return program.sharded(_map_rows(put, search, program.start(size, rules, sentence, guide)))


@functools.partial(jax.jit, static_argnames="program", donate_argnames="search")
def _run(
    program: Program,
    network: Network,
    adapter: Tree,
    rules: TokenRules,
    search: Any,
    length_penalty: Array,
    until: Array,
    slots: Array,
) -> tuple[Any, Status]:
    def slots_needed(s: SearchState) -> Int[Array, ""]:
        return (s.running * program.stepper.slots_needed(s.state, STRIDE * program.beam)).max()

    def pause(s: SearchState) -> Array:
        return (s.running.sum() <= until) | (slots_needed(s) > slots)

    step = functools.partial(program.stepper.step, network, adapter)
    s, steps = advance(step, search, rules, length_penalty, pause)
    status = Status(s.running, s.time, s.best, slots_needed(s), steps)
    return program.sharded(s), constrain(program.mesh, status)  # Every host schedules alike.


def _map_rows(function: Callable[..., Array], *trees: Tree) -> Tree:
    """Calls `function(axis, *leaves)` with the rows' axis, which in a KV follows the layers."""

    def on(*nodes: Tree) -> Tree:
        return jax.tree.map(functools.partial(function, int(isinstance(nodes[0], KV))), *nodes)

    return jax.tree.map(on, *trees, is_leaf=lambda node: isinstance(node, KV))
