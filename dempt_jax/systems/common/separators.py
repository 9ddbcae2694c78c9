"""Separators between the sentences of one sequence: their position shifts, and their count."""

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
    """Shifts positions after each separator, and counts the separators that a search writes."""

    #: The separator as a search writes it, or -1 if there is none.
    token: int
    end: int
    #: The shift in positions, or `window` for each source window's mean sentence length.
    shift: int | str

    @classmethod
    def of(cls, context: ContextConfig, framing: Framing) -> "Separators":
        assert context.shift != "corpus"
        token = framing.written_separator
        return cls(-1 if token is None else token, framing.target_end, context.shift)

    def shifts(self, phase: Phase) -> Int[Array, "rows slots"]:
        """Returns, for each slot, how far a separator of its example shifts positions."""
        if isinstance(self.shift, int):
            return jnp.full_like(phase.offsets, self.shift)
        return -(-phase.source_lengths // (phase.separators + 1))

    def summary(self, source: Phase) -> SeparatorCount:
        """Returns the initial count in every slot, for `Stepper.encode`."""
        return SeparatorCount(source.separators, self.shifts(source))

    def start(self, summary: SeparatorCount, beam: int) -> SeparatorCount:
        """Gives each beam the initial count."""
        return SeparatorCount(jnp.repeat(summary.left, beam, axis=1), summary.shift)

    def advance(
        self, count: SeparatorCount, tokens: PerBeam, parents: PerBeam
    ) -> tuple[SeparatorCount, PerBeam]:
        """Returns the count after `tokens`, and how many positions the next tokens skip."""
        closes = tokens == self.token
        left = jnp.take_along_axis(count.left, parents, axis=1) - closes
        return SeparatorCount(left, count.shift), closes * count.shift

    def close(self, probabilities: Probabilities, count: SeparatorCount) -> Probabilities:
        """After the last sentence, moves the separator's probability to the end token.

        No output then has too many sentences.
        """
        moved = probabilities[..., self.token] * (count.left <= 0)
        ids = jnp.arange(probabilities.shape[-1])
        return probabilities + moved[..., None] * (1.0 * (ids == self.end) - (ids == self.token))
