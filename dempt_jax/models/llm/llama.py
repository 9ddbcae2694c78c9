"""Llama: RMS norms, rotary positions, grouped-query attention and a gated MLP.

Mistral adds a sliding window, Qwen2 adds biases to attention, Qwen3 norms queries and keys, and
SmolLM3 has layers without positions.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from dempt_jax.models.attention import KV, Hidden, View, attend, sliding_window
from dempt_jax.models.llm.architecture import Architecture, Rope
from dempt_jax.models.llm.backbone import Decoder, Layer, LayerNumber
from dempt_jax.models.llm.linear import Dense, Update
from dempt_jax.models.remat import recomputed

Heads = Float[Array, "batch tokens heads head_dim"]
#: The cosines and the sines of rotary angles.
Rotation = Float[Array, "2 *#axes half"]


def frequencies(rope: Rope, head_dim: int) -> Float[np.ndarray, " half"]:
    """Returns the rotary frequency of each pair of channels, after any scaling."""
    plain = rope.theta ** -(np.arange(0, head_dim, 2) / head_dim)
    kept = np.zeros_like(plain)  # How far each frequency escapes the scaling.
    if rope.kind == "llama3":
        turns = rope.original_positions * plain / (2 * np.pi)
        span = rope.high_freq_factor - rope.low_freq_factor
        kept = np.clip((turns - rope.low_freq_factor) / span, 0, 1)
    return (plain * (kept + (1 - kept) / rope.factor)).astype(np.float32)


def layer_frequencies(a: Architecture) -> Float[np.ndarray, "layers half"]:
    """Returns each layer's rotary frequencies. A layer without positions has zeros."""
    ropes = [(window and a.window_rope) or a.rope for window in a.windows or (0,) * a.layers]
    table = np.stack([frequencies(rope, a.head_dim) for rope in ropes])
    table[list(a.unrotated)] = 0
    return table


def rotation_by(angles: Float[Array, "*axes half"]) -> Rotation:
    return jnp.stack([jnp.cos(angles), jnp.sin(angles)])


def rotate(x: Float[Array, "*axes head_dim"], rotation: Rotation) -> Float[Array, "*axes head_dim"]:
    """Applies rotary positions. As in Hugging Face, channel i pairs with i + head_dim / 2."""
    cos, sin = rotation
    low, high = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([low * cos - high * sin, high * cos + low * sin], -1).astype(x.dtype)


class RmsNorm(nn.Module):
    """Scales each vector to a root mean square of 1, in float32, and then by a weight."""

    epsilon: float
    #: What is added to the stored weight.
    offset: float = 0.0

    @nn.compact
    def __call__(self, x: Float[Array, "*axes n"]) -> Float[Array, "*axes n"]:
        def norm(x: Array, scale: Array) -> Array:
            wide = x.astype(jnp.float32)
            factor = jax.lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + self.epsilon)
            return (wide * (factor * (scale.astype(jnp.float32) + self.offset))).astype(x.dtype)

        return recomputed(norm, x, self.param("scale", nn.initializers.ones, x.shape[-1:]))


def rms_norm(a: Architecture, name: str) -> RmsNorm:
    return RmsNorm(a.norm_epsilon, a.norm_offset, name=name)


class Attention(Layer):
    """Grouped-query self-attention with rotary positions."""

    @nn.compact
    def __call__(
        self, x: Hidden, prefix: Sequence[KV], views: Sequence[View], layer: LayerNumber
    ) -> tuple[Hidden, KV]:
        a, own = self.architecture, views[-1]
        views = sliding_window(jnp.array(a.windows)[layer], views) if a.windows else views

        def heads(name: str, count: int) -> Heads:
            projected = Dense(count * a.head_dim, a.attention_bias, name=name)(x)
            return own.unpacked(projected.reshape(*x.shape[:2], count, a.head_dim))

        # Layers are of few kinds, whose sines XLA computes once, outside the loop.
        kinds, kind_of = np.unique(layer_frequencies(a), axis=0, return_inverse=True)
        rotations = rotation_by(own.positions[..., None, None] * kinds[:, None, None, None])
        rotation = rotations[:, jnp.asarray(kind_of)[layer]]
        query, key = self.positioned(
            heads("q_proj", a.heads), heads("k_proj", a.kv_heads), rotation
        )
        kv = KV(key.swapaxes(1, 2), heads("v_proj", a.kv_heads).swapaxes(1, 2))
        mixed = own.packed(attend(query, [*prefix, kv], views, self.kernel, cap=a.score_cap))
        return Dense(a.width, a.output_bias, name="o_proj")(own.blanked(mixed)), kv

    @nn.nowrap
    def positioned(self, query: Heads, key: Heads, rotation: Rotation) -> tuple[Heads, Heads]:
        """Returns the queries and keys with their norms and rotary positions."""
        a = self.architecture
        if a.qk_norm:
            query, key = rms_norm(a, "q_norm")(query), rms_norm(a, "k_norm")(key)
        return a.query_factor * rotate(query, rotation), rotate(key, rotation)


class Mlp(nn.Module):
    """The gated MLP (SwiGLU, by default)."""

    architecture: Architecture
    activation: Callable[[Array], Array] = nn.silu

    @nn.compact
    def __call__(self, x: Hidden) -> Hidden:
        a = self.architecture
        gate = Dense(a.mlp_width, a.mlp_bias, name="gate_proj")(x)
        up = Dense(a.mlp_width, a.mlp_bias, name="up_proj")(x)
        gated = recomputed(lambda gate, up: self.activation(gate) * up, gate, up)
        return Dense(a.width, a.mlp_bias, name="down_proj")(gated)


class Block(Layer):
    """One pre-norm layer of attention and an MLP."""

    attention: ClassVar[type[Attention]] = Attention

    @nn.compact
    def __call__(
        self, x: Hidden, prefix: Sequence[KV], views: Sequence[View], layer: LayerNumber
    ) -> tuple[Hidden, KV]:
        a = self.architecture
        normed = self.by_rows(rms_norm(a, "input_layernorm")(x))
        update, kv = self.attention(a, self.kernel, name="self_attn")(normed, prefix, views, layer)
        x += self.by_rows(update)
        normed = self.by_rows(rms_norm(a, "post_attention_layernorm")(x))
        return x + self.by_rows(Mlp(a, name="mlp")(normed)), kv


class Llama(Decoder):
    """The Llama family, with Mistral, Qwen and SmolLM3, under Hugging Face's tensor names."""

    block: ClassVar[type[Layer]] = Block
    stack_name = "layers"
    embedding_name = "embed_tokens"
    checkpoint_prefix = "model."
    axes: ClassVar = {
        **dict.fromkeys(("q_proj", "k_proj", "v_proj"), ("width", "heads")),
        "o_proj": ("heads", "width"),
        **dict.fromkeys(("gate_proj", "up_proj"), ("width", "mlp")),
        "down_proj": ("mlp", "width"),
    }

    def final_norm(self, hidden: Hidden) -> Hidden:
        return rms_norm(self.architecture, "norm")(hidden)

    @nn.nowrap
    def move(self, weights: Any, kv: KV, shift: Int[Array, "batch keys"]) -> KV:
        by_layer = layer_frequencies(self.architecture)
        angles = shift[:, None, :, None] * by_layer[:, None, None, None, :]
        return KV(rotate(kv.key, rotation_by(angles)), kv.value)

    @nn.nowrap
    def place_updates(self, query: Update, value: Update) -> dict[tuple[str, str], Update]:
        return {("self_attn", "q_proj"): query, ("self_attn", "v_proj"): value}
