"""A loaded model as a back end, with an engine for each pair of languages on the same weights."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any, Literal

import jax

from dempt_jax.artifacts.model import Model
from dempt_jax.backends.interface import Abilities, Answer, Capacity, ModelBackend, Request
from dempt_jax.backends.local.searches import Searches
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import DecodeConfig, Options
from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.multihost import JaxHosts
from dempt_jax.decoding.policies import Policy, growing_tables, rows_beside_short
from dempt_jax.errors import DemptError
from dempt_jax.text.languages import Languages

_IDLE_ENGINES = 1
_compilations = 0


def _count_compilation(event: str, duration_secs: float, **_: object) -> None:
    global _compilations
    _compilations += event.endswith("/backend_compile_duration")


jax.monitoring.register_event_duration_secs_listener(_count_compilation)


class LocalBackend(ModelBackend):
    """Translates in any pair that the model knows. The languages of `options` are the default.

    `search` has keys of `DecodeConfig`, which replace those in the model's settings.
    """

    def __init__(
        self,
        model: Model,
        options: Options | None = None,
        search: Mapping[str, Any] | None = None,
        policy: Policy = growing_tables,
    ) -> None:
        self._base, self._options = model, options or Options()
        self._overrides, self._policy = search or {}, policy
        #: The model as it translates the default pair.
        self.model = model.with_options(self._options)
        self.languages, self.search = self.model.settings.languages, self._search_for(self.model)
        self.abilities, self.hosts = _abilities(self.model), JaxHosts(model.mesh)
        self._by_languages: dict[Languages, Searches] = {}

    @property
    def compilations(self) -> int:
        return _compilations

    def add_engine(self, engine: Engine) -> None:
        """Lets an engine serve the pair of its model."""
        self._by_languages[engine.model.settings.languages] = Searches(engine)

    def engine(self, languages: Languages) -> Engine:
        return self._searches(languages).engine

    def identity(self, languages: Languages) -> Any:
        """Every host must call it."""
        engine = self.engine(languages)
        model = engine.model
        return {
            "adapter": model.digest(),
            "settings": asdict(model.settings),
            "prompted": model.prompted,
            "compute_dtype": str(model.network.dtype),
            "weight_dtypes": sorted({str(leaf.dtype) for leaf in jax.tree.leaves(model.network)}),
            "weight_bytes": sum(leaf.nbytes for leaf in jax.tree.leaves(model.network)),
            "search": asdict(replace(engine.config, batch_size=None)),  # It changes no result.
        }

    def submit(self, request: Request) -> None:
        searches = self._searches(request.languages)
        if self._base.redirect:  # With no end of pairs, idle engines must give their memory back.
            idle = [pair for pair, other in self._by_languages.items() if other.is_idle]
            for pair in [pair for pair in idle if pair != request.languages][:-_IDLE_ENGINES]:
                del self._by_languages[pair]
        searches.submit(request)

    def poll(self) -> list[Answer]:
        return [answer for searches in self._by_languages.values() for answer in searches.poll()]

    def cancel(self, requests: Collection[Request]) -> None:
        for searches in self._by_languages.values():
            searches.cancel(requests)

    def capacity(self, languages: Languages) -> Capacity:
        engine = self.engine(languages)
        return Capacity(engine.rows, engine.free_rows, rows_beside_short(engine.rows))

    def reach(self, texts: Iterable[str]) -> int:
        budget, tokenizer = self.model.example_builder.longest_context, self.model.tokenizer
        lengths = (len(tokenizer.encode_sentences([text])[0]) for text in texts)
        spans = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        return sum(1 for _ in itertools.takewhile(lambda span: span[0] < budget, spans))

    def warm_up(self, languages: Languages) -> None:
        # The default translator's pairs all run the same programs.
        if languages == self.languages or not self.model.known_languages:
            self.engine(languages).warm_up()

    def _searches(self, languages: Languages) -> Searches:
        if languages not in self._by_languages:
            options = replace(self._options, source_lang=languages[0], target_lang=languages[1])
            model = self.model if languages == self.languages else self._base.with_options(options)
            engine = Engine(model, self._search_for(model), self._policy)
            self._by_languages[languages] = Searches(engine)
        return self._by_languages[languages]

    def _search_for(self, model: Model) -> DecodeConfig:
        return build(DecodeConfig, {**asdict(model.settings.decode), **self._overrides})


def _abilities(model: Model) -> Abilities:
    context = model.settings.context
    if context.target and context.origin == "random":
        raise DemptError(
            "A model with target context can be scored with random context, but cannot "
            "translate with it."
        )
    kind: Literal["none", "source", "target", "random"] = "target" if context.target else "source"
    if context.empty or context.origin == "sentence":
        kind = "none"
    elif context.origin == "random":
        kind = "random"
    return Abilities(kind, model.reads_pairs, model.follows_instructions)
