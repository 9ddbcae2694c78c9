"""T5 in its first and its gated form, against Hugging Face's."""

import os
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from dempt_jax import DemptError, Translator
from dempt_jax.artifacts.folder import load_model, save_model
from dempt_jax.decoding.scoring import label_scores
from tests.models.test_seq2seq_parity import assert_scored, logits_of
from tests.support.engine import search_examples
from tests.support.seq2seq import model_of, save_t5
from tests.support.tiny import PAIRS, SOURCES, TARGETS, edit_json, examples_of
from tests.systems.test_seq2seq import rescored

SENTENCES = [pair for document in PAIRS for pair in document]


def generated(hf, tokenizer, text, **options):
    (written,) = hf.generate(**tokenizer(text, return_tensors="pt"), num_beams=1, **options)
    return tokenizer.decode(written, skip_special_tokens=True).strip()


def start_from(folder, keys, noise=0.0, **own):
    data = {key: value for key, value in keys.items() if key.startswith("data.")}
    return model_of(data | {"backbone.name": folder, "decode.raw": True} | own, noise)


@pytest.mark.parametrize(
    ("gated", "tags", "prefix"),
    [(False, (), "translate French to English:"), (True, ("<2de>", "<2en>"), "<2en>")],
)
def test_it_scores_and_translates_without_training(tmp_path, gated, tags, prefix):
    hf, tokenizer = save_t5(tmp_path / "t5", gated, tags)
    translator = Translator.prompted(tmp_path / "t5", "fr-CA", "en")
    for (source, target), score in zip(SENTENCES, translator.score(SOURCES, TARGETS), strict=True):
        theirs = tokenizer(f"{prefix} {source}", text_target=target)
        assert [*score.source_ids] == theirs.input_ids and [*score.label_ids] == theirs.labels
        assert_scored(score, logits_of(hf, theirs.input_ids, [0, *theirs.labels[:-1]]))

    control = {*tokenizer.all_special_ids, *tokenizer.convert_tokens_to_ids(list(tags))} - {1}
    banned = [[t] for t in (*control, *range(len(tokenizer), hf.config.vocab_size))]
    limits = {"max_new_tokens": 20, "min_new_tokens": 1, "bad_words_ids": banned}
    found = translator.translate(source, beam=1, length_ratio=0, length_margin=20, raw=True)
    assert found == generated(hf, tokenizer, f"{prefix} {source}", **limits) != ""
    if tags:
        (score,) = translator.score("<2de> Il a faim.", "It is hungry.")
        assert tokenizer.convert_tokens_to_ids("<2de>") not in score.source_ids


def test_a_pair_that_it_does_not_list_needs_a_prefix(tmp_path):
    _, tokenizer = save_t5(folder := tmp_path / "t5")
    edit_json(folder / "config.json", task_specific_params={"translation_en_to_de": {}})
    with pytest.raises(DemptError, match="trained to translate en to de"):
        Translator.prompted(folder, "fr", "en")
    translator = Translator.prompted(folder, "fr", "en", template="{target_lang}: {source}")
    (score,) = translator.score("Il a faim.", "It is hungry.")
    assert [*score.source_ids] == tokenizer("English: Il a faim.").input_ids


def test_a_shift_lengthens_the_distances_across_a_separator(keys, tmp_path):
    """Hidden padding after each separator makes Hugging Face's T5 see the same distances."""
    hf, tokenizer = save_t5(tmp_path / "t5")
    model = start_from(tmp_path / "t5", keys, system="concat", **{"context.shift": 3})
    separator = tokenizer.convert_tokens_to_ids("<extra_id_0>")

    def padded(ids):
        return torch.tensor([[x for t in ids for x in (t, *[-1] * 3 * (t == separator))]])

    for score in Translator(model).score(SOURCES, TARGETS):
        assert score.source_ids.count(separator) == min(score.sentence, 3)
        source, target = padded(score.source_ids), padded(score.target_input_ids)
        logits = hf(source.abs(), source >= 0, target.abs(), target >= 0).logits
        assert_scored(score, logits[target >= 0])


@pytest.mark.parametrize(
    "own",
    [
        {"system": "concat", "context.shift": 3, "context.sentences": 1},
        {"system": "g_transformer"},
    ],
    ids=str,
)
def test_the_search_sees_what_training_does(keys, tmp_path, own):
    save_t5(tmp_path / "t5", gated=True)
    model = start_from(tmp_path / "t5", keys, 0.1, **own)
    framing, weights = model.settings.text.framing, model.adapter["transformer"]
    # The separator takes the place of a token that the model writes, as it would never be chosen.
    *_, (_, usual) = search_examples(model, examples_of(model), model.settings.decode)
    head = weights["lm_head"].at[framing.separator].set(1.1 * weights["lm_head"][usual.tokens[2]])
    save_model(replace(model, adapter={"transformer": weights | {"lm_head": head}}), tmp_path, {})
    model = load_model(tmp_path).merged()
    found = list(search_examples(model, examples_of(model), model.settings.decode))
    forced = [rescored(model, *pair) for pair in found]
    scores = dict(label_scores(model, forced, lambda _: None))
    closed = [replace(e, labels=(*e.labels[:-1], framing.separator)) for e in forced]
    scores |= dict(label_scores(model, closed, lambda _: None))
    assert any(len(e.labels) > e.target_breaks[0] + 1 for e in forced if e.target_breaks)
    for (_, result), e, other in zip(found, forced, closed, strict=True):
        *labelled, (last, _) = zip(scores[e], e.labels, strict=True)
        if e != other and len(e.target_breaks) == len(e.source_breaks):  # Both end the window.
            last = np.logaddexp(last, scores[other][-1])
        free = [x for x, label in labelled if label not in framing.reopen] + [last] * (
            not result.cut
        )
        assert sum(free) == pytest.approx(result.logprob, abs=2e-3)


@pytest.mark.skipif(not os.environ.get("DEMPT_DOWNLOAD"), reason="set DEMPT_DOWNLOAD=1")
def test_the_real_t5_small_writes_what_generate_does():
    name = "google-t5/t5-small"
    hf = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    sources = [target for _, target in SENTENCES]
    sources.append(" ".join(sources[:5]))
    prefixed = (f"translate English to French: {source}" for source in sources)
    expected = [generated(hf, tokenizer, text, max_new_tokens=80) for text in prefixed]
    assert Translator.prompted(name, "en", "fr").translate(sources, beam=1, raw=True) == expected
