"""What all systems on a language model share: T's tokens run after a prefix and a cache."""

import abc
from dataclasses import dataclass, field, replace
from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Int

from dempt_jax.config.schema import DecodeConfig
from dempt_jax.data.batch import Batch
from dempt_jax.models.attention import KV, ColumnKV, Hidden, Segment, View
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.source import Tree
from dempt_jax.parallel.axes import sharding
from dempt_jax.systems.common.beam_cache import BeamCache
from dempt_jax.systems.common.mixture import (
    Mixture,
    label_logprobs,
    probabilities,
    shortlisted_probabilities,
)
from dempt_jax.systems.interface import (
    ContextStates,
    Logprobs,
    Move,
    PerRow,
    Probabilities,
    Stepper,
    System,
)


@struct.dataclass
class State:
    """A search's state: the cache and a summary of C and S, shared by a sentence's beams."""

    cache: BeamCache
    #: Arrays `[batch, 1, ...]` that the system keeps beside the cache.
    summary: Tree


def encoded(kv: KV, positions: Int[Array, "rows slots"], summary: Tree = None) -> Tree:
    """Builds the result of `Stepper.encode`. A sentence's `summary` is in its last slot."""
    by_slot = jax.tree.map(lambda x: jnp.einsum("lrhsd->rslhd", x), kv)
    return {"kv": by_slot, "positions": positions, "summary": summary}


def keys_in(segments: list[Segment]) -> int:
    return sum(segment.view.positions.shape[1] for segment in segments)


class LlmSystem(System[Backbone]):
    """A system on a frozen LLM. Its subclasses fill in the steps that `LlmStepper` calls."""

    @property
    def keeps_context(self) -> bool:
        """Whether T attends to C."""
        return False

    @abc.abstractmethod
    def encode(
        self, backbone: Backbone, adapter: Tree, batch: Batch, context: ContextStates | None = None
    ) -> Tree:
        """Runs C, unless its states are given, and S, as `Stepper.encode` describes."""

    @abc.abstractmethod
    def forward(self, backbone: Backbone, adapter: Tree, batch: Batch) -> Mixture:
        """Runs C, S and the given T, and predicts the token after each of T's."""

    def stepper(self) -> Stepper[Backbone]:
        return LlmStepper(self)

    def shardings(self, mesh: Mesh, adapter: Tree) -> Tree:
        """Splits the adapter's prompts, if it has any, by heads, as attention reads them."""
        prompts = {name: tree for name, tree in adapter.items() if name == "prompts"}
        return super().shardings(mesh, adapter) | jax.tree.map(
            lambda x: sharding(mesh, x.shape, None, "adapter_in", "heads"), prompts
        )

    def prefix(self, backbone: Backbone, adapter: Tree) -> list[Segment]:
        """Returns the segments that T attends to before any part of its example."""
        return []

    def context_prefix(self, backbone: Backbone, adapter: Tree) -> list[Segment]:
        """Returns the segments that C attends to."""
        return self.prefix(backbone, adapter)

    def adapt(self, backbone: Backbone, adapter: Tree) -> Backbone:
        """Returns the backbone with any changes that the adapter makes to it."""
        return backbone

    def adapt_for_context(self, backbone: Backbone, adapter: Tree) -> Backbone:
        """Returns the backbone that reads C."""
        return self.adapt(backbone, adapter)

    def predict(self, backbone: Backbone, adapter: Tree, summary: Tree, target: Hidden) -> Mixture:
        """Turns T's hidden states into the states that the LM head reads, and their weights."""
        return Mixture(target[:, :, None], (1.0,))

    def logprobs(
        self, backbone: Backbone, adapter: Tree, batch: Batch, smoothing: float = 0.0
    ) -> Logprobs:
        mixture = self.forward(backbone, adapter, batch)
        logprobs = label_logprobs(mixture, backbone.head, batch.labels, smoothing)
        return jnp.where(batch.target.segments > 0, logprobs, 0)


