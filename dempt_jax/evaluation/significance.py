"""Koehn's paired bootstrap, with the draws and the formulas of sacreBLEU's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dempt_jax.config.schema import Count, Seed

Resampled = Float[np.ndarray, " resamples"]


class Measured(NamedTuple):
    """A metric's results for several systems."""

    scores: Sequence[float]
    #: For each system, what `combine` makes its score of, once they are summed over the segments.
    statistics: Sequence[Float[np.ndarray, "segments statistics"]]
    combine: Callable[[Float[np.ndarray, " statistics"]], float]
    signature: str


@dataclass(frozen=True)
class Bootstrap:
    resamples: Count = 1000
    seed: Seed = 12345

    def resampled(self, measured: Measured) -> list[Resampled]:
        """All systems get the same draws. One segment has no spread to estimate, and gives none."""
        count, rng = len(measured.statistics[0]), np.random.default_rng(self.seed)
        scores = []
        for _ in range(self.resamples * (count > 1)):
            draw = rng.choice(count, count)
            scores.append([measured.combine(own[draw].sum(0)) for own in measured.statistics])
        return list(np.array(scores).T)


def interval(scores: Resampled) -> list[float]:
    """The middle 95%."""
    ordered, tail = np.sort(scores), len(scores) // 40
    return [float(ordered[tail]), float(ordered[-tail - 1])]


def p_value(difference: float, scores: Resampled, baseline: Resampled) -> float:
    """Where scores do not differ, sacreBLEU may give the least p there is. We give 1."""
    if not difference:
        return 1.0
    spread = np.abs(scores - baseline)
    return float(((spread - spread.mean() > abs(difference)).sum() + 1) / (len(scores) + 1))
