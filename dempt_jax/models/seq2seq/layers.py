"""The layers of the encoder and the decoder, under Hugging Face's names for mBART's."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from dempt_jax.config.schema import TransformerConfig
from dempt_jax.models.attention import KV, Hidden, View, attend, attend_apart
from dempt_jax.models.kernels.operands import Kernel
from dempt_jax.models.seq2seq.dropout import Dropout
from dempt_jax.models.seq2seq.products import Dense
from dempt_jax.parallel.axes import constrain

Mask = Bool[Array, "#rows #queries keys"]
#: An encoding of each token's sentence number, for global attention. It is 0 without that.
Order = Float[Array, "rows tokens width"] | float

_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "relu": nn.relu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "gelu_tanh": jax.nn.gelu,
    "silu": nn.silu,
}


class AttentionMasks(NamedTuple):
    """The keys that each query sees in group attention, and in global attention."""

    group: Mask
    everywhere: Mask
    #: With relative positions: those of earlier keys, and the bias that the stack makes of them.
    positions: Int[Array, "rows keys"] | None = None
    bias: Float[Array, "rows heads queries keys"] | None = None


class MaskedKV(NamedTuple):
    """A KV for group attention, one for global attention if the layer has it, and their masks."""

    kvs: Sequence[KV]
    masks: AttentionMasks


def norm(config: TransformerConfig, dtype: Any) -> nn.LayerNorm | nn.RMSNorm:
    if config.style == "t5":
        return nn.RMSNorm(1e-6, dtype=dtype)
    return nn.LayerNorm(1e-5, dtype=dtype, use_fast_variance=False)


def _dense(config: TransformerConfig, features: int, dtype: Any, gain: float = 1.0) -> Dense:
    return Dense(features, dtype, gain, use_bias=config.style != "t5")


class Attention(nn.Module):
    """Multi-head attention, or G-Transformer's pair of attentions if it is `gated`.

    The pair gives `g * group + (1 - g) * global`, and each of the two has its own weights.
    """

    config: TransformerConfig
    dtype: Any
    kernel: Kernel | None
    gated: bool = False

    def setup(self) -> None:
        c, inner = self.config, self.config.heads * self.config.head_dim
        self.q_proj, self.k_proj, self.v_proj = (_dense(c, inner, self.dtype, 0.5) for _ in "qkv")
        self.out_proj = _dense(c, c.width, self.dtype)
        if self.gated:
            self.global_attn = Attention(c, self.dtype, self.kernel)
            self.global_gate = Dense(c.width, self.dtype)

    def keys(self, x: Hidden, order: Order) -> list[KV]:
        """Projects `x` to a KV for group attention and, if `gated`, one for global attention."""
        own = self._keys(x, x)
        return [own, self.global_attn._keys(x + order, x)] if self.gated else [own]

    def __call__(self, x: Hidden, order: Order, seen: Sequence[MaskedKV]) -> Hidden:
        group = self._attend(x, [(s.kvs[0], s.masks.group, s.masks.bias) for s in seen])
        if not self.gated:
            return group
        everywhere = [(s.kvs[1], s.masks.everywhere, s.masks.bias) for s in seen]
        whole = self.global_attn._attend(x + order, everywhere)
        both = jnp.concatenate([group, whole], -1)
        if self.config.style == "t5":  # Its states are so large that they would saturate the gate.
            both = jax.nn.standardize(both)
        gate = nn.sigmoid(self.global_gate(both))
        return gate * group + (1 - gate) * whole

    def _heads(self, x: Hidden) -> Float[Array, "rows tokens heads head_dim"]:
        return x.reshape(*x.shape[:2], self.config.heads, -1)

    def _keys(self, for_keys: Hidden, for_values: Hidden) -> KV:
        pair = self.k_proj(for_keys), self.v_proj(for_values)
        return KV(*(self._heads(x).swapaxes(1, 2) for x in pair))

    def _attend(self, x: Hidden, segments: Sequence[tuple[KV, Mask, Array | None]]) -> Hidden:
        query, root = self._heads(self.q_proj(x)), self.config.head_dim**0.5
        query *= root if self.config.style == "t5" else 1  # This undoes the scaling below.
        kvs = [kv for kv, _, _ in segments]
        # Only ALiBi reads positions.
        views = [View(jnp.zeros((1, m.shape[2]), int), m, bias=bias) for _, m, bias in segments]
        if self.kernel and views[-1].bias is None:  # No kernel takes a bias.
            return self.out_proj(attend(query, kvs, views, self.kernel))
        return self.out_proj(attend_apart(query / root, kvs, views).reshape(*x.shape[:2], -1))


class Layer(nn.Module):
    """A decoder layer if it `reads_source`, else an encoder layer."""

    config: TransformerConfig
    dtype: Any
    kernel: Kernel | None
    mesh: Mesh | None
    gated: bool
    reads_source: bool

    def setup(self) -> None:
        config, dtype = self.config, self.dtype
        self.self_attn = Attention(config, dtype, self.kernel, self.gated)
        self.self_attn_layer_norm = norm(config, dtype)
        if self.reads_source:
            self.encoder_attn = Attention(config, dtype, self.kernel, self.gated)
            self.encoder_attn_layer_norm = norm(config, dtype)
        self.fc1, self.fc2 = (_dense(config, n, dtype) for n in (config.mlp_width, config.width))
        if config.gated_mlp:
            self.fc_linear = _dense(config, config.mlp_width, dtype)
        self.final_layer_norm = norm(config, dtype)

    def __call__(
        self,
        x: Hidden,
        order: Order,
        masks: AttentionMasks,
        past: Sequence[MaskedKV],
        source: Sequence[MaskedKV],
        dropout: Dropout,
    ) -> tuple[Hidden, list[KV]]:
        """Returns the new states, and the tokens' own keys and values."""
        own: list[KV] = []

        def attend_to_self(x: Hidden) -> Hidden:
            own.extend(self.self_attn.keys(x, order))
            return self.self_attn(x, order, [*past, MaskedKV(own, masks)])

        def residual(
            x: Hidden, part: Callable[[Hidden], Hidden], norm: nn.Module, site: int
        ) -> Hidden:
            pre = self.config.norm == "pre"
            update = part(constrain(self.mesh, norm(x) if pre else x, "rows"))
            x += dropout.at(site).drop(constrain(self.mesh, update, "rows"))
            return x if pre else norm(x)

        x = residual(x, attend_to_self, self.self_attn_layer_norm, site=0)
        if self.reads_source:
            attend_to_source = functools.partial(self.encoder_attn, order=order, seen=source)
            x = residual(x, attend_to_source, self.encoder_attn_layer_norm, site=1)
        return residual(x, self._mlp, self.final_layer_norm, site=2), own

    def _mlp(self, x: Hidden) -> Hidden:
        inner = _ACTIVATIONS[self.config.activation](self.fc1(x))
        return self.fc2(inner * self.fc_linear(x) if self.config.gated_mlp else inner)
