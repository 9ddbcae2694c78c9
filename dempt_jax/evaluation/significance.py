"""Koehn's paired bootstrap, with sacreBLEU's draws and formulas, and a test over seeds."""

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
    #: Each system's sufficient statistics. `combine` turns their sum over segments into a score.
    statistics: Sequence[Float[np.ndarray, "segments statistics"]]
    combine: Callable[[Float[np.ndarray, " statistics"]], float]
    signature: str
    #: For a metric that counts only part of the text: each system's share of it, in percent.
    coverage: Sequence[float] = ()


@dataclass(frozen=True)
class Bootstrap:
    """The settings of the paired bootstrap. With no `resamples`, nothing is tested."""

    resamples: Count = 1000
    seed: Seed = 12345

    def resampled(self, measured: Measured) -> list[Resampled]:
        """Returns each system's scores on the same resamples of the segments.

        A single segment has no spread to estimate, and gives an empty list.
        """
        count, rng = len(measured.statistics[0]), np.random.default_rng(self.seed)
        scores = []
        for _ in range(self.resamples * (count > 1)):
            draw = rng.choice(count, count)
            scores.append([measured.combine(rows[draw].sum(0)) for rows in measured.statistics])
        return list(np.array(scores).T)


def interval(scores: Resampled) -> list[float]:
    """Returns the bounds of the middle 95% of the scores."""
    ordered, tail = np.sort(scores), len(scores) // 40
    return [float(ordered[tail]), float(ordered[-tail - 1])]


def p_value(difference: float, scores: Resampled, baseline: Resampled) -> float:
    """Returns the p-value of the observed `difference` between a system and the baseline.

    If there is no difference it is 1, where sacreBLEU may give the smallest possible value.
    """
    if not difference:
        return 1.0
    spread = np.abs(scores - baseline)
    return float(((spread - spread.mean() > abs(difference)).sum() + 1) / (len(scores) + 1))


def format_p(p: float, equals: str = "") -> str:
    """Writes a p-value to three places after `equals`, or as a bound if that would show zero."""
    return f"{equals}{p:.3f}" if round(p, 3) else "< 0.001"


def p_value_of_means(scores: Sequence[float], baseline: Sequence[float]) -> float:
    """Tests the scores of several seeds against the baseline's, by Welch's two-sided t-test.

    A baseline with one score, such as a system that is not trained, is taken as exact.
    """
    from scipy import stats  # Slow to import.

    if np.ptp(scores) == np.ptp(baseline) == 0:
        return float(scores[0] == baseline[0])
    if len(baseline) == 1:
        return float(stats.ttest_1samp(scores, baseline[0]).pvalue)
    return float(stats.ttest_ind(scores, baseline, equal_var=False).pvalue)
