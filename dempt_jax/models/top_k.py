"""Finds the likeliest tokens of a large vocabulary."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

_BLOCK = 128


def top_k(
    x: Float[Array, "*axes n"], k: int
) -> tuple[Float[Array, "*axes k"], Int[Array, "*axes k"]]:
    """`lax.top_k`, but faster: the k greatest lie in the k blocks with the greatest maxima."""
    *axes, n = x.shape
    if n < 2 * k * _BLOCK:
        return jax.lax.top_k(x, k)
    # Padding copies the array, so a block that divides it is better.
    size = next((size for size in range(_BLOCK, _BLOCK // 2, -1) if n % size == 0), _BLOCK)
    blocks = jnp.pad(x.reshape(-1, n), [(0, 0), (0, -n % size)], constant_values=-jnp.inf)
    blocks = blocks.reshape(len(blocks), -1, size)
    _, best = jax.lax.top_k(blocks.max(-1), k)
    chosen = blocks[jnp.arange(len(blocks))[:, None], best]
    values, places = jax.lax.top_k(chosen.reshape(len(blocks), -1), k)
    indices = jnp.take_along_axis(best, places // size, 1) * size + places % size
    return values.reshape(*axes, k), indices.reshape(*axes, k)
