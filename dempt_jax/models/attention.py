"""KV segments, and attention over a list of them."""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from dempt_jax.models.kernels.native.step_attention import Stacks, attend_step
from dempt_jax.models.kernels.operands import (
    MASKED,
    AttentionPattern,
    Cap,
    Kernel,
    Queries,
    Slopes,
    soft_cap,
)
from dempt_jax.models.lanes import Lanes

Hidden = Float[Array, "batch tokens width"]
Listener = Callable[[Float[Array, "batch queries keys"]], None]

#: A call with fewer queries is a decoding step, where concatenating the segments would cost most.
_FEW_QUERIES = 16

#: A hook for analyses. While it is set, every attention that is traced calls it with its weights,
#: averaged over the heads.
LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)


@struct.dataclass
class KV:
    """Keys and values as attention uses them. A batch of 1 serves every row without a copy.

    Inside the scan over layers, the arrays have no `layers` axis.
    """

    key: Float[Array, "*layers #batch kv_heads keys head_dim"]
    value: Float[Array, "*layers #batch kv_heads keys head_dim"]


@struct.dataclass
class ColumnKV(KV):
    """A `KV` whose `key` has its last two axes swapped, so that each key is a column.

    A search keeps its cache so. A CPU would otherwise transpose every key again at every step.
    """


@struct.dataclass
class StackedKV(ColumnKV):
    """One layer of a `ColumnKV`, for the native kernels, which need no copy of it."""

    layer: Int[Array, ""]
    instructions: str = struct.field(pytree_node=False)


@struct.dataclass
class View:
    """The positions of a segment's keys, and which of them each query sees (all, if `None`)."""

    positions: Int[Array, "#batch keys"]
    visible: Bool[Array, "#batch #queries keys"] | None = None
    #: In the view of the queries' own keys: how the layers' states are packed, if they are.
    lanes: Lanes | None = None
    #: A term to add to each score. Only `attend_apart` takes it.
    bias: Float[Array, "#batch heads queries keys"] | None = None
    #: In the view of the queries' own keys: those that are only padding.
    padding: Bool[Array, "batch keys"] | None = None

    def blanked(self, x: Hidden) -> Hidden:
        """Makes the padding's states zero, so that the native products skip them."""
        return x if self.padding is None else jnp.where(self.padding[..., None], 0, x)

    def packed(self, x: Array) -> Array:
        """Turns `[batch, queries, ...]`, as attention has it, into the layout of the states."""
        return self.lanes.pack(x) if self.lanes else x

    def unpacked(self, x: Array) -> Array:
        return self.lanes.unpack(x) if self.lanes else x


@struct.dataclass
class Segment:
    """Keys and values that tokens attend to before their own: a prompt, a phase or a cache."""

    kv: KV
    view: View


def sliding_window(window: Int[Array, ""], views: Sequence[View]) -> list[View]:
    """Hides the keys that are `window` or more positions before a query, unless it is 0."""

    def narrowed(view: View) -> View:
        distances = views[-1].positions[:, :, None] - view.positions[:, None, :]
        near = (distances < window) | (window == 0)
        return replace(view, visible=near if view.visible is None else near & view.visible)

    return [*map(narrowed, views)]


def attend(
    query: Queries,
    kvs: Sequence[KV],
    views: Sequence[View],
    kernel: Kernel,
    slopes: Slopes = None,
    cap: Cap = None,
) -> Float[Array, "batch queries heads*head_dim"]:
    """Attends to all the segments with one softmax.

    The last segment holds the queries' own keys, and no query may see one after its own. `slopes`
    adds ALiBi's bias, and `cap` bounds the scores.
    """
    batch, queries, _, head_dim = query.shape
    query *= head_dim**-0.5
    if stacked := next((kv for kv in kvs if isinstance(kv, StackedKV)), None):
        segments = [*map(_stacks, kvs, views)]
        mixed = attend_step(query, segments, stacked.layer, stacked.instructions)
        return mixed.reshape(batch, queries, -1)
    if queries < _FEW_QUERIES or LISTENER.get():
        return attend_apart(query, kvs, views, slopes, cap).reshape(batch, queries, -1)

    def join(parts: Sequence[Array], axis: int) -> Array:
        return jnp.concatenate([jnp.broadcast_to(x, (batch, *x.shape[1:])) for x in parts], axis)

    def mask(view: View) -> Bool[Array, "batch queries keys"]:
        visible = True if view.visible is None else view.visible
        return jnp.broadcast_to(visible, (batch, queries, view.positions.shape[1]))

    visible, positions = join([*map(mask, views)], 2), join([v.positions for v in views], 1)
    pattern = AttentionPattern(visible, positions, slopes, cap)
    keys = [kv.key.mT if isinstance(kv, ColumnKV) else kv.key for kv in kvs]
    key, value = join(keys, 2), join([kv.value for kv in kvs], 2)
    return kernel(query, key, value, pattern).reshape(batch, queries, -1)


