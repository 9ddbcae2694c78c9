"""CMT-LoRA: low-rank updates of a backbone that reads an instruction, C, S and T as one text."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from dempt_jax.config.schema import LoraConfig, SystemConfig
from dempt_jax.errors import DemptError
from dempt_jax.models.attention import Segment
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.models.source import Start, Tree
from dempt_jax.systems.common.lora import by_module, new_updates, scaled, with_updates
from dempt_jax.systems.common.prompts import prompt_segment, text_prompt
from dempt_jax.systems.common.sequence import OneSequence
from dempt_jax.systems.interface import Definition
from dempt_jax.systems.mt_pt import PROMPT


@dataclass(frozen=True)
class CmtLora(OneSequence):
    """Updates the same matrices as DeMPT's LoRA does, for C, S and T.

    The instruction is read once, without the updates, so that no example pays for it.
    """

    lora: LoraConfig
    instruction_length: int

    keeps_context = True

    def init(self, backbone: Backbone, key: PRNGKeyArray, start: Start) -> Tree:
        if start.adapter:
            lora = scaled(start.adapter["lora"], 1 / self.lora.scale)
            return {"params": {"lora": lora}, "constants": start.adapter["prompts"]}
        placeholder = np.zeros(self.instruction_length, np.int32)  # Only shapes are wanted then.
        text = placeholder if start.instruction is None else start.instruction
        lora = new_updates(key, backbone, self.lora.rank)
        return {"params": {"lora": lora}, "constants": {PROMPT: text_prompt(backbone, text)}}

    def fold(self, backbone: Backbone, variables: Tree) -> Tree:
        lora = scaled(variables["params"]["lora"], self.lora.scale)
        return {"lora": lora, "prompts": variables["constants"]}

    def prefix(self, backbone: Backbone, adapter: Tree) -> list[Segment]:
        return [jax.lax.stop_gradient(prompt_segment(backbone, adapter, PROMPT))]

    def adapt(self, backbone: Backbone, adapter: Tree) -> Backbone:
        return with_updates(backbone, by_module(adapter["lora"]))


def _needs_text(config: SystemConfig) -> SystemConfig:
    if config.prompt.init != "text":
        raise DemptError(
            "cmt_lora reads an instruction and trains no prompt. Set prompt.init=text."
        )
    return config


DEFINITION = Definition(
    source=FrozenLlm,
    build=lambda config, _: CmtLora(config.lora, config.prompt.length),
    options=("context.origin", "context.target"),
    sections=("lora",),
    checked=_needs_text,
)
