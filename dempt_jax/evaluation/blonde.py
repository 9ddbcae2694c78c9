"""Computes BlonDe (Jiang et al. 2022) with the authors' package.

The package's own bootstrap does not run, so resamples are scored here from its counts.
"""

import json
from pathlib import Path

import numpy as np
from jaxtyping import Float

from dempt_jax.evaluation.compared_texts import Segments
from dempt_jax.evaluation.significance import Measured
from dempt_jax.evaluation.tools import call, find_tool

_ORDERS = 4  # The first categories are n-grams of these many orders.
_FLOOR = 1e-5


def measure_blonde(segments: Segments) -> Measured:
    """Scores the systems by running `blonde_worker.py` in BlonDe's environment."""
    worker = Path(__file__).with_name("blonde_worker.py")
    request = json.dumps([segments.references, segments.hypotheses]).encode()
    reply = json.loads(call("BlonDe", [find_tool("blonde"), "-P", worker], request))
    return Measured(
        [100 * score for score in reply["scores"]],
        [np.array(counts) for counts in reply["statistics"]],
        combine,
        f"nrefs:{len(segments.references)}|case:mixed|smooth:exp|version:{reply['version']}",
    )


def combine(sums: Float[np.ndarray, " 3*categories"]) -> float:
    """Computes BlonDe from summed counts, by the package's formula.

    `sums` has each category's matches, then the reference's counts, then the hypothesis's.
    """
    matches, *totals = sums.reshape(3, -1)
    missed = matches[:_ORDERS] == 0
    matches = np.r_[np.where(missed, 0.5 ** missed.cumsum(), matches[:_ORDERS]), matches[_ORDERS:]]

    def mean(total: Float[np.ndarray, " categories"]) -> float:
        shares = np.divide(matches, total, out=np.zeros_like(total), where=total > 0)
        counted = (total > 0) | (np.arange(len(total)) < _ORDERS)
        return float(np.exp(np.log(np.maximum(shares[counted], _FLOOR)).mean()))

    recall, precision = map(mean, totals)
    return 200 * recall * precision / (recall + precision) if totals[1][0] else 0.0
