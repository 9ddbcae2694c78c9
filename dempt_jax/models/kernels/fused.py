"""Fused attention on accelerators: cuDNN's on a GPU, and splash attention on a TPU."""

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float

from dempt_jax.models.kernels.operands import AttentionPattern, Keys, Queries
from dempt_jax.models.padding import pad_axes
from dempt_jax.models.remat import ATTENTION_OUTPUT

_BLOCK = 128
_MASK_BIAS = -3e4  # A bias that hides a key, and that cuDNN can scale without overflow.


def cudnn_attention(
    query: Queries, key: Keys, value: Keys, pattern: AttentionPattern, portable: bool = False
) -> Queries:
    """Runs cuDNN's kernel. With `portable`, the same operands go to JAX's XLA version of it."""
    # The backward pass with a mask or a bias needs even lengths, and 16-byte rows are the fastest.
    visible = _padded_mask(pattern, 8)[:, None]
    if pattern.slopes is None:
        # JAX turns a mask into a bias too, but its newer releases then skip that bias's gradient.
        mask, bias = visible, None
    else:
        alibi = pad_axes(pattern.slopes[:, None, None] * pattern.distances()[:, None], 8, 2, 3)
        mask, bias = None, jnp.where(visible, alibi, _MASK_BIAS).astype(query.dtype)
    q, k, v = (pad_axes(x, 8, 1, 3) for x in (query, key.swapaxes(1, 2), value.swapaxes(1, 2)))
    output = jax.nn.dot_product_attention(
        q, k, v, bias=bias, mask=mask, scale=1.0, implementation="xla" if portable else "cudnn"
    )
    return checkpoint_name(output[:, : query.shape[1], :, : query.shape[3]], ATTENTION_OUTPUT)


def splash_attention(
    query: Queries, key: Keys, value: Keys, pattern: AttentionPattern, interpret: bool = False
) -> Queries:
    """Runs the TPU's kernel, which skips masked blocks. With `interpret`, any device can run it."""
    from jax.experimental.pallas.ops.tpu import splash_attention as splash  # Slow to import.

    def attend_row(query: Array, key: Array, value: Array, visible: Array) -> Array:
        kernel = splash.make_splash_mha_single_device(
            visible[None], residual_checkpoint_name=ATTENTION_OUTPUT, interpret=interpret
        )
        # Under `jit`, JAX 0.10 has made this flag a tracer, and then branches on it.
        kernel.fwd_mask_info = kernel.fwd_mask_info._replace(is_dynamic_mask=True)
        return kernel(query, key, value)

    _, queries, _, head_dim = query.shape
    query = query.swapaxes(1, 2)
    if pattern.slopes is not None:
        query, key = _with_alibi(query, key, pattern)
    visible = _padded_mask(pattern, _BLOCK)
    operands = (*(pad_axes(x, _BLOCK, 2, 3) for x in (query, key, value)), visible)
    output = jax.lax.map(lambda row: attend_row(*row), operands)
    return output[:, :, :queries, :head_dim].swapaxes(1, 2)


def _padded_mask(pattern: AttentionPattern, multiple: int) -> Bool[Array, "batch queries keys"]:
    """Pads the mask to a multiple of queries and keys, and shows key 0 to queries that see none.

    Without a key, splash attention divides by zero. cuDNN would subtract two huge biases in its
    backward pass, whose rounding error can overflow the exponential.
    """
    visible = pad_axes(pattern.visible, multiple, 1, 2)
    return visible.at[:, :, 0].set(visible[:, :, 0] | ~visible.any(-1))


def _with_alibi(
    query: Float[Array, "batch heads queries head_dim"], key: Keys, pattern: AttentionPattern
) -> tuple[Array, Array]:
    """Appends channels to the queries and keys that add `slope * key position` to each score.

    Splash attention takes no bias, so ALiBi has to enter this way. Both factors are split into
    terms that bfloat16 holds exactly.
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
