"""Systems that run an example's parts as one sequence."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from dempt_jax.data.batch import Batch
from dempt_jax.models.attention import KV, Hidden, Segment, View
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.source import Tree
from dempt_jax.systems.common.llm import LlmSystem, encoded, keys_in
from dempt_jax.systems.common.masks import causal, one_sequence, own_context
from dempt_jax.systems.common.mixture import Mixture
from dempt_jax.systems.interface import ContextStates

Positions = Int[Array, "rows slots"]


class OneSequence(LlmSystem):
    """Runs the prefix, C if the system `keeps_context`, S and T as one causal sequence."""

    def positions(self, batch: Batch) -> dict[str, Positions]:
        """Returns the positions of C, S and T, counted from the end of the prefix."""
        c, s, t = batch.context, batch.source, batch.target
        return {
            "C": c.offsets,
            "S": s.context_lengths + s.offsets,
            "T": t.context_lengths + t.source_lengths + t.offsets,
        }

    def forward(self, backbone: Backbone, adapter: Tree, batch: Batch) -> Mixture:
        states, _, _ = self._run(backbone, adapter, batch, "ST")
        return self.predict(backbone, adapter, None, states[:, -batch.labels.shape[1] :])

    def attention_sites(self) -> list[tuple[str, str]]:
        phases = "C" * self.keeps_context + "ST"
        return [(phases, phases)]

    def encode(
        self, backbone: Backbone, adapter: Tree, batch: Batch, context: ContextStates | None = None
    ) -> Tree:
        if context is None:
            _, kv, positions = self._run(backbone, adapter, batch, "S")
            return encoded(kv, positions)
        prefix, by_phase, s = self.prefix(backbone, adapter), self.positions(batch), batch.source
        of_context, of_source = (keys_in(prefix) + by_phase[phase] for phase in "CS")
        prefix.append(Segment(context.kv, View(of_context, own_context(s, batch.context))))
        _, kv = self.adapt(backbone, adapter).run(
            s.tokens, of_source, causal(s), prefix, padding=s.padding
        )
        both = jax.tree.map(lambda *x: jnp.concatenate(x, 3), context.kv, kv)
        return encoded(both, jnp.concatenate([of_context, of_source], 1))

    def _run(
        self, backbone: Backbone, adapter: Tree, batch: Batch, phases: str
    ) -> tuple[Hidden, KV, Positions]:
        """Runs the `phases`, after C if it is kept, and returns their states, KV and positions."""
        phases = "C" * self.keeps_context + phases
        prefix, by_phase = self.prefix(backbone, adapter), self.positions(batch)
        positions = keys_in(prefix) + jnp.concatenate([by_phase[phase] for phase in phases], 1)
        parts = [batch[:3]["CST".index(phase)] for phase in phases]
        tokens = jnp.concatenate([part.tokens for part in parts], 1)
        padding = jnp.concatenate([part.padding for part in parts], 1)
        visible, adapted = one_sequence(batch, phases), self.adapt(backbone, adapter)
        return *adapted.run(tokens, positions, visible, prefix, padding=padding), positions