def _stacks(kv: KV, view: View) -> Stacks:
    key = kv.key if isinstance(kv, ColumnKV) else kv.key.mT
    key, value = (key, kv.value) if isinstance(kv, StackedKV) else (key[None], kv.value[None])
    everything = jnp.ones((1, 1, key.shape[-1]), bool)
    return Stacks(key, value, everything if view.visible is None else view.visible)


def attend_apart(
    query: Queries, kvs: Sequence[KV], views: Sequence[View], slopes: Slopes = None, cap: Cap = None
) -> Queries:
    """Attends to the segments without concatenating them, and accepts any masks.

    The queries must already be scaled. Unlike a `Kernel`, this keeps its scores for the backward
    pass.
    """
    batch, queries, heads, head_dim = query.shape
    kv_heads = kvs[0].key.shape[1]
    grouped = (batch, kv_heads, heads // kv_heads, queries)
    query = query.transpose(0, 2, 1, 3).reshape(batch, kv_heads, -1, head_dim)

    all_scores = []
    for kv, view in zip(kvs, views, strict=True):
        key_axes = "hdk" if isinstance(kv, ColumnKV) else "hkd"
        scores = _product("hqd", key_axes, "hqk", query, kv.key).reshape(*grouped, -1)
        scores = soft_cap(scores, cap)
        if slopes is not None:
            distance = view.positions[:, None, :] - views[-1].positions[:, :, None]
            scores += slopes.reshape(kv_heads, -1, 1, 1) * distance[:, None, None]
        if view.bias is not None:
            scores += view.bias.reshape(-1, *scores.shape[1:])
        if view.visible is not None:
            scores = jnp.where(view.visible[:, None, None], scores, MASKED)
        all_scores.append(scores.reshape(*query.shape[:3], -1))

    if listener := LISTENER.get():
        weights = jax.nn.softmax(jnp.concatenate(all_scores, -1))
        listener(weights.reshape(batch, heads, queries, -1).mean(1))

    peaks = [jax.lax.stop_gradient(scores).max(-1, keepdims=True) for scores in all_scores]
    peak = functools.reduce(jnp.maximum, peaks)
    mixed, total = jnp.zeros(()), jnp.zeros(())
    for scores, kv in zip(all_scores, kvs, strict=True):
        weights = jnp.exp(scores - peak)
        total += weights.sum(-1, keepdims=True)
        mixed += _product("hqk", "hkd", "hqd", weights.astype(query.dtype), kv.value)
    mixed = (mixed / total).astype(query.dtype).reshape(batch, heads, queries, head_dim)
    return mixed.transpose(0, 2, 1, 3)


def _product(left: str, right: str, result: str, rows: Array, segment: Array) -> Array:
    """Computes a float32 einsum for each row. A segment with a batch of 1 serves all rows."""
    if segment.shape[0] == rows.shape[0]:
        right = f"b{right}"
    else:
        segment = segment[0]
    product = functools.partial(
        jnp.einsum, f"b{left},{right}->b{result}", preferred_element_type=jnp.float32
    )

    def widened(*operands: Array) -> Array:  # XLA has no bfloat16 kernel for some of these shapes.
        return product(*(x.astype(jnp.float32) for x in operands))

    if rows.dtype == jnp.float32:
        return product(rows, segment)
    return jax.lax.platform_dependent(rows, segment, cpu=widened, default=product)
