"""Attention in plain XLA, for any device. Each chunk of queries skips the keys after it."""

import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float

from dempt_jax.models.kernels.operands import MASKED, AttentionPattern, Keys, Queries, soft_cap
from dempt_jax.models.remat import ATTENTION_OUTPUT

#: Each query's heads lie together, so that a chunk of queries is one slice.
Grouped = Float[Array, "batch kv_heads queries group head_dim"]
Scores = Float[Array, "batch kv_heads queries group keys"]
Normaliser = Float[Array, "batch kv_heads queries group 1"]
Residuals = tuple[Grouped, Keys, Keys, AttentionPattern, Grouped, Normaliser]

_CHUNK = 128  # Fewer queries than this leave a CPU's second core idle.
_MAX_CHUNKS = 8  # Each chunk is compiled separately.


def chunked_attention(query: Queries, key: Keys, value: Keys, pattern: AttentionPattern) -> Queries:
    """Computes attention in chunks of queries, whose scores the backward pass computes again."""
    batch, queries, _, head_dim = query.shape
    grouped = query.reshape(batch, queries, key.shape[1], -1, head_dim).swapaxes(1, 2)
    return _attention(grouped, key, value, pattern).swapaxes(1, 2).reshape(query.shape)


@jax.custom_vjp
def _attention(query: Grouped, key: Keys, value: Keys, pattern: AttentionPattern) -> Grouped:
    return _forward(query, key, value, pattern)[0]


def _forward(
    query: Grouped, key: Keys, value: Keys, pattern: AttentionPattern
) -> tuple[Grouped, Residuals]:
    outputs, normalisers = [], []
    for own, seen in _chunks(pattern):
        scores = _scores(query, key, pattern, own, seen)
        peak = scores.max(-1, keepdims=True)
        weights = jnp.exp(scores - peak)
        total = weights.sum(-1, keepdims=True)
        outputs.append(_mix(weights, value[:, :, seen]) / total)
        normalisers.append(peak + jnp.log(total))
    output = checkpoint_name(jnp.concatenate(outputs, 2).astype(query.dtype), ATTENTION_OUTPUT)
    normaliser = checkpoint_name(jnp.concatenate(normalisers, 2), ATTENTION_OUTPUT)
    return output, (query, key, value, pattern, output, normaliser)


def _backward(residuals: Residuals, cotangent: Grouped) -> tuple[Grouped, Keys, Keys, None]:
    query, key, value, pattern, output, normaliser = residuals
    mean = (cotangent.astype(jnp.float32) * output).sum(-1, keepdims=True)
    to_queries, to_key, to_value = [], jnp.zeros(key.shape), jnp.zeros(key.shape)
    for own, seen in _chunks(pattern):
        weights = jnp.exp(_scores(query, key, pattern, own, seen) - normaliser[:, :, own])
        to_scores = weights * (_compare(cotangent[:, :, own], value[:, :, seen]) - mean[:, :, own])
        if pattern.cap is not None:
            to_scores *= (
                1 - jnp.tanh(_compare(query[:, :, own], key[:, :, seen]) / pattern.cap) ** 2
            )
        to_queries.append(_mix(to_scores, key[:, :, seen]))
        to_key += _sum_by_key(to_scores, query[:, :, own], key.shape[2])
        to_value += _sum_by_key(weights, cotangent[:, :, own], key.shape[2])
    to_query = jnp.concatenate(to_queries, 2).astype(query.dtype)
    return to_query, to_key.astype(key.dtype), to_value.astype(value.dtype), None


_attention.defvjp(_forward, _backward)


def _chunks(pattern: AttentionPattern) -> Iterator[tuple[slice, slice]]:
    """Yields the slice of each chunk's queries, and that of the keys which they may see."""
    _, queries, keys = pattern.visible.shape
    count = min(max(queries // _CHUNK, 1), _MAX_CHUNKS)
    edges = [queries * i // count // 8 * 8 for i in range(count)]
    for start, end in itertools.pairwise([*edges, queries]):
        yield slice(start, end), slice(keys - queries + end)


def _scores(query: Grouped, key: Keys, pattern: AttentionPattern, own: slice, seen: slice) -> Array:
    scores = soft_cap(_compare(query[:, :, own], key[:, :, seen]), pattern.cap)
    if pattern.slopes is not None:
        slopes = pattern.slopes.reshape(key.shape[1], 1, -1, 1)
        scores += slopes * pattern.distances()[:, None, own, None, seen]
    return scores + jnp.where(pattern.visible[:, None, own, None, seen], 0, MASKED)


def _compare(rows: Grouped, keys: Keys) -> Scores:
    return jnp.einsum("bhqgd,bhkd->bhqgk", rows, keys, preferred_element_type=jnp.float32)


def _mix(weights: Scores, keys: Keys) -> Grouped:
    weights = weights.astype(keys.dtype)
    return jnp.einsum("bhqgk,bhkd->bhqgd", weights, keys, preferred_element_type=jnp.float32)


def _sum_by_key(weights: Scores, rows: Grouped, keys: int) -> Keys:
    """Computes the weighted sum of the rows for each key, padded with zeros to `keys` keys."""
    batch, kv_heads, *_, seen = weights.shape
    # XLA's fast CPU product needs the summed axis last on the left. The barriers keep it from
    # folding the transpositions back into a slow one.
    left = jax.lax.optimization_barrier(rows.reshape(batch, kv_heads, -1, rows.shape[-1]).mT)
    right = weights.astype(rows.dtype).reshape(batch, kv_heads, -1, seen)
    sums = jnp.matmul(left, right, preferred_element_type=jnp.float32)
    padding = [(0, 0), (0, 0), (0, keys - seen), (0, 0)]
    return jnp.pad(jax.lax.optimization_barrier(sums).mT, padding)
