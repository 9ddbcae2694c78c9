"""Accuracy on a contrastive set or on translations, by group, and McNemar's test of a gap."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dempt_jax.evaluation.contrastive_sets import ContrastiveItem
from dempt_jax.evaluation.grouping import group_by_key
from dempt_jax.text.documents import Document
from dempt_jax.text.example_rows import AnswerKey

#: The note under a results table for an accuracy column, whose statistics differ from a metric's.
METHOD = "accuracy in %, with Wilson's interval and McNemar's exact test"


def compare(
    items: Sequence[ContrastiveItem], systems: Sequence[Sequence[Sequence[float]]]
) -> list[dict[str, Any]]:
    """Summarises each system's accuracy from its losses, and tests each against the first."""
    won = [wins(items, losses) for losses in systems]
    return [summarise(items, correct, won[0] if n else None) for n, correct in enumerate(won)]


def wins(items: Sequence[ContrastiveItem], losses: Sequence[Sequence[float]]) -> list[bool]:
    """Returns, for each item, whether the system chose the true candidate.

    Its loss must be strictly lower than that of every candidate with a different text.
    """

    def won(item: ContrastiveItem, scores: Sequence[float]) -> bool:
        pairs = zip(item.candidates, scores, strict=True)
        return all(scores[item.true] < x for text, x in pairs if text != item.candidates[item.true])

    return [won(*pair) for pair in zip(items, losses, strict=True)]


def summarise(
    items: Sequence[ContrastiveItem], won: Sequence[bool], baseline: Sequence[bool] | None = None
) -> dict[str, Any]:
    """Measures accuracy on a contrastive set.

    An example whose candidates are all alike tests nothing, and is left out.
    """
    counted = {number: item.groups for number, item in enumerate(items) if item.has_rival}
    return measure_accuracy(counted, won, baseline)


def judge(keys: Sequence[AnswerKey | None], translations: Sequence[Document]) -> list[bool]:
    """Returns whether each row's translation is right. A row without an answer key is not."""
    rows = zip(keys, translations, strict=True)
    return [bool(key and key.accepts(" ".join(translation))) for key, translation in rows]


def compare_by_keys(
    keys: Sequence[AnswerKey | None], systems: Sequence[Sequence[Document]]
) -> list[dict[str, Any]]:
    """Measures each system's accuracy on the rows with an answer key, against the first's."""
    counted = {number: {"kind": key.kind} for number, key in enumerate(keys) if key}
    won = [judge(keys, translations) for translations in systems]
    return [measure_accuracy(counted, own, won[0] if n else None) for n, own in enumerate(won)]


def measure_accuracy(
    counted: Mapping[int, Mapping[str, str]], won: Sequence[bool], baseline: Sequence[bool] | None
) -> dict[str, Any]:
    """Returns the accuracy in percent, overall and for each group, with Wilson's 95% interval.

    `counted` has the numbers of the examples that count, each with its groups. With a `baseline`,
    it adds how many are `mended` and `broken`, and the p-value of McNemar's exact test.
    """
    from scipy.stats import binomtest  # Slow to import.

    def measure(numbers: Collection[int]) -> dict[str, Any]:
        right = sum(won[n] for n in numbers)
        interval = binomtest(right, len(numbers)).proportion_ci(method="wilson")
        result: dict[str, Any] = {"accuracy": 100 * right / len(numbers), "examples": len(numbers)}
        result["interval"] = [100 * interval.low, 100 * interval.high]
        if baseline is not None:
            changes = [won[n] for n in numbers if won[n] != baseline[n]]
            result |= {"mended": sum(changes), "broken": len(changes) - sum(changes)}
            result["p_value"] = binomtest(sum(changes), len(changes)).pvalue if changes else 1.0
        return result

    groups = group_by_key((group, n) for n, own in counted.items() for group in own.items())
    breakdowns: dict[str, dict[str, Any]] = {name: {} for name, _ in groups}
    for name, value in sorted(groups):
        breakdowns[name][value] = measure(groups[name, value])
    return measure(counted) | {"left_out": len(won) - len(counted), "breakdowns": breakdowns}
