"""Keeps the keys and values of recent contexts, so that a longer one costs only its new tokens.

With target context a sentence must wait for the one before it, so the two cannot share a packed
row. Its context is that sentence's with one more pair, unless the context policy starts anew.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from dempt_jax.artifacts.model import Model
from dempt_jax.data.examples import Example
from dempt_jax.data.packing import Row, Shape
from dempt_jax.decoding import forward
from dempt_jax.models.attention import KV
from dempt_jax.models.precision import in_network_precision
from dempt_jax.models.source import Tree
from dempt_jax.parallel.axes import replicated
from dempt_jax.parallel.mesh import round_up
from dempt_jax.parallel.transfer import place_rows
from dempt_jax.systems.interface import ContextStates, ExtendsContext
from dempt_jax.text.tokenizer import Tokens

#: The memory for contexts, enough for the rows of a CPU's table. There is always room for one.
_MOST_BYTES = 896 << 20
#: How many tokens of C one call can read, and the widths of S. Each is compiled apart.
_STRETCHES, _SOURCES = (48, 80, 112, 160), (48, 64, 96, 144, 256)


@dataclass(eq=False)
class _Entry:
    """A context, and states whose first slots are those of its tokens."""

    tokens: Tokens
    states: ContextStates


@functools.partial(jax.jit, static_argnums=0, donate_argnames="past")
@in_network_precision
def _read(
    stepper: ExtendsContext, network: Any, adapter: Tree, past: ContextStates, *stretch: Any
) -> ContextStates:
    return stepper.read_context(network, adapter, past, *stretch)


class PrefixCache:
    """Encodes one example at a time. It drops the context that was used longest ago."""

    def __init__(self, model: Model, stepper: ExtendsContext) -> None:
        self._model, self._stepper = model, stepper
        self._slots = round_up(model.example_builder.longest_context, 16)
        self._stretches = sorted({min(count, self._slots) for count in _STRETCHES})
        self._room = max(_MOST_BYTES // sum(x.nbytes for x in jax.tree.leaves(self._zeros())), 1)
        self._entries: list[_Entry] = []

    @classmethod
    def suited_to(cls, model: Model) -> "PrefixCache | None":
        """Returns a cache if the model has target context apart from S, on a single device."""
        builder, stepper = model.example_builder, model.stepper
        has_use = builder.context.target and not builder.context.empty and model.mesh.size == 1
        if has_use and builder.grouping == "context" and isinstance(stepper, ExtendsContext):
            return cls(model, stepper)
        return None

    def takes(self, example: Example) -> bool:
        return 0 < example.context_length <= self._slots and len(example.source) <= _SOURCES[-1]

    def encode(self, example: Example) -> tuple[Tree, Shape]:
        """Returns what `Stepper.encode` gives for the example alone in a row, and that shape."""
        entry = self._entry_for(context := example.context)
        while (start := len(entry.tokens)) < len(context):
            missing = len(context) - start
            count = next((n for n in self._stretches if n >= missing), self._stretches[-1])
            start = min(start, self._slots - count)  # Near the end, some tokens are read again.
            entry.states = self._extended(entry.states, context[start:], start, count)
            entry.tokens = context[: start + count]
        width = next(width for width in _SOURCES if width >= len(example.source))
        return self._encode([[[example]]], width, entry.states), Shape(self._slots, width, 0)

    def empty_batches(self) -> Iterator[Tree]:
        """Compiles every program, and yields the result of each width of S for empty input."""
        states = self._placed(self._zeros())
        for count in self._stretches:
            states = self._extended(states, (), 0, count)
        return (self._encode([], width, states) for width in _SOURCES)

    def _entry_for(self, context: Tokens) -> _Entry:
        """Returns the longest entry that agrees with the context throughout, or an empty one."""
        agreeing = (
            e for e in self._entries if e.tokens[: len(context)] == context[: len(e.tokens)]
        )
        if entry := max(agreeing, key=lambda entry: len(entry.tokens), default=None):
            self._entries.remove(entry)
        elif len(self._entries) == self._room:
            entry = _Entry((), self._entries.pop(0).states)
        else:
            entry = _Entry((), self._placed(self._zeros()))
        self._entries.append(entry)
        return entry

    def _extended(
        self, past: ContextStates, tokens: Tokens, start: int, count: int
    ) -> ContextStates:
        padded, model = np.zeros((1, count), np.int32), self._model
        padded[0, : len(tokens)] = tokens[:count]
        states = _read(self._stepper, model.network, model.adapter, past, padded, np.int32(start))
        return self._placed(states)

    def _encode(self, rows: Sequence[Row], width: int, context: ContextStates) -> Tree:
        batch = place_rows(self._model.mesh, rows, Shape(self._slots, width, 0), 1)
        method = type(self._stepper).encode_after
        return forward.run(self._model, method, self._stepper, batch, context)

    def _zeros(self) -> ContextStates:
        a, dtype = self._model.network.architecture, self._model.network.dtype
        shape = a.layers, 1, a.kv_heads, self._slots, a.head_dim
        arrays: Any = np.zeros((1, self._slots, a.width), np.float32), *np.zeros((2, *shape), dtype)
        return ContextStates(arrays[0], KV(*arrays[1:]))

    def _placed(self, states: ContextStates) -> ContextStates:
        """Gives all states one sharding, so that each program is compiled once."""
        return jax.device_put(states, replicated(self._model.mesh))
