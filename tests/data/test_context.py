"""Tests target context, random context, windows and chunks against plain Python."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dempt_jax import DemptError
from dempt_jax.config.schema import ContextConfig
from dempt_jax.data.builder import ExampleBuilder, GrowingDocument
from dempt_jax.data.examples import measure
from dempt_jax.data.token_text import TokenText
from dempt_jax.text.framing import Framing

FRAMING = Framing(1, 2, context_before=(3, 4), source_before=(5,), source_after=(6,), separator=7)
PAIR = st.tuples(st.integers(0, 9), st.integers(0, 9))
LENGTHS = st.lists(st.lists(PAIR, min_size=1, max_size=8), min_size=1, max_size=4)
BUDGET, SENTENCES = st.integers(0, 40), st.none() | st.integers(0, 3)


def sides_of(lengths):
    ids = itertools.count(10)
    return [
        [[tuple(itertools.islice(ids, p[side])) for p in d] for d in lengths] for side in (0, 1)
    ]


def examples(sides, seed=0, grouping="context", positions=None, **keys):
    """Builds all examples, and checks that the sizes computed without building them are right."""
    texts = [*map(TokenText.of, sides)]
    numbers = np.arange(len(texts[0].offsets) - 1)
    builder = ExampleBuilder(
        ContextConfig(**keys), FRAMING, seed=seed, grouping=grouping, positions=positions
    )
    lazy = builder.examples(*texts, numbers)
    np.testing.assert_array_equal(lazy.sizes().slots, measure(list(lazy)).slots)
    return list(lazy)


def latest(units, budget, count):
    """Returns the longest tail of `units` with at most `budget` tokens and `count` units."""
    units = units if count is None else units[max(len(units) - count, 0) :]
    return next(units[i:] for i in range(len(units) + 1) if sum(map(len, units[i:])) <= budget)


@given(LENGTHS, BUDGET, SENTENCES)
def test_target_context_is_the_latest_pairs(lengths, budget, count):
    sources, targets = sides = sides_of(lengths)
    for e in examples(sides, tokens=budget, sentences=count, target=True):
        before = zip(sources[e.document][: e.sentence], targets[e.document], strict=False)
        units = [
            ((5, *s, 6, 1, *t) if t else (*FRAMING.context_before, *s)) * bool(s) for s, t in before
        ]
        everything = sum(latest(units, 1000, count), ())
        end = everything[max(len(everything) - budget, 0) :]
        assert e.context == (sum(latest(units, budget, count), ()) or end)


@given(LENGTHS, BUDGET, SENTENCES, st.booleans())
def test_a_window_has_the_same_whole_sentences_on_both_sides(lengths, budget, count, many):
    sources, targets = sides = sides_of(lengths)
    for e in examples(sides, grouping="windows", tokens=budget, sentences=count, many_to_many=many):
        own, translations = sources[e.document], targets[e.document]
        first = e.sentence - len(latest(own[: e.sentence], budget, count))
        earlier = [n for n in range(first, e.sentence) if own[n]]
        source, target = (
            (*(x for n in earlier for x in (*side[n], 7)), *side[e.sentence])
            for side in (own, translations)
        )
        target = target if many else translations[e.sentence]
        assert (e.context, e.source, e.labels) == ((), (5, *source, 6), (*target, 2))
        assert e.labels[e.earlier_labels :] == (*translations[e.sentence], 2)
        for tokens, breaks in ((e.source, e.source_breaks), (e.target_inputs, e.target_breaks)):
            assert list(breaks) == [i for i, token in enumerate(tokens) if token == 7]


@pytest.mark.parametrize("policy", ["sliding", "shared"])
@given(LENGTHS, st.integers(0, 9))
def test_random_context_is_the_context_of_a_sentence_elsewhere(policy, lengths, seed):
    sides = sides_of([*lengths, [(3, 3)] * 4, [(2, 2)] * 5])
    true = examples(sides, tokens=12, policy=policy)
    drawn = examples(sides, seed, tokens=12, policy=policy, origin="random")
    for own, e in zip(true, drawn, strict=True):
        others = {x.context for x in true if x.document != e.document and x.context}
        assert e.context in (others if own.context else {()}) and e.source == own.source


def test_random_context_follows_the_seed_and_needs_other_documents():
    sides = sides_of([[(2, 2)] * 9] * 3)
    first, again, other = (examples(sides, seed, origin="random") for seed in (0, 0, 1))
    assert first == again != other
    with pytest.raises(DemptError, match="at least two documents"):
        examples(sides_of([[(2, 2)] * 9, [(2, 2)]]), origin="random")


@given(LENGTHS)
def test_the_sentence_as_its_own_context(lengths):
    assert all(e.context == e.source for e in examples(sides_of(lengths), origin="sentence"))


@given(LENGTHS, BUDGET)
def test_chunks_hold_each_sentence_once_and_are_as_long_as_the_budget_allows(lengths, budget):
    sources, _ = sides = sides_of(lengths)
    chunks = examples(sides, grouping="chunks", tokens=budget, many_to_many=True)
    places = [(e.document, s) for e in chunks for s in (*e.chunk_sentences, e.sentence)]
    assert places == [(d, s) for d, document in enumerate(sources) for s in range(len(document))]
    for e in chunks:
        size = sum(len(sources[e.document][s]) + 1 for s in (*e.chunk_sentences, e.sentence))
        assert size <= budget or not e.chunk_sentences
        assert all(size + len(x) + 1 > budget for x in sources[e.document][e.sentence + 1 :][:1])


@pytest.mark.parametrize(("sentences", "pairs"), [(8, 15), (5, 9), (1, 1)])
def test_multi_resolution_pairs(sentences, pairs):
    sources, targets = sides = sides_of([[(1, 1)] * sentences])
    whole = examples(sides, grouping="resolutions", many_to_many=True)
    assert len(whole) == pairs
    assert all(
        len(e.source_breaks) == len(e.target_breaks) == len(e.chunk_sentences) for e in whole
    )

    def span(e):
        return e.sentence - len(e.source_breaks), e.sentence

    last = examples(sides, grouping="resolutions", many_to_many=False)
    beginnings = {(a, j) for a, b in map(span, whole) for j in range(a, b + 1)}
    assert sorted(map(span, last)) == sorted(beginnings)
    assert all(e.labels == (*targets[0][e.sentence], 2) for e in last)
    assert all(e.source[1] == sources[0][span(e)[0]][0] for e in last)


@pytest.mark.parametrize(("shift", "earlier"), [(0, 3), (4, 2), ("window", 1)])
def test_a_window_past_the_learned_positions_loses_its_oldest_context(caplog, shift, earlier):
    sources, _ = sides = sides_of([[(9, 9)] * 6])
    last = examples(sides, grouping="windows", positions=41, shift=shift, many_to_many=True)[-1]
    assert len(last.source_breaks) == earlier and last.source[1] == sources[0][5 - earlier][0]
    assert "would pass the model's 41 learned positions" in caplog.text


@given(
    lengths=st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=25),
    tokens=st.integers(0, 30),
    sentences=st.none() | st.integers(0, 4),
    policy=st.sampled_from(["sliding", "shared"]),
)
def test_a_growing_document_gives_the_whole_ones_contexts(lengths, tokens, sentences, policy):
    ids = itertools.count(10)
    pairs = [[tuple(itertools.islice(ids, n)) for n in pair] for pair in lengths]
    context = ContextConfig(tokens=tokens, policy=policy, sentences=sentences, target=True)
    builder = ExampleBuilder(context, Framing(0, 1, source_before=(2,)))
    whole = builder.from_documents(*([side] for side in zip(*pairs, strict=True)))
    growing = GrowingDocument(builder)
    for (source, target), expected in zip(pairs, whole, strict=True):
        assert growing.next_example(source).context == expected.context
        growing.pairs.append((source, target))


@pytest.mark.parametrize("policy", ["sliding", "shared"])
def test_a_growing_document_forgets_what_no_context_needs(policy):
    growing = GrowingDocument(ExampleBuilder(ContextConfig(20, policy, target=True), Framing(0, 1)))
    for _ in range(100):
        growing.next_example((5, 6))
        growing.pairs.append(((5, 6), (7, 8)))
        assert len(growing.pairs) <= 9
