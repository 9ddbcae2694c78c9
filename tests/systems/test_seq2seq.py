from dataclasses import replace

import jax
import numpy as np
import pytest
import torch

from dempt_jax import Document, Translator
from dempt_jax.data.batch import to_batch
from dempt_jax.data.packing import Shape
from dempt_jax.decoding.beam import Hypothesis
from dempt_jax.decoding.scoring import label_scores
from dempt_jax.models.kernels.chunked import chunked_attention
from dempt_jax.models.seq2seq.dropout import Dropout
from dempt_jax.models.seq2seq.layers import Attention, AttentionMasks, MaskedKV
from tests.support.engine import script_engine, search_examples
from tests.support.seq2seq import FROM_SCRATCH, model_of, save_mbart
from tests.support.tiny import SOURCES, TARGETS, examples_of


@pytest.fixture(scope="module")
def make(keys):
    return lambda system, changes=None: model_of(
        keys | FROM_SCRATCH | {"system": system} | (changes or {})
    )


@pytest.fixture(scope="module")
def grouped(make):
    return make("g_transformer", {"transformer.global_layers": 1, "transformer.logit_bias": True})


def favouring(model, token, by):
    """Raises a token's logit, because a random model seldom ends a sentence by itself."""
    weights = model.adapter["transformer"]
    bias = weights["final_logits_bias"].at[token].add(by)
    return replace(model, adapter={"transformer": weights | {"final_logits_bias": bias}})


def rescored(model, example, result):
    """Returns the example with a search's result as its target, so that it can be scored."""
    f, written = model.settings.text.framing, result.tokens[: result.length].tolist()
    breaks = tuple(1 + i for i, token in enumerate(written) if token == f.written_separator)
    tokens = [f.separator if token == f.written_separator else token for token in written]
    inputs = f.target_start, *tokens
    return replace(
        example, target_inputs=inputs, labels=(*tokens, f.target_end), target_breaks=breaks
    )


def test_the_positions_of_the_slides(make):
    model = make("concat", {"context.shift": 10})
    (*_, example) = model.example_builder.from_documents([[(9, 9)] * 3], [[(9, 9)] * 3])
    batch = to_batch([[[example]]], Shape(1, 9, 9), 1)
    source, target = (model.system.inputs(p, p.separators, Dropout()) for p in batch[1:3])
    assert source.positions.tolist() == [[1, 2, 3, 14, 15, 16, 27, 28, 29]]
    assert source.segments.tolist() == [[3, 3, 3, 2, 2, 2, 1, 1, 1]]
    assert target.positions.tolist() == [[1, 2, 3, 4, 15, 16, 17, 28, 29]]  # T has a start token.


def test_cached_search_equals_rescoring_with_different_counts_of_separators(make):
    changes = {"context.shift": "window", "context.segment_embedding": "learned"}
    model = make("concat", changes | {"transformer.logit_bias": True, "transformer.norm": "pre"})
    separator = model.settings.text.framing.separator
    # The separator becomes as likely as the best other tokens, so hypotheses differ in its place.
    weights = model.adapter["transformer"]
    model = replace(model, adapter={"transformer": weights | {"shared": weights["shared"] / 10}})
    bias = weights["final_logits_bias"]
    model = favouring(model, separator, bias.max() - bias[separator])
    found = list(search_examples(model, examples_of(model), model.settings.decode))
    forced = [rescored(model, *pair) for pair in found]
    closed = [replace(e, labels=(*e.labels[:-1], separator)) for e in forced]
    scores = dict(label_scores(model, forced + closed, lambda _: None))
    assert len({len(e.target_breaks) for e in forced}) > 2
    assert len({e.target_breaks[:1] for e in forced}) > 2
    for (_, result), e, other in zip(found, forced, closed, strict=True):
        assert len(e.target_breaks) <= len(e.source_breaks)
        complete = len(e.target_breaks) == len(e.source_breaks)
        last = np.logaddexp(scores[e][-1], scores[other][-1]) if complete else scores[e][-1]
        assert sum(scores[e][:-1]) + last * (not result.cut) == pytest.approx(
            result.logprob, abs=1e-3
        )


@pytest.mark.parametrize("bias", [-20, 4, 20])
def test_g_transformer_writes_each_sentence_within_its_limits(grouped, bias, caplog):
    model = favouring(grouped, grouped.tokenizer.eos, bias)
    found = list(search_examples(model, examples_of(model), model.settings.decode))
    forced = [rescored(model, *pair) for pair in found]
    scores = dict(label_scores(model, forced, lambda _: None))
    assert max(len(e.chunk_sentences) for e in forced) > 2
    for (_, result), e in zip(found, forced, strict=True):
        sources = model.tokenizer.encode_sentences(SOURCES[e.document])
        limits = [
            int(1.2 * (len(sources[s]) - 1) + 10 + 1e-9) for s in (*e.chunk_sentences, e.sentence)
        ]
        lengths = np.diff([-1, *e.target_breaks, len(e.labels)]) - 2
        assert not result.cut and len(lengths) == len(limits)
        assert (lengths >= 1).all() and (lengths <= limits).all()
        assert lengths.tolist() == {-20: limits, 20: [1] * len(limits)}.get(bias, lengths.tolist())
        free = [
            x for x, label in zip(scores[e], e.labels, strict=True) if label != model.tokenizer.bos
        ]
        assert sum(free) == pytest.approx(result.logprob, abs=2e-3)
    if bias == -20:
        Translator(model).translate(SOURCES)
        assert caplog.text.count("reached the length limit") == 10


