"""The native attention of a search's step, which reads one layer of each segment in place."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Num, UInt16

from dempt_jax.models.kernels.operands import Queries

#: The type of arrays that hold the bits of bfloat16. To write to an array of that type itself, XLA
#: would widen all of it.
NARROW = jnp.dtype("uint16")


def narrow(x: Float[Array, "*axes"]) -> UInt16[Array, "*axes"]:
    return jax.lax.bitcast_convert_type(x.astype(jnp.bfloat16), NARROW)


class Stacks(NamedTuple):
    """A segment's keys and values in float32, bfloat16 or `NARROW`. A lone layer serves for any."""

    key: Num[Array, "#layers #batch kv_heads head_dim keys"]
    value: Num[Array, "#layers #batch kv_heads keys head_dim"]
    visible: Bool[Array, "#batch #queries keys"]


def attend_step(
    query: Queries, segments: Sequence[Stacks], layer: Int[Array, ""] | int, instructions: str
) -> Queries:
    """Attends to the segments with one softmax. The queries are scaled, and get no gradient."""
    batch, queries, _, head_dim = query.shape
    grouped = query.reshape(batch, queries, segments[0].key.shape[2], -1, head_dim)
    result = jax.ShapeDtypeStruct(grouped.shape, jnp.float32)
    arrays = (narrow(x) if x.dtype == jnp.bfloat16 else x for x in jax.tree.leaves(segments))
    mixed = jax.ffi.ffi_call("dempt_attend_step", result, vmap_method="sequential")(
        grouped.astype(jnp.float32), jnp.int32(layer), *arrays, instructions=instructions
    )
    return mixed.reshape(query.shape).astype(query.dtype)
