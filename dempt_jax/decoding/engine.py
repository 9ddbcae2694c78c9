"""The engine takes sentences at any time, searches many at once, and returns each as it ends."""

import functools
import itertools
import operator
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.data.examples import Example
from dempt_jax.decoding import sizes
from dempt_jax.decoding.beam import STRIDE, Hypothesis
from dempt_jax.decoding.forward import run_batches
from dempt_jax.decoding.sizes import Sizing
from dempt_jax.decoding.table import SearchTable, Sentence, Status, token_rules
from dempt_jax.decoding.terms import Term, TermGuide, token_letters
from dempt_jax.models.source import Tree
from dempt_jax.parallel.axes import constrain
from dempt_jax.parallel.mesh import round_up
from dempt_jax.text.languages import is_spaced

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
        """Queues an example. `step` later returns this request with its best hypothesis."""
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
        """Compiles ahead of time for up to `sentences` at once, each with up to `tokens` in S.

        Call it before the first `submit`. Glossary terms, an unusually long search, and an input
        large enough to repay a row shape of its own still compile when they come.
        """
        settings, context = self.model.settings, self.model.settings.context
        budget = context.tokens * (2 if context.policy == "shared" else 1)
        cue = len(settings.text.framing.context_before)
        kept = cue + budget if self.model.stepper.keeps_context else 0
        # One example for each width that an encoded sentence may be padded to.
        lengths = [*range(sizes.SLOTS, tokens + kept, sizes.SLOTS), tokens + kept]
        source, window = (0,) * tokens, (0,) * kept
        examples = [Example(0, 0, window, max(n - tokens, 0), source[:n]) for n in lengths]
        self.plain.compile(examples, sentences)


