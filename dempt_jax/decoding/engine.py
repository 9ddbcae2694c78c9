"""The engine takes sentences at any time, searches many at once, and returns each as it ends."""

import abc
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.data.examples import Example
from dempt_jax.decoding.scheduler import Finished, Request, Scheduler
from dempt_jax.decoding.table import token_rules
from dempt_jax.decoding.terms import Term

#: The least beam of a second search, among whose hypotheses the checks choose.
_RETRY_BEAM = 4


class Searcher(abc.ABC):
    """What an engine's clients see of it: they submit examples, and step until those end."""

    model: Model
    config: DecodeConfig

    @property
    @abc.abstractmethod
    def pending(self) -> int:
        """The number of requests that `step` has not yet returned."""

    @abc.abstractmethod
    def submit(self, example: Example, terms: Sequence[Term] = (), again: bool = False) -> Request:
        """Queues an example. `step` later returns this request with its best hypotheses.

        `again` asks for the second search, as `terms` do.
        """

    @abc.abstractmethod
    def step(self) -> list[Finished]:
        """Searches for a while, and returns the requests that have ended, if any."""

    def results(self) -> Iterator[Finished]:
        """Steps until nothing is pending. The caller may submit more between results."""
        while self.pending:
            yield from self.step()


class Engine(Searcher):
    """Searches the examples that are submitted to it. One thread must make all the calls.

    A translation does not depend on which other sentences are running. On a mesh that spans
    several hosts, they must all make the same calls.
    """

    def __init__(self, model: Model, config: DecodeConfig) -> None:
        self.model, self.config, rules = model, config.resolved(), token_rules(model)
        self.plain = Scheduler(model, self.config, rules)
        # Forcing terms slows each step, so second searches get a table of their own.
        self.guided = Scheduler(model, second_search(config), rules, guided=True)

    @property
    def pending(self) -> int:
        return self.plain.pending + self.guided.pending

    def submit(self, example: Example, terms: Sequence[Term] = (), again: bool = False) -> Request:
        request = Request(example, terms)
        (self.guided if terms or again else self.plain).submit(request)
        return request

    def step(self) -> list[Finished]:
        """Fills the free rows, and searches until sentences end or the table has to grow."""
        # Second searches wait only until they fill a table, as their documents wait for them.
        if self.guided.pending > min(self.plain.pending, self.plain.rows):
            return self.guided.step()
        return self.plain.step() if self.plain.pending else []

    def warm_up(self, sentences: int, tokens: int = 128) -> None:
        """Compiles ahead of time for up to `sentences` at once, each with up to `tokens` in S.

        Call it before the first `submit`. What it compiles also serves later engines of the same
        model and config. Long or many terms, an unusually long search, and an input large enough to
        repay a row shape of its own still compile when they come.
        """
        self.plain.compile(sentences, tokens)
        if self.config.retries:
            self.guided.compile(sentences, tokens)


def second_search(config: DecodeConfig) -> DecodeConfig:
    """Returns the settings for a sentence that failed a check, or that must have certain terms."""
    beam = max(config.beam, _RETRY_BEAM) if config.retries else config.resolved().beam
    kept = beam if config.retries else config.candidates
    # Pruning would drop the very hypotheses that write an unlikely term.
    return replace(config, beam=beam, prune=None, nbest=kept, samples=None, temperature=None)
