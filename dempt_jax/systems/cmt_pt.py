"""CMT-PT: one deep prompt before C, S and T, many-to-one or many-to-many."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Int

from dempt_jax.config.schema import SystemConfig
from dempt_jax.config.templates import PARAGRAPH
from dempt_jax.data.batch import Batch
from dempt_jax.data.examples import Grouping
from dempt_jax.models.llm.architecture import Architecture
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.models.llm.source import FrozenLlm
from dempt_jax.models.precision import in_network_precision
from dempt_jax.models.source import Tree
from dempt_jax.systems.common.llm import LlmStepper, State
from dempt_jax.systems.common.prompts import text_prompt
from dempt_jax.systems.common.separators import WINDOW_OPTIONS, Separators
from dempt_jax.systems.common.sequence import Positions
from dempt_jax.systems.interface import Definition, Move, Peft, PerRow, Probabilities, Stepper
from dempt_jax.systems.mt_pt import PROMPT, MtPt
from dempt_jax.text.framing import Framing
from dempt_jax.text.templates import line_break, with_separator
from dempt_jax.text.tokenizer import HubTokenizer


@dataclass(frozen=True)
class CmtPt(MtPt):
    """Many-to-one CMT-PT, which is MT-PT with C between the prompt and S."""

    keeps_context = True


@dataclass(frozen=True)
class ManyToMany(MtPt):
    """Many-to-many CMT-PT, in which S and T hold the whole window of sentences.

    Each separator in either of them shifts the positions of all that follows it.
    """

    separators: Separators

    def positions(self, batch: Batch) -> dict[str, Positions]:
        s, t, plain = batch.source, batch.target, super().positions(batch)
        return {
            "S": plain["S"] + self.separators.shifts(s) * s.sentences,
            "T": plain["T"] + self.separators.shifts(t) * (t.separators + t.sentences),
        }

    def peft(self, architecture: Architecture, adapter: Tree) -> Peft | None:
        return None if self.separators.shift else super().peft(architecture, adapter)

    def stepper(self) -> Stepper[Backbone]:
        return ManyToManyStepper(self, self.separators)


@dataclass(frozen=True)
class ManyToManyStepper(LlmStepper):
    """Counts each hypothesis's separators, to shift its positions and to end it in time."""

    separators: Separators

    @property
    def uses_lanes(self) -> bool:
        return False  # Closing a sentence changes the probabilities by hypothesis.

    def encode(self, backbone: Backbone, adapter: Tree, batch: Batch) -> Tree:
        summary = self.separators.summary(batch.source)
        return super().encode(backbone, adapter, batch) | {"summary": summary}

    def start(self, encoded: Tree, lengths: PerRow, beam: int, slots: int) -> State:
        state = super().start(encoded, lengths, beam, slots)
        return State(state.cache, self.separators.start(state.summary, beam))

    def step(
        self, backbone: Backbone, prepared: Tree, state: State, move: Move
    ) -> tuple[Probabilities, State]:
        probabilities, state = super().step(backbone, prepared, state, move)
        count, jumps = self.separators.advance(state.summary, move.tokens, move.parents)
        return self.separators.close(probabilities, count), State(state.cache.skip(jumps), count)


def prompting_adapter(backbone: Backbone, text: Int[np.ndarray, " q"]) -> Tree:
    """Makes the adapter for few-shot prompting: CMT-PT with the backbone's KV for the `text`."""
    return {"prompts": {PROMPT: jax.jit(in_network_precision(text_prompt))(backbone, text)}}


def _build(config: SystemConfig, framing: Framing) -> MtPt:
    if config.context.many_to_many:
        return ManyToMany(config.prompt, Separators.of(config.context, framing))
    return CmtPt(config.prompt)


def _grouping(config: SystemConfig, training: bool) -> Grouping:
    if config.prompt.template == PARAGRAPH and config.context.target:
        return "paragraphs"
    return "windows" if config.context.many_to_many else "context"


def _frame(framing: Framing, config: SystemConfig, tokenizer: HubTokenizer) -> Framing:
    if not config.context.many_to_many:
        return framing
    return with_separator(framing, tokenizer, line_break(tokenizer, config.prompt.template))


DEFINITION = Definition(
    source=FrozenLlm,
    build=_build,
    options=("context.origin", "context.target", "context.many_to_many", *WINDOW_OPTIONS),
    grouping=_grouping,
    frame=_frame,
)
