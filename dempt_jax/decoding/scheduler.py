"""Moves requests from a queue, through encoding, into the rows of one search table."""

import itertools
import operator
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Int

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.data.examples import Example
from dempt_jax.data.packing import Shape
from dempt_jax.decoding import sizes
from dempt_jax.decoding.beam import STRIDE, Guide, Hypothesis, TokenRules
from dempt_jax.decoding.forward import run_batches, run_empty_batches, usual_shapes
from dempt_jax.decoding.sampling import SamplingGuide
from dempt_jax.decoding.sizes import Sizing
from dempt_jax.decoding.table import UNLIMITED, Arrivals, SearchTable, Sentence, Status
from dempt_jax.decoding.terms import Term, TermGuide, token_letters
from dempt_jax.models.kernels.native.packed import with_wide_inputs
from dempt_jax.models.source import Tree
from dempt_jax.parallel.mesh import round_up
from dempt_jax.text.languages import is_spaced

#: Steps that a sentence gains, beyond the tokens of its glossary terms, to fit them in.
_TERM_MARGIN = 4
#: A table grows by this many terms for a sentence, and this many tokens for a term.
_TERMS, _TERM_LENGTH = 4, 8


@dataclass(frozen=True, eq=False)
class Request:
    """An example to translate, and any glossary terms that its translation must contain."""

    example: Example
    terms: Sequence[Term] = ()


#: A request with its best hypotheses, best first. There is at least one.
Finished = tuple[Request, list[Hypothesis]]


class Encoded(NamedTuple):
    """A request that waits for a row, and where it lies in the result of `Stepper.encode`."""

    request: Request
    batch: Tree
    row: int
    slots: Int[np.ndarray, " slots"]


