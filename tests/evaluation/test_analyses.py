import json

import numpy as np
import pytest
import scipy.stats
import torch
import transformers
from scipy.special import entr

from dempt_jax import DemptError, Translator
from dempt_jax.artifacts.folder import save_model
from dempt_jax.evaluation.attention_statistics import attention_statistics
from dempt_jax.systems.common.seq2seq import Seq2SeqSystem
from dempt_jax.text.templates import task_line
from tests.support.commands import assert_refused
from tests.support.marks import slow_but
from tests.support.systems import SYSTEMS, tiny_model
from tests.support.tiny import SOURCES, TARGETS, examples_of


@pytest.mark.parametrize("family", ["llama", "bloom"])
def test_attention_is_that_of_hugging_face(backbones, family):
    folder = backbones[family][0]
    model = Translator.prompted(folder, "fr", "en", shots=0, context="source")._model
    oracle = transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")
    prompt = task_line(model.tokenizer, [("fr", "en")])
    expected, examples = [], examples_of(model)
    for e in examples:
        ids = torch.tensor([[*prompt, *e.context, *e.source, *e.target_inputs]])
        with torch.no_grad():
            layers = torch.cat(oracle(ids, output_attentions=True).attentions)
        start = len(prompt) + len(e.context)
        weights = layers.mean((0, 1)).numpy()[start:]
        parts = entr(weights), weights[:, start:], weights[:, : len(prompt)]
        expected.append([part.sum(1).mean() for part in parts])
    found = attention_statistics(model, examples)["all"]
    own = [found[key] for key in ("entropy", "current", "prompt")]
    assert own == pytest.approx(np.mean(expected, 0), abs=1e-4)


@pytest.mark.parametrize("system", slow_but(SYSTEMS, "dempt", "many-to-many", "g_transformer"))
def test_every_systems_attention_reaches_context_only_where_it_has_some(system, llama, keys):
    model = tiny_model(system, llama, keys)
    examples = examples_of(model)
    found = attention_statistics(model, examples)
    encoder_decoder = isinstance(model.system, Seq2SeqSystem)
    assert ("cross" in found) == encoder_decoder
    assert (found["source"]["context"] > 1e-3) != model.settings.context.empty
    if system in ("dempt", "mpt"):  # T never sees C.
        assert found["target"]["context"] == pytest.approx(0, abs=1e-6)
    assert (found["all"]["prompt"] > 0) == (not encoder_decoder and system != "mt_lora")
    reordered = attention_statistics(model, examples[::-1])
    assert all(found[kind] == pytest.approx(reordered[kind], abs=1e-5) for kind in found)


def test_analyze_agrees_with_score(dempt, model_folder, corpus):
    def scores(**options):
        return Translator.load(model_folder).score(SOURCES, TARGETS, **options)

    def loss(**options):
        return pytest.approx(
            -np.mean([x for s in scores(**options) for x in s.token_logprobs]), abs=1e-4
        )

    arguments = "analyze", "--model", model_folder, "--source", corpus[0], "--target", corpus[1]
    found = json.loads(dempt(*arguments, "--json", "--analyses=random,cxmi,gain")[1])
    true, drawn, none = (found["random"][key]["loss"] for key in ("true", "random", "none"))
    assert (true, drawn, none) == (loss(), loss(context="random"), loss(context="none"))
    assert found["cxmi"]["mean"] == pytest.approx(none - true) != 0
    for own, a, b in zip(found["cxmi"]["sentences"], scores(), scores(context="none"), strict=True):
        texts, gains = zip(*own["tokens"], strict=True)
        assert "".join(texts) == TARGETS[a.document][a.sentence]
        assert sum(gains) == pytest.approx(a.logprob - b.logprob, abs=2e-3)
    # A document's first sentence has no context, true or random.
    sides = ([s.logprob for s in scores(context=c) if s.sentence] for c in ("source", "random"))
    test, gain = scipy.stats.ttest_rel(*sides), found["gain"]
    assert (gain["p_value"], gain["sentences"]) == (pytest.approx(test.pvalue, abs=1e-3), 7)
    assert gain["interval"] == pytest.approx(test.confidence_interval(), abs=1e-3)
    windows = json.loads(
        dempt(*arguments, "--json", "--analyses=window", "--windows=0,3", "--bleu")[1]
    )
    assert [w["loss"] for w in windows["window"]] == [
        none,
        loss(context_sentences=3, context_tokens=999),
    ]
    assert "bleu" in windows["window"][0]
    table = dempt(*arguments, "--windows=0")[1]
    assert all(word in table for word in ("entropy", "Earlier sentences", "random", "CXMI"))
    assert f"{gain['mean']:+.2f} nats a sentence" in table


def test_a_model_without_context_has_only_attention(dempt, llama, keys, corpus, tmp_path):
    save_model(tiny_model("mt_pt", llama, keys), tmp_path, {})
    arguments = "analyze", "--model", tmp_path, "--source", corpus[0], "--target", corpus[1]
    assert list(json.loads(dempt(*arguments, "--json")[1])) == ["attention"]
    assert_refused(dempt(*arguments, "--analyses=cxmi"), "reads no context")


def test_target_context_is_scored_against_the_pairs_of_other_documents(llama, keys):
    translator = Translator(tiny_model("target context", llama, keys))
    true, drawn = (translator.score(SOURCES, TARGETS, context=kind) for kind in (None, "random"))
    for own, score in zip(true, drawn, strict=True):
        others = {other.context_ids for other in true if other.document != score.document}
        assert score.context_ids in others if own.context_ids else not score.context_ids
    with pytest.raises(DemptError, match="cannot translate with it"):
        translator.translate(SOURCES, context="random")
