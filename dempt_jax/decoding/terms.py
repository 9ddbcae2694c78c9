"""Constrained decoding: no hypothesis may end before it has written the given terms.

Like dynamic beam allocation (Post and Vilar 2018), it keeps hypotheses that have met more terms
beside likelier ones that have met fewer. Each place in the beam adds a different bonus for a term.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from dempt_jax.decoding.beam import Candidates, Choice, Guide, among_best
from dempt_jax.text.glossary import ENDING, leading_letters
from dempt_jax.text.tokenizer import Tokenizer

#: The bonus for a term, in nats, at each place in the beam in turn. Greedy search has the first.
_BONUSES = (5.0, 30.0, 0.0, 12.0)
#: The capitalised spelling of a term is tried only where the model gives it this probability.
_PLAUSIBLE = 0.01
#: Steps reserved for the end token, and for any tokens that a system prescribes.
_MARGIN = 3
#: The value of `room` where any number of letters may follow.
_ANY = 127


class TokenTerm(NamedTuple):
    """A term that must be written so many `times`. `initial` spells it at a sentence's start."""

    tokens: tuple[int, ...]
    initial: tuple[int, ...]
    times: int

    @property
    def length(self) -> int:
        return max(len(self.tokens), len(self.initial))


@struct.dataclass
class TermGuide(Guide):
    """Tracks how much of each term, in either of its two spellings, each hypothesis has written."""

    tokens: Int[Array, "batch terms 2 length"]
    lengths: Int[Array, "batch terms 2"]
    #: The occurrences still to be written, and the tokens written of the current one.
    missing: Int[Array, "batch beam terms"]
    written: Int[Array, "batch beam terms 2"]
    #: Whether a hypothesis was made to begin a term, and so must finish it.
    bound: Bool[Array, "batch beam"]
    #: Whether the next token is the first word of the sentence.
    fresh: Bool[Array, " batch"]
    #: The letters that each token would add to the word before it, and how many may still come.
    letters: Int[Array, "batch vocab"]
    room: Int[Array, "batch beam"]

    @classmethod
    def of(
        cls,
        terms: Sequence[TokenTerm],
        letters: Int[np.ndarray, " vocab"],
        beam: int,
        count: int,
        length: int,
    ) -> "TermGuide":
        """Makes the guide of one row, with room for `count` terms of `length` tokens."""
        tokens, lengths = np.zeros((count, 2, length), np.int32), np.zeros((count, 2), np.int32)
        missing = np.zeros((beam, count), np.int32)
        for t, term in enumerate(terms):
            missing[:, t] = term.times
            for s, spelling in enumerate(term[:2]):
                tokens[t, s, : len(spelling)], lengths[t, s] = spelling, len(spelling)
        written, bound = np.zeros((beam, count, 2), np.int32), np.zeros(beam, bool)
        room = np.full(beam, _ANY, np.int32)
        arrays: Any = tokens, lengths, missing, written, bound, np.array(True), letters, room
        return cls(*(x[None] for x in arrays))

    def permitted(self, probabilities: Float[Array, "batch beam vocab"]) -> Array:
        """Lets a finished term take an inflectional ending, but not grow into another word."""
        return jnp.where(self.letters[:, None] <= self.room[..., None], probabilities, 0)

    def choose(self, candidates: Candidates) -> Choice:
        """Picks the next hypotheses from the likeliest tokens and those that continue a term."""
        batch, beam, k = candidates.tokens.shape
        due = jnp.take_along_axis(self.tokens[:, None], self.written[..., None], -1)[..., 0]
        due_tokens = due.reshape(batch, beam, -1)
        probabilities = jnp.take_along_axis(candidates.probabilities, due_tokens, -1)
        usable, forced = self._constraints(candidates, probabilities.reshape(due.shape))

        # The candidates: the likeliest tokens, and the next token of each spelling.
        tokens = jnp.concatenate([candidates.tokens, due_tokens], -1)
        free = jnp.where(forced[..., None], 0, candidates.top)
        probabilities = jnp.concatenate([free, probabilities * usable.reshape(batch, beam, -1)], -1)
        same = (tokens[..., :, None] == tokens[..., None, :]) & (probabilities > 0)[..., None, :]
        repeated = (same & jnp.tri(tokens.shape[-1], k=-1, dtype=bool)).any(-1)
        totals = candidates.logprobs[..., None] + jnp.log(jnp.where(repeated, 0, probabilities))

        missing, written = self._after(tokens, due, usable)
        imposed = (jnp.arange(tokens.shape[-1]) >= k) | forced[..., None]
        bound = imposed & written.any((-1, -2)) & (missing == self.missing[:, :, None]).all(-1)
        begun = (written / jnp.maximum(self.lengths[:, None, None], 1)).max((-1, -2))
        merit = jnp.where(bound, 1, begun) - missing.sum(-1)

        def flat(x: Array) -> Array:
            return x.reshape(batch, -1, *x.shape[3:])

        chosen, logprobs = _allocate(flat(totals), flat(merit), beam)
        last, missing, written, bound = (
            flat(x)[jnp.arange(batch)[:, None], chosen] for x in (tokens, missing, written, bound)
        )
        # Few hypotheses may have all terms, so one ends only if that is among its own top k.
        may_end = ~self.missing.any(-1) & (candidates.end >= candidates.top[..., -1])
        ending = jnp.where(may_end, candidates.logprobs + jnp.log(candidates.end), -jnp.inf)
        must_end = candidates.top[..., 0] == 0  # The system allows nothing else.
        ending = jnp.where(must_end, candidates.logprobs + jnp.log(candidates.end), ending)
        ending = among_best(ending, jnp.where(missing.any(-1), -jnp.inf, logprobs))
        fresh = self.fresh & (candidates.top[:, 0, 0] == 1)  # Prescribed tokens open no sentence.
        rows, parents = jnp.arange(batch)[:, None], chosen // tokens.shape[-1]
        added, room = self.letters[rows, last], self.room[rows, parents]
        room = jnp.where((added > 0) & (room < _ANY), room - added, _ANY)
        room = jnp.where((missing < self.missing[rows, parents]).any(-1), ENDING, room)
        guide = replace(self, missing=missing, written=written, bound=bound, fresh=fresh, room=room)
        return Choice(parents, last, logprobs, ending, guide)

    def _constraints(
        self, candidates: Candidates, probabilities: Float[Array, "batch beam terms 2"]
    ) -> tuple[Bool[Array, "batch beam terms 2"], Bool[Array, "batch beam"]]:
        """Finds the spellings that a hypothesis may continue, and whether it must continue one."""
        capital = self.fresh[:, None, None, None] & (probabilities > _PLAUSIBLE)
        opens = (jnp.arange(2) == 0) | capital
        usable = (self.missing > 0)[..., None] & (probabilities > 0) & (opens | (self.written > 0))
        needed = (self.missing * self.lengths.max(-1)[:, None]).sum(-1)
        would_end = candidates.end >= candidates.top[..., 0]
        urgent = (candidates.left[:, None] <= needed + _MARGIN) | would_end
        forced = (self.bound | urgent) & usable.any((-1, -2))
        furthest = jnp.where(usable, self.written, 0).max((-1, -2), keepdims=True)
        return usable & ((self.written == furthest) | ~forced[..., None, None]), forced

    def _after(
        self,
        tokens: Int[Array, "batch beam n"],
        due: Int[Array, "batch beam terms 2"],
        usable: Bool[Array, "batch beam terms 2"],
    ) -> tuple[Int[Array, "batch beam n terms"], Int[Array, "batch beam n terms 2"]]:
        """Computes `missing` and `written` as they would be after each candidate token."""
        token, wanted = tokens[..., None, None], (self.missing > 0)[:, :, None, :, None]
        goes_on = (token == due[:, :, None]) & usable[:, :, None]
        starts = (token == self.tokens[:, None, None, ..., 0]) & wanted & (jnp.arange(2) == 0)
        written = jnp.where(goes_on, self.written[:, :, None] + 1, starts)
        whole = ((written == self.lengths[:, None, None]) & (written > 0)).any(-1)
        return self.missing[:, :, None] - whole, jnp.where(whole[..., None], 0, written)


