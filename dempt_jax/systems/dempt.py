"""DeMPT (Lyu et al. 2024): MPT's three phases, and two heads that read the means of C and S."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from dempt_jax.config.schema import HeadsConfig, SystemConfig
from dempt_jax.data.batch import Batch, Phase
from dempt_jax.models.attention import Hidden
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.models.source import Start, Tree
from dempt_jax.parallel.axes import constrain
from dempt_jax.systems.common.masks import Mask, own_context, same_example
from dempt_jax.systems.common.mixture import Mixture
from dempt_jax.systems.interface import Definition
from dempt_jax.systems.mpt import PHASE_OPTIONS, Mpt

#: An FFN's parameters: `w1`, `b1`, `w2` and `b2`.
Head = dict[str, Array]


@dataclass(frozen=True)
class Dempt(Mpt):
    """MPT with enhanced decoding, in which two heads also predict from the means of C and S."""

    heads: HeadsConfig = field(kw_only=True)

    def init(self, backbone: Backbone, key: PRNGKeyArray, start: Start) -> Tree:
        variables = super().init(backbone, key, start)
        if start.adapter:
            heads = start.adapter["heads"]
        else:
            heads = self._init_heads(jax.random.split(key)[1], backbone.architecture.width)
        return variables | {"params": variables["params"] | {"heads": heads}}

    def fold(self, backbone: Backbone, variables: Tree) -> Tree:
        heads = {name: _with_biases(head) for name, head in variables["params"]["heads"].items()}
        return super().fold(backbone, variables) | {"heads": heads}

    def summarise(
        self, adapter: Tree, queries: Phase, batch: Batch, context: Hidden, source: Hidden
    ) -> Tree:
        """Returns mean(H_C) and mean(H_S) for each slot of `queries`."""
        context_mean = _mean(context, own_context(queries, batch.context))
        return context_mean, _mean(source, same_example(queries, batch.source))

    def predict(self, backbone: Backbone, adapter: Tree, summary: Tree, target: Hidden) -> Mixture:
        """Enhanced decoding (section 2.2): mixes the predictions of the two heads and of h_t."""
        (context, source), config, mesh = summary, self.heads, backbone.mesh
        activation = jax.nn.relu if config.activation == "relu" else jnp.tanh

        def ffn(head: Head, *inputs: Hidden) -> Hidden:
            joined = constrain(mesh, jnp.concatenate(jnp.broadcast_arrays(*inputs), -1), "rows")
            inner = constrain(mesh, activation(joined @ head["w1"] + head["b1"]), "rows")
            result = constrain(mesh, inner @ head["w2"] + head["b2"], "rows")
            return result + target if config.residual else result

        parts = [
            (config.lambda_context, ffn(adapter["heads"]["context"], context, source, target)),
            (config.lambda_source, ffn(adapter["heads"]["source"], source, target)),
            (1 - config.lambda_context - config.lambda_source, target),
        ]
        weights, states = zip(*(part for part in parts if part[0] > 1e-9), strict=True)
        if config.mixture == "logits":  # The LM head is linear, so averaging states does the same.
            # XLA would fuse a reduction over a stack into the LM head, and slow it on a CPU.
            mean = jnp.asarray(sum(map(jnp.multiply, states, np.array(weights, np.float32))))
            return Mixture(mean[..., None, :], (1.0,))
        return Mixture(jnp.stack(states, axis=-2), weights)

    def _init_heads(self, key: PRNGKeyArray, width: int) -> dict[str, Head]:
        """Draws both heads. Residual ones start at zero, so the mixture starts as the backbone."""
        inner = self.heads.width or width
        dense = jax.nn.initializers.lecun_normal()
        last = jax.nn.initializers.zeros if self.heads.residual else dense
        heads = {}
        for name, inputs in (("context", 3), ("source", 2)):
            key1, key2 = jax.random.split(jax.random.fold_in(key, inputs))
            head = {"w1": dense(key1, (inputs * width, inner)), "w2": last(key2, (inner, width))}
            heads[name] = _with_biases(head) if self.heads.bias else head
        return heads


def _with_biases(head: Head) -> Head:
    """Gives a head zero biases if it has none, so that every model folder has the same tensors."""
    return {"b1": jnp.zeros(head["w1"].shape[1]), "b2": jnp.zeros(head["w2"].shape[1]), **head}


def _mean(states: Hidden, members: Mask) -> Hidden:
    """Averages the states of each query's `members`. A query without members gets zero."""
    return (members / jnp.maximum(members.sum(-1, keepdims=True), 1)) @ states


def _with_head_width(config: SystemConfig, adapter: Tree) -> SystemConfig:
    """Reads `heads.width` from the shapes of a saved adapter."""
    bias = adapter.get("heads", {}).get("source", {}).get("b1", ())
    return replace(config, heads=replace(config.heads, width=len(bias) or None))


DEFINITION = Definition(
    source=FrozenLlm,
    build=lambda config, _: Dempt(config.prompt, config.context.merged, heads=config.heads),
    options=(*PHASE_OPTIONS, "context.merged", "heads.lambda_context", "heads.lambda_source"),
    sections=("heads",),
    lm_heads=3,
    sized_by=_with_head_width,
)
