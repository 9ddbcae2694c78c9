"""The two policies for an engine's tables: they grow with the input, or have a few fixed sizes.

Each size of a table is compiled apart. Fixed sizes let a server compile everything at its start.
"""

import abc
import itertools
import math
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import jax

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.data.examples import Example
from dempt_jax.data.packing import Shape
from dempt_jax.decoding import sizes
from dempt_jax.decoding.beam import STRIDE
from dempt_jax.decoding.forward import usual_shapes
from dempt_jax.decoding.sizes import Bounds
from dempt_jax.decoding.table import UNLIMITED, SearchTable
from dempt_jax.parallel.mesh import round_up
from dempt_jax.text.translator_template import WISH_TOKENS

#: A table grows by this many terms for a sentence, and by this many tokens for a term.
TERMS_STEP, TERM_LENGTH_STEP = 4, 8
#: The least beam of a second search, among whose hypotheses the checks choose.
_RETRY_BEAM = 4
#: The usual fixed tables have slots for a source of this many tokens.
_USUAL_TOKENS = 128
#: A fixed table for few sentences has this many rows.
_FEW_ROWS = 4
#: The most terms that a fixed table can force, the most tokens in one, and the steps that they add.
_TERMS, _TERM_LENGTH, _TERM_STEPS = 12, 32, 64
#: A fixed table with few searches waits for this many steps of a fuller one, and then runs.
_PATIENCE = 6


class TablePolicy(abc.ABC):
    """Picks the sizes of one table. A `guided` one is for second searches, and can force terms."""

    #: The only shapes to encode in, if they are not chosen to suit the input.
    shapes: Sequence[Shape] = ()
    #: The most tokens that a row writes before the engine looks for new searches.
    burst = UNLIMITED
    most_slots = most_steps = UNLIMITED
    bounds: Bounds

    def __init__(self, model: Model, config: DecodeConfig, guided: bool) -> None:
        self.model, self.config, self.guided = model, config, guided

    def empty_table(self) -> SearchTable:
        """Returns the table before it has any rows."""
        model, config = self.model, self.config
        return SearchTable(
            stepper=model.stepper.approximated(config),
            mesh=model.mesh,
            beams=config.beam,
            steps=round_up(sizes.length_limit(config, model.settings.text.max_tokens + 32), 64),
            margin=config.prune,
            kept=config.candidates or 1,
            terms=TERMS_STEP * self.guided,
            term_length=TERM_LENGTH_STEP * self.guided,
        )

    def observe(self, examples: Iterable[Example]) -> None:  # noqa: B027  It may ignore them.
        """Is shown the examples that wait, before it is asked for sizes."""

    def fits(self, example: Example) -> bool:
        """Whether the example can be encoded and started. Its search may yet need more slots."""
        return True

    @abc.abstractmethod
    def rows_for(self, pending: int, running: int, now: int) -> int: ...

    @abc.abstractmethod
    def slots_for(self, needed: int, now: int) -> int: ...

    @abc.abstractmethod
    def expected_sizes(self, sentences: int, tokens: int) -> list[tuple[int, int]]:
        """Lists the rows and slots to compile for up to `sentences` of `tokens` at once."""


class GrowingTable(TablePolicy):
    """Takes the first examples as typical, and then grows and shrinks with the work."""

    def __init__(self, model: Model, config: DecodeConfig, guided: bool = False) -> None:
        super().__init__(model, config, guided)
        self.bounds, self._has_observed = Bounds.suited_to(model, config, [_example(0, 1)]), False

    def observe(self, examples: Iterable[Example]) -> None:
        if not self._has_observed:
            typical, builder = list(examples), self.model.example_builder
            if builder.context.target:  # Only each document's first sentence waits yet.
                typical = [replace(e, context_length=builder.longest_context) for e in typical]
            self.bounds = Bounds.suited_to(self.model, self.config, typical)
            self._has_observed = True

    def rows_for(self, pending: int, running: int, now: int) -> int:
        return self.bounds.rows_for(pending, now, idle=not running)

    def slots_for(self, needed: int, now: int) -> int:
        return self.bounds.slots_for(needed, now)

    def expected_sizes(self, sentences: int, tokens: int) -> list[tuple[int, int]]:
        model, stepper, tables = self.model, self.model.stepper, set[tuple[int, int]]()
        context = model.example_builder.longest_context * stepper.keeps_context
        extremes = _example(0, 1), _example(context, tokens)
        for n in range(1, sentences + 1):
            small, large = (Bounds.suited_to(model, self.config, [e] * n) for e in extremes)
            widest = max(large.fewest_slots, stepper.slots_to_start(context + tokens) + sizes.SLOTS)
            rows = {small.rows_for(n, now=0, idle=True), small.rows_for(n, now=sys.maxsize)}
            slots = range(small.fewest_slots, round_up(widest, sizes.SLOTS) + 1, sizes.SLOTS)
            tables |= set(itertools.product(rows if sentences > 1 else [small.shards], slots))
        return sorted(tables)


