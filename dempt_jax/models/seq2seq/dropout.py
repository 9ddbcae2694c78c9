"""Dropout that depends on a seed for each row, and not on the other rows of the batch."""

import math

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Int, PRNGKeyArray


@struct.dataclass
class Dropout:
    """A random key for each row, and the dropout rate. Without `keys`, nothing is dropped."""

    keys: PRNGKeyArray | None = None
    rate: float = struct.field(pytree_node=False, default=0.0)

    @classmethod
    def of(cls, numbers: Int[Array, "rows 1"] | None, rate: float) -> "Dropout":
        """Makes the keys from each row's seed, if there are any."""
        return cls(None if numbers is None else jax.vmap(jax.random.key)(numbers[:, 0]), rate)

    def at(self, site: int) -> "Dropout":
        """Derives independent keys for one place in the model."""
        if self.keys is None:
            return self
        return Dropout(jax.vmap(jax.random.fold_in, (0, None))(self.keys, site), self.rate)

    def _draw_mask(self, shape: tuple[int, ...], share: float) -> Bool[Array, "rows *shape"]:
        """Draws a mask in which about `share` of the entries are true.

        It draws one byte for each entry, which takes a quarter of the time of a whole number.
        """
        assert self.keys is not None
        size = math.prod(shape)
        words = jax.vmap(lambda key: jax.random.bits(key, (-(-size // 4),)))(self.keys)
        draws = jax.lax.bitcast_convert_type(words, jnp.uint8).reshape(len(words), -1)
        return draws[:, :size].reshape(-1, *shape) <= _in_256ths(share) - 1

    def drop(self, x: Array) -> Array:
        """Zeroes random entries, and scales the others so that the mean stays."""
        if self.keys is None or not _in_256ths(self.rate):
            return x
        kept = 1 - _in_256ths(self.rate) / 256
        return jnp.where(self._draw_mask(x.shape[1:], self.rate), 0, x / kept)

    def replace_words(self, tokens: Array, words: Array, mask: int, share: float) -> Array:
        """Word dropout: replaces about `share` of the tokens that are `words` with `mask`."""
        if self.keys is None or not _in_256ths(share):
            return tokens
        return jnp.where(words & self._draw_mask(tokens.shape[1:], share), mask, tokens)


def _in_256ths(share: float) -> int:
    return round(256 * share)
