"""The native attention of whole sequences, and its gradient."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool

from dempt_jax.models.kernels.operands import AttentionPattern, Keys, Queries
from dempt_jax.models.remat import ATTENTION_OUTPUT

Visible = Bool[Array, "batch queries keys"]


@dataclass(frozen=True)
class NativeAttention:
    """A `Kernel` for any mask, which skips hidden keys. It has no ALiBi and no cap."""

    instructions: str

    def __call__(
        self, query: Queries, key: Keys, value: Keys, pattern: AttentionPattern
    ) -> Queries:
        assert pattern.slopes is None and pattern.cap is None
        operands = (x.astype(jnp.float32) for x in (query, key, value))
        return _attention(self.instructions, *operands, pattern.visible).astype(query.dtype)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attention(
    instructions: str, query: Queries, key: Keys, value: Keys, visible: Visible
) -> Queries:
    call = jax.ffi.ffi_call("dempt_attend", _floats(query.shape), vmap_method="sequential")
    return call(query, key, value, visible, instructions=instructions)


def _forward(instructions: str, *operands: Array) -> tuple[Queries, Any]:
    mixed = checkpoint_name(_attention(instructions, *operands), ATTENTION_OUTPUT)
    return mixed, (operands, mixed)


def _backward(
    instructions: str, residuals: Any, cotangent: Queries
) -> tuple[Queries, Keys, Keys, None]:
    operands, mixed = residuals
    batch, kv_heads, keys, head_dim = operands[1].shape
    by_head = _floats((batch, mixed.shape[2], keys, head_dim))
    results = _floats(mixed.shape), by_head, by_head
    call = jax.ffi.ffi_call("dempt_attend_backward", results, vmap_method="sequential")
    means = (cotangent * mixed).sum(-1)
    to_query, *shared = call(*operands, cotangent, means, instructions=instructions)
    to_key, to_value = (x.reshape(batch, kv_heads, -1, keys, head_dim).sum(2) for x in shared)
    return to_query, to_key, to_value, None


_attention.defvjp(_forward, _backward)


def _floats(shape: tuple[int, ...]) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(shape, jnp.float32)