def _allocate(
    totals: Float[Array, "batch n"], merit: Float[Array, "batch n"], beam: int
) -> tuple[Int[Array, "batch beam"], Float[Array, "batch beam"]]:
    """Gives each place the best remaining candidate under its bonus, then sorts by likelihood."""
    rows = jnp.arange(len(totals))

    def take(left: Array, bonus: Array) -> tuple[Array, Any]:
        best = (left + bonus * merit).argmax(1)
        return left.at[rows, best].set(-jnp.inf), (best, left[rows, best])

    bonuses = jnp.resize(jnp.array(_BONUSES), (beam,))
    chosen, scores = jax.lax.scan(take, totals, bonuses)[1]
    logprobs, order = jax.lax.top_k(scores.T, beam)
    return jnp.take_along_axis(chosen.T, order, 1), logprobs


@functools.lru_cache(maxsize=2)
def token_letters(tokenizer: Tokenizer, size: int, spaced: bool) -> Int[np.ndarray, " vocab"]:
    """Counts the letters that each token adds to a word. A partial character counts as one."""
    (word,), letters = tokenizer.encode_sentences(["a"]), np.zeros(size, np.int8)
    start = len(tokenizer.decode(word))
    for token in set(range(min(size, tokenizer.size))) - set(tokenizer.control):
        text = tokenizer.decode([*word, token])[start:]
        letters[token] = leading_letters(text.replace("\ufffd", "a") if spaced else text)
    return letters