class FixedTable(TablePolicy):
    """Allows one number of slots, and only the numbers of rows in a `ladder`."""

    burst = 8  # A new search waits no longer than this for a free row.

    def __init__(
        self,
        model: Model,
        config: DecodeConfig,
        guided: bool,
        ladder: Sequence[int],
        slots: int,
        shapes: Sequence[Shape],
    ) -> None:
        super().__init__(model, config, guided)
        bounds = Bounds.suited_to(model, config, [_example(0, 1)])
        self._ladder = sorted({round_up(rows, bounds.shards) for rows in ladder})
        self.bounds, self.shapes = replace(bounds, most_rows=self._ladder[-1]), shapes
        self.most_slots = round_up(slots, sizes.SLOTS)
        self.most_steps = _most_steps(model, config, shapes[-1]) + _TERM_STEPS * guided

    def empty_table(self) -> SearchTable:
        terms, length = (_TERMS, _TERM_LENGTH) if self.guided else (0, 0)
        return replace(
            super().empty_table(), steps=self.most_steps, terms=terms, term_length=length
        )

    def fits(self, example: Example) -> bool:
        stepper, shape = self.model.stepper, self.shapes[-1]
        length = len(example.source) + example.context_length * stepper.keeps_context
        slots = stepper.slots_to_start(length + STRIDE * self.config.beam)
        encodes = example.context_length <= shape.context and len(example.source) <= shape.source
        return encodes and slots < self.most_slots

    def rows_for(self, pending: int, running: int, now: int) -> int:
        """Picks the size closest to the number of pending searches. Any excess stays queued."""
        least = max(running, min(pending, 2))
        roomy = [rows for rows in self._ladder if rows >= least] or self._ladder
        return min(roomy, key=lambda rows: (abs(rows - pending), rows))

    def slots_for(self, needed: int, now: int) -> int:
        return max(round_up(needed, sizes.SLOTS), self.most_slots)

    def expected_sizes(self, sentences: int, tokens: int) -> list[tuple[int, int]]:
        return [(rows, self.most_slots) for rows in self._ladder]


@dataclass(frozen=True)
class Layout:
    """An engine's tables for first searches and for second ones, each from narrow to wide."""

    first: Sequence[TablePolicy]
    second: Sequence[TablePolicy]
    #: The steps of a fuller table after which one with few searches gets a turn.
    patience: float = math.inf
    #: A search's further or longer terms are not forced.
    most_terms: int = UNLIMITED
    longest_term: int = UNLIMITED


Policy = Callable[[Model, DecodeConfig], Layout]


def growing_tables(model: Model, config: DecodeConfig) -> Layout:
    """The policy for a job, which compiles each size when it first needs it."""
    first = GrowingTable(model, config.resolved())
    return Layout([first], [GrowingTable(model, _second_search(config), guided=True)])


def fixed_tables(model: Model, config: DecodeConfig) -> Layout:
    """The policy for a server: a usual table, and one wide row for what outgrows that."""
    typical = [_example(model.example_builder.longest_context, _USUAL_TOKENS)]
    # Half of a job's rows, for shorter waits.
    most = config.batch_size or max(Bounds.suited_to(model, config, typical).most_rows // 2, 1)
    usual, widest = _request_shapes(model), _widest_shape(model)

    def tables(search: DecodeConfig, guided: bool, ladder: Sequence[int]) -> list[TablePolicy]:
        slots = Bounds.suited_to(model, search, typical).fewest_slots
        # At worst no two beams share a token.
        steps = _most_steps(model, search, widest) + _TERM_STEPS * guided + STRIDE
        wide = model.stepper.slots_to_start(widest.context + widest.source + search.beam * steps)
        return [
            FixedTable(model, search, guided, [min(rows, most) for rows in ladder], slots, usual),
            FixedTable(model, search, guided, [1], wide, [widest]),
        ]

    shares = [math.ceil(most * share) for share in (0.5, 0.75, 1)]
    first = tables(config, False, [1, _FEW_ROWS, *shares])
    second = tables(_second_search(config), True, [1, _FEW_ROWS])
    return Layout(first, second, _PATIENCE, _TERMS, _TERM_LENGTH)


def rows_beside_short(rows: int) -> int:
    """Returns the rows that a long document should take while someone waits for one sentence."""
    return _FEW_ROWS - 1 if jax.default_backend() == "cpu" else rows  # Each slows a CPU down.


def _second_search(config: DecodeConfig) -> DecodeConfig:
    """Returns the settings for a sentence that failed a check, or that must have certain terms."""
    beam = max(config.beam, _RETRY_BEAM) if config.retries else config.resolved().beam
    kept = beam if config.retries else config.candidates
    # Pruning would drop the very hypotheses that write an unlikely term.
    return replace(config, beam=beam, prune=None, nbest=kept, samples=None, temperature=None)


def _example(context: int, source: int) -> Example:
    return Example(0, 0, context_length=context, source=(0,) * source)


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
    source += WISH_TOKENS * model.follows_instructions
    return Shape(round_up(context + 1, 16), round_up(source, 16), 0)


def _most_steps(model: Model, config: DecodeConfig, shape: Shape) -> int:
    """Returns the steps that any search of a source of this shape may take, without terms."""
    text, length = model.settings.text, shape.source
    if model.follows_instructions:  # Wishes widen S, but are not translated.
        length = min(length, text.max_tokens + len(text.framing.source(())))
    if (own := model.stepper.sentence_limits(Example(0, 0, source=(0,) * length))) is None:
        return round_up(sizes.length_limit(config, length), 64)
    return round_up(2 * own[0], 64)  # Each further sentence in it adds a margin.
