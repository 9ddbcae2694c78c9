"""MSP (Tan et al. 2022): S is encoded, encoded again over the first pass, and then translated."""

from dataclasses import dataclass

from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.systems.common.prompts import Prompts, ScaledPrompts
from dempt_jax.systems.interface import Definition
from dempt_jax.systems.mpt import PHASES, Mpt


@dataclass(frozen=True)
class Msp(Mpt):
    """MPT's three phases with scaled prompts, where C is the source sentence itself."""

    def prompts(self, backbone: Backbone) -> Prompts:
        return ScaledPrompts(backbone.architecture, self.prompt, PHASES)


DEFINITION = Definition(
    source=FrozenLlm,
    build=lambda config, _: Msp(config.prompt),
    fixed_context={"origin": "sentence"},
)
