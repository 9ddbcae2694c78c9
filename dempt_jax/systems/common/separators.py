"""Several sentences in one sequence: shifted positions, and each hypothesis's count of them."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int

from dempt_jax.config.schema import ContextConfig
from dempt_jax.data.batch import Phase
from dempt_jax.systems.interface import PerBeam, Probabilities
from dempt_jax.text.framing import Framing

WINDOW_OPTIONS = ("context.discount", "context.shift")


class SeparatorCount(NamedTuple):
    """The separators that are still to come, and how far each shifts positions."""

    left: Int[Array, "batch beam"]
    shift: Int[Array, "batch 1"]


@dataclass(frozen=True)
class Separators:
    #: As a search writes it, or -1 if there is none.
    token: int
    end: int
    #: A number, or `window` for each source window's mean sentence length.
    shift: int | str

    @classmethod
    def of(cls, context: ContextConfig, framing: Framing) -> "Separators":
        assert context.shift != "corpus"
        token = framing.written_separator
        return cls(-1 if token is None else token, framing.target_end, context.shift)

    def shifts(self, phase: Phase) -> Int[Array, "rows slots"]:
        if isinstance(self.shift, int):
            return jnp.full_like(phase.offsets, self.shift)
        return -(-phase.source_lengths // (phase.separators + 1))

    def summary(self, source: Phase) -> SeparatorCount:
        """For `Stepper.encode`: the first count, in every slot."""
        return SeparatorCount(source.separators, self.shifts(source))

    def start(self, summary: SeparatorCount, beam: int) -> SeparatorCount:
        return SeparatorCount(jnp.repeat(summary.left, beam, axis=1), summary.shift)

    def advance(
        self, count: SeparatorCount, tokens: PerBeam, parents: PerBeam
    ) -> tuple[SeparatorCount, PerBeam]:
        """The count after `tokens`, and the positions that the next tokens skip."""
        closes = tokens == self.token
        left = jnp.take_along_axis(count.left, parents, axis=1) - closes
        return SeparatorCount(left, count.shift), closes * count.shift

    def close(self, probabilities: Probabilities, count: SeparatorCount) -> Probabilities:
        """A separator after the last sentence counts as the end, so no output has too many."""
        moved = probabilities[..., self.token] * (count.left <= 0)
        ids = jnp.arange(probabilities.shape[-1])
        return probabilities + moved[..., None] * (1.0 * (ids == self.end) - (ids == self.token))
