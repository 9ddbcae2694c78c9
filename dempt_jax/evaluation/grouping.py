"""Groups and averages values by key, in the order in which the keys first occur."""

import statistics
from collections.abc import Iterable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


def group_by_key(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups


def mean_by_key(pairs: Iterable[tuple[K, float]]) -> dict[K, float]:
    return {key: statistics.fmean(values) for key, values in group_by_key(pairs).items()}
