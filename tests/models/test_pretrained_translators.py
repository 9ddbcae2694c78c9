"""Marian and NLLB, untrained and as starts, against Hugging Face's."""

import pytest
import torch

from dempt_jax import DemptError, Translator
from tests.models.test_seq2seq_parity import assert_scored, logits_of
from tests.support.commands import flags
from tests.support.marks import slow
from tests.support.seq2seq import save_marian, save_nllb
from tests.support.tiny import PAIRS, SOURCES, TARGETS

SAVERS = {"marian": save_marian, "nllb": save_nllb}


@pytest.mark.parametrize("family", SAVERS)
def test_it_scores_and_translates_without_training(tmp_path, family):
    hf, tokenizer = SAVERS[family](tmp_path / "model")
    translator = Translator.prompted(tmp_path / "model", "fr-CA", "en")
    pairs = [pair for document in PAIRS for pair in document]
    for (source, target), score in zip(pairs, translator.score(SOURCES, TARGETS), strict=True):
        theirs = tokenizer(source, text_target=target)
        inputs = [hf.config.decoder_start_token_id, *theirs.labels[:-1]]
        ours = score.source_ids, score.target_input_ids, score.label_ids
        assert [*map(list, ours)] == [theirs.input_ids, inputs, theirs.labels]
        assert_scored(score, logits_of(hf, theirs.input_ids, inputs))

    tag = {"forced_bos_token_id": theirs.labels[0]} if family == "nllb" else {}
    banned = [
        [t] for t in tokenizer.all_special_ids if t not in (hf.config.eos_token_id, *tag.values())
    ]
    (written,) = hf.generate(
        torch.tensor([theirs.input_ids]),
        max_new_tokens=6,
        min_new_tokens=1 + len(tag),
        bad_words_ids=banned,
        forced_eos_token_id=None,
        **tag,
    )
    found = translator.translate(source, beam=1, length_ratio=0, length_margin=6, raw=True)
    assert found == tokenizer.decode(written, skip_special_tokens=True).strip() != ""


def test_marian_gets_a_tag_if_it_has_some_and_text_never_becomes_one(tmp_path):
    _, tokenizer = save_marian(tmp_path / "model", tags=[">>deu<<", ">>eng<<"])
    translator = Translator.prompted(tmp_path / "model", "fr", "en")
    (score,) = translator.score(">>deu<< Il a faim. </s>", "It is hungry.")
    first, *text, _ = tokenizer.convert_ids_to_tokens(score.source_ids)
    assert first == ">>eng<<" and not {">>deu<<", "</s>"} & set(text)


def test_what_an_untrained_translator_cannot_do_is_refused(tmp_path):
    save_marian(folder := tmp_path / "model")
    with pytest.raises(DemptError, match="source language is fr, not de"):
        Translator.prompted(folder, "de", "en")
    for options in ({"examples": PAIRS[0]}, {"context": "source"}, {"template": "chat"}):
        with pytest.raises(DemptError, match="is an encoder-decoder"):
            Translator.prompted(folder, "fr", "en", **options)


@pytest.mark.parametrize("family", ["marian", slow("nllb")])
def test_concat_starts_from_a_transformer_that_starts_from_it(dempt, keys, tmp_path, family):
    SAVERS[family](pretrained := tmp_path / "model")
    expected = Translator.prompted(pretrained, "fr", "en").score(SOURCES, TARGETS)
    keys = {key: value for key, value in keys.items() if key.startswith("data.")}
    first = {"system": "transformer", "backbone.name": pretrained, "train.steps": 0}
    assert dempt("train", *flags(keys | first), "--workdir", tmp_path / "a")[0] == 0
    pretrained.rename(tmp_path / "gone")
    second = {"system": "concat", "train.init_from": tmp_path / "a", "train.steps": 0}
    status, _, messages = dempt("train", *flags(keys | second), "--workdir", tmp_path / "b")
    assert status == 0, messages
    for found, alone in zip(
        Translator.load(tmp_path / "b").score(SOURCES, TARGETS), expected, strict=True
    ):
        # Only a document's first sentence has no window.
        assert (found.logprob == pytest.approx(alone.logprob, abs=1e-4)) == (found.sentence == 0)