class Scheduler:
    """Keeps the rows of one table full. A request is queued, packed, encoded, and then runs."""

    #: The most tokens that a row writes in one `step`.
    _burst = UNLIMITED

    def __init__(
        self, model: Model, config: DecodeConfig, rules: TokenRules, guided: bool = False
    ) -> None:
        """A `guided` table has room for terms from the start, even if no request has any yet."""
        if config.int8_inputs is False:
            network, adapter = with_wide_inputs((model.network, model.adapter))
            model = replace(model, network=network, adapter=adapter)
        self._model, self._config, self.rules = model, config, rules
        self._queued: list[Request] = []
        self._packed: Iterator[Encoded] = iter(())
        self._encoded: list[Encoded] = []
        self._rows: list[Request | None] = []
        self._sizing: Sizing | None = None
        steps = round_up(sizes.length_limit(config, model.settings.text.max_tokens + 32), 64)
        #: The table as it is, and one with the steps and terms that all requests so far need.
        self._table = self._needed = SearchTable(
            stepper=model.stepper.approximated(config),
            mesh=model.mesh,
            beams=config.beam,
            steps=steps,
            margin=config.prune,
            kept=config.candidates or 1,
            terms=_TERMS * guided,
            term_length=_TERM_LENGTH * guided,
        )
        #: The table's state, and zeros like one encoded slot, which tell the shapes of a new state.
        self._search = self._like = cast(Any, None)
        #: The only shapes to encode in, if they are not chosen to suit the input.
        self._shapes: Sequence[Shape] = ()
        self._slots_needed = np.zeros(1, np.int32)
        self.submitted = self.pending = 0
        #: Statistics: the steps of all rows, those that a sentence needed, and the time taken.
        self.row_steps, self.useful_steps, self.seconds = 0, 0, 0.0

    @property
    def rows(self) -> int:
        """How many sentences the table holds at present."""
        return len(self._rows)

    def submit(self, request: Request) -> None:
        table, lengths = self._needed, [term.length for term in request.terms]
        self._needed = replace(
            table,
            steps=round_up(max(table.steps, self._limit(request)), 64),
            terms=round_up(max(table.terms, len(lengths)), _TERMS),
            term_length=round_up(max([table.term_length, *lengths]), _TERM_LENGTH),
        )
        self._queued.append(request)
        self.submitted, self.pending = self.submitted + 1, self.pending + 1

    def step(self) -> list[Finished]:
        """Fills the rows, runs the table until it pauses, and returns the requests that ended."""
        started, finished = time.perf_counter(), []
        sizing = self._fill_rows()
        status = self._run(sizing.endings(len(self._rows)))
        for row, request in enumerate(self._rows):
            if request and not status.running[row]:
                finished.append((request, _hypotheses(status.best, row)))
                self._rows[row] = None
                self.useful_steps += int(status.time[row])
        self.pending -= len(finished)
        self.row_steps += int(status.steps) * len(self._rows)
        self.seconds += time.perf_counter() - started
        return finished

    def encode(self, requests: Sequence[Request]) -> Iterator[Encoded]:
        """Encodes each packed batch only when its sentences are asked for, so memory stays flat."""
        model, stepper = self._model, self._model.stepper
        # A copy for each request, as two may hold the same example.
        examples = [replace(request.example) for request in requests]
        owners = dict(zip(map(id, examples), requests, strict=True))
        batches = run_batches(model, type(stepper).encode, stepper, examples, self._shapes)
        for batch, shape, places in batches:
            for row, where in places:
                slots = np.r_[where.source]
                if stepper.keeps_context:
                    slots = np.r_[where.context, shape.context + slots]
                yield Encoded(owners[id(where.example)], batch, row, slots)

    def compile(self, count: int, tokens: int) -> None:
        """Takes an empty table through each size that `count` sources of `tokens` may need."""
        model, stepper = self._model, self._model.stepper
        context = model.example_builder.longest_context * stepper.keeps_context
        shortest = Example(0, 0, source=(0,))
        longest = Example(0, 0, context_length=context, source=(0,) * tokens)
        tables = set()
        for n in range(1, count + 1):
            small, large = (
                Sizing.suited_to(model, self._config, [e] * n) for e in (shortest, longest)
            )
            widest = max(large.fewest_slots, stepper.slots_to_start(context + tokens) + sizes.SLOTS)
            rows = {small.rows_for(n, now=0, idle=True), small.rows_for(n, now=sys.maxsize)}
            slots = range(small.fewest_slots, round_up(widest, sizes.SLOTS) + 1, sizes.SLOTS)
            tables |= set(itertools.product(rows if count > 1 else [small.shards], slots))
        self._compile(sorted(tables), usual_shapes(model))

    def _compile(self, tables: Sequence[tuple[int, int]], shapes: Sequence[Shape]) -> None:
        """Runs every program of the tables with these rows and slots, on empty input."""
        model, stepper = self._model, self._model.stepper
        batches = list(run_empty_batches(model, type(stepper).encode, stepper, shapes))
        self._like = _one_slot(batches[0])
        sized = [replace(self._needed, rows=rows, slots=slots) for rows, slots in tables]
        for table in sized:
            self._table, self._search = self._needed, None
            self._resize(table)
            for batch in batches:
                self._admit(batch, [])
            self._run(endings=1)  # With no row running, it takes no step.
            for other in sized:
                self._resize(other)
                self._resize(table)
        self._table, self._search, self._rows = self._needed, None, []

    def _fill_rows(self) -> Sizing:
        """Fits the table to the pending requests, and gives each free row an encoded sentence."""
        if not self._sizing:
            examples = [request.example for request in self._queued]
            self._sizing = Sizing.suited_to(self._model, self._config, examples)
        running = sum(map(bool, self._rows))
        rows = self._rows_wanted(self._sizing, running)
        free = rows - running
        self._encode_ahead(needed=free, wanted=2 * rows)
        arrivals, self._encoded = self._encoded[:free], self._encoded[free:]
        self._like = self._like or _one_slot(arrivals[0].batch)

        starts = [self._model.stepper.slots_to_start(len(arrival.slots)) for arrival in arrivals]
        needed = max(
            [int(self._slots_needed.max()), *(n + STRIDE * self._config.beam for n in starts)]
        )
        slots = self._sizing.slots_for(needed, now=self._table.slots)
        self._resize(replace(self._needed, rows=rows, slots=slots))
        # One call admits all that share a batch and a guide.
        groups: dict[object, list[Encoded]] = {}
        for arrival in arrivals:
            guide = arrival.request if self._config.samples else tuple(arrival.request.terms)
            groups.setdefault((id(arrival.batch), guide), []).append(arrival)
        for group in groups.values():
            self._admit(group[0].batch, group)
        return self._sizing

    def _rows_wanted(self, sizing: Sizing, running: int) -> int:
        return sizing.rows_for(self.pending, now=self._table.rows, idle=not running)

    def _admit(self, batch: Tree, group: Sequence[Encoded]) -> None:
        """Starts sentences of one encoded batch in free rows."""
        table = self._table
        rows, batch_rows, lengths, limits, starts = np.zeros((5, table.rows), np.int32)
        width = min(table.slots, jax.tree.leaves(batch)[0].shape[1])
        slots = np.zeros((table.rows, width), np.int32)
        for n, (request, _, row, own) in enumerate(group):
            rows[n], batch_rows[n] = self._rows.index(None), row
            lengths[n], limits[n] = len(own), self._limit(request)
            start = request.example.start
            starts[n] = self._model.settings.text.framing.target_start if start is None else start
            slots[n] = np.pad(own, (0, width - len(own)), "edge")
            self._rows[rows[n]] = request
        guide = self._guide(group[0].request if group else None)
        arrivals = Arrivals(
            np.int32(len(group)), rows, batch_rows, slots, lengths, limits, starts, guide
        )
        self._search = table.admit(self.rules, batch, arrivals, self._search)

    def _resize(self, table: SearchTable) -> None:
        if table != self._table:
            self._move_to(table)

    def _move_to(self, table: SearchTable) -> None:
        """Copies the searches of the rows that have a request to the first rows of a new table."""
        kept = [row for row, request in enumerate(self._rows) if request]
        kept += [-1] * (table.rows - len(kept))
        self._table, self._rows = table, [self._rows[n] if n >= 0 else None for n in kept]
        like = Sentence(self._like, length=1, limit=0, guide=self._guide(None))
        self._search = table.resize(self.rules, like, self._search, np.array(kept))

    def _run(self, endings: int) -> Status:
        model, penalty = self._model, float(self._config.length_penalty)
        self._search, status = self._table.run(
            model.network, model.adapter, self.rules, self._search, penalty, endings, self._burst
        )
        status = jax.device_get(status)
        self._slots_needed = status.slots_needed
        return status

    def _guide(self, request: Request | None) -> Guide:
        """Makes the guide of a request's row, or of an empty one."""
        model, table, terms = self._model, self._table, request.terms if request else ()
        if self._config.samples:
            example, temperature = request.example if request else None, self._config.temperature
            return SamplingGuide.of(example, model.settings.seed, temperature or 1.0)
        if not table.terms:
            return Guide()
        spaced = is_spaced(model.settings.target_lang)
        letters = token_letters(model.tokenizer, model.network.architecture.vocab, spaced)
        return TermGuide.of(terms, letters, table.beams, table.terms, table.term_length)

    def _encode_ahead(self, needed: int, wanted: int) -> None:
        """Keeps `wanted` sentences encoded. Packing waits until fewer than `needed` are left."""
        self._encoded += itertools.islice(self._packed, max(wanted - len(self._encoded), 0))
        if self._queued and len(self._encoded) < needed:
            self._packed, self._queued = self.encode(self._queued), []
            self._encoded += itertools.islice(self._packed, wanted - len(self._encoded))
        if len(self._encoded) < wanted:
            # At the end the longest go first, so that the last rows to empty hold short ones.
            self._encoded.sort(key=lambda item: -len(item.slots))

    def _limit(self, request: Request) -> int:
        """Returns the most steps that the request's search may take."""
        framing = self._model.settings.text.framing
        if (limits := self._model.stepper.sentence_limits(request.example)) is not None:
            return len(framing.target_before) + sum(n + 1 + len(framing.reopen) for n in limits)
        terms = sum(term.times * term.length for term in request.terms)
        limit = sizes.length_limit(
            self._config, len(request.example.source) - request.example.carried
        )
        return limit + terms + _TERM_MARGIN if terms else limit


def _hypotheses(best: Hypothesis, row: int) -> list[Hypothesis]:
    """Takes a row's hypotheses apart, without its empty places."""
    places = np.flatnonzero(np.isfinite(best.logprob[row])).tolist() or [0]
    return [jax.tree.map(operator.itemgetter((row, place)), best) for place in places]


def _one_slot(batch: Tree) -> Tree:
    return jax.tree.map(lambda x: np.zeros((1, 1, *x.shape[2:]), x.dtype), batch)
