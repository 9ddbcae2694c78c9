"""Hunyuan's dense models: Llama, with queries and keys normalised after they are rotated."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from dempt_jax.models.attention import KV
from dempt_jax.models.llm import llama
from dempt_jax.models.llm.llama import Heads, Rotation, rms_norm, rotate


class Attention(llama.Attention):
    """Llama's attention, with a norm after the rotation."""

    @nn.nowrap
    def positioned(self, query: Heads, key: Heads, rotation: Rotation) -> tuple[Heads, Heads]:
        a = self.architecture
        query, key = rotate(query, rotation), rotate(key, rotation)
        return rms_norm(a, "query_layernorm")(query), rms_norm(a, "key_layernorm")(key)


class Block(llama.Block):
    attention = Attention


class Hunyuan(llama.Llama):
    """The Hunyuan family, under Hugging Face's tensor names."""

    block = Block

    @nn.nowrap
    def move(self, weights: Any, kv: KV, shift: Int[Array, "batch keys"]) -> KV:
        """Rotates the keys as they were before the norm's weight, which a rotation would mix."""
        scale = weights[self.stack_name]["self_attn"]["key_layernorm"]["scale"][:, None, None, None]
        plain = KV(kv.key / jnp.where(scale == 0, 1, scale), kv.value)
        return KV(super().move(weights, plain, shift).key * scale, kv.value)
