"""Label log-probabilities under a head that is trained too."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dempt_jax.models.attention import Hidden

Labels = Int[Array, "rows slots"]

_MOST_LOGITS = 1 << 28  # At one time. More are taken in chunks, and again in the backward pass.


def label_logprobs(
    logits_of: Callable[[Hidden], Array],
    states: Hidden,
    labels: Labels,
    vocab: int,
    smoothing: float,
) -> Float[Array, "rows slots"]:
    """With `smoothing`, that share goes to the mean of `log p` over the vocabulary."""

    def chunk(states: Hidden, labels: Labels) -> Array:
        logits = logits_of(states)
        # A comparison, as the gradient of indexing would be a slow scatter.
        shares = (1 - smoothing) * (jnp.arange(vocab) == labels[..., None]) + smoothing / vocab
        return (shares * logits).sum(-1) - jax.nn.logsumexp(logits, -1)

    (rows, slots), count = labels.shape, -(-labels.size * vocab // _MOST_LOGITS)
    if count == 1:
        return chunk(states, labels)

    def split(x: Array) -> Array:
        padded = jnp.pad(x, [(0, 0), (0, -slots % count)] + [(0, 0)] * (x.ndim - 2))
        return padded.reshape(rows, count, -1, *x.shape[2:]).swapaxes(0, 1)

    parts = jax.lax.map(lambda x: jax.checkpoint(chunk)(*x), (split(states), split(labels)))
    return parts.swapaxes(0, 1).reshape(rows, -1)[:, :slots]
