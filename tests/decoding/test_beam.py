"""Search over a toy language model whose next token depends on the whole history."""

import collections
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dempt_jax.decoding.beam import Pruning, TokenRules, advance, begin
from dempt_jax.decoding.sampling import SamplingGuide

START, END, WORDS, VOCAB, STATES, STEPS = 0, 1, (2, 3, 4), 5, 997, 6
VOCABULARY = TokenRules(np.int32(START), np.array([END]), np.arange(VOCAB) == START)


def table(seed, end_bias=-1.0):
    logits = 2 * np.random.default_rng(seed).normal(size=(STATES, VOCAB))
    return np.asarray(jax.nn.log_softmax(logits + end_bias * (np.arange(VOCAB) == END)))


def after(state, token):
    return (state * 31 + token + 1) % STATES


def search(*arguments, **options):
    """Each row's best hypothesis, as its tokens and whole."""
    r = jax.tree.map(lambda x: x[:, 0], search_many(*arguments, **options))
    return [tuple(t[:n]) for t, n in zip(r.tokens.tolist(), r.length, strict=True)], r


def search_many(
    logprobs, starts, limits, beam, penalty=0.0, steps=STEPS, on_step=None, pruning=None, **more
):
    def step(state, move):
        if on_step:
            jax.debug.callback(on_step)
        state = after(jnp.take_along_axis(state, move.parents, axis=1), move.tokens)
        return jnp.exp(logprobs)[move.lanes.pack(state) if move.lanes else state], state

    state = np.repeat(np.array(starts)[:, None], beam, axis=1)

    def run(state, vocabulary, limits):
        first = begin(state, vocabulary, limits, beam, steps, **more)
        return advance(step, first, vocabulary, penalty, pruning=pruning)[0].best

    return jax.device_get(jax.jit(run)(state, VOCABULARY, np.array(limits)))


def logprob(logprobs, state, tokens):
    total = 0.0
    for previous, token in itertools.pairwise([START, *tokens]):
        state = after(state, previous)
        total += logprobs[state, token]
    return total


def test_beam_one_is_greedy():
    logprobs = table(0)
    found, result = search(logprobs, range(60), [STEPS] * 60, beam=1, penalty=1.0)
    for start, tokens in enumerate(found):
        state, greedy = after(start, START), []
        while len(greedy) < STEPS and (token := 1 + logprobs[state, 1:].argmax()) != END:
            greedy.append(token)
            state = after(state, token)
        assert tokens == tuple(greedy)
        assert result.cut[start] == (len(greedy) == STEPS)
    assert 0 < result.cut.sum() < 60


@pytest.mark.parametrize("penalty", [0.0, 1.0, 3.0])
def test_a_wide_beam_finds_the_best_sequence(penalty):
    logprobs = table(1)
    everything = [s for n in range(5) for s in itertools.product(WORDS, repeat=n)]
    found, result = search(logprobs, range(20), [5] * 20, beam=4 * 3**4, penalty=penalty)
    for start, tokens in enumerate(found):
        totals = {s: logprob(logprobs, start, [*s, END]) for s in everything}
        assert tokens == max(totals, key=lambda s: totals[s] / ((6 + len(s)) / 6) ** penalty)
        assert result.logprob[start] == pytest.approx(totals[tokens], abs=1e-5)
    assert found != search(logprobs, range(20), [5] * 20, beam=1)[0]


@pytest.mark.parametrize("penalty", [0.0, 1.0])
def test_a_wide_beam_finds_the_n_best_sequences(penalty):
    logprobs = table(1)
    everything = [s for n in range(5) for s in itertools.product(WORDS, repeat=n)]
    r = search_many(logprobs, range(10), [5] * 10, beam=4 * 3**4, penalty=penalty, kept=6)
    for start in range(10):
        totals = {s: logprob(logprobs, start, [*s, END]) for s in everything}
        best = sorted(totals, key=lambda s: -totals[s] / ((6 + len(s)) / 6) ** penalty)[:6]
        assert [tuple(t[:n]) for t, n in zip(r.tokens[start], r.length[start], strict=True)] == best
        np.testing.assert_allclose(r.logprob[start], [totals[s] for s in best], atol=1e-5)


def test_keeping_more_hypotheses_does_not_change_the_best():
    arguments = table(2, end_bias=-2), range(60), [STEPS, 3] * 30, 3, 1.0
    assert search(*arguments, kept=3)[0] == search(*arguments)[0]
    many = search_many(*arguments, kept=3)
    # Where too few ended before the limit, unfinished ones come after them.
    assert np.isfinite(many.logprob).all() and (many.cut[:, -1] > many.cut[:, 0]).any()
    assert (np.diff(many.cut.astype(int)) >= 0).all()


