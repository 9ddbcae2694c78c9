import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dempt_jax.config.schema import ContextConfig
from dempt_jax.data.batch import placements, to_batch
from dempt_jax.data.builder import ExampleBuilder
from dempt_jax.data.examples import measure
from dempt_jax.data.packing import Shape, pack
from dempt_jax.data.shapes import (
    RowCosts,
    all_trims,
    choose_shape,
    choose_trims,
    first_fit,
    inference_shape,
)
from dempt_jax.text.framing import Framing

BARE = Framing(1, 2)
CUED = Framing(1, 2, context_before=(3, 4), source_before=(5,), source_after=(6,))
LENGTHS = st.lists(st.lists(st.integers(1, 15), min_size=1, max_size=12), min_size=1, max_size=4)
COSTS = RowCosts(pair=1e-3, label=0.7)
BUDGET = st.integers(0, 30)


def make_examples(sources, targets, context, framing):
    return ExampleBuilder(context, framing).from_documents(sources, targets)


def documents_of(lengths):
    ids = itertools.count(10)
    return [[tuple(itertools.islice(ids, n)) for n in document] for document in lengths]


@given(LENGTHS, BUDGET)
def test_sliding_context_is_the_latest_whole_sentences(lengths, budget):
    documents = documents_of(lengths)
    for e in make_examples(documents, None, ContextConfig(budget, "sliding"), CUED):
        before = documents[e.document][: e.sentence]
        tails = [sum(before[i:], ()) for i in range(len(before))]
        fitting = [tail for tail in tails if len(tail) <= budget]
        expected = fitting[0] if fitting else before[-1][-budget:] if before and budget else ()
        assert e.context == ((3, 4, *expected) if expected else ())
        assert e.source == (5, *documents[e.document][e.sentence], 6)


@given(LENGTHS, BUDGET)
def test_shared_context_holds_the_sliding_one_and_at_most_twice_the_budget(lengths, budget):
    documents = documents_of(lengths)
    sliding, shared = (
        make_examples(documents, None, ContextConfig(budget, p), BARE)
        for p in ("sliding", "shared")
    )
    for own, e in zip(sliding, shared, strict=True):
        before = sum(documents[e.document][: e.sentence], ())
        assert len(own.context) <= len(e.context) <= 2 * budget
        assert e.context == before[len(before) - len(e.context) :]


@given(LENGTHS, BUDGET)
def test_disjoint_context_holds_the_previous_sentence_and_encodes_no_token_twice(lengths, budget):
    documents = documents_of(lengths)
    sliding, disjoint = (
        make_examples(documents, None, ContextConfig(budget, p), BARE)
        for p in ("sliding", "disjoint")
    )
    for most, e in zip(sliding, disjoint, strict=True):
        previous = documents[e.document][e.sentence - 1] if e.sentence else ()
        assert min(len(previous), budget) <= len(e.context) <= len(most.context)
        assert e.context == most.context[len(most.context) - len(e.context) :]
    encoded = [token for window in {e.window for e in disjoint} for token in window]
    assert len(encoded) == len(set(encoded))


@given(st.lists(st.tuples(*[st.integers(1, 64)] * 3), min_size=1, max_size=30), st.floats(0, 300))
def test_trims_hold_every_batch_and_each_repays_its_price(used, price):
    def total(trims):
        return sum(COSTS.of_row(first_fit(Shape(*slots), trims)) for slots in used)

    candidates = all_trims(Shape(64, 64, 64))
    trims = choose_trims(used, candidates, COSTS, price)
    (single,) = choose_trims(used, candidates, COSTS, math.inf)
    assert single == tuple(-(-np.max(used, 0) // 16) * 16) and len(trims) <= 4
    assert total([single]) - total(trims) >= price * (len(trims) - 1) - 1e-6


@pytest.mark.parametrize("policy", ["sliding", "shared", "disjoint"])
@given(LENGTHS, BUDGET)
def test_a_batch_holds_every_example_once_and_whole(policy, lengths, budget):
    documents = documents_of(lengths)
    examples = make_examples(documents, documents, ContextConfig(budget, policy), CUED)
    shape = choose_shape(measure(examples), COSTS)
    rows = pack(examples, shape, np.random.default_rng(0))
    c, s, t, labels, *_ = to_batch(rows, shape, len(rows))
    seen = []
    for r, row in enumerate(rows):
        for segment, (e, *_) in enumerate(placements(row), start=1):
            in_s, in_t = s.segments[r] == segment, t.segments[r] == segment
            in_c = c.segments[r] == s.windows[r, in_s][0]
            assert tuple(c.tokens[r, in_c][: s.context_lengths[r, in_s][0]]) == e.context
            assert tuple(s.tokens[r, in_s]) == e.source
            target = documents[e.document][e.sentence]
            assert (tuple(t.tokens[r, in_t]), tuple(labels[r, in_t])) == (
                (1, *target),
                (*target, 2),
            )
            seen.append(e)
    assert sorted(seen, key=lambda e: (e.document, e.sentence)) == examples


@pytest.mark.parametrize("policy", ["sliding", "shared"])
def test_small_files_share_one_shape_and_a_large_one_gets_a_better(policy):
    context, rng = ContextConfig(256, policy), np.random.default_rng(0)

    def examples(documents, longest):
        lengths = rng.integers(2, longest, (documents, 10))
        return make_examples(documents_of(lengths), None, context, CUED)

    (usual,) = {inference_shape(measure(examples(1, n)), COSTS, context) for n in (5, 30, 80, 120)}
    large = examples(200, 12)
    own = inference_shape(measure(large), COSTS, context)
    work = [len(pack(large, shape)) * COSTS.of_row(shape) for shape in (own, usual)]
    assert work[0] < 0.8 * work[1]
