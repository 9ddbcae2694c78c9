"""Lets a person see where a sentence's spans go in its translation, and choose other places."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from dempt_jax.markup.nodes import Node, Nodes, Pin, Range, Span, has_text
from dempt_jax.markup.projection import project

#: The range of each of a sentence's `movable` spans in its translation, where it has one.
Ranges = Sequence[Range | None]


def movable(nodes: Nodes) -> Iterator[Span]:
    """Yields the spans that go around words of the translation, each before those within it."""
    for node in nodes:
        if isinstance(node, Span) and has_text(node):
            yield from (node, *movable(node.children))


def pinned(nodes: Nodes, ranges: Ranges) -> Nodes:
    """Returns the nodes with a pin for each movable span."""
    pins = itertools.starmap(Pin, enumerate(itertools.chain(ranges, itertools.repeat(None))))

    def with_pin(node: Node) -> Node:
        if not isinstance(node, Span) or not has_text(node):
            return node
        return replace(node, pin=next(pins), children=[*map(with_pin, node.children)])

    return [*map(with_pin, nodes)]


def places(nodes: Nodes, translation: str, glosses: Mapping[str, str], wanted: Ranges) -> Ranges:
    """Returns where the spans go when the translation is written."""
    found = dict(_pins(project(pinned(nodes, wanted), translation, glosses)))
    return [found.get(number) for number, _ in enumerate(movable(nodes))]


def _pins(nodes: Nodes) -> Iterator[Pin]:
    for node in nodes:
        if isinstance(node, Span) and node.pin:
            yield from (node.pin, *_pins(node.children))