@pytest.mark.parametrize("temperature", [1.0, 0.5])
def test_samples_follow_the_models_distribution(temperature):
    logprobs, rows, beam = table(6, end_bias=0), 500, 8
    guides = [SamplingGuide.of(None, seed, temperature) for seed in range(rows)]
    guide = jax.tree.map(lambda *x: np.concatenate(x), *guides)
    r = search_many(logprobs, [7] * rows, [3] * rows, beam, guide=guide, kept=beam)
    drawn = [
        (*tokens[:length], *[END] * (not cut))
        for row in zip(r.tokens.tolist(), r.length, r.cut, strict=True)
        for tokens, length, cut in zip(*row, strict=True)
    ]
    np.testing.assert_allclose(r.logprob.ravel(), [logprob(logprobs, 7, s) for s in drawn], 1e-4)
    tempered = jax.nn.log_softmax(np.where(VOCABULARY.banned, -np.inf, logprobs / temperature))
    counts = collections.Counter(drawn)
    expected = np.exp([logprob(np.asarray(tempered), 7, s) for s in counts])
    assert expected.sum() > 0.99
    np.testing.assert_allclose(np.divide([*counts.values()], len(drawn)), expected, atol=0.025)
    # The samples of one row are independent, so two agree as often as chance says.
    by_row = (drawn[n : n + beam] for n in range(0, len(drawn), beam))
    agreeing = np.mean([a == b for row in by_row for a, b in itertools.combinations(row, 2)])
    assert agreeing == pytest.approx((expected**2).sum(), abs=0.03)


def test_batch_mates_and_their_limits_change_nothing():
    logprobs, limits = table(2, end_bias=-3), [2, 6, 0, 3]
    together, _ = search(logprobs, range(4), limits, beam=3, penalty=1.0)
    alone = [search(logprobs, [i], [n], beam=3, penalty=1.0)[0][0] for i, n in enumerate(limits)]
    assert together == alone
    assert all(len(tokens) <= limit for tokens, limit in zip(together, limits, strict=True))


def test_it_stops_when_every_hypothesis_has_ended():
    calls = []
    logprobs = table(3, end_bias=3)
    search(logprobs, range(8), [200] * 8, beam=4, steps=200, on_step=lambda: calls.append(1))
    jax.effects_barrier()
    assert 0 < len(calls) < 20


def test_a_large_vocabulary_gives_the_beams_of_a_full_sort():
    beam, vocab = 3, 1001
    logprobs = np.asarray(jax.nn.log_softmax(np.random.default_rng(0).normal(size=(5, vocab))))
    vocabulary = TokenRules(np.int32(START), np.array([END]), np.arange(vocab) == START)

    def step(state, move):
        return jnp.exp(logprobs)[:, None].repeat(beam, 1), state

    first = begin((), vocabulary, np.ones(5, np.int32), beam, 2)
    found, _ = jax.jit(advance, static_argnums=0)(step, first, jax.device_put(vocabulary))
    np.testing.assert_array_equal(found.best.tokens[:, 0, 0], 2 + logprobs[:, 2:].argmax(1))
    best = -np.sort(-logprobs[:, 2:])[:, :beam]
    pairs = (best[:, :, None] + best[:, None]).reshape(5, -1)
    np.testing.assert_allclose(found.live_logprobs, -np.sort(-pairs)[:, :beam], 1e-5)


def test_pruning_lies_between_greedy_and_exact_search():
    def found(beam, pruning=None):
        return search(table(4), range(40), [STEPS] * 40, beam, pruning=pruning)[0]

    assert found(4, Pruning(100.0)) == found(4) != found(1)
    # Without a margin one hypothesis lives, though it may end where greedy search goes on.
    narrowest = found(4, Pruning(0.0))
    assert narrowest != found(4)
    assert all(a == b[: len(a)] for a, b in zip(narrowest, found(1), strict=True))


@pytest.mark.parametrize("lanes", [4, 30])
def test_waiting_for_a_lane_changes_no_result(lanes):
    limits = [STEPS, 3, 5, 2] * 5
    waited, free = (
        search(table(5, end_bias=-2), range(20), limits, 4, 1.0, pruning=Pruning(1.5, n))
        for n in (lanes, None)
    )
    assert waited[0] == free[0]
    np.testing.assert_allclose(waited[1].logprob, free[1].logprob, 1e-6)
