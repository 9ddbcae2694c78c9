"""A model in memory, ready to run."""

import functools
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from dempt_jax.artifacts.options import apply_options
from dempt_jax.artifacts.settings import Settings
from dempt_jax.config.parsing import build
from dempt_jax.config.schema import Options
from dempt_jax.data.builder import ExampleBuilder
from dempt_jax.models.source import ModelSource, Network, Tree
from dempt_jax.parallel.transfer import fetch, place
from dempt_jax.systems import SYSTEMS
from dempt_jax.systems.interface import Stepper, System
from dempt_jax.text.languages import Languages, bare_language
from dempt_jax.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Model:
    """A system's trained `adapter`, the `network` that it runs, and the settings of both."""

    settings: Settings
    source: ModelSource
    network: Network
    adapter: Tree
    mesh: Mesh
    #: The kind of context that a prompted model gets unless its options name another.
    default_context: str | None = None
    #: Whether it is an untrained LLM, which takes any translated pair for one more example.
    prompted: bool = False
    #: The adapter as it was before `merged`.
    unmerged: Tree = None
    #: For an untrained model: turns it to another pair of languages, with the same weights.
    redirect: Callable[["Model", Languages], "Model"] | None = None
    #: For the default translator, which has no pair of its own: the languages that it knows well.
    known_languages: tuple[str, ...] = ()

    @property
    def tokenizer(self) -> Tokenizer:
        return self.source.tokenizer

    @property
    def tokenizers(self) -> tuple[Tokenizer, Tokenizer]:
        """The tokeniser as it encodes source sentences, and as it encodes targets."""
        return self.settings.text.framing.tokenizers(self.tokenizer)

    @property
    def reads_pairs(self) -> bool:
        """Whether a translated pair before the sentence, such as a memory's match, can guide it."""
        return self.prompted or self.settings.context.target

    @property
    def follows_instructions(self) -> bool:
        """Whether a request's wishes can go before S, which must hold only its own sentence."""
        framing = self.settings.text.framing
        is_alone = framing.opening and self.example_builder.grouping == "context"
        return bool(framing.request_before and is_alone)

    @functools.cached_property
    def system(self) -> System[Any]:
        return SYSTEMS[self.settings.system].build(self.settings, self.settings.text.framing)

    @functools.cached_property
    def stepper(self) -> Stepper[Any]:
        return self.system.stepper()

    @functools.cached_property
    def example_builder(self) -> ExampleBuilder:
        definition = SYSTEMS[self.settings.system]
        return definition.example_builder(self.settings, self.settings.text.framing)

    def place(self, adapter: Tree) -> Tree:
        """Puts an adapter that every host has read on this model's devices."""
        return place(adapter, self.system.shardings(self.mesh, adapter))

    def merged(self) -> "Model":
        """Returns the same model in the form that runs fastest, which must not be saved."""
        network, adapter = self.system.merge(self.network, self.adapter)
        unmerged = self.unmerged or self.adapter
        return replace(self, network=network, adapter=adapter, unmerged=unmerged)

    def with_options(self, options: Options) -> "Model":
        """Returns the model for one language pair, with the chosen context and mixture."""
        has_budget = options.context_tokens or options.context_sentences
        if not options.context and not (has_budget and self.default_context == "none"):
            options = build(Options, asdict(options) | {"context": self.default_context})
        model, own = self, self.settings.languages
        wanted = options.source_lang or own[0], options.target_lang or own[1]
        is_other = [*map(bare_language, wanted)] != [*map(bare_language, own)]
        if self.redirect and (is_other or self.known_languages):
            model = self.redirect(self, wanted)
        settings = model.settings
        if self.prompted and options.context == "source":  # It was not trained on either kind.
            settings = replace(settings, context=replace(settings.context, target=False))
        return replace(model, settings=apply_options(settings, options), default_context=None)

    def digest(self) -> str:
        """Hashes the trained weights. Every host must call it."""
        return digest_of(map(fetch, jax.tree.leaves(self.unmerged or self.adapter)))


def digest_of(tensors: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(tensor.tobytes())
    return digest.hexdigest()
