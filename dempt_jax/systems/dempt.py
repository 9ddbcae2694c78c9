"""DeMPT (Lyu et al. 2024): MPT's three phases, and two heads that read the means of C and S."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from dempt_jax.config.schema import HeadsConfig, SystemConfig
from dempt_jax.data.batch import Batch, Phase
from dempt_jax.models.attention import Hidden
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.models.source import Start, Tree
from dempt_jax.systems.common.heads import enhance, init_heads, with_biases
from dempt_jax.systems.common.masks import Mask, own_context, same_example
from dempt_jax.systems.common.mixture import States
from dempt_jax.systems.interface import Definition
from dempt_jax.systems.mpt import PHASE_OPTIONS, Mpt


@dataclass(frozen=True)
class Dempt(Mpt):
    heads: HeadsConfig = field(kw_only=True)

    def init(self, backbone: Backbone, key: PRNGKeyArray, start: Start) -> Tree:
        variables = super().init(backbone, key, start)
        if start.adapter:
            heads = start.adapter["heads"]
        else:
            heads = init_heads(jax.random.split(key)[1], backbone.architecture.width, self.heads)
        return variables | {"params": variables["params"] | {"heads": heads}}

    def fold(self, backbone: Backbone, variables: Tree) -> Tree:
        heads = {name: with_biases(head) for name, head in variables["params"]["heads"].items()}
        return super().fold(backbone, variables) | {"heads": heads}

    def summarise(self, queries: Phase, batch: Batch, context: Hidden, source: Hidden) -> Tree:
        return (
            _mean(context, own_context(queries, batch.context)),
            _mean(source, same_example(queries, batch.source)),
        )

    def predict(
        self, backbone: Backbone, adapter: Tree, summary: Tree, target: Hidden
    ) -> tuple[States, tuple[float, ...]]:
        context, source = summary
        return enhance(adapter["heads"], self.heads, context, source, target, backbone.mesh)


def _mean(states: Hidden, members: Mask) -> Hidden:
    """For each query, the mean of its members' states; zero if it has none."""
    return (members / jnp.maximum(members.sum(-1, keepdims=True), 1)) @ states


def _with_head_width(config: SystemConfig, adapter: Tree) -> SystemConfig:
    bias = adapter.get("heads", {}).get("source", {}).get("b1", ())
    return replace(config, heads=replace(config.heads, width=len(bias) or None))


DEFINITION = Definition(
    source=FrozenLlm,
    build=lambda config, _: Dempt(config.prompt, heads=config.heads),
    options=(*PHASE_OPTIONS, "heads.lambda_context", "heads.lambda_source"),
    sections=("heads",),
    lm_heads=3,
    sized_by=_with_head_width,
)
