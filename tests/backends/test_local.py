"""How the local back end reads target context and many-to-many windows."""

import logging
import re
from dataclasses import replace

import numpy as np
import pytest

from dempt_jax import Translator
from dempt_jax.backends.interface import Place, Request, SourceBatch
from dempt_jax.backends.local.backend import LocalBackend
from dempt_jax.decoding.beam import Hypothesis
from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.scoring import label_scores
from dempt_jax.decoding.table import token_rules
from tests.support.engine import script_engine, search_examples
from tests.support.tiny import SOURCES, TARGETS, adapted, examples_of

MANY = {"system": "cmt_pt", "context.many_to_many": True, "context.tokens": 30}


def found(tokens, end=1, cut=False):
    return Hypothesis(np.array(tokens, int), len(tokens), end, 0.0, cut)


@pytest.mark.parametrize("policy", ["sliding", "shared"])
def test_target_context_is_the_models_own_output(llama, monkeypatch, policy):
    model, _ = adapted(
        llama, {"context.target": True, "context.tokens": 40, "context.policy": policy}
    )
    seen, submit = {}, Engine.submit

    def watched(engine, example, *more):
        assert (example.document, example.sentence - 1) in seen or not example.sentence
        seen[example.document, example.sentence] = example.context
        return submit(engine, example, *more)

    monkeypatch.setattr(Engine, "submit", watched)
    translations = Translator(model).translate(SOURCES, batch_size=4, length_ratio=0.3)
    sides = ([model.tokenizer.encode_sentences(d) for d in x] for x in (SOURCES, translations))
    assert seen == {
        (e.document, e.sentence): e.context for e in model.example_builder.from_documents(*sides)
    }
    assert seen != {(e.document, e.sentence): e.context for e in examples_of(model)}


@pytest.mark.parametrize(("family", "shift"), [("llama", 9), ("bloom", "window")])
def test_hypotheses_with_different_counts_of_separators_score_as_they_decoded(
    backbones, family, shift
):
    model, _ = adapted(backbones[family][0], MANY | {"context.shift": shift})
    # A token that this random model often writes stands in for the separator.
    config, framing = model.settings.decode, model.settings.text.framing
    written = [r.tokens[: r.length] for _, r in search_examples(model, examples_of(model), config)]
    framing = replace(framing, separator=int(np.bincount(np.concatenate(written)).argmax()))
    text = replace(model.settings.text, framing=framing)
    model = replace(model, settings=replace(model.settings, text=text))

    forced, totals, counts = [], [], set()
    for e, result in sorted(
        search_examples(model, examples_of(model), config),
        key=lambda x: (x[0].document, x[0].sentence),
    ):
        tokens = result.tokens[: result.length].tolist()
        breaks = tuple(1 + i for i, token in enumerate(tokens) if token == framing.separator)
        assert len(breaks) <= len(e.source_breaks)
        counts.add(len(breaks))
        inputs = framing.target_start, *tokens
        for last in (framing.target_end, framing.separator):
            forced.append(
                replace(e, target_inputs=inputs, labels=(*tokens, last), target_breaks=breaks)
            )
        totals.append((result, len(breaks) == len(e.source_breaks)))
    assert len(counts) > 1
    scores = dict(label_scores(model, forced, lambda _: None))
    ending, closing = ([scores[e] for e in forced[i::2]] for i in (0, 1))
    for (result, complete), a, b in zip(totals, ending, closing, strict=True):
        last = np.logaddexp(a[-1], b[-1]) if complete else a[-1]
        total = sum(a[:-1]) + last * (not result.cut)
        assert total == pytest.approx(result.logprob, abs=1e-3)


