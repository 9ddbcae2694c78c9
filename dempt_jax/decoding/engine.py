"""The engine takes sentences at any time, searches many at once, and returns each as it ends."""

import functools
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.data.examples import Example
from dempt_jax.decoding import sizes
from dempt_jax.decoding.batches import run_batches
from dempt_jax.decoding.beam import STRIDE, Hypothesis
from dempt_jax.decoding.sizes import Sizing, TableSize
from dempt_jax.decoding.table import SearchTable, Sentence, token_rules
from dempt_jax.decoding.terms import Term
from dempt_jax.models.source import Tree
from dempt_jax.parallel.axes import constrain
from dempt_jax.parallel.mesh import round_up

#: Steps that a sentence gains, beyond the tokens of its glossary terms, to fit them in.
_TERM_MARGIN = 4


@dataclass(frozen=True, eq=False)
class Request:
    """An example to translate, and any glossary terms that its translation must contain."""

    example: Example
    terms: Sequence[Term] = ()


Finished = tuple[Request, Hypothesis]


class Engine:
    """Searches the examples that are submitted to it. One thread must make all the calls.

    A translation does not depend on which other sentences are running. On a mesh that spans
    several hosts, they must all make the same calls.
    """

    def __init__(self, model: Model, config: DecodeConfig) -> None:
        self.model = model
        # Forcing terms slows each step, so sentences with terms get a table of their own.
        self.plain, self.guided = Scheduler(model, config), Scheduler(model, config)

    @property
    def pending(self) -> int:
        """The number of requests that `step` has not yet returned."""
        return self.plain.pending + self.guided.pending

    def submit(self, example: Example, terms: Sequence[Term] = ()) -> Request:
        request = Request(example, terms)
        (self.guided if terms else self.plain).submit(request)
        return request

    def step(self) -> list[Finished]:
        """Fills the free rows, and searches until a sentence ends or the table has to grow."""
        busier = max(self.plain, self.guided, key=lambda scheduler: scheduler.pending)
        return busier.step() if busier.pending else []

    def results(self) -> Iterator[Finished]:
        """Steps until nothing is pending. The caller may submit more between results."""
        while self.pending:
            yield from self.step()

    def warm_up(self, sentences: int, tokens: int = 64) -> None:
        """Compiles ahead of time for up to so many `sentences` at once, of so many `tokens` in S.

        Call it before the first `submit`. Glossary terms, an unusually long search, and an input
        large enough to repay a row shape of its own still compile when they come.
        """
        self.plain.warm_up(sentences, tokens)


