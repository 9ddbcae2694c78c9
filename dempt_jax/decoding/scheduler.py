"""Keeps the rows of one search table full."""

import operator
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, cast

import jax
import numpy as np

from dempt_jax.artifacts.model import Model
from dempt_jax.decoding import sizes
from dempt_jax.decoding.beam import STRIDE, Guide, Hypothesis, TokenRules
from dempt_jax.decoding.intake import EmptyBatches, Encoded, Intake, Search
from dempt_jax.decoding.policies import TERM_LENGTH_STEP, TERMS_STEP, TablePolicy
from dempt_jax.decoding.prefix_cache import PrefixCache
from dempt_jax.decoding.sampling import SamplingGuide
from dempt_jax.decoding.table import Arrivals, SearchTable, Sentence, Status
from dempt_jax.decoding.terms import TermGuide, token_letters
from dempt_jax.models.source import Tree
from dempt_jax.parallel.mesh import round_up
from dempt_jax.text.languages import is_spaced

#: Steps that a sentence gains, beyond the tokens of its glossary terms, to fit them in.
_TERM_MARGIN = 4

#: A search with its best hypotheses, best first. There is at least one.
Finished = tuple[Search, list[Hypothesis]]


class Scheduler:
    """Gives each free row of one table an encoded sentence, at the sizes that a policy picks."""

    def __init__(
        self,
        model: Model,
        rules: TokenRules,
        policy: TablePolicy,
        prefixes: PrefixCache | None = None,
    ) -> None:
        self._model, self._config, self.rules, self.policy = model, policy.config, rules, policy
        self.intake = Intake(model, policy.shapes, prefixes)
        self._rows: list[Search | None] = []
        #: The table as it is, and one with the steps and terms that all searches so far need.
        self._table = self._needed = policy.empty_table()
        #: The table's state, and zeros like one encoded slot, which tell the shapes of a new state.
        self._state = self._like = cast(Any, None)
        self._slots_needed = np.zeros(1, np.int32)
        self.pending = 0
        #: The steps of all rows, and those that a sentence needed.
        self.row_steps = self.useful_steps = 0

    def submit(self, search: Search) -> None:
        table, lengths = self._needed, [term.length for term in search.terms]
        self._needed = replace(
            table,
            steps=round_up(max(table.steps, self._limit(search)), 64),
            terms=round_up(max(table.terms, len(lengths)), TERMS_STEP),
            term_length=round_up(max([table.term_length, *lengths]), TERM_LENGTH_STEP),
        )
        self.intake.add(search)
        self.pending += 1

    def cancel(self, searches: Collection[Search]) -> None:
        """Withdraws pending searches, and frees their rows."""
        self.intake.drop(searches)
        self.pending -= len(searches)
        if any(search in searches for search in self._rows):
            self._rows = [None if search in searches else search for search in self._rows]
            self._slots_needed = np.zeros(1, np.int32)
            self._move_to(self._table)

    def step(self) -> list[Finished]:
        """Fills the rows, runs the table until it pauses, and returns the searches that ended."""
        self._fill_rows()
        status, finished = self._run(self.policy.bounds.endings(len(self._rows))), []
        for row, search in enumerate(self._rows):
            if search and not status.running[row]:
                finished.append((search, _hypotheses(status.best, row)))
                self._rows[row] = None
                self.useful_steps += int(status.time[row])
        self.pending -= len(finished)
        self.row_steps += int(status.steps) * len(self._rows)
        return finished

    def outgrown(self) -> list[Search]:
        """Lists the running searches that need more slots than the policy allows."""
        rows = np.flatnonzero(self._slots_needed > self.policy.most_slots).tolist()
        return [search for row in rows if (search := self._rows[row])]

    def warm_up(self, sentences: int, tokens: int, made: EmptyBatches) -> None:
        """Runs every program of each size that the policy expects, on empty input."""
        wanted = self.policy.expected_sizes(sentences, tokens)
        batches = self.intake.empty_batches(made)
        self._like = _one_slot(batches[0])
        tables = [replace(self._needed, rows=rows, slots=slots) for rows, slots in wanted]
        for table in tables:
            self._state = None
            self._move_to(table)
            for batch in batches:
                self._admit(batch, [])
            self._run(endings=1)  # With no row running, it takes no step.
            for other in tables:
                self._move_to(other)
                self._move_to(table)
        self._table, self._state, self._rows = self._needed, None, []

    def _fill_rows(self) -> None:
        """Fits the table to the pending searches, and gives each free row an encoded sentence."""
        self.policy.observe(search.example for search in self.intake.waiting)
        running = sum(map(bool, self._rows))
        rows = self.policy.rows_for(self.pending, running, now=self._table.rows)
        arrivals = self.intake.take(rows - running, ahead=2 * rows)
        self._like = self._like or _one_slot(arrivals[0].batch)

        starts = [self._model.stepper.slots_to_start(len(arrival.slots)) for arrival in arrivals]
        needed = max(
            [int(self._slots_needed.max()), *(n + STRIDE * self._config.beam for n in starts)]
        )
        slots = self.policy.slots_for(needed, now=self._table.slots)
        if (table := replace(self._needed, rows=rows, slots=slots)) != self._table:
            self._move_to(table)
        # One call admits all that share a batch and a guide.
        groups: dict[object, list[Encoded]] = {}
        for arrival in arrivals:
            guide = arrival.search if self._config.samples else tuple(arrival.search.terms)
            groups.setdefault((id(arrival.batch), guide), []).append(arrival)
        for group in groups.values():
            self._admit(group[0].batch, group)

    def _admit(self, batch: Tree, group: Sequence[Encoded]) -> None:
        """Starts sentences of one encoded batch in free rows."""
        table = self._table
        rows, batch_rows, lengths, limits, starts = np.zeros((5, table.rows), np.int32)
        width = min(table.slots, jax.tree.leaves(batch)[0].shape[1])
        slots = np.zeros((table.rows, width), np.int32)
        for n, (search, _, row, own) in enumerate(group):
            rows[n], batch_rows[n] = self._rows.index(None), row
            lengths[n], limits[n] = len(own), self._limit(search)
            start = search.example.start
            starts[n] = self._model.settings.text.framing.target_start if start is None else start
            slots[n] = np.pad(own, (0, width - len(own)), "edge")
            self._rows[rows[n]] = search
        guide = self._guide(group[0].search if group else None)
        arrivals = Arrivals(
            np.int32(len(group)), rows, batch_rows, slots, lengths, limits, starts, guide
        )
        self._state = table.admit(self.rules, batch, arrivals, self._state)

    def _move_to(self, table: SearchTable) -> None:
        """Copies the rows that are in use to the first rows of a new table."""
        kept = [row for row, search in enumerate(self._rows) if search]
        kept += [-1] * (table.rows - len(kept))
        self._table, self._rows = table, [self._rows[n] if n >= 0 else None for n in kept]
        like = Sentence(self._like, length=1, limit=0, guide=self._guide(None))
        self._state = table.resize(self.rules, like, self._state, np.array(kept))

    def _run(self, endings: int) -> Status:
        model, penalty = self._model, float(self._config.length_penalty)
        self._state, status = self._table.run(
            model.network,
            model.adapter,
            self.rules,
            self._state,
            penalty,
            endings,
            self.policy.burst,
        )
        status = jax.device_get(status)
        self._slots_needed = status.slots_needed
        return status

    def _guide(self, search: Search | None) -> Guide:
        """Makes the guide of a search's row, or of an empty one."""
        model, table, terms = self._model, self._table, search.terms if search else ()
        if self._config.samples:
            example, temperature = search.example if search else None, self._config.temperature
            return SamplingGuide.of(example, model.settings.seed, temperature or 1.0)
        if not table.terms:
            return Guide()
        spaced = is_spaced(model.settings.target_lang)
        letters = token_letters(model.tokenizer, model.network.architecture.vocab, spaced)
        return TermGuide.of(terms, letters, table.beams, table.terms, table.term_length)

    def _limit(self, search: Search) -> int:
        """Returns the most steps that a search may take."""
        example, framing = search.example, self._model.settings.text.framing
        if (limits := self._model.stepper.sentence_limits(example)) is not None:
            limit = len(framing.target_before) + sum(n + 1 + len(framing.reopen) for n in limits)
        else:
            limit = sizes.length_limit(self._config, len(example.source) - example.carried)
            if terms := sum(term.times * term.length for term in search.terms):
                limit += terms + _TERM_MARGIN
        return min(limit, self.policy.most_steps)


def _hypotheses(best: Hypothesis, row: int) -> list[Hypothesis]:
    """Takes a row's hypotheses apart, without its empty places."""
    places = np.flatnonzero(np.isfinite(best.logprob[row])).tolist() or [0]
    return [jax.tree.map(operator.itemgetter((row, place)), best) for place in places]


def _one_slot(batch: Tree) -> Tree:
    return jax.tree.map(lambda x: np.zeros((1, 1, *x.shape[2:]), x.dtype), batch)