@pytest.mark.parametrize("surplus", [-9, -1, 0, 1, 3])
def test_a_wrong_number_of_sentences_shifts_no_line(llama, monkeypatch, caplog, surplus):
    model, _ = adapted(llama, MANY)
    separator = model.settings.text.framing.separator
    references = {
        (e.document, e.sentence): e.labels[e.earlier_labels : -1] for e in examples_of(model)
    }

    def write(e):
        own = references[e.document, e.sentence]
        wrong = surplus and e.source_breaks
        count = max(len(e.source_breaks) + surplus, 0) if e.source_breaks else 0
        return found([50, separator] * count + ([51] if wrong else [*own]))

    script_engine(monkeypatch, write)
    with caplog.at_level(logging.WARNING):
        assert Translator(model).translate(SOURCES) == TARGETS
    assert ("For 7 sentence(s), first at document 1, sentence 2" in caplog.text) == bool(surplus)


def test_a_failed_window_is_retried_before_the_others_end(llama, monkeypatch):
    model, events = adapted(llama, MANY)[0], []
    script_engine(monkeypatch, lambda e: events.append(len(e.source_breaks)) or found([50]))
    Translator(model).translate(SOURCES[0], progress=lambda count: events.append("done" * count))
    # The last window fails, its sentence is searched alone, and progress shows at once.
    assert [event for event in events if event != ""][1:3] == [0, "done"]


def test_a_full_stop_that_shares_a_token_with_the_line_break_is_kept(llama, monkeypatch):
    model, _ = adapted(llama)
    model.tokenizer._backend.add_tokens([".\n\n"])
    model.tokenizer.size += 1
    end, (words,) = model.tokenizer.size - 1, model.tokenizer.encode_sentences(["Hello"])
    assert end in token_rules(model).ends
    script_engine(monkeypatch, lambda _: found(words, end))
    assert Translator(model).translate("Bonjour.") == "Hello."


def test_context_and_weights_chosen_at_decoding_are_those_of_a_model_trained_so(llama, model):
    keys = {"context.origin": "random", "seed": 3, "heads.lambda_context": 0.6, "context.tokens": 6}
    options = {"context": "random", "seed": 3, "lambda_context": 0.6, "context_tokens": 6}
    translator, scores = (
        Translator(model),
        Translator(adapted(llama, keys)[0]).score(SOURCES, TARGETS),
    )
    assert (
        translator.score(SOURCES, TARGETS, **options)
        == scores
        != translator.score(SOURCES, TARGETS)
    )
    assert not any(s.context_ids for s in translator.score(SOURCES, TARGETS, context="none"))


def test_one_loaded_backbone_serves_any_pair(llama):
    translator, options = Translator.prompted(llama, "fr", "en"), {"raw": True, "beam": 1}
    german = translator.translate(SOURCES[0], target_lang="de", **options)
    assert german == Translator.prompted(llama, "fr", "de").translate(SOURCES[0], **options)
    assert german != translator.translate(SOURCES[0], **options)


def test_pairs_share_a_back_end_and_a_cancelled_request_is_never_answered(llama):
    backend = LocalBackend(Translator.prompted(llama, "fr", "en")._model, search={"beam": 1})
    batch = SourceBatch([SOURCES[0]])
    requests = [Request(batch, Place(0, n), ("fr", to)) for n in (0, 1) for to in ("en", "de")]
    for request in requests:
        backend.submit(request)
    backend.cancel(requests[2:3])
    replies = {}
    while len(replies) < 3:
        replies |= dict(backend.poll())
    assert not backend.poll() and requests[2] not in replies
    for request, reply in replies.items():
        alone = Translator.prompted(llama, *request.languages)
        assert [reply.drafts[0].text] == alone.translate([request.source], raw=True, beam=1)


def test_each_part_of_an_overlong_sentence_is_forced_to_have_its_own_terms(model):
    short = replace(model.settings, text=replace(model.settings.text, max_tokens=8))
    glossary = {"chat": "QQ", "faim": "ZZ"}
    found = Translator(replace(model, settings=short)).translate(
        ["Le chat dort. Il a faim."], glossary=glossary
    )
    assert re.findall("QQ|ZZ", found[0]) == ["QQ", "ZZ"]
