"""Beam search over a step function. With one beam it is greedy search.

Each row counts its own steps and stops on its own, so a sentence's result does not depend
on its batch mates, and a row that is done can be given to another sentence.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from dempt_jax.models.attention import KV
from dempt_jax.models.lanes import Lanes
from dempt_jax.models.top_k import top_k
from dempt_jax.systems.interface import Move, PerBeam

#: `step(state, move)` extends the hypotheses, as `Stepper.step` does. It returns the new state and
#: next-token probabilities: taking the log of the top k alone is cheaper.
Step = Callable[[Any, Move], tuple[Float[Array, "batch beam vocab"], Any]]

#: Steps in one `lax.scan`. The loop asks whether to go on only between scans, because an
#: accelerator has to wait for each answer.
STRIDE = 2


@struct.dataclass
class TokenRules:
    """The token that opens a hypothesis, those that end one, and those never to be chosen."""

    start: Int[Array, ""]
    ends: Int[Array, " ends"]
    banned: Bool[Array, " vocab"]


@struct.dataclass
class Hypothesis:
    """The best translations in each row, best first. An empty place has a `logprob` of -inf.

    `logprob` includes the end token; `tokens` does not.
    """

    tokens: Int[Array, "batch kept steps"]
    length: Int[Array, "batch kept"]
    end: Int[Array, "batch kept"]
    logprob: Float[Array, "batch kept"]
    #: Whether the length limit ended it, rather than the model.
    cut: Bool[Array, "batch kept"]


class Pruning(NamedTuple):
    """How a search drops hopeless hypotheses, which is not exact."""

    #: How far, in nats, a hypothesis may fall behind the best of its row.
    margin: float
    #: The hypotheses of all rows that one step runs, or `None` for all. Rows that do not fit wait.
    lanes: int | None = None


class Candidates(NamedTuple):
    """The tokens by which each hypothesis may be extended in one step."""

    #: The log-probability of each hypothesis so far.
    logprobs: Float[Array, "batch beam"]
    #: The next-token probabilities, with 0 for banned tokens and for end tokens.
    probabilities: Float[Array, "batch beam vocab"]
    #: The k likeliest tokens, best first, and their probabilities.
    tokens: Int[Array, "batch beam k"]
    top: Float[Array, "batch beam k"]
    #: The probability of the likeliest end token, and of all end tokens together.
    end: Float[Array, "batch beam"]
    any_end: Float[Array, "batch beam"]
    #: The steps that each row may take after this one.
    left: Int[Array, " batch"]


class Choice(NamedTuple):
    """The hypotheses that live on, best first, and the scores of those that end (else -inf)."""

    parents: PerBeam
    tokens: PerBeam
    logprobs: Float[Array, "batch beam"]
    ending: Float[Array, "batch beam"]
    guide: "Guide"


@struct.dataclass
class Guide:
    """Chooses among a step's candidates. This one takes the likeliest.

    `terms.py` and `sampling.py` have others. Any arrays that it holds have the rows first.
    """

    def permitted(self, probabilities: Float[Array, "batch beam vocab"]) -> Array:
        """Sets the probability of each token that may not come next to 0."""
        return probabilities

    def choose(self, candidates: Candidates) -> Choice:
        batch, beam, k = candidates.tokens.shape
        totals = candidates.logprobs[..., None] + jnp.log(candidates.top)
        logprobs, chosen = jax.lax.top_k(totals.reshape(batch, -1), beam)
        tokens = jnp.take_along_axis(candidates.tokens.reshape(batch, -1), chosen, axis=1)
        ending = among_best(candidates.logprobs + jnp.log(candidates.end), logprobs)
        return Choice(chosen // k, tokens, logprobs, ending, self)


def among_best(
    ending: Float[Array, "batch beam"], live: Float[Array, "batch beam"]
) -> Float[Array, "batch beam"]:
    """Keeps an ending score only if it is among the `beam` best of this step's candidates."""
    bar = jax.lax.top_k(jnp.concatenate([ending, live], 1), live.shape[1])[0][:, -1:]
    return jnp.where(ending >= bar, ending, -jnp.inf)


@struct.dataclass
class SearchState:
    """The beam searches of a batch, one in each row. A row that is not `running` is free."""

    running: Bool[Array, " batch"]
    #: The steps that the row has needed so far, and the most it may take.
    time: Int[Array, " batch"]
    limits: Int[Array, " batch"]
    #: The step function's state, and the last token and the parent of each live hypothesis.
    state: Any
    last: PerBeam
    parents: PerBeam
    live: Int[Array, "batch beam steps"]
    live_logprobs: Float[Array, "batch beam"]
    best: Hypothesis
    best_score: Float[Array, "batch kept"]
    #: The number of hypotheses that have ended.
    ended: Int[Array, " batch"]
    guide: Guide


def begin(
    state: Any,
    rules: TokenRules,
    limits: Int[Array, " batch"],
    beam: int,
    steps: int,
    guide: Guide | None = None,
    kept: int = 1,
) -> SearchState:
    """Starts searches for the `kept` best hypotheses, at most `beam` of them.

    `limits` counts the tokens of each, end included. No limit may exceed `steps`.
    """
    batch = len(limits)
    live = jnp.zeros((batch, beam, steps), jnp.int32)
    zeros = jnp.zeros(batch, jnp.int32)
    none, never = live[:, :kept, 0], jnp.full((batch, kept), -jnp.inf, jnp.float32)
    return SearchState(
        running=limits > 0,
        time=zeros,
        limits=limits,
        state=state,
        last=jnp.full((batch, beam), rules.start, jnp.int32),
        parents=live[..., 0],
        live=live,
        # All beams start alike, so only the first counts.
        live_logprobs=jnp.full((batch, beam), -jnp.inf, jnp.float32).at[:, 0].set(0),
        best=Hypothesis(live[:, :kept], none, none, never, none > 0),
        best_score=never,
        ended=zeros,
        guide=guide or Guide(),
    )


