"""Accuracy on a contrastive set, by group, and McNemar's test between systems."""

import collections
from collections.abc import Sequence
from typing import Any

from scipy.stats import binomtest

from dempt_jax.evaluation.contrastive_sets import ContrastiveItem

#: Says in a table how its column differs from those of the metrics.
METHOD = "accuracy in %, with Wilson's interval and McNemar's exact test"


def compare(
    items: Sequence[ContrastiveItem], systems: Sequence[Sequence[Sequence[float]]]
) -> list[dict[str, Any]]:
    """A summary of each system's losses. The later ones are tested against the first."""
    won = [wins(items, losses) for losses in systems]
    return [summarise(items, own, won[0] if number else None) for number, own in enumerate(won)]


def wins(items: Sequence[ContrastiveItem], losses: Sequence[Sequence[float]]) -> list[bool]:
    """The true candidate must be strictly better than all whose text differs from it."""

    def won(item: ContrastiveItem, own: Sequence[float]) -> bool:
        pairs = zip(item.candidates, own, strict=True)
        return all(own[item.true] < x for text, x in pairs if text != item.candidates[item.true])

    return [won(*pair) for pair in zip(items, losses, strict=True)]


def summarise(
    items: Sequence[ContrastiveItem], own: Sequence[bool], baseline: Sequence[bool] | None = None
) -> dict[str, Any]:
    """In percent, with Wilson's 95% interval. Each group has the same fields as the whole.

    An example whose candidates are all alike tests nothing, and is left out.
    """
    counted = [number for number, item in enumerate(items) if item.has_rival]

    def measured(numbers: Sequence[int]) -> dict[str, Any]:
        right = sum(own[n] for n in numbers)
        interval = binomtest(right, len(numbers)).proportion_ci(method="wilson")
        result: dict[str, Any] = {"accuracy": 100 * right / len(numbers), "examples": len(numbers)}
        result["interval"] = [100 * interval.low, 100 * interval.high]
        if baseline is not None:
            changes = [own[n] for n in numbers if own[n] != baseline[n]]
            result["p_value"] = binomtest(sum(changes), len(changes)).pvalue if changes else 1.0
        return result

    groups: dict[str, dict[str, list[int]]] = collections.defaultdict(dict)
    for number in counted:
        for name, value in items[number].groups.items():
            groups[name].setdefault(value, []).append(number)
    breakdowns = {
        name: {value: measured(values[value]) for value in sorted(values)}
        for name, values in groups.items()
    }
    return measured(counted) | {"left_out": len(items) - len(counted), "breakdowns": breakdowns}
