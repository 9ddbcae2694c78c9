"""Sampling as a guide of the search: each place in the beam draws a translation of its own."""

import zlib
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, UInt32

from dempt_jax.data.examples import Example
from dempt_jax.decoding.beam import Candidates, Choice, Guide


@struct.dataclass
class SamplingGuide(Guide):
    """Draws one token for each hypothesis. The end tokens count as one, with their total mass."""

    key: UInt32[Array, "batch 2"]
    temperature: Float[Array, " batch"]
    #: Whether this is the first step, in which every sample branches off the first hypothesis.
    fresh: Bool[Array, " batch"]

    @classmethod
    def of(cls, example: Example | None, seed: int, temperature: float) -> "SamplingGuide":
        """Makes the guide of one row. Its draws depend only on the seed and the source."""
        source = np.array(example.source if example else (), "<i4")
        key = np.array([seed, zlib.crc32(source.tobytes())], np.uint32)
        arrays: Any = key, np.array(temperature, np.float32), np.array(True)
        return cls(*(x[None] for x in arrays))

    def choose(self, candidates: Candidates) -> Choice:
        batch, beam, vocab = candidates.probabilities.shape
        rows = jnp.arange(batch)[:, None]
        parents = jnp.where(self.fresh[:, None], 0, jnp.arange(beam))
        both = jnp.concatenate([candidates.probabilities, candidates.any_end[..., None]], -1)
        logprobs = jnp.log(both[rows, parents])

        keys = jax.vmap(jax.random.split)(jax.random.wrap_key_data(self.key, impl="threefry2x32"))
        tempered = logprobs / self.temperature[:, None, None]
        tokens = jax.vmap(jax.random.categorical)(keys[:, 0], tempered)
        drawn = jnp.take_along_axis(logprobs, tokens[..., None], -1)[..., 0]
        # As in beam search, a hypothesis ends with the likeliest end token.
        drawn = jnp.where(tokens == vocab, jnp.log(candidates.end[rows, parents]), drawn)
        totals = candidates.logprobs[rows, parents] + drawn

        # At the first step all hypotheses are still empty, so each may end in its own place.
        ending = jnp.where(tokens == vocab, totals, -jnp.inf)
        live, order = jax.lax.top_k(jnp.where(tokens == vocab, -jnp.inf, totals), beam)
        # An ended sample follows the leader, so that it holds no KV slots of its own.
        order = jnp.where(jnp.isfinite(live), order, order[:, :1])
        guide = replace(self, key=jax.random.key_data(keys[:, 1]), fresh=jnp.zeros(batch, bool))
        return Choice(parents[rows, order], tokens[rows, order] % vocab, live, ending, guide)
