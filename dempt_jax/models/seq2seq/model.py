"""One Transformer for all encoder-decoder systems."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from dempt_jax.config.schema import TransformerConfig
from dempt_jax.models.attention import KV, Hidden
from dempt_jax.models.kernels.native.packed import Packed
from dempt_jax.models.kernels.operands import Kernel
from dempt_jax.models.padding import map_chunks
from dempt_jax.models.remat import POLICIES
from dempt_jax.models.seq2seq.dropout import Dropout
from dempt_jax.models.seq2seq.layers import AttentionMasks, Layer, MaskedKV, Order, norm
from dempt_jax.models.seq2seq.products import matrix_parameter, product
from dempt_jax.models.seq2seq.relative import relative_bias
from dempt_jax.parallel.axes import constrain

PerToken = Int[Array, "rows tokens"]
#: For each decoder layer: its KV for group attention, and perhaps one for global attention.
Keys = list[list[KV]]
#: Keys that the decoder attends to, with the masks that say which of them each query sees.
MaskedKeys = tuple[Keys, AttentionMasks]

_SEGMENTS = 32  # The number of learned segment embeddings. Sentences further back share the last.
#: The logits that may exist at one time. More are computed in chunks, and again for the gradient.
_MAX_LOGITS = 1 << 28


class Inputs(NamedTuple):
    """The tokens of the encoder or the decoder, and the place of each in its sequence."""

    tokens: PerToken
    #: The token's position, from 1.
    positions: PerToken
    #: The segment is 1 in the current sentence, and counts upwards in earlier ones.
    segments: PerToken
    #: The token's sentence, from 0.
    groups: PerToken


def sinusoids(steps: PerToken, width: int, endpoint: bool = False) -> Hidden:
    """Returns the sinusoidal encoding of each number: all the sines, then all the cosines.

    With `endpoint`, the lowest frequency is exactly 1 / 10,000.
    """
    angles = steps[..., None] * np.float32(10_000 ** -np.linspace(0, 1, width // 2, endpoint))
    return jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], -1)


class Stack(nn.Module):
    """The encoder or the decoder: position embeddings, the layers and their norms."""

    config: TransformerConfig
    dtype: Any
    kernel: Kernel | None
    remat: str
    mesh: Mesh | None
    is_decoder: bool

    def setup(self) -> None:
        c = self.config
        count = c.decoder_layers if self.is_decoder else c.encoder_layers
        layer = Layer if self.remat == "none" else nn.remat(Layer, policy=POLICIES[self.remat])
        first_gated = count - c.global_layers
        self.layers = [
            layer(c, self.dtype, self.kernel, self.mesh, n >= first_gated, self.is_decoder)
            for n in range(count)
        ]
        if c.positions == "learned":  # As in mBART, the first two rows are never used.
            normal, shape = nn.initializers.normal(c.width**-0.5), (c.max_positions + 2, c.width)
            self.embed_positions = self.param("embed_positions", normal, shape)
        if c.positions == "relative":
            self.bias_table = self.param("bias_table", nn.initializers.zeros, (c.buckets, c.heads))
        if c.embedding_norm:
            self.layernorm_embedding = norm(c, self.dtype)
        if c.norm == "pre":
            self.layer_norm = norm(c, self.dtype)

    def order(self, groups: PerToken) -> Order:
        """Encodes each token's sentence number for global attention, unless a bias tells it."""
        if not self.config.global_layers or self.config.positions == "relative":
            return 0.0
        return sinusoids(groups, self.config.width).astype(self.dtype)

    def source_keys(self, source: Hidden, groups: PerToken) -> Keys:
        """Projects the encoder's states to each decoder layer's keys and values."""
        return [layer.encoder_attn.keys(source, self.order(groups)) for layer in self.layers]

    def __call__(
        self,
        embedded: Hidden,
        inputs: Inputs,
        masks: AttentionMasks,
        dropout: Dropout,
        past: Sequence[MaskedKeys] = (),
        source: Sequence[MaskedKeys] = (),
    ) -> tuple[Hidden, Keys]:
        c = self.config
        if c.positions == "learned":
            x = embedded + self.embed_positions[jnp.minimum(inputs.positions, c.max_positions) + 1]
        elif c.positions == "relative":
            x, masks = embedded, self._biased(masks, inputs)
            past = [(keys, self._biased(own, inputs)) for keys, own in past]
        elif c.positions == "fairseq":
            x = embedded + sinusoids(inputs.positions + 1, c.width, endpoint=True)
        else:
            x = embedded + sinusoids(inputs.positions - 1, c.width)
        x = constrain(self.mesh, x.astype(self.dtype), "rows")
        x = dropout.at(0).drop(self.layernorm_embedding(x) if c.embedding_norm else x)
        order, keys = self.order(inputs.groups), []
        for n, layer in enumerate(self.layers):
            before, across = ([MaskedKV(kvs[n], s) for kvs, s in part] for part in (past, source))
            x, own = layer(x, order, masks, before, across, dropout.at(n + 1))
            keys.append(own)
        return self.layer_norm(x) if c.norm == "pre" else x, keys

    def _biased(self, masks: AttentionMasks, inputs: Inputs) -> AttentionMasks:
        """Adds the bias that all layers share. Keys without positions are the inputs' own."""
        keys = inputs.positions if masks.positions is None else masks.positions
        reach, causal = self.config.max_distance, self.is_decoder
        bias = relative_bias(self.bias_table, inputs.positions, keys, reach, causal)
        return masks._replace(bias=bias)


