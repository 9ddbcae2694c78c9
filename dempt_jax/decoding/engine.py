"""The engine takes sentences at any time, searches many at once, and returns each as it ends."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.data.examples import Example
from dempt_jax.decoding.intake import EmptyBatches, Search
from dempt_jax.decoding.policies import Policy, growing_tables
from dempt_jax.decoding.prefix_cache import PrefixCache
from dempt_jax.decoding.scheduler import Finished, Scheduler
from dempt_jax.decoding.table import token_rules
from dempt_jax.decoding.terms import TokenTerm
from dempt_jax.models.kernels.native.packed import with_wide_inputs


class _Placement(NamedTuple):
    """The scheduler that has a search, the wider ones left for it, and the step when it came."""

    scheduler: Scheduler
    wider: Sequence[Scheduler]
    since: int


class Engine:
    """Searches the examples that are submitted to it. One thread must make all the calls.

    Forcing terms slows each step, so second searches have tables of their own. A search that
    outgrows its table starts again in a wider one. No translation depends on the `policy`, or on
    which other sentences are running. On a mesh that spans several hosts, they must all make the
    same calls.
    """

    def __init__(self, model: Model, config: DecodeConfig, policy: Policy = growing_tables) -> None:
        self.model, self.config = model, config
        if config.int8_inputs is False:
            network, adapter = with_wide_inputs((model.network, model.adapter))
            model = replace(model, network=network, adapter=adapter)
        self._layout = layout = policy(model, config)
        rules, prefixes = token_rules(model), PrefixCache.suited_to(model)
        self.first = [Scheduler(model, rules, table, prefixes) for table in layout.first]
        self.second = [Scheduler(model, rules, table, prefixes) for table in layout.second]
        self._placements: dict[Search, _Placement] = {}
        self._steps = 0

    @property
    def pending(self) -> int:
        """The number of searches that `step` has not yet returned."""
        return len(self._placements)

    @property
    def rows(self) -> int:
        """The most first searches that run at one time."""
        return self.first[0].policy.bounds.most_rows

    @property
    def free_rows(self) -> int:
        return self.rows - self.first[0].pending

    def submit(
        self, example: Example, terms: Sequence[TokenTerm] = (), again: bool = False
    ) -> Search:
        """Queues an example. `step` later returns this search with its best hypotheses.

        `again` asks for the second search, as `terms` do.
        """
        short = [term for term in terms if term.length <= self._layout.longest_term]
        search = Search(example, short[: self._layout.most_terms])
        self._place(search, self.second if terms or again else self.first)
        return search

    def cancel(self, searches: Collection[Search]) -> None:
        """Withdraws those of the searches that are pending."""
        owners = {s: self._placements.pop(s).scheduler for s in searches if s in self._placements}
        for scheduler in dict.fromkeys(owners.values()):
            scheduler.cancel({search for search, owner in owners.items() if owner is scheduler})

    def step(self) -> list[Finished]:
        """Runs one table for a while, and returns the searches that have ended, if any."""
        if not self.pending:
            return []
        self._steps += 1
        scheduler = self._next_to_run()
        finished = scheduler.step()
        for search, _ in finished:
            del self._placements[search]
        for search in scheduler.outgrown():
            if wider := self._placements[search].wider:
                self.cancel([search])
                self._place(search, wider)
        return finished

    def results(self) -> Iterator[Finished]:
        """Steps until nothing is pending. The caller may submit more between results."""
        while self.pending:
            yield from self.step()

    def warm_up(self, sentences: int = 1, tokens: int = 128) -> None:
        """Compiles ahead of time. Call it before the first `submit`.

        Fixed tables compile all that they can need. Growing ones compile for up to `sentences` at
        once, each with up to `tokens` in S. Long or many terms, an unusually long search, and an
        input large enough to repay a row shape of its own then still compile when they come. The
        programs also serve later engines of the same model and config.
        """
        made: EmptyBatches = {}
        for scheduler in (*self.first, *(self.second if self.config.retries else ())):
            scheduler.warm_up(sentences, tokens, made)

    def _place(self, search: Search, schedulers: Sequence[Scheduler]) -> None:
        """Gives the search to the narrowest of the schedulers that it fits, or to the widest."""
        scheduler, *wider = schedulers
        while wider and not scheduler.policy.fits(search.example):
            scheduler, *wider = wider
        scheduler.submit(search)
        self._placements[search] = _Placement(scheduler, wider, self._steps)

    def _next_to_run(self) -> Scheduler:
        """Takes the fullest table, as that wastes least, but lets no other wait too long."""

        def load(scheduler: Scheduler) -> int:
            """Counts first searches only up to their rows, so that a long queue starves nobody."""
            is_first = scheduler is self.first[0]
            return min(scheduler.pending, self.rows) if is_first else scheduler.pending

        fullest = max((*self.first, *self.second), key=load)
        if self._steps % 2:
            for scheduler, _, since in self._placements.values():  # The oldest comes first.
                if self._steps - since <= self._layout.patience:
                    break
                if scheduler is not fullest:
                    return scheduler
        return fullest
