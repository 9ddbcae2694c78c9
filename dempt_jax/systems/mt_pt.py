"""MT-PT: one deep prompt before S and T."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import PRNGKeyArray

from dempt_jax.config.schema import PromptConfig
from dempt_jax.models.attention import Segment
from dempt_jax.models.llm.architecture import Architecture
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.models.source import Start, Tree
from dempt_jax.systems.common.prompts import MlpPrompt, prompt_segment
from dempt_jax.systems.common.sequence import OneSequence
from dempt_jax.systems.interface import Definition, Peft

PROMPT = "sequence"


@dataclass(frozen=True)
class MtPt(OneSequence):
    """Prefix tuning: the sequence follows one prompt, which an MLP computes."""

    prompt: PromptConfig

    def init(self, backbone: Backbone, key: PRNGKeyArray, start: Start) -> Tree:
        return self._module(backbone).variables_from(backbone, key, start)

    def fold(self, backbone: Backbone, variables: Tree) -> Tree:
        return self._module(backbone).fold(variables)

    def prefix(self, backbone: Backbone, adapter: Tree) -> list[Segment]:
        return [prompt_segment(backbone, adapter, PROMPT)]

    def peft(self, architecture: Architecture, adapter: Tree) -> Peft | None:
        a, prompt = architecture, adapter["prompts"][PROMPT]
        config = {
            "peft_type": "PREFIX_TUNING",
            "num_virtual_tokens": self.prompt.length,
            "num_layers": a.layers,
            "num_attention_heads": a.kv_heads,
            "token_dim": a.kv_heads * a.head_dim,
            "num_transformer_submodules": 1,
            "prefix_projection": False,
        }
        by_token = np.stack([prompt["key"], prompt["value"]], 2).swapaxes(0, 1)
        return Peft(config, {"prompt_embeddings": by_token.reshape(self.prompt.length, -1)})

    def _module(self, backbone: Backbone) -> MlpPrompt:
        return MlpPrompt(backbone.architecture, self.prompt, (PROMPT,))


DEFINITION = Definition(
    source=FrozenLlm, build=lambda config, _: MtPt(config.prompt), fixed_context={"tokens": 0}
)