class Transformer(nn.Module):
    """An encoder-decoder whose top `config.global_layers` layers also have global attention."""

    config: TransformerConfig
    #: The kind of segment embedding: `learned`, `sinusoidal` or `None`.
    segment_embedding: str | None = None
    dtype: Any = jnp.float32
    remat: str = "none"
    mesh: Mesh | None = None
    #: An attention kernel that accepts any mask. Without one, attention is plain XLA.
    kernel: Kernel | None = None

    def setup(self) -> None:
        c = self.config
        normal, table = nn.initializers.normal(c.width**-0.5), (c.vocabulary, c.width)
        self.shared = matrix_parameter(self, "shared", normal, table)
        self.lm_head = self.shared if c.tied else matrix_parameter(self, "lm_head", normal, table)
        if c.logit_bias:
            self.bias = self.param("final_logits_bias", nn.initializers.zeros, (c.vocabulary,))
        if self.segment_embedding == "learned":
            self.segments = self.param("segments", normal, (_SEGMENTS, c.width))
        self.encoder, self.decoder = (
            Stack(c, self.dtype, self.kernel, self.remat, self.mesh, is_decoder)
            for is_decoder in (False, True)
        )

    def encode(self, inputs: Inputs, masks: AttentionMasks, dropout: Dropout) -> Keys:
        """Runs the encoder, and returns the keys and values that the decoder attends to."""
        states, _ = self.encoder(self._embed(inputs), inputs, masks, dropout.at(0))
        return self.decoder.source_keys(states, inputs.groups)

    def decode(
        self,
        inputs: Inputs,
        masks: AttentionMasks,
        dropout: Dropout,
        source: MaskedKeys,
        past: Sequence[MaskedKeys] = (),
    ) -> tuple[Hidden, Keys]:
        """Runs the decoder after any `past` tokens, and returns its states and its new keys."""
        return self.decoder(self._embed(inputs), inputs, masks, dropout.at(1), past, [source])

    def logits(self, states: Hidden) -> Float[Array, "rows tokens vocab"]:
        c, head = self.config, self.lm_head
        states *= c.width**-0.5 if c.style == "t5" and c.tied else 1
        if isinstance(head, Packed):
            logits = head.multiply(states)
        elif self.dtype == jnp.float32:
            logits = product(states, head.astype(self.dtype).T)
        else:
            logits = jnp.matmul(
                states, head.astype(self.dtype).T, preferred_element_type=jnp.float32
            )
        return logits + self.bias if c.logit_bias else logits

    def label_logprobs(
        self, states: Hidden, labels: PerToken, smoothing: float
    ) -> Float[Array, "rows tokens"]:
        """Returns `log p(label)`. A share of `smoothing` goes to the mean `log p` of all tokens."""
        vocab = self.config.vocabulary

        def score(states: Hidden, labels: PerToken) -> Array:
            logits = self.logits(states)
            # This compares instead of indexing, whose gradient would be a slow scatter.
            shares = (1 - smoothing) * (jnp.arange(vocab) == labels[..., None]) + smoothing / vocab
            return (shares * logits).sum(-1) - jax.nn.logsumexp(logits, -1)

        count = -(-labels.size * vocab // _MAX_LOGITS)
        if count == 1:
            return score(states, labels)
        return map_chunks(jax.checkpoint(score), states, labels, count=count)

    def __call__(self) -> Array:
        """Runs one token, so that `init` meets every parameter."""
        one = jnp.ones((1, 1), jnp.int32)
        inputs, masks = Inputs(one, one, one, one), AttentionMasks(one[None] > 0, one[None] > 0)
        source = self.encode(inputs, masks, Dropout()), masks
        return self.logits(self.decode(inputs, masks, Dropout(), source)[0])

    def _embed(self, inputs: Inputs) -> Hidden:
        c, table = self.config, self.shared
        x = table.columns(inputs.tokens) if isinstance(table, Packed) else table[inputs.tokens]
        x *= c.width**0.5 if c.scale_embedding else 1
        if self.segment_embedding == "learned":
            return x + self.segments[jnp.clip(inputs.segments - 1, 0, _SEGMENTS - 1)]
        return x + sinusoids(inputs.segments, c.width) if self.segment_embedding else x
