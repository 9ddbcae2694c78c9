from dataclasses import replace

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from dempt_jax import Translator
from dempt_jax.artifacts.folder import save_model
from dempt_jax.data.batch import to_batch
from dempt_jax.data.examples import Example
from dempt_jax.data.packing import Shape
from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.scoring import score_examples
from dempt_jax.models.llm.backbone import Backbone
from dempt_jax.systems import dempt
from dempt_jax.systems.common.lora import by_module
from dempt_jax.training.step import loss_and_gradients
from tests.support.marks import slow
from tests.support.tiny import SOURCES, TARGETS, adapted, examples_of


def in_order(model, examples):
    return sorted(score_examples(model, examples), key=lambda s: (s.document, s.sentence))


def test_packing_and_batch_mates_change_no_score(model):
    examples = examples_of(model)
    shape, logprobs = Shape(32, 32, 32), jax.jit(model.system.logprobs)
    for example, packed in zip(examples, in_order(model, examples), strict=True):
        alone = logprobs(model.network, model.adapter, to_batch([[[example]]], shape, 1))[0]
        np.testing.assert_allclose(packed.token_logprobs, alone[: packed.tokens], 0, 1e-4)
        assert not alone[packed.tokens :].any()


def test_a_shared_window_equals_separate_contexts(llama):
    model, _ = adapted(llama, {"context.policy": "shared"})
    shared = examples_of(model)
    assert any(0 < e.context_length < len(e.window) for e in shared)
    separate = [replace(e, window=e.context) for e in shared]
    ours, theirs = ([s.logprob for s in in_order(model, x)] for x in (shared, separate))
    np.testing.assert_allclose(ours, theirs, 0, 1e-4)


@pytest.mark.parametrize("family", ["llama", "bloom"])
@pytest.mark.parametrize("lambda_context", [0.0, 0.4])
def test_t_depends_on_c_only_through_s_and_the_context_head(
    backbones, monkeypatch, family, lambda_context
):
    model, _ = adapted(backbones[family][0], {"heads.lambda_context": lambda_context})
    contexts = (30, 31, 32), (50, 51, 52, 53, 54, 55, 56)
    sentence = Example(0, 0, source=(7, 8, 9), target_inputs=(0, 11, 12), labels=(11, 12, 1))
    examples = [replace(sentence, window=c, context_length=len(c)) for c in contexts]
    batch = to_batch([[[e]] for e in examples], Shape(8, 3, 3), 2)

    def difference():
        first, second = jax.jit(lambda b: model.system.logprobs(b, model.adapter, batch))(
            model.network
        )
        return np.abs(first - second).max()

    assert difference() > 1e-2
    encode = dempt.Dempt._encode

    def with_the_first_rows_source(*arguments):
        context, source, kv = encode(*arguments)
        return context, source.at[1].set(source[0]), jax.tree.map(lambda x: x[:, (0, 0), ...], kv)

    monkeypatch.setattr(dempt.Dempt, "_encode", with_the_first_rows_source)
    assert difference() > 1e-2 if lambda_context else difference() < 1e-5


@pytest.mark.parametrize("init", ["random", "text"])
def test_folding_the_prompts_changes_nothing(llama, tmp_path, init):
    model, variables = adapted(llama, {"prompt.init": init})
    batch = to_batch([[[e]] for e in examples_of(model)], Shape(32, 32, 32), 10)
    unfolded, _ = jax.jit(loss_and_gradients, static_argnums=0)(
        model.system, model.network, variables, jax.tree.map(lambda x: x[None], batch)
    )
    save_model(model, tmp_path, {})
    scores = Translator.load(tmp_path, dtype="float32").score(SOURCES, TARGETS)
    folded = -sum(s.logprob for s in scores) / sum(s.tokens for s in scores)
    assert folded == pytest.approx(float(unfolded), abs=1e-5)


@pytest.mark.parametrize("family", ["llama", slow("bloom")])
def test_lora_changes_the_matrices_for_s_and_t_but_not_for_c(
    backbones, tmp_path, family, monkeypatch
):
    monkeypatch.setenv("DEMPT_KERNELS", "xla")  # So that the test can add to the matrices.
    model, _ = adapted(backbones[family][0], {"prompt.lora_rank": 2})
    plain = replace(
        model, settings=replace(model.settings, prompt=replace(model.settings.prompt, lora_rank=0))
    )
    decoder, weights = model.network.decoder, flatten_dict(model.network.weights)
    for module, update in by_module(model.adapter["lora"]).items():
        path, changes = (decoder.stack_name, *module, "kernel"), update["a"] @ update["b"]
        assert np.abs(changes).max() > 1e-3
        weights[path] += changes
    summed = replace(plain, network=Backbone(decoder, unflatten_dict(weights)))
    examples = examples_of(model)
    ours, theirs = (np.array([s.logprob for s in in_order(m, examples)]) for m in (model, summed))
    has_context = np.array([bool(e.context) for e in examples])
    np.testing.assert_allclose(ours[~has_context], theirs[~has_context], 0, 1e-3)
    assert np.abs(ours - theirs)[has_context].max() > 1e-2

    monkeypatch.undo()
    save_model(model, tmp_path, {})
    loaded = Translator.load(tmp_path, dtype="float32")
    np.testing.assert_allclose([s.logprob for s in loaded.score(SOURCES, TARGETS)], ours, 0, 1e-3)


def test_the_search_runs_with_lora_as_scoring_does(llama):
    model, _ = adapted(llama, {"prompt.lora_rank": 2})
    engine = Engine(model, replace(model.settings.decode, beam=1, raw=True))
    engine.submit(example := examples_of(model)[1])
    ((_, (best,)),) = engine.results()
    labels = (*best.tokens[: best.length].tolist(), *[int(best.end)] * (not best.cut))
    inputs = (example.target_inputs[0], *labels[:-1])
    (score,) = in_order(model, [replace(example, target_inputs=inputs, labels=labels)])
    assert float(best.logprob) == pytest.approx(score.logprob, abs=1e-3)