class Scheduler:
    """Keeps the rows of one table full. A request is queued, then encoded, then running."""

    def __init__(self, model: Model, config: DecodeConfig) -> None:
        self._model, self._config, self.rules = model, config, token_rules(model)
        self._queued: list[Request] = []
        #: Requests that are packed into batches. Each batch is encoded only when it is reached.
        self._packed: Iterator[tuple[Request, Sentence]] = iter(())
        self._encoded: list[tuple[Request, Sentence]] = []
        #: The request in each row of the table.
        self._rows: list[Request | None] = []
        self._table: SearchTable | None = None
        self._sizing: Sizing | None = None
        self._size = TableSize(
            0, 0, sizes.length_limit(config, model.settings.text.max_tokens + 32)
        )
        self._slots_needed = self.submitted = self.pending = 0
        #: Statistics: the steps of all rows, those that a sentence needed, and the time taken.
        self.row_steps, self.useful_steps, self.seconds = 0, 0, 0.0

    def submit(self, request: Request) -> None:
        size, lengths = self._size, [term.length for term in request.terms]
        self._size = size._replace(
            steps=round_up(max(size.steps, self._limit(request)), 64),
            terms=round_up(max(size.terms, len(lengths)), 4),
            term_length=round_up(max([size.term_length, *lengths]), 8),
        )
        self._queued.append(request)
        self.submitted, self.pending = self.submitted + 1, self.pending + 1

    def step(self) -> list[Finished]:
        started, table = time.perf_counter(), self._fill_rows()
        status = table.run(until=sum(map(bool, self._rows)) - 1)
        self._slots_needed, finished = int(status.slots_needed), []
        for row, request in enumerate(self._rows):
            if request and not status.running[row]:
                self._rows[row] = None
                self.useful_steps += int(status.time[row])
                finished.append(
                    (request, jax.tree.map(lambda x, row=row: x[row].copy(), status.best))
                )
        self.pending -= len(finished)
        self.row_steps += int(status.steps) * len(self._rows)
        self.seconds += time.perf_counter() - started
        return finished

    def encode(self, requests: Sequence[Request]) -> Iterator[tuple[Request, Sentence]]:
        """Encodes each packed batch only when its sentences are asked for, so memory stays flat."""
        model, stepper = self._model, self._model.stepper
        # A copy for each request, as two may hold the same example.
        examples = [replace(request.example) for request in requests]
        owners = dict(zip(map(id, examples), requests, strict=True))
        for encoded, shape, places in run_batches(model, type(stepper).encode, stepper, examples):
            for row, where in places:
                slots, request = np.r_[where.source], owners[id(where.example)]
                if stepper.keeps_context:
                    slots = np.r_[where.context, shape.context + slots]
                own = _take(
                    model.mesh, encoded, row, np.pad(slots, (0, -len(slots) % sizes.SLOTS), "edge")
                )
                yield request, Sentence(own, len(slots), self._limit(request))

    def warm_up(self, sentences: int, tokens: int) -> None:
        model, context = self._model, self._model.settings.context
        budget = context.tokens * (1 + (context.policy == "shared")) + len(
            model.settings.text.framing.context_before
        )
        most = budget * model.stepper.keeps_context
        # One example for each width that an encoded sentence can be padded to.
        lengths = [*range(sizes.SLOTS, tokens + most, sizes.SLOTS), tokens + most]
        examples = [
            Example(0, 0, (0,) * most, max(n - tokens, 0), (0,) * min(n, tokens)) for n in lengths
        ]
        encoded = [sentence for e in examples for _, sentence in self.encode([Request(e)])]
        sizing = self._sizing = Sizing.suited_to(model, self._config, examples[:1])
        widest = model.stepper.slots_to_start(lengths[-1]) + 2 * sizes.SLOTS
        rows = sorted({sizing.rows_for(n + 1) for n in range(sentences)})
        slots = range(sizing.fewest_slots, max(widest, sizing.fewest_slots + 1), sizes.SLOTS)
        self._size = TableSize(rows[0], slots[0], round_up(self._size.steps, 64))
        self._table = SearchTable(model, self._config, self.rules, self._size, encoded[0])
        self._table.compile(
            [self._size._replace(rows=r, slots=s) for r in rows for s in slots], encoded
        )
        self._rows = [None] * rows[0]

    def _fill_rows(self) -> SearchTable:
        """Fits the table to the pending requests, and gives each free row an encoded sentence."""
        sizing = self._sizing = self._sizing or Sizing.suited_to(
            self._model, self._config, [r.example for r in self._queued]
        )
        rows = sizing.rows_for(self.pending, snug=not self._table)
        rows = (
            min(rows, len(self._rows))
            if self.pending <= len(self._rows)
            else max(rows, len(self._rows))
        )
        running = [row for row, request in enumerate(self._rows) if request]
        if rows != len(self._rows):
            self._rows = [*filter(None, self._rows), *[None] * (rows - len(running))]
            if self._table:
                self._table.resize(self._table.size._replace(rows=rows), running)

        free = [row for row, request in enumerate(self._rows) if not request]
        self._encode_ahead(len(free), 2 * rows)
        arrivals = [(row, *self._encoded.pop()) for row in free[: len(self._encoded)]]
        starts = [self._model.stepper.slots_to_start(sentence.length) for *_, sentence in arrivals]
        needed = max([self._slots_needed, *(n + STRIDE * self._config.beam for n in starts)])
        size = self._size = self._size._replace(
            rows=rows, slots=sizing.slots_for(needed, self._size.slots)
        )
        table = self._table = self._table or SearchTable(
            self._model, self._config, self.rules, size, arrivals[0][2]
        )
        if size != table.size:
            table.resize(size, range(rows))
        for row, request, sentence in arrivals:
            table.admit(row, sentence, request.terms)
            self._rows[row] = request
        return table

    def _encode_ahead(self, needed: int, wanted: int) -> None:
        """Keeps `wanted` sentences encoded. Packing waits until fewer than `needed` are left."""
        self._encoded += itertools.islice(self._packed, max(wanted - len(self._encoded), 0))
        if self._queued and len(self._encoded) < needed:
            self._packed, self._queued = self.encode(self._queued), []
            self._encoded += itertools.islice(self._packed, wanted - len(self._encoded))
        # The longest are admitted first, so that the last rows to empty hold short ones.
        self._encoded.sort(key=lambda item: item[1].length)

    def _limit(self, request: Request) -> int:
        """The most steps that the request's search may take."""
        framing = self._model.settings.text.framing
        if (limits := self._model.stepper.sentence_limits(request.example)) is not None:
            return len(framing.target_before) + sum(n + 1 + len(framing.reopen) for n in limits)
        terms = sum(term.times * term.length for term in request.terms)
        return (
            sizes.length_limit(self._config, len(request.example.source))
            + terms
            + _TERM_MARGIN * bool(terms)
        )


@functools.partial(jax.jit, static_argnames="mesh")
def _take(mesh: Mesh, encoded: Tree, row: Array, slots: Array) -> Tree:
    def take(x: Array) -> Array:
        own = x.at[row, slots].get(mode="clip")[None]
        # It may wait long, and its row is not yet known, so all devices share its slots.
        return constrain(mesh, own, None, "rows", None, "heads")

    return jax.tree.map(take, encoded)
