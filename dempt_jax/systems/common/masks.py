"""Attention masks for packed rows, which hold several examples each."""

import jax.numpy as jnp
from jaxtyping import Array, Bool

from dempt_jax.data.batch import Batch, Phase

Mask = Bool[Array, "rows queries keys"]


def same_example(queries: Phase, keys: Phase) -> Mask:
    """Lets each query see the keys of its own example."""
    return queries.segments[:, :, None] == keys.segments[:, None, :]


def causal(phase: Phase) -> Mask:
    """Lets each token see itself and the earlier tokens of its own sequence."""
    earlier = phase.offsets[:, :, None] >= phase.offsets[:, None, :]
    same_candidate = phase.candidates[:, :, None] == phase.candidates[:, None, :]
    return same_example(phase, phase) & same_candidate & earlier


def own_context(queries: Phase, context: Phase) -> Mask:
    """Lets each query see its C: the first `context_lengths` tokens of its context window."""
    in_window = queries.windows[:, :, None] == context.segments[:, None, :]
    return in_window & (context.offsets[:, None, :] < queries.context_lengths[:, :, None])


def one_sequence(batch: Batch, phases: str) -> Mask:
    """Masks the concatenated `phases`, such as `"ST"`, so that each example is one causal text."""
    named = dict(zip("CST", batch[:3], strict=True))

    def block(query: str, key: str) -> Mask:
        queries, keys = named[query], named[key]
        if query == key:
            return causal(queries)
        seen = own_context(queries, keys) if key == "C" else same_example(queries, keys)
        return seen if phases.index(key) < phases.index(query) else jnp.zeros_like(seen)

    return jnp.block([[block(query, key) for key in phases] for query in phases])
