"""Packs the live hypotheses of a search, so that matrix products skip the dropped ones."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, Shaped


class Lanes(NamedTuple):
    """An assignment of some hypotheses to a fixed number of lanes."""

    #: The hypothesis in each lane, counted through all rows, and the lane of each hypothesis.
    hypotheses: Int[Array, " lanes"]
    lanes: Int[Array, "batch beam"]

    @classmethod
    def of(cls, wanted: Bool[Array, "batch beam"], count: int) -> Self:
        """Gives a lane to each `wanted` hypothesis. There must be at most `count` of them."""
        (hypotheses,) = jnp.nonzero(wanted.ravel(), size=count)
        return cls(hypotheses, jnp.maximum(wanted.cumsum() - 1, 0).reshape(wanted.shape))

    def pack(self, x: Shaped[Array, "batch beam *rest"]) -> Shaped[Array, "1 lanes *rest"]:
        return x.reshape(-1, *x.shape[2:]).at[self.hypotheses].get(mode="promise_in_bounds")[None]

    def unpack(self, x: Shaped[Array, "1 lanes *rest"]) -> Shaped[Array, "batch beam *rest"]:
        """Undoes `pack`. A hypothesis without a lane gets another's values."""
        return x[0].at[self.lanes].get(mode="promise_in_bounds")
