"""BLOOM: layer norms, ALiBi, and one matrix for queries, keys and values."""

from collections.abc import Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dempt_jax.models.attention import KV, Hidden, View, attend
from dempt_jax.models.llm.architecture import Architecture
from dempt_jax.models.llm.backbone import Decoder, Layer, LayerNumber
from dempt_jax.models.llm.linear import Dense, Update
from dempt_jax.models.remat import recomputed


def alibi_slopes(heads: int) -> Float[Array, " heads"]:
    """Returns ALiBi's slope for each head.

    The slopes are a geometric series over the largest power of two of heads. Those of any further
    heads fall between its terms.
    """
    whole = 1 << (heads.bit_length() - 1)
    steps = np.concatenate([np.arange(whole) + 1, np.arange(heads - whole) + 0.5])
    return jnp.asarray(2 ** (-8 * steps / whole), jnp.float32)


def _norm(architecture: Architecture, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(architecture.norm_epsilon, use_fast_variance=False, name=name)


class Attention(Layer):
    """Self-attention with ALiBi, whose queries, keys and values come from one matrix."""

    @nn.compact
    def __call__(self, x: Hidden, prefix: Sequence[KV], views: Sequence[View]) -> tuple[Hidden, KV]:
        a = self.architecture
        fused = views[-1].unpacked(Dense(3 * a.width, name="query_key_value")(x))
        query, key, value = jnp.unstack(fused.reshape(*fused.shape[:2], a.heads, 3, -1), axis=3)
        kv = KV(key.swapaxes(1, 2), value.swapaxes(1, 2))
        mixed = attend(query, [*prefix, kv], views, self.kernel, alibi_slopes(a.heads))
        return Dense(a.width, name="dense")(views[-1].packed(mixed)), kv


class Mlp(nn.Module):
    """Two matrices with a GELU between them."""

    architecture: Architecture

    @nn.compact
    def __call__(self, x: Hidden) -> Hidden:
        wide = Dense(self.architecture.mlp_width, name="dense_h_to_4h")(x)
        return Dense(self.architecture.width, name="dense_4h_to_h")(recomputed(nn.gelu, wide))


class Block(Layer):
    """One pre-norm layer of attention and an MLP."""

    @nn.compact
    def __call__(
        self, x: Hidden, prefix: Sequence[KV], views: Sequence[View], layer: LayerNumber
    ) -> tuple[Hidden, KV]:
        a = self.architecture
        normed = self.by_rows(_norm(a, "input_layernorm")(x))
        update, kv = Attention(a, self.kernel, name="self_attention")(normed, prefix, views)
        x = (normed if a.residual_after_norm else x) + self.by_rows(update)
        normed = self.by_rows(_norm(a, "post_attention_layernorm")(x))
        update = self.by_rows(Mlp(a, name="mlp")(normed))
        return (normed if a.residual_after_norm else x) + update, kv


class Bloom(Decoder):
    """The BLOOM family, under Hugging Face's tensor names."""

    block = Block
    alibi = True
    stack_name = "h"
    embedding_name = "word_embeddings"
    checkpoint_prefix = "transformer."
    axes: ClassVar = {
        "query_key_value": ("width", "heads"),
        "dense": ("heads", "width"),
        "dense_h_to_4h": ("width", "mlp"),
        "dense_4h_to_h": ("mlp", "width"),
    }

    def embedding_norm(self, embedded: Hidden) -> Hidden:
        return _norm(self.architecture, "word_embeddings_layernorm")(embedded)

    def final_norm(self, hidden: Hidden) -> Hidden:
        return _norm(self.architecture, "ln_f")(hidden)

    @nn.nowrap
    def move(self, weights: Any, kv: KV, shift: Int[Array, "batch keys"]) -> KV:
        return kv  # ALiBi reads positions from the segment's view; the keys hold none.

    @nn.nowrap
    def place_updates(self, query: Update, value: Update) -> dict[tuple[str, str], Update]:
        """Joins both updates into one of twice the rank, which is zero in the keys' columns."""

        def spread(b: Array, part: int) -> Array:
            by_head = b.reshape(*b.shape[:2], self.architecture.heads, 1, -1)
            return (by_head * (np.arange(3) == part)[:, None]).reshape(*b.shape[:2], -1)

        a = jnp.concatenate([query["a"], value["a"]], 2)
        b = jnp.concatenate([spread(query["b"], 0), spread(value["b"], 2)], 1)
        return {("self_attention", "query_key_value"): {"a": a, "b": b}}
