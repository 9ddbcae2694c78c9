"""The engine takes sentences at any time, searches many at once, and returns each as it ends."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.data.examples import Example
from dempt_jax.decoding.scheduler import Finished, Request, Scheduler
from dempt_jax.decoding.table import token_rules
from dempt_jax.decoding.terms import Term


class Engine:
    """Searches the examples that are submitted to it. One thread must make all the calls.

    A translation does not depend on which other sentences are running. On a mesh that spans
    several hosts, they must all make the same calls.
    """

    def __init__(self, model: Model, config: DecodeConfig) -> None:
        self.model, self.config, rules = model, config.resolved(), token_rules(model)
        self.plain = Scheduler(model, self.config, rules)
        # Forcing terms slows each step, so sentences with terms get a table of their own.
        # Pruning would drop the very hypotheses that write an unlikely term.
        guided = replace(
            self.config, prune=None, nbest=self.config.candidates, samples=None, temperature=None
        )
        self.guided = Scheduler(model, guided, rules)

    @property
    def pending(self) -> int:
        """The number of requests that `step` has not yet returned."""
        return self.plain.pending + self.guided.pending

    def submit(self, example: Example, terms: Sequence[Term] = ()) -> Request:
        """Queues an example. `step` later returns this request with its best hypotheses."""
        request = Request(example, terms)
        (self.guided if terms else self.plain).submit(request)
        return request

    def step(self) -> list[Finished]:
        """Fills the free rows, and searches until sentences end or the table has to grow."""
        busier = max(self.plain, self.guided, key=lambda scheduler: scheduler.pending)
        return busier.step() if busier.pending else []

    def results(self) -> Iterator[Finished]:
        """Steps until nothing is pending. The caller may submit more between results."""
        while self.pending:
            yield from self.step()

    def warm_up(self, sentences: int, tokens: int = 128) -> None:
        """Compiles ahead of time for up to `sentences` at once, each with up to `tokens` in S.

        Call it before the first `submit`. What it compiles also serves later engines of the same
        model and config. Glossary terms, an unusually long search, and an input large enough to
        repay a row shape of its own still compile when they come.
        """
        self.plain.compile(sentences, tokens)
