"""What every attention kernel is given."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

MASKED = -1e30  # Finite, so that a padding token that sees nothing still gives finite numbers.
#: Names a kernel's results, so that a rematerialisation policy can keep them.
ATTENTION_OUTPUT = "attention"

Queries = Float[Array, "batch queries heads head_dim"]
Keys = Float[Array, "batch kv_heads keys head_dim"]


class AttentionPattern(NamedTuple):
    """Which keys each query sees, and ALiBi's terms if there are `slopes`.

    The last keys are the queries' own, and no query sees one after its own.
    """

    visible: Bool[Array, "batch queries keys"]
    positions: Int[Array, "batch keys"]
    slopes: Float[Array, " heads"] | None

    def distances(self) -> Int[Array, "batch queries keys"]:
        return self.positions[:, None, :] - self.positions[:, -self.visible.shape[1] :, None]


#: The queries are already scaled.
Kernel = Callable[[Queries, Keys, Keys, AttentionPattern], Queries]


def pad_axes(x: Array, multiple: int, *axes: int) -> Array:
    return jnp.pad(x, [(0, -n % multiple if i in axes else 0) for i, n in enumerate(x.shape)])
