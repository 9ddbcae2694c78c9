"""Tests whether a model finds the references likelier with their true context."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dempt_jax.artifacts.model import Model
from dempt_jax.config.schema import Options
from dempt_jax.decoding.scoring import SentenceScore
from dempt_jax.errors import DemptError
from dempt_jax.evaluation.significance import format_p

_LEVEL = 0.05


class ContextGain(NamedTuple):
    """The log-probability, in nats, that the true context adds to a sentence over a random one."""

    mean: float
    #: The 95% confidence interval of the mean, and the p-value of a two-sided paired t-test.
    interval: tuple[float, float]
    p_value: float
    sentences: int

    def describe(self) -> str:
        """Returns the figures and their meaning, as two sentences."""
        low, high = self.interval
        if self.p_value >= _LEVEL:
            verdict = "That does not show that context helps."
        else:
            verdict = "Context helps." if self.mean > 0 else "Context does harm."
        p = f"p {format_p(self.p_value, '= ')}"
        return (
            f"The true context is worth {self.mean:+.2f} nats a sentence over a random one "
            f"(95% interval {low:+.2f} to {high:+.2f}, {p}, {self.sentences} sentences). {verdict}"
        )


def true_and_random(model: Model) -> tuple[Options, Options]:
    """Returns the options that give the model its documents' own context, and that of others."""
    trained_on_random = model.settings.context.origin == "random"
    return Options(context="source" if trained_on_random else None), Options(context="random")


def context_gain(true: Sequence[SentenceScore], random: Sequence[SentenceScore]) -> ContextGain:
    """Compares the scores of the same sentences, leaving out those whose context did not change."""
    from scipy import stats  # Slow to import.

    gains = [
        a.logprob - b.logprob
        for a, b in zip(true, random, strict=True)
        if (a.context_ids, a.source_ids) != (b.context_ids, b.source_ids)
    ]
    if len(gains) < 2:
        raise DemptError("Fewer than two sentences have a context.")
    mean, error = float(np.mean(gains)), float(stats.sem(gains))
    spread = stats.t(len(gains) - 1)
    margin = error * float(spread.isf(_LEVEL / 2))
    statistic = abs(mean) / error if error else math.inf if mean else 0.0
    return ContextGain(
        mean, (mean - margin, mean + margin), 2 * float(spread.sf(statistic)), len(gains)
    )
