import logging
from dataclasses import replace

import numpy as np
import pytest

from dempt_jax import DemptError, Document, Translator
from dempt_jax.decoding.scoring import score_examples
from dempt_jax.text.documents import format_documents
from tests.support.engine import search_examples
from tests.support.files import parse
from tests.support.tiny import SOURCES, TARGETS, adapted, examples_of


@pytest.mark.parametrize(
    ("family", "keys", "beam"),
    [
        ("llama", {"prompt.init": "random"}, 1),
        ("llama", {"context.policy": "shared"}, 4),
        ("bloom", {"prompt.init": "random", "heads.mixture": "logits"}, 4),
        ("bloom", {"system": "mpt", "context.merged": True}, 3),
        ("mistral", {"system": "cmt_pt", "context.policy": "shared"}, 3),
        ("qwen3", {"system": "mt_lora", "prompt.init": "random"}, 2),
    ],
    ids=str,
)
def test_step_by_step_gives_the_logprobs_of_score(backbones, family, keys, beam):
    model, _ = adapted(backbones[family][0], keys)
    framing, config = model.settings.text.framing, replace(model.settings.decode, beam=beam)
    found = list(search_examples(model, examples_of(model), config))
    assert len(found) == 10 and sum(r.length for _, r in found) > 50
    forced, expected = [], {}
    for example, result in found:
        tokens = result.tokens[: result.length].tolist()
        inputs = (framing.target_start, *tokens)
        forced.append(replace(example, target_inputs=inputs, labels=(*tokens, framing.target_end)))
        expected[example.document, example.sentence] = result
    for score in score_examples(model, forced):
        result = expected[score.document, score.sentence]
        total = sum(score.token_logprobs[:-1]) if result.cut else score.logprob
        assert total == pytest.approx(result.logprob, abs=1e-3)


def test_batch_mates_change_no_translation(model):
    translator = Translator(model)
    long = Document(["Elle le pose sur la table de la cuisine, " * 5])
    together = translator.translate([long, *SOURCES], batch_size=4)
    assert together[1:] == [translator.translate(d, batch_size=1) for d in SOURCES]


def test_each_beam_sees_its_own_sentences_context(model):
    documents = [[first, "Il a faim."] for first in ("Le chat dort.", "Marie lit un livre.")]
    together = Translator(model).translate(documents, beam=4, batch_size=4)
    assert together == [Translator(model).translate(d, beam=4, batch_size=1) for d in documents]
    assert together[0][1] != together[1][1]


def test_results_keep_the_form_of_the_input(model):
    def translate(text):
        return Translator(model).translate(text, batch_size=1)

    sentence = translate("Bonjour.")
    assert isinstance(sentence, str) and sentence
    assert translate(["", "Bonjour.", "  "]) == ["", sentence, ""]
    assert translate(Document(["Bonjour."])) == Document([sentence])
    assert translate(iter([["Bonjour."], []])) == [[sentence], []]
    assert translate([]) == [] and translate("") == ""
    with pytest.raises(DemptError, match="beam is 0"):
        Translator(model).translate("Bonjour.", beam=0)


def test_an_overlong_line_is_translated_in_parts(model, caplog):
    short = replace(model.settings, text=replace(model.settings.text, max_tokens=8))
    translator = Translator(replace(model, settings=short))
    documents = parse("Bonjour.\nLe chat dort. Elle court. Il a faim.\nElle sort.")
    with caplog.at_level(logging.WARNING):
        (whole,) = translator.translate(documents, batch_size=4)
    assert "line 2 has over 8 tokens, and is translated in 3 parts" in caplog.text
    parts = ["Bonjour.", "Le chat dort.", "Elle court.", "Il a faim.", "Elle sort."]
    first, *middle, last = translator.translate(parts, batch_size=4)
    assert list(whole) == [first, " ".join(middle), last]


def test_reaching_the_length_limit_warns_with_the_line(model, caplog):
    documents = parse("<d>\n\nBonjour.\n")
    with caplog.at_level(logging.WARNING):
        Translator(model).translate(documents, beam=1, length_ratio=0, length_margin=2)
    assert "line 3 reached the length limit" in caplog.text


@pytest.mark.parametrize("emitted", ["<d>", "one\ntwo\u2028three\r", "\n<d>\n"])
def test_a_model_cannot_shift_the_layout(model, monkeypatch, emitted):
    monkeypatch.setattr(model.tokenizer, "decode", lambda _: emitted)
    text = format_documents(Translator(model).translate(SOURCES, batch_size=4))
    assert [len(d) for d in parse(text)] == [5, 1, 4]
    assert len(text.splitlines()) == 13


def test_scores_of_overlong_and_empty_sentences(model):
    sources, targets = ["Il a faim. " * 70, "", "Bonjour."], ["Hello.", "Hello.", ""]
    scores = Translator(model).score(sources, targets)
    assert [s.sentence for s in scores] == [0, 1, 2]
    assert len(scores[0].source_ids) > 256 and scores[2].tokens == 1
    assert np.isfinite([s.logprob for s in scores]).all()
    with pytest.raises(DemptError, match=r"document 1, sentence 1 has .* tokens"):
        Translator(model).score("Il a faim. " * 2000, "Hello.")
    with pytest.raises(DemptError, match="Document 1 has 5 sentences"):
        Translator(model).score(SOURCES, TARGETS[::-1])
