import collections
from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from dempt_jax.data.examples import Example
from dempt_jax.decoding import forward, sizes, table
from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.intake import Intake
from dempt_jax.decoding.scheduler import Scheduler
from dempt_jax.decoding.terms import TokenTerm
from tests.support.engine import search_examples
from tests.support.systems import tiny_model
from tests.support.tiny import adapted


def examples_of_lengths(lengths, context=0):
    rng = np.random.default_rng(0)

    def tokens(count):
        return tuple(rng.integers(10, 300, count).tolist())

    return [Example(0, i, tokens(context), context, tokens(n)) for i, n in enumerate(lengths)]


def by_sentence(found):
    return {example.sentence: h.tokens[: h.length].tolist() for example, h in found}


def search(model, examples, **options):
    return by_sentence(search_examples(model, examples, replace(model.settings.decode, **options)))


@pytest.fixture
def table_sizes(monkeypatch):
    """The table's rows, slots and steps each time that it runs."""
    seen, run = [], Scheduler._run

    def watched(scheduler, endings):
        table = scheduler._table
        seen.append((table.rows, table.slots, table.steps))
        return run(scheduler, endings)

    monkeypatch.setattr(Scheduler, "_run", watched)
    return seen


@pytest.mark.parametrize("beam", [1, 4])
def test_refilling_and_resizing_change_no_translation(model, monkeypatch, table_sizes, beam):
    examples = examples_of_lengths([3, 9, 5, 70, 4, 8, 2, 6, 11, 3, 7, 5] + [4] * 30)
    alone = search(model, examples, beam=beam, batch_size=1)
    table_sizes.clear()
    monkeypatch.setattr(sizes, "SLOTS", 48)
    monkeypatch.setattr(sizes, "_FEWEST_HYPOTHESES", 2 * beam)
    assert search(model, examples, beam=beam, batch_size=4) == alone
    rows, slots, _ = np.diff(table_sizes, axis=0).T
    assert (slots > 0).any() and (rows < 0).any()


def test_rows_stay_full_and_encoding_stays_just_ahead(model, monkeypatch):
    taken, encode = [], Intake.encode
    monkeypatch.setattr(Intake, "encode", lambda *x: (taken.append(1) or e for e in encode(*x)))
    engine, steps = Engine(model, replace(model.settings.decode, batch_size=4)), 0
    for example in examples_of_lengths(np.random.default_rng(1).integers(2, 40, 120)):
        engine.submit(example)
    for done, (_, (hypothesis,)) in enumerate(engine.results()):
        assert len(taken) - done <= 3 * max(4, jax.device_count())
        steps += hypothesis.length
    useful, run = engine.first[0].useful_steps, engine.first[0].row_steps
    assert steps <= useful <= run and useful > 0.9 * run


def test_sentences_join_a_running_search_and_return_as_they_end(model, table_sizes):
    first, long, *late, longer = examples = examples_of_lengths([2, 90, 3, 4, 5, 6, 7, 400])
    engine = Engine(model, model.settings.decode)
    requests = [engine.submit(first), engine.submit(long)]
    found = engine.step()
    assert [request for request, _ in found] == requests[:1] and engine.pending == 1

    for example in (*late, longer):
        engine.submit(example)
    found += engine.results()
    order = [request.example for request, _ in found]
    assert order[-2:] == [long, longer] and not engine.step()
    # The table grew in each of its dimensions while `long` was in it.
    assert (np.max(table_sizes, 0) > table_sizes[0]).all()
    expected = search(model, examples, batch_size=1)
    assert by_sentence((request.example, h) for request, (h,) in found) == expected


def test_requests_for_one_example_each_get_their_own_result(model):
    (example,), engine = examples_of_lengths([5]), Engine(model, model.settings.decode)
    short, long = (21, 22), tuple(range(30, 42))
    terms = [(), (), [TokenTerm(short, short, 1)], [TokenTerm(long, long, 1)]]
    requests = [engine.submit(example, own) for own in terms[:3]]
    found = dict([*engine.step(), *engine.step()])
    requests.append(engine.submit(example, terms[3]))  # Its term does not fit the table so far.
    found |= dict(engine.results())
    a, b, c, d = (bytes(np.int32(h.tokens[: h.length])) for (h,) in map(found.get, requests))
    assert a == b and np.int32(short).tobytes() in c and np.int32(long).tobytes() in d


@pytest.mark.parametrize("system", ["cmt_pt", "transformer"])
def test_a_warm_engine_compiles_nothing(llama, keys, system, caplog, table_sizes):
    model = tiny_model(system, llama, keys)
    config = replace(model.settings.decode, beam=5, batch_size=8)  # No other test has this beam.
    engine = Engine(model, config)
    with jax.log_compiles():
        engine.warm_up(sentences=8, tokens=20)
        assert "Compiling" in caplog.text
        caplog.clear()
        table_sizes.clear()
        for lengths in ([3], [20, 4, 9, 2, 17, 6, 11], [5, 5]):
            for example in examples_of_lengths(lengths, min(model.settings.context.tokens, 7)):
                engine.submit(example)
            assert len([*engine.results()]) == len(lengths)
    assert "Compiling" not in caplog.text and {size[0] for size in table_sizes} == {1, 4, 8}


def test_an_accelerator_refills_rows_with_few_calls(model, monkeypatch):
    calls = collections.Counter()
    for owner, name in (Scheduler, "_run"), (Scheduler, "_admit"), (forward, "_call"):
        monkeypatch.setattr(owner, name, counted(calls, name, getattr(owner, name)))
    examples = examples_of_lengths(np.random.default_rng(2).integers(20, 70, 200))
    expected = search(model, examples, beam=1, batch_size=64)
    on_cpu = calls.copy()
    calls.clear()
    monkeypatch.setattr(forward, "jax", SimpleNamespace(default_backend=lambda: "gpu"))
    monkeypatch.setattr(sizes, "jax", forward.jax)
    assert search(model, examples, beam=1, batch_size=64) == expected
    assert all(calls[name] < 0.6 * count for name, count in on_cpu.items())
    assert calls.total() < 0.4 * len(examples)


def counted(calls, name, function):
    return lambda *arguments: calls.update([name]) or function(*arguments)


@pytest.mark.parametrize("family", ["llama", pytest.param("bloom", marks=pytest.mark.slow)])
def test_pruned_sentences_do_not_depend_on_their_lanes(backbones, family, monkeypatch):
    model = adapted(backbones[family][0])[0]
    examples = examples_of_lengths([3, 9, 5, 30, 4, 8, 2, 6, 11, 3, 7, 5], context=4)
    options = {"beam": 4, "prune": 0.3, "shortlist": 8}
    monkeypatch.setattr(table, "_FEWEST_LANES", 4)
    alone = search(model, examples, batch_size=1, **options)  # Its lanes hold all of its beams.
    assert search(model, examples, batch_size=4, **options) == alone
    assert alone != search(model, examples, beam=4, batch_size=1)
    wide = search(model, examples, beam=4, batch_size=4, prune=1e3, shortlist=10**6)
    assert wide == search(model, examples, beam=4, batch_size=1)
