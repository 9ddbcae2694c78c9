"""Fused attention on accelerators: cuDNN's on a GPU, and splash attention on a TPU."""

from dataclasses import dataclass
from typing import Literal

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float

from dempt_jax.models.kernels.operands import (
    ATTENTION_OUTPUT,
    AttentionPattern,
    Keys,
    Queries,
    pad_axes,
)

_BLOCK = 128
_FAR = -3e4  # A bias that hides a key, and that cuDNN can scale without overflow.


@dataclass(frozen=True)
class Cudnn:
    """A `Kernel`. With `xla`, the same operands go to JAX's portable version of it."""

    implementation: Literal["cudnn", "xla"] = "cudnn"

    def __call__(
        self, query: Queries, key: Keys, value: Keys, pattern: AttentionPattern
    ) -> Queries:
        bias = jnp.zeros((1, 1, *pattern.visible.shape[1:]))
        if pattern.slopes is not None:
            bias = pattern.slopes[:, None, None] * pattern.distances()[:, None]
        # The backward pass with a bias needs even lengths, and 16-byte rows are the fastest.
        visible = pad_axes(pattern.visible[:, None], 8, 2, 3)
        bias = jnp.where(visible, pad_axes(bias, 8, 2, 3), _FAR).astype(query.dtype)
        q, k, v = (pad_axes(x, 8, 1, 3) for x in (query, key.swapaxes(1, 2), value.swapaxes(1, 2)))
        output = jax.nn.dot_product_attention(
            q, k, v, bias, scale=1.0, implementation=self.implementation
        )
        return checkpoint_name(output[:, : query.shape[1], :, : query.shape[3]], ATTENTION_OUTPUT)


@dataclass(frozen=True)
class Splash:
    """A `Kernel`, which skips the blocks that the mask hides. `interpret` runs it on any device."""

    interpret: bool = False

    def __call__(
        self, query: Queries, key: Keys, value: Keys, pattern: AttentionPattern
    ) -> Queries:
        _, queries, _, head_dim = query.shape
        query = query.swapaxes(1, 2)
        if pattern.slopes is not None:
            query, key = _with_alibi(query, key, pattern)
        visible = pad_axes(pattern.visible, _BLOCK, 1, 2)
        # Every block of queries, padding too, needs a key, or its softmax divides by zero.
        visible = visible.at[:, :, 0].set(visible[:, :, 0] | ~visible.any(-1))
        operands = (*(pad_axes(x, _BLOCK, 2, 3) for x in (query, key, value)), visible)
        output = jax.lax.map(lambda row: self._row(*row), operands)
        return output[:, :, :queries, :head_dim].swapaxes(1, 2)

    def _row(self, query: Array, key: Array, value: Array, visible: Array) -> Array:
        from jax.experimental.pallas.ops.tpu import splash_attention  # Slow to import.

        kernel = splash_attention.make_splash_mha_single_device(
            visible[None], residual_checkpoint_name=ATTENTION_OUTPUT, interpret=self.interpret
        )
        # Under `jit`, JAX 0.10 has made this flag a tracer, and then branches on it.
        kernel.fwd_mask_info = kernel.fwd_mask_info._replace(is_dynamic_mask=True)
        return kernel(query, key, value)


def _with_alibi(
    query: Float[Array, "batch heads queries head_dim"], key: Keys, pattern: AttentionPattern
) -> tuple[Array, Array]:
    """Splash attention takes no bias, so further channels add `slope * key position` to a score.

    Both factors are split into terms that bfloat16 holds exactly.
    """
    assert pattern.slopes is not None
    high = jax.lax.reduce_precision(pattern.slopes, 8, 7)
    middle = jax.lax.reduce_precision(pattern.slopes - high, 8, 7)
    slopes = jnp.stack([high, middle, pattern.slopes - high - middle], -1).repeat(2, -1)
    low = pattern.positions % 256
    positions = jnp.tile(jnp.stack([pattern.positions - low, low], -1), 3)

    def extend(x: Array, channels: Array) -> Array:
        channels = jnp.broadcast_to(channels, (*x.shape[:-1], channels.shape[-1]))
        return jnp.concatenate([x, channels.astype(x.dtype)], -1)

    return extend(query, slopes[:, None]), extend(key, positions[:, None])