@dataclass(frozen=True)
class LlmStepper(Stepper[Backbone]):
    """Runs T one token at a time, after the system's prefix and the cache of S."""

    system: LlmSystem
    #: The approximation of this name in `DecodeConfig`.
    shortlist: int | None = field(default=None, kw_only=True)

    @property
    def uses_lanes(self) -> bool:
        return True

    def approximated(self, config: DecodeConfig) -> Self:
        return replace(self, shortlist=config.shortlist)

    @property
    def keeps_context(self) -> bool:
        return self.system.keeps_context

    def encode(self, backbone: Backbone, adapter: Tree, batch: Batch) -> Tree:
        return self.encode_after(backbone, adapter, batch, None)

    def encode_after(
        self, backbone: Backbone, adapter: Tree, batch: Batch, context: ContextStates | None
    ) -> Tree:
        result = self.system.encode(backbone, adapter, batch, context)
        return result | {"kv": backbone.for_cache(result["kv"])}

    def read_context(
        self,
        backbone: Backbone,
        adapter: Tree,
        past: ContextStates,
        tokens: Int[Array, "1 tokens"],
        start: Int[Array, ""],
    ) -> ContextStates:
        prefix, count = self.system.context_prefix(backbone, adapter), tokens.shape[1]
        first, slots = keys_in(prefix), jnp.arange(past.hidden.shape[1])[None]
        visible = jnp.broadcast_to(slots < start, (1, count, slots.size))
        hidden, kv = self.system.adapt_for_context(backbone, adapter).run(
            tokens,
            first + start + jnp.arange(count)[None],
            jnp.tri(count, dtype=bool)[None],
            prefix=[*prefix, Segment(past.kv, View(first + slots, visible))],
        )
        write = jax.lax.dynamic_update_slice_in_dim
        kv = jax.tree.map(lambda old, new: write(old, new, start, axis=3), past.kv, kv)
        return ContextStates(write(past.hidden, hidden, start, axis=1), kv)

    def start(self, encoded: Tree, lengths: PerRow, beam: int, slots: int) -> State:
        cache = BeamCache.start(encoded["kv"], encoded["positions"], lengths, beam, slots)
        rows = jnp.arange(len(lengths))
        return State(cache, jax.tree.map(lambda x: x[rows, lengths - 1, None], encoded["summary"]))

    def slots_needed(self, state: State, tokens: int) -> PerRow:
        return state.cache.extent() + tokens

    def prepare(self, backbone: Backbone, adapter: Tree) -> tuple[Tree, list[Segment]]:
        """Adds the prefix, which XLA would otherwise lay out anew at every step."""
        prefix = self.system.prefix(backbone, adapter)
        return adapter, [Segment(ColumnKV(s.kv.key.mT, s.kv.value), s.view) for s in prefix]

    def step(
        self, backbone: Backbone, prepared: Tree, state: State, move: Move
    ) -> tuple[Probabilities, State]:
        adapter, prefix = prepared
        # A sentence's beams run as the tokens of one row, none of which sees another.
        cache, (batch, beam) = state.cache.follow(move.parents), move.tokens.shape
        backbone = self.system.adapt(backbone, adapter)
        target, kv = backbone.run(
            move.tokens,
            cache.next_position,
            jnp.eye(beam, dtype=bool)[None],
            prefix=[*prefix, cache.segment()],
            lanes=move.lanes,
        )
        summary = state.summary
        if lanes := move.lanes:
            summary = jax.tree.map(
                lambda x: lanes.pack(jnp.broadcast_to(x, (batch, beam, *x.shape[2:]))), summary
            )
        mixture = self.system.predict(backbone, adapter, summary, target)
        if self.shortlist and len(mixture.weights) > 1:
            predicted = shortlisted_probabilities(mixture, backbone.head, self.shortlist)
        else:
            predicted = probabilities(mixture, backbone.head)
        return predicted, State(cache.append(backbone.for_cache(kv)), state.summary)
