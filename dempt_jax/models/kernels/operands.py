"""The types that every attention kernel takes."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

MASKED = -1e30  # Finite, so that a padding token that sees nothing still gives finite numbers.

Queries = Float[Array, "batch queries heads head_dim"]
Keys = Float[Array, "batch kv_heads keys head_dim"]
#: ALiBi's slope for each head, or `None` for a model without ALiBi.
Slopes = Float[Array, " heads"] | None
#: The bound that `soft_cap` puts on scores, or `None` for no bound.
Cap = Float[Array, ""] | float | None


def soft_cap(scores: Float[Array, "*axes"], cap: Cap) -> Float[Array, "*axes"]:
    """Squeezes scores smoothly into the range from `-cap` to `cap`, as Gemma 2 does."""
    return scores if cap is None else cap * jnp.tanh(scores / cap)


class AttentionPattern(NamedTuple):
    """Which keys each query sees, and ALiBi's terms if there are `slopes`.

    The last keys are the queries' own, and no query sees one after its own.
    """

    visible: Bool[Array, "batch queries keys"]
    positions: Int[Array, "batch keys"]
    slopes: Slopes
    #: Only the portable kernel can apply it.
    cap: Cap = None

    def distances(self) -> Int[Array, "batch queries keys"]:
        """Returns each key's position minus each query's."""
        return self.positions[:, None, :] - self.positions[:, -self.visible.shape[1] :, None]


#: Computes attention from queries that are already scaled, keys, values and a pattern.
Kernel = Callable[[Queries, Keys, Keys, AttentionPattern], Queries]
