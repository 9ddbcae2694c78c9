"""Runs in BlonDe's environment: reads texts as JSON, and prints scores and counts as JSON."""

import json
import sys
from typing import Any

CATEGORIES = (1, 2, 3, 4, "tense", "pronoun", "entity", "dm")


def main() -> None:
    import blonde

    references, hypotheses = json.load(sys.stdin)
    # BlonDe only sums over sentences, so all form one document. It would drop an empty document.
    metric = blonde.BLONDE(references=[[reference] for reference in references])
    results: dict[str, Any] = {"version": blonde.__version__, "scores": [], "statistics": []}
    for system in hypotheses:
        counts = metric._extract_corpus_statistics([system], None)
        pairs = zip(counts[0][0], counts[1][0], strict=True)
        sums = (blonde.dBlonDe.sim(*pair, metric.weights, metric.categories)[1:] for pair in pairs)
        results["statistics"].append([[s[c] for s in three for c in CATEGORIES] for three in sums])
        # BlonDe fails on a hypothesis without any word.
        score = metric._aggregate_and_compute(counts).score if any(system) else 0.0
        results["scores"].append(score)
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
