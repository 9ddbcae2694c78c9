"""MPT (Lyu et al. 2024): three phases of a frozen backbone, each after a prompt of its own."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int, PRNGKeyArray

from dempt_jax.config.schema import Config, PromptConfig
from dempt_jax.data.batch import Batch, Phase
from dempt_jax.models.attention import KV, Hidden, Segment, View
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.models.source import Start, Tree
from dempt_jax.systems.common.llm import LlmSystem, encoded
from dempt_jax.systems.common.lora import by_module, new_updates, with_updates
from dempt_jax.systems.common.masks import causal, own_context, same_example
from dempt_jax.systems.common.mixture import Mixture
from dempt_jax.systems.common.prompts import PhasePrompts, Prompts, prompt_segment
from dempt_jax.systems.interface import ContextStates, Definition, RateGroup

PHASES = ("context", "source", "target")
PHASE_OPTIONS = (
    "context.origin",
    "context.target",
    "prompt.transfer",
    "prompt.type_embedding",
    "prompt.context_gradient",
    "prompt.lora_rank",
)


@dataclass(frozen=True)
class Mpt(LlmSystem):
    """Runs C, then S after C's KV, then T after S's KV, so that T never attends to C.

    If `merged`, phases 1 and 2 are one: they have one prompt, and T sees C as it sees S.
    """

    prompt: PromptConfig
    merged: bool = False

    @property
    def keeps_context(self) -> bool:
        return self.merged

    def prompts(self, backbone: Backbone) -> Prompts:
        """Returns the module that computes each phase's prompt."""
        return PhasePrompts(backbone.architecture, self.prompt, PHASES[self.merged :])

    def init(self, backbone: Backbone, key: PRNGKeyArray, start: Start) -> Tree:
        variables = self.prompts(backbone).variables_from(backbone, jax.random.split(key)[0], start)
        if rank := self.prompt.lora_rank:
            fresh = new_updates(jax.random.fold_in(key, rank), backbone, rank)
            variables["params"]["lora"] = start.adapter["lora"] if start.adapter else fresh
        return variables

    def fold(self, backbone: Backbone, variables: Tree) -> Tree:
        lora = {"lora": variables["params"]["lora"]} if self.prompt.lora_rank else {}
        return self.prompts(backbone).fold(variables) | lora

    def adapt(self, backbone: Backbone, adapter: Tree) -> Backbone:
        """Attaches any LoRA updates, which S and T run with."""
        if not self.prompt.lora_rank:
            return backbone
        return with_updates(backbone, by_module(adapter["lora"]))

    def adapt_for_context(self, backbone: Backbone, adapter: Tree) -> Backbone:
        return backbone

    def rate_groups(self, config: Config) -> list[RateGroup]:
        """Lets the raw prompts learn faster than the layers that transform them."""
        assert config.train.prompt_rate_factor is not None
        return [RateGroup(config.train.prompt_rate_factor, lambda path: path[-1] == "prompts")]

    def forward(self, backbone: Backbone, adapter: Tree, batch: Batch) -> Mixture:
        c, s, t = batch.context, batch.source, batch.target
        context, source, kv = self._encode(backbone, adapter, batch)
        visible, before = same_example(t, s), t.source_lengths
        if self.merged:
            visible = jnp.concatenate([own_context(t, c), visible], 2)
            before += t.context_lengths
        prefix = [*self.prefix(backbone, adapter), Segment(kv, View(self._kept(batch), visible))]
        positions = self.prompt.length + before + t.offsets
        target, _ = self.adapt(backbone, adapter).run(
            t.tokens, positions, causal(t), prefix, padding=t.padding
        )
        summary = self.summarise(adapter, t, batch, context, source)
        return self.predict(backbone, adapter, summary, target)

    def attention_sites(self) -> list[tuple[str, str]]:
        return [("C", "C"), ("S", "CS"), ("T", "CST" if self.merged else "ST")]

    def context_prefix(self, backbone: Backbone, adapter: Tree) -> list[Segment]:
        prompt = prompt_segment(backbone, adapter, "source" if self.merged else "context")
        # Without this gradient, training makes no backward pass over C.
        return [prompt if self.prompt.context_gradient else jax.lax.stop_gradient(prompt)]

    def _encode(
        self, backbone: Backbone, adapter: Tree, batch: Batch, read: ContextStates | None = None
    ) -> tuple[Hidden, Hidden, KV]:
        """Runs phases 1 and 2, and returns the states of C and S and the KV that T attends to.

        That is S's KV, moved back to follow a prompt directly. If `merged`, it is C's and S's.
        Phase 1 is left out if it has been `read` already.
        """
        c, s = batch.context, batch.source
        q = self.prompt.length
        context, context_kv = read or backbone.run(
            c.tokens,
            q + c.offsets,
            causal(c),
            self.context_prefix(backbone, adapter),
            padding=c.padding,
        )
        context_segment = Segment(context_kv, View(q + c.offsets, own_context(s, c)))
        prefix = [prompt_segment(backbone, adapter, "source"), context_segment]
        positions = q + s.context_lengths + s.offsets
        source, source_kv = self.adapt(backbone, adapter).run(
            s.tokens, positions, causal(s), prefix, padding=s.padding
        )
        if self.merged:
            both = jax.tree.map(lambda *x: jnp.concatenate(x, 3), context_kv, source_kv)
            return context, source, both
        return context, source, backbone.move(source_kv, -s.context_lengths)

    def _kept(self, batch: Batch) -> Int[Array, "rows slots"]:
        """Returns the positions of the KV from `_encode`."""
        c, s, q = batch.context, batch.source, self.prompt.length
        if self.merged:
            return q + jnp.concatenate([c.offsets, s.context_lengths + s.offsets], 1)
        return q + s.offsets

    def summarise(
        self, adapter: Tree, queries: Phase, batch: Batch, context: Hidden, source: Hidden
    ) -> Tree:
        """Returns what `predict` needs of C and S, for each slot of `queries`."""
        return None

    def prefix(self, backbone: Backbone, adapter: Tree) -> list[Segment]:
        return [prompt_segment(backbone, adapter, "target")]

    def encode(
        self, backbone: Backbone, adapter: Tree, batch: Batch, context: ContextStates | None = None
    ) -> Tree:
        of_context, of_source, kv = self._encode(backbone, adapter, batch, context)
        summary = self.summarise(adapter, batch.source, batch, of_context, of_source)
        before = [(0, 0), (batch.context.tokens.shape[1] * self.merged, 0)]
        padded = jax.tree.map(lambda x: jnp.pad(x, before + [(0, 0)] * (x.ndim - 2)), summary)
        return encoded(kv, self._kept(batch), padded)


DEFINITION = Definition(
    source=FrozenLlm,
    build=lambda config, _: Mpt(config.prompt, config.context.merged),
    options=(*PHASE_OPTIONS, "context.merged"),
)
