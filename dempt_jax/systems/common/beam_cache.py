"""The keys and values that a sentence's beams attend to."""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int

from dempt_jax.models.attention import KV, ColumnKV, Segment, View
from dempt_jax.systems.interface import PerBeam, PerRow

PerSlot = Int[Array, "batch slots"]


@struct.dataclass
class BeamCache:
    """One pool of slots for a sentence: its source, and each token that a live beam has run.

    A hypothesis is the set of slots that it sees, so following the beams reorders a small mask
    instead of copying keys and values. A slot that no beam sees any more is used again. Beams soon
    agree on their past, so the pool needs little more than greedy search does.
    """

    #: A `ColumnKV`, or a tree of them.
    kv: Any
    positions: PerSlot
    seen: Bool[Array, "batch beam slots"]
    next_position: PerBeam
    #: Each token's sentence number, where attention depends on that.
    groups: PerSlot | None = None

    @classmethod
    def start(
        cls,
        kv: Any,
        positions: PerSlot,
        lengths: PerRow,
        beam: int,
        slots: int,
        groups: PerSlot | None = None,
    ) -> Self:
        """Makes a cache in which every beam sees the first `lengths` keys.

        `kv` holds keys and values as `[batch, slots, layers, kv_heads, head_dim]`.
        """

        def widen(x: Array, axis: int) -> Array:
            widths = [(0, slots - n if i == axis else 0, 0) for i, n in enumerate(x.shape)]
            return jax.lax.pad(x, jnp.zeros((), x.dtype), widths)

        def cached(kv: KV) -> ColumnKV:
            key, value = jnp.einsum("rslhd->lrhds", kv.key), jnp.einsum("rslhd->lrhsd", kv.value)
            return ColumnKV(widen(key, 4), widen(value, 3))

        seen = jnp.arange(slots) < lengths[:, None]
        last = jnp.take_along_axis(positions, lengths[:, None] - 1, axis=1)
        return cls(
            jax.tree.map(cached, kv, is_leaf=_is_kv),
            widen(positions, 1),
            jnp.repeat(seen[:, None], beam, axis=1),
            jnp.repeat(last + 1, beam, axis=1),
            None if groups is None else widen(groups, 1),
        )

    def extent(self) -> PerRow:
        """Returns the index in each row from which on all slots are free."""
        return (self.seen * (1 + jnp.arange(self.seen.shape[2]))).max((1, 2))

    def follow(self, parents: PerBeam) -> "BeamCache":
        """Lets beam k of row b continue the hypothesis of beam `parents[b, k]`."""
        seen = jnp.take_along_axis(self.seen, parents[..., None], axis=1)
        next_position = jnp.take_along_axis(self.next_position, parents, axis=1)
        return replace(self, seen=seen, next_position=next_position)

    def skip(self, positions: PerBeam) -> "BeamCache":
        """Leaves out this many positions before each beam's next token."""
        return replace(self, next_position=self.next_position + positions)

    def segment(self) -> Segment:
        return Segment(self.kv, View(self.positions, self.seen))

    def append(self, new: Any, groups: PerBeam | None = None) -> "BeamCache":
        """Writes the KV of each beam's new token into one of the first free slots."""
        free = ~self.seen.any(1)
        rank = jnp.where(free, free.cumsum(1), 0)
        assigned = rank[:, None] == 1 + jnp.arange(self.seen.shape[1])[:, None]
        chosen = assigned.argmax(2)

        def write(old: ColumnKV, x: KV) -> ColumnKV:
            # With an index for every leading axis, XLA writes in place.
            layers, rows, heads, _ = jnp.indices(x.key.shape[:4], sparse=True)
            slots = chosen[None, :, None]
            key, value = (
                old.key.at[layers, rows, heads, :, slots],
                old.value.at[layers, rows, heads, slots],
            )
            mode = "promise_in_bounds"
            return ColumnKV(key.set(x.key, mode=mode), value.set(x.value, mode=mode))

        def note(old: PerSlot, numbers: PerBeam) -> PerSlot:
            return jnp.where(assigned.any(1), (assigned * numbers[..., None]).sum(1), old)

        return BeamCache(
            jax.tree.map(write, self.kv, new, is_leaf=_is_kv),
            note(self.positions, self.next_position),
            self.seen | assigned,
            self.next_position + 1,
            jax.tree.map(note, self.groups, groups),
        )


def _is_kv(node: Any) -> bool:
    return isinstance(node, KV)