class Scheduler:
    """Keeps the rows of one table full. A request is queued, packed, encoded, and then runs."""

    def __init__(self, model: Model, config: DecodeConfig) -> None:
        self._model, self._config, self.rules = model, config, token_rules(model)
        self._queued: list[Request] = []
        self._packed: Iterator[tuple[Request, Sentence]] = iter(())
        self._encoded: list[tuple[Request, Sentence]] = []
        self._rows: list[Request | None] = []
        self._sizing: Sizing | None = None
        steps = round_up(sizes.length_limit(config, model.settings.text.max_tokens + 32), 64)
        #: The table as it is, and one with the steps and terms that all requests so far need.
        self._table = self._needed = SearchTable(model.stepper, model.mesh, config.beam, steps)
        #: The table's state, and any sentence, which tells the shapes of a new one.
        self._search = self._like = cast(Any, None)
        self._slots_needed = self.submitted = self.pending = 0
        #: Statistics: the steps of all rows, those that a sentence needed, and the time taken.
        self.row_steps, self.useful_steps, self.seconds = 0, 0, 0.0

    def submit(self, request: Request) -> None:
        table, lengths = self._needed, [term.length for term in request.terms]
        self._needed = replace(
            table,
            steps=round_up(max(table.steps, self._limit(request)), 64),
            terms=round_up(max(table.terms, len(lengths)), 4),
            term_length=round_up(max([table.term_length, *lengths]), 8),
        )
        self._queued.append(request)
        self.submitted, self.pending = self.submitted + 1, self.pending + 1

    def step(self) -> list[Finished]:
        """Fills the rows, runs the table until it pauses, and returns the requests that ended."""
        started, finished = time.perf_counter(), []
        self._fill_rows()
        status = self._run()
        for row, request in enumerate(self._rows):
            if request and not status.running[row]:
                finished.append((request, jax.tree.map(operator.itemgetter(row), status.best)))
                self._rows[row] = None
                self.useful_steps += int(status.time[row])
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
                padded = np.pad(slots, (0, -len(slots) % sizes.SLOTS), "edge")
                own = _take(model.mesh, encoded, row, padded)
                yield request, Sentence(own, len(slots), self._limit(request))

    def compile(self, examples: Sequence[Example], count: int) -> None:
        """Takes an empty table through every size that `count` such examples are likely to need."""
        sentences = [sentence for e in examples for _, sentence in self.encode([Request(e)])]
        sizing = self._sizing = Sizing.suited_to(self._model, self._config, examples[:1])
        widest = self._model.stepper.slots_to_start(sentences[-1].length) + 2 * sizes.SLOTS
        slots = range(sizing.fewest_slots, max(widest, sizing.fewest_slots + 1), sizes.SLOTS)
        rows = sorted({sizing.rows_for(n + 1, now=sys.maxsize) for n in range(count)})
        tables = [replace(self._needed, rows=r, slots=s) for r in rows for s in slots]
        self._like = sentences[0]
        for table in [*itertools.chain(*itertools.permutations(tables, 2)), tables[0]]:
            self._resize(table)
            for sentence in sentences:  # With no steps to take, it never runs.
                self._search = table.admit(self.rules, sentence._replace(limit=0), self._search, 0)
            self._run()

    def _fill_rows(self) -> None:
        """Fits the table to the pending requests, and gives each free row an encoded sentence."""
        if not self._sizing:
            examples = [request.example for request in self._queued]
            self._sizing = Sizing.suited_to(self._model, self._config, examples)
        rows = self._sizing.rows_for(self.pending, now=self._table.rows)
        free = rows - sum(map(bool, self._rows))
        self._encode_ahead(needed=free, wanted=2 * rows)
        arrivals, self._encoded = self._encoded[:free], self._encoded[free:]
        self._like = self._like or arrivals[0][1]

        starts = [self._model.stepper.slots_to_start(sentence.length) for _, sentence in arrivals]
        needed = max([self._slots_needed, *(n + STRIDE * self._config.beam for n in starts)])
        slots = self._sizing.slots_for(needed, now=self._table.slots)
        self._resize(replace(self._needed, rows=rows, slots=slots))
        for request, sentence in arrivals:
            row, guided = self._rows.index(None), self._with_guide(sentence, request.terms)
            self._search = self._table.admit(self.rules, guided, self._search, row)
            self._rows[row] = request

    def _resize(self, table: SearchTable) -> None:
        """Moves the running searches to the first rows of a table of another size."""
        if table != self._table:
            kept = [row for row, request in enumerate(self._rows) if request]
            kept += [-1] * (table.rows - len(kept))
            self._table, self._rows = table, [self._rows[n] if n >= 0 else None for n in kept]
            like = self._with_guide(self._like, ())
            self._search = table.resize(self.rules, like, self._search, np.array(kept))

    def _run(self) -> Status:
        network, adapter = self._model.network, self._model.adapter
        penalty = float(self._config.length_penalty)
        self._search, status = self._table.run(network, adapter, self.rules, self._search, penalty)
        status = jax.device_get(status)
        self._slots_needed = int(status.slots_needed)
        return status

    def _with_guide(self, sentence: Sentence, terms: Sequence[Term]) -> Sentence:
        model, table = self._model, self._table
        if not table.terms:
            return sentence
        spaced = is_spaced(model.settings.target_lang)
        letters = token_letters(model.tokenizer, model.network.architecture.vocab, spaced)
        guide = TermGuide.of(terms, letters, table.beams, table.terms, table.term_length)
        return sentence._replace(guide=guide)

    def _encode_ahead(self, needed: int, wanted: int) -> None:
        """Keeps `wanted` sentences encoded. Packing waits until fewer than `needed` are left."""
        self._encoded += itertools.islice(self._packed, max(wanted - len(self._encoded), 0))
        if self._queued and len(self._encoded) < needed:
            self._packed, self._queued = self.encode(self._queued), []
            self._encoded += itertools.islice(self._packed, wanted - len(self._encoded))
        # The longest are admitted first, so that the last rows to empty hold short ones.
        self._encoded.sort(key=lambda item: -item[1].length)

    def _limit(self, request: Request) -> int:
        """Returns the most steps that the request's search may take."""
        framing = self._model.settings.text.framing
        if (limits := self._model.stepper.sentence_limits(request.example)) is not None:
            return len(framing.target_before) + sum(n + 1 + len(framing.reopen) for n in limits)
        terms = sum(term.times * term.length for term in request.terms)
        limit = sizes.length_limit(self._config, len(request.example.source))
        return limit + terms + _TERM_MARGIN if terms else limit


@functools.partial(jax.jit, static_argnames="mesh")
def _take(mesh: Mesh, encoded: Tree, row: Array, slots: Array) -> Tree:
    """Cuts one sentence out of an encoded batch."""

    def take(x: Array) -> Array:
        own = x.at[row, slots].get(mode="clip")[None]
        # The sentence's row is not yet known, so while it waits all devices share its slots.
        return constrain(mesh, own, None, "rows", None, "heads")

    return jax.tree.map(take, encoded)
