"""T5's relative positions: a learned bias of attention for each range of distances."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int


def relative_bias(
    table: Float[Array, "buckets heads"],
    queries: Int[Array, "rows queries"],
    keys: Int[Array, "rows keys"],
    max_distance: int,
    causal: bool,
) -> Float[Array, "rows heads queries keys"]:
    """Looks up the bias between queries and keys at these positions."""
    by_distance = table[_buckets(len(table), max_distance, causal)]
    distances = jnp.clip(keys[:, None] - queries[..., None], -max_distance, max_distance)
    return jnp.moveaxis(by_distance[distances + max_distance], -1, 1)


def _buckets(count: int, max_distance: int, causal: bool) -> Int[np.ndarray, " distances"]:
    """Returns the bucket of each distance from `-max_distance` to `max_distance`.

    Half of a direction's buckets hold one distance each. The others widen logarithmically.
    """
    signed = np.arange(-max_distance, max_distance + 1)
    count, distances = (count, np.maximum(-signed, 0)) if causal else (count // 2, abs(signed))
    exact = count // 2
    # The pretrained buckets' edges are those of float32.
    ratio = np.log(np.float32(np.maximum(distances, 1) / exact))
    wide = exact + (ratio / np.float32(np.log(max_distance / exact)) * (count - exact)).astype(int)
    buckets = np.where(distances < exact, distances, np.minimum(wide, count - 1))
    return buckets + count * ((signed > 0) & (not causal))
