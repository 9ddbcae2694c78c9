"""Gemma 2 and 3: Llama's attention, a norm on both sides of each part, and a GELU in the MLP."""

from collections.abc import Sequence

import flax.linen as nn

from dempt_jax.models.attention import KV, Hidden, View
from dempt_jax.models.llm.backbone import Layer, LayerNumber
from dempt_jax.models.llm.llama import Attention, Llama, Mlp, rms_norm


class Block(Layer):
    """One layer of attention and an MLP, each with its input and its output normalised."""

    @nn.compact
    def __call__(
        self, x: Hidden, prefix: Sequence[KV], views: Sequence[View], layer: LayerNumber
    ) -> tuple[Hidden, KV]:
        a = self.architecture
        normed = self.by_rows(rms_norm(a, "input_layernorm")(x))
        update, kv = Attention(a, self.kernel, name="self_attn")(normed, prefix, views, layer)
        x += rms_norm(a, "post_attention_layernorm")(self.by_rows(update))
        normed = self.by_rows(rms_norm(a, "pre_feedforward_layernorm")(x))
        update = Mlp(a, activation=nn.gelu, name="mlp")(normed)
        return x + rms_norm(a, "post_feedforward_layernorm")(self.by_rows(update)), kv


class Gemma(Llama):
    """The Gemma family, under Hugging Face's tensor names. Of Gemma 3, only the text model."""

    block = Block

    def embedding_norm(self, embedded: Hidden) -> Hidden:
        return embedded * self.architecture.width**0.5
