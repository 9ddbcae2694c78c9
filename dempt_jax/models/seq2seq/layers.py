"""The layers of the encoder and the decoder, under Hugging Face's names for mBART's."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float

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
    "silu": nn.silu,
}


class AttentionMasks(NamedTuple):
    """The keys that each query sees in group attention, and in global attention."""

    group: Mask
    everywhere: Mask


class MaskedKV(NamedTuple):
    """A KV for group attention, one for global attention if the layer has it, and their masks."""

    kvs: Sequence[KV]
    masks: AttentionMasks


def norm(dtype: Any) -> nn.LayerNorm:
    return nn.LayerNorm(1e-5, dtype=dtype, use_fast_variance=False)


class Attention(nn.Module):
    """Multi-head attention, or G-Transformer's pair of attentions if it is `gated`.

    The pair gives `g * group + (1 - g) * global`, and each of the two has its own weights.
    """

    config: TransformerConfig
    dtype: Any
    kernel: Kernel | None
    gated: bool = False

    def setup(self) -> None:
        width = self.config.width
        self.q_proj, self.k_proj, self.v_proj = (Dense(width, self.dtype, 0.5) for _ in "qkv")
        self.out_proj = Dense(width, self.dtype)
        if self.gated:
            self.global_attn = Attention(self.config, self.dtype, self.kernel)
            self.global_gate = Dense(width, self.dtype)

    def keys(self, x: Hidden, order: Order) -> list[KV]:
        """Projects `x` to a KV for group attention and, if `gated`, one for global attention."""
        own = self._keys(x, x)
        return [own, self.global_attn._keys(x + order, x)] if self.gated else [own]

    def __call__(self, x: Hidden, order: Order, seen: Sequence[MaskedKV]) -> Hidden:
        group = self._attend(x, [(s.kvs[0], s.masks.group) for s in seen])
        if not self.gated:
            return group
        whole = self.global_attn._attend(x + order, [(s.kvs[1], s.masks.everywhere) for s in seen])
        gate = nn.sigmoid(self.global_gate(jnp.concatenate([group, whole], -1)))
        return gate * group + (1 - gate) * whole

    def _heads(self, x: Hidden) -> Float[Array, "rows tokens heads head_dim"]:
        return x.reshape(*x.shape[:2], self.config.heads, -1)

    def _keys(self, for_keys: Hidden, for_values: Hidden) -> KV:
        pair = self.k_proj(for_keys), self.v_proj(for_values)
        return KV(*(self._heads(x).swapaxes(1, 2) for x in pair))

    def _attend(self, x: Hidden, segments: Sequence[tuple[KV, Mask]]) -> Hidden:
        query = self._heads(self.q_proj(x))
        kvs = [kv for kv, _ in segments]
        # Only ALiBi reads positions.
        views = [View(jnp.zeros((1, mask.shape[2]), int), mask) for _, mask in segments]
        if self.kernel:
            return self.out_proj(attend(query, kvs, views, self.kernel))
        mixed = attend_apart(query * query.shape[-1] ** -0.5, kvs, views)
        return self.out_proj(mixed.reshape(x.shape))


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
        self.self_attn_layer_norm = norm(dtype)
        if self.reads_source:
            self.encoder_attn = Attention(config, dtype, self.kernel, self.gated)
            self.encoder_attn_layer_norm = norm(dtype)
        self.fc1, self.fc2 = Dense(config.mlp_width, dtype), Dense(config.width, dtype)
        self.final_layer_norm = norm(dtype)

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
            x: Hidden, part: Callable[[Hidden], Hidden], norm: nn.LayerNorm, site: int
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
        return self.fc2(_ACTIVATIONS[self.config.activation](self.fc1(x)))
