"""Minimum Bayes risk decoding (Eikema and Aziz 2020), with chrF as the utility."""

import collections
from collections.abc import Sequence


def expected_chrf(texts: Sequence[str]) -> list[float]:
    """Returns each text's mean chrF, with every one of the `texts` in turn as the reference."""
    from sacrebleu.metrics.chrf import CHRF  # Slow to import.

    counts, totals = collections.Counter(texts), dict.fromkeys(texts, 0.0)
    for reference, count in counts.items():
        metric = CHRF(references=[[reference]])  # It extracts the reference's n-grams once.
        for text in counts:
            totals[text] += count * metric.corpus_score([text], None).score
    return [totals[text] / len(texts) for text in texts]
