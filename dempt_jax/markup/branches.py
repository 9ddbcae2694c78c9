"""Pairs each branch of a translated ICU message with the source's branch that it is made from."""

import itertools
from collections.abc import Iterator

from dempt_jax.markup.nodes import Node, Nodes, visible
from dempt_jax.text.syntax import icu


def paired_branches(nodes: Nodes, translation: str) -> list[tuple[Nodes, str]] | None:
    """Cuts a translation into its frame, which gets no nodes, and the texts in and around that.

    It returns nothing unless both are ICU messages whose frames lie outside all markup.
    """
    source, target = icu.parse(visible(nodes)), icu.parse(translation)
    if not source or not target:
        return None
    by_path = {s.path: list(_between(nodes, s.start, s.end)) for s in icu.stretches(source)}
    kept = sum(not isinstance(node, str) for own in by_path.values() for node in own)
    if kept != sum(not isinstance(node, str) for node in nodes):
        return None
    pairs, done = list[tuple[Nodes, str]](), 0
    for path, start, end in icu.stretches(target):
        # A plural form that the source lacks is made from `other`.
        choices = ([step, "other"] for step in path)
        own = next((by_path[p] for p in itertools.product(*choices) if p in by_path), [])
        pairs += [([], translation[done:start]), (own, translation[start:end])]
        done = end
    return pairs


def _between(nodes: Nodes, start: int, end: int) -> Iterator[Node]:
    """Yields the nodes, or the parts of strings, within a range of the visible text."""
    last = 0
    for node in nodes:
        first, last = last, last + len(visible([node]))
        if isinstance(node, str):
            yield node[max(start - first, 0) : max(end - first, 0)]
        elif start <= first and last <= end:
            yield node