def advance(
    step: Step,
    search: SearchState,
    rules: TokenRules,
    length_penalty: float | Array = 0.0,
    pause: Callable[[SearchState], Array | bool] = lambda _: False,
    pruning: Pruning | None = None,
) -> tuple[SearchState, Int[Array, ""]]:
    """Searches for the hypotheses with the greatest `logprob / ((5 + t) / 6) ** length_penalty`.

    It stops when no row is running or `pause` says so, and also returns the steps that it took.
    """

    def one(s: SearchState, _: None) -> tuple[SearchState, None]:
        if pruning and pruning.lanes:
            moving, lanes = _assign_lanes(s, pruning.lanes)
            return _where(moving, _extend(step, s, rules, length_penalty, pruning, lanes), s), None
        return _extend(step, s, rules, length_penalty, pruning), None

    return jax.lax.while_loop(
        lambda carry: carry[0].running.any() & jnp.logical_not(pause(carry[0])),
        lambda carry: (jax.lax.scan(one, carry[0], length=STRIDE)[0], carry[1] + STRIDE),
        (search, jnp.int32(0)),
    )


def _assign_lanes(s: SearchState, count: int) -> tuple[Bool[Array, " batch"], Lanes]:
    """Picks the rows that step now, those with the most steps left first, and gives them lanes."""
    alive = s.running[:, None] & jnp.isfinite(s.live_logprobs)
    order = jnp.argsort(s.time - s.limits)
    fitting = alive.sum(1)[order].cumsum() <= count
    moving = s.running & fitting[jnp.argsort(order)]
    return moving, Lanes.of(alive & moving[:, None], count)


def _extend(
    step: Step,
    s: SearchState,
    rules: TokenRules,
    exponent: float | Array,
    pruning: Pruning | None,
    lanes: Lanes | None = None,
) -> SearchState:
    """Takes one step in every row, and stops those whose best hypotheses cannot be beaten."""
    batch, beam, steps = s.live.shape
    rows = jnp.arange(batch)
    probabilities, state = step(s.state, Move(s.last, s.parents, lanes))
    length = s.time + s.running

    def penalty(length: Array) -> Array:
        return ((5 + length) / 6) ** exponent

    # Ended and live candidates are ranked apart, so the ended never take a live one's place.
    ends = probabilities[..., rules.ends]
    allowed = jnp.where(rules.banned.at[rules.ends].set(True), 0, probabilities)
    allowed = s.guide.permitted(allowed)
    top, tokens = top_k(allowed, min(beam, allowed.shape[2]))
    if lanes:  # Only the plain guide runs with lanes, and it reads no other probabilities.
        top, tokens, ends = map(lanes.unpack, (top, tokens, ends))
    left = s.limits - length
    candidates = Candidates(s.live_logprobs, allowed, tokens, top, ends.max(-1), ends.sum(-1), left)
    parents, last, live_logprobs, ending, guide = s.guide.choose(candidates)
    now = jnp.arange(steps) == s.time[:, None, None]
    live = jnp.where(now, last[..., None], s.live[rows[:, None], parents])

    ended, at_limit = s.ended + jnp.isfinite(ending).sum(1), length >= s.limits
    end, zeros = rules.ends[ends.argmax(-1)], jnp.zeros_like(last)
    finished = Hypothesis(s.live, zeros + s.time[:, None], end, ending, zeros > 0)
    unfinished = Hypothesis(live, zeros + length[:, None], end, live_logprobs, zeros == 0)
    # Unfinished hypotheses take only the places that no ended one has.
    scores = s.best_score, ending / penalty(length)[:, None], jnp.full_like(ending, -jnp.inf)
    best_score, order = jax.lax.top_k(jnp.concatenate(scores, 1), kept := s.best_score.shape[1])
    spare = jnp.arange(kept) - ended[:, None]
    order = jnp.where(at_limit[:, None] & (spare >= 0), kept + beam + spare, order)
    best = jax.tree.map(
        lambda *x: jnp.concatenate(x, 1)[rows[:, None], order], s.best, finished, unfinished
    )
    best, best_score = _where(s.running, (best, best_score), (s.best, s.best_score))

    leader = live_logprobs[:, 0]
    hopeless = leader / penalty(s.limits) <= best_score[:, -1]
    enough = (ended >= beam) & (leader / penalty(length) <= best_score[:, 0])
    if pruning:
        hopeless |= (leader + pruning.margin) / penalty(length) <= best_score[:, -1]
        behind = live_logprobs < leader[:, None] - pruning.margin
        live_logprobs = jnp.where(behind, -jnp.inf, live_logprobs)
    running = s.running & ~(at_limit | hopeless | enough)
    return SearchState(
        running=running,
        time=length,
        limits=s.limits,
        state=state,
        last=last,
        parents=parents,
        live=live,
        live_logprobs=live_logprobs,
        best=best,
        best_score=best_score,
        ended=ended,
        guide=guide,
    )


def _where(condition: Bool[Array, " batch"], new: Any, old: Any) -> Any:
    """Takes each row from `new` or from `old`. Keys and values all come from `new`."""

    def choose(a: Any, b: Any) -> Any:
        if isinstance(a, KV):
            return a
        return jnp.where(condition.reshape(-1, *[1] * (a.ndim - 1)), a, b)

    return jax.tree.map(choose, new, old, is_leaf=lambda node: isinstance(node, KV))