def test_a_model_that_would_end_at_once_writes_one_token(make):
    model = make("transformer", {"transformer.logit_bias": True})
    model = favouring(model, model.tokenizer.eos, 30)
    found = search_examples(model, examples_of(model), model.settings.decode)
    assert [result.length for _, result in found] == [1] * 10


def test_without_global_layers_each_sentence_is_as_alone(make, grouped):
    singles = [
        [Document([s]) for document in side for s in document] for side in (SOURCES, TARGETS)
    ]

    def scores(translator, *sides):
        return np.concatenate([s.token_logprobs for s in translator.score(*sides)])

    local = Translator(make("g_transformer", {"transformer.global_layers": 0}))
    np.testing.assert_allclose(scores(local, SOURCES, TARGETS), scores(local, *singles), 0, 1e-4)
    together, alone = (local.translate(x, beam=1) for x in (SOURCES, singles[0]))
    assert [s for d in together for s in d] == [d[0] for d in alone]
    whole = Translator(grouped)
    assert np.abs(scores(whole, SOURCES, TARGETS) - scores(whole, *singles)).max() > 0.01


def test_the_gate_against_pytorch(grouped):
    params = grouped.adapter["transformer"]["encoder"]["layers_1"]["self_attn"]
    rng = np.random.default_rng(0)
    x, order = np.float32(rng.normal(size=(2, 1, 5, 16)))
    own = np.equal.outer(*[[0, 0, 1, 1, 1]] * 2)

    def run(module):
        return module(
            x, order, [MaskedKV(module.keys(x, order), AttentionMasks(own[None], own[None] | True))]
        )

    found = Attention(
        grouped.settings.transformer, np.float32, chunked_attention, gated=True
    ).apply({"params": params}, method=run)

    def attention(p, placed, mask):
        q, k, v = (
            torch.tensor(np.array(y @ p[n]["kernel"] + p[n]["bias"])).view(5, 2, 8).transpose(0, 1)
            for n, y in (("q_proj", placed), ("k_proj", placed), ("v_proj", x))
        )
        mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v, mask).transpose(0, 1)
        return mixed.flatten(1).numpy() @ p["out_proj"]["kernel"] + p["out_proj"]["bias"]

    group = attention(params, x, torch.tensor(own))
    whole, gate = attention(params["global_attn"], x + order, None), params["global_gate"]
    g = 1 / (1 + np.exp(-np.concatenate([group, whole], -1) @ gate["kernel"] - gate["bias"]))
    np.testing.assert_allclose(found[0], g * group + (1 - g) * whole, 0, 1e-4)


@pytest.mark.parametrize("surplus", [-1, 0, 2])
def test_a_chunk_with_a_wrong_number_of_separators_shifts_no_line(make, monkeypatch, surplus):
    model = make("mr_transformer", {"context.many_to_many": True})
    separator = model.settings.text.framing.separator

    def write(e):
        targets = model.tokenizer.encode_sentences(TARGETS[e.document])
        own = [targets[s] for s in e.sentences]
        own = (own[:1] * 3 + own)[3 - surplus :] if e.chunk_sentences else own
        tokens = np.array([t for sentence in own for t in (*sentence, separator)])
        return Hypothesis(
            tokens, length=len(tokens) - 1, end=model.tokenizer.eos, logprob=0.0, cut=False
        )

    script_engine(monkeypatch, write)
    assert Translator(model).translate(SOURCES) == TARGETS


def test_the_window_changes_at_decoding_and_k_to_1_has_one_target(make):
    model = make("concat", {"context.many_to_many": False})
    separator = model.settings.text.framing.separator
    for options, most in (({}, 3), ({"context_sentences": 1}, 1), ({"context": "none"}, 0)):
        for s in Translator(model).score(SOURCES, TARGETS, **options):
            assert s.source_ids.count(separator) == min(s.sentence, most)
            assert separator not in s.target_input_ids


@pytest.mark.parametrize(
    ("system", "kind"), [("g_transformer", "MBart50Tokenizer"), ("concat", "MBartTokenizer")]
)
def test_other_systems_start_from_mbart(keys, tmp_path, system, kind):
    hf, _ = save_mbart(tmp_path / "mbart", kind)
    changes = {"system": system, "backbone.name": tmp_path / "mbart", "context.tokens": 80}
    model = model_of(keys | changes, noise=0)
    np.testing.assert_array_equal(model.adapter["transformer"]["shared"], hf.model.shared.weight)
    translations = Translator(model).translate(SOURCES, beam=2, length_ratio=0, length_margin=6)
    assert [len(d) for d in translations] == [5, 1, 4] and all(all(d) for d in translations)


def test_dropout_keeps_the_mean_and_follows_the_row():
    ones = np.ones((3, 200, 50), np.float32)
    dropped = Dropout.of(np.uint32([[7], [8], [7]]), 0.3).at(1).drop(ones)
    assert (dropped == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.02)
    assert (dropped[0] == dropped[2]).all() and (dropped[0] != dropped[1]).any()


def test_word_dropout_spares_the_cues(grouped):
    system = replace(grouped.system, config=replace(grouped.system.config, word_dropout=0.5))
    source = to_batch([[examples_of(grouped)[:1]]], Shape(1, 64, 64), 1).source
    noise = Dropout.of(np.uint32([[1]]), 0)
    tokens = jax.device_get(system.inputs(source, source.separators, noise).tokens)
    changed, cues = tokens != source.tokens, np.isin(source.tokens, [1, 2])
    assert set(tokens[changed]) == {grouped.tokenizer.find("<mask>")} and not changed[cues].any()
