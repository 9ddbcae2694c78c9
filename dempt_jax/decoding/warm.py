"""An engine for a server. Its tables have a few fixed sizes, so it compiles only when it starts."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.data.examples import Example
from dempt_jax.data.packing import Shape
from dempt_jax.decoding import sizes
from dempt_jax.decoding.beam import STRIDE, TokenRules
from dempt_jax.decoding.engine import second_search
from dempt_jax.decoding.forward import usual_shapes
from dempt_jax.decoding.scheduler import Finished, Request, Scheduler
from dempt_jax.decoding.sizes import Sizing
from dempt_jax.decoding.table import token_rules
from dempt_jax.parallel.mesh import round_up

#: The usual tables have slots for a source of this many tokens.
_USUAL_TOKENS = 128
#: A table for few sentences has this many rows.
_FEW_ROWS = 4
#: The most terms that a search can force, the most tokens in one, and the steps that they may add.
_TERMS, _TERM_LENGTH, _TERM_STEPS = 12, 32, 64
#: A table with few requests waits for this many steps of a fuller one, and then runs.
_PATIENCE = 6


@dataclass(frozen=True)
class _FixedSizing(Sizing):
    """Allows only the numbers of rows in `ladder`."""

    ladder: Sequence[int] = ()

    def slots_for(self, needed: int, now: int) -> int:
        return max(round_up(needed, sizes.SLOTS), self.fewest_slots)


class _FixedScheduler(Scheduler):
    """A scheduler whose programs are all known in advance, and whose requests can be withdrawn."""

    _burst = 8  # A new request waits no longer than this for a free row.

    def __init__(
        self,
        model: Model,
        config: DecodeConfig,
        rules: TokenRules,
        guided: bool,
        sizing: _FixedSizing,
        shapes: Sequence[Shape],
    ) -> None:
        super().__init__(model, config, rules, guided)
        self._sizing = self._fixed = sizing
        self._shapes = shapes
        self._table = self._needed = replace(
            self._needed,
            steps=_most_steps(model, config, shapes[-1]) + _TERM_STEPS * guided,
            terms=_TERMS * guided,
            term_length=_TERM_LENGTH * guided,
        )

    def warm_up(self) -> None:
        tables = [(rows, self._fixed.fewest_slots) for rows in self._fixed.ladder]
        self._compile(tables, self._shapes)
        for rows, slots in tables:  # As `cancel` does.
            self._resize(replace(self._needed, rows=rows, slots=slots))
            self._move_to(self._table)
        self._table, self._search, self._rows = self._needed, None, []

    def fits(self, request: Request) -> bool:
        """Whether the request can be encoded and started. Its search may yet need more slots."""
        example, stepper, shape = request.example, self._model.stepper, self._shapes[-1]
        length = len(example.source) + example.context_length * stepper.keeps_context
        slots = stepper.slots_to_start(length + STRIDE * self._config.beam)
        encodes = example.context_length <= shape.context and len(example.source) <= shape.source
        return encodes and slots < self._fixed.fewest_slots

    def outgrown(self) -> list[Request]:
        """Lists the running requests that need more slots than the table has."""
        rows = np.flatnonzero(self._slots_needed > self._fixed.fewest_slots).tolist()
        return [request for row in rows if (request := self._rows[row])]

    def cancel(self, requests: Collection[Request]) -> None:
        """Withdraws pending requests, and frees their rows."""
        self._encoded = [e for e in (*self._encoded, *self._packed) if e.request not in requests]
        self._queued = [request for request in self._queued if request not in requests]
        self.pending -= len(requests)
        if any(request in requests for request in self._rows):
            self._rows = [None if request in requests else request for request in self._rows]
            self._slots_needed = np.zeros(1, np.int32)
            self._move_to(self._table)

    def _rows_wanted(self, sizing: Sizing, running: int) -> int:
        """Takes the nearest size, as an empty row costs what a full one does. A few may wait."""
        least = max(running, min(self.pending, 2))
        roomy = [rows for rows in self._fixed.ladder if rows >= least] or self._fixed.ladder
        return min(roomy, key=lambda rows: (abs(rows - self.pending), rows))

    def _limit(self, request: Request) -> int:
        return min(super()._limit(request), self._table.steps)


class WarmEngine:
    """Gives the translations of an `Engine`, but takes requests that may be cancelled.

    First and second searches each have a usual table, and a wide one of a single row. A sentence
    that does not fit or outgrows the first starts again in the other. One thread makes all calls.
    """

    def __init__(self, model: Model, config: DecodeConfig) -> None:
        self.model, self.config = model, config
        rules, usual, widest = token_rules(model), _request_shapes(model), _widest_shape(model)
        context = model.example_builder.longest_context
        typical = Example(0, 0, context_length=context, source=(0,) * _USUAL_TOKENS)
        sizing = Sizing.suited_to(model, config, [typical])
        #: The most first searches that run at one time. Half of a batch job's, for shorter waits.
        self.rows = round_up(config.batch_size or max(sizing.most_rows // 2, 1), sizing.shards)
        #: The rows that a long document should take while someone waits for a sentence. On a CPU
        #: each row slows the others down.
        self.rows_beside_short = _FEW_ROWS - 1 if jax.default_backend() == "cpu" else self.rows

        def schedulers(
            own: DecodeConfig, guided: bool, rows: Sequence[int]
        ) -> list[_FixedScheduler]:
            def fixed(ladder: Sequence[int], slots: int) -> _FixedSizing:
                ladder = sorted({round_up(min(n, self.rows), sizing.shards) for n in ladder})
                bounds = vars(sizing) | {"fewest_slots": round_up(slots, sizes.SLOTS)}
                return _FixedSizing(**bounds, ladder=ladder)

            slots = Sizing.suited_to(model, own, [typical]).fewest_slots
            # At worst no two beams share a token.
            steps = _most_steps(model, own, widest) + _TERM_STEPS * guided + STRIDE
            most = model.stepper.slots_to_start(widest.context + widest.source + own.beam * steps)
            return [
                _FixedScheduler(model, own, rules, guided, fixed(rows, slots), usual),
                _FixedScheduler(model, own, rules, guided, fixed([1], most), [widest]),
            ]

        shares = [math.ceil(self.rows * share) for share in (0.5, 0.75, 1)]
        self._first = schedulers(config, False, [1, _FEW_ROWS, *shares])
        self._second = schedulers(second_search(config), True, [1, _FEW_ROWS])
        #: Each pending request's scheduler, and the step at which it got there.
        self._places: dict[Request, tuple[_FixedScheduler, int]] = {}
        self._steps = 0

    @property
    def pending(self) -> int:
        return len(self._places)

    @property
    def free_rows(self) -> int:
        """How many more first searches can start at once."""
        return self.rows - self._first[0].pending

    def warm_up(self) -> None:
        for scheduler in (*self._first, *self._second):
            scheduler.warm_up()

    @staticmethod
    def within_limits(request: Request) -> Request:
        """Returns a copy of the request without the terms that no table has room for."""
        short = (term for term in request.terms if term.length <= _TERM_LENGTH)
        return Request(request.example, list(itertools.islice(short, _TERMS)))

    def submit(self, request: Request, again: bool) -> None:
        """Queues a request that is `within_limits`. `again` asks for the second search."""
        usual, wide = self._second if again else self._first
        self._place(request, usual if usual.fits(request) else wide)

    def cancel(self, requests: Collection[Request]) -> None:
        """Withdraws those of the requests that are pending."""
        places = {r: self._places.pop(r)[0] for r in requests if r in self._places}
        for scheduler in set(places.values()):
            scheduler.cancel({request for request, own in places.items() if own is scheduler})

    def step(self) -> list[Finished]:
        """Runs one table until sentences end. Something must be pending."""
        self._steps += 1
        scheduler = self._next_to_run()
        finished = scheduler.step()
        for request, _ in finished:
            del self._places[request]
        for usual, wide in (self._first, self._second):
            if scheduler is usual and (outgrown := usual.outgrown()):
                usual.cancel(set(outgrown))
                for request in outgrown:
                    self._place(request, wide)
        return finished

    def _place(self, request: Request, scheduler: _FixedScheduler) -> None:
        scheduler.submit(request)
        self._places[request] = scheduler, self._steps

    def _next_to_run(self) -> _FixedScheduler:
        """Takes the fullest table, as that wastes least, but lets no other wait long."""
        fullest = max((*self._first, *self._second), key=lambda scheduler: scheduler.pending)
        waited = (own for own, since in self._places.values() if self._steps - since > _PATIENCE)
        overdue = next((scheduler for scheduler in waited if scheduler is not fullest), None)
        return overdue if overdue and self._steps % 2 else fullest


def _request_shapes(model: Model) -> list[Shape]:
    """Adds a shape for a long sentence without context, which is a common request."""
    narrowest, *wider = usual_shapes(model)
    return list(dict.fromkeys([narrowest, narrowest._replace(source=wider[0].source), *wider]))


def _widest_shape(model: Model) -> Shape:
    """Returns a shape for the longest sentence with the longest context and a memory's match."""
    builder, text = model.example_builder, model.settings.text
    sentence, context = (0,) * text.max_tokens, builder.longest_context
    source = len(text.framing.source(sentence))
    if builder.context.origin == "sentence":
        context = source
    elif builder.grouping != "context":  # S then holds the context, with separators.
        context, source = 0, source + 2 * context
    context += len(text.framing.pair(sentence, sentence)) * model.reads_pairs
    return Shape(round_up(context + 1, 16), round_up(source, 16), 0)


def _most_steps(model: Model, config: DecodeConfig, shape: Shape) -> int:
    """Returns the steps that any search of a source of this shape may take, without terms."""
    whole = Example(0, 0, source=(0,) * shape.source)
    if (own := model.stepper.sentence_limits(whole)) is None:
        return round_up(sizes.length_limit(config, shape.source), 64)
    return round_up(2 * own[0], 64)  # Each further sentence in it adds a margin.
