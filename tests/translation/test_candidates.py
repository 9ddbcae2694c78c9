"""N-best lists, samples and MBR, and the report that holds them."""

import json
from dataclasses import replace

import pytest
import sacrebleu

from dempt_jax import DemptError, Translator
from dempt_jax.decoding.engine import Engine
from dempt_jax.decoding.scoring import label_scores
from dempt_jax.translation.mbr import expected_chrf
from tests.support.tiny import SOURCES, examples_of

SHORT = {"length_ratio": 0.2, "length_margin": 4}


def texts(record):
    return [candidate.translation for candidate in record.candidates]


@pytest.mark.parametrize("kind", ["nbest", "samples"])
def test_each_candidate_scores_as_it_was_decoded(model, kind):
    engine = Engine(model, replace(model.settings.decode, **SHORT, **{kind: 4}))
    for example in examples_of(model):
        engine.submit(example)
    forced, start = {}, model.settings.text.framing.target_start
    for request, hypotheses in engine.results():
        assert len({h.tokens.tobytes() for h in hypotheses}) == 4
        for h in hypotheses:
            labels = (*h.tokens[: h.length].tolist(), *[int(h.end)] * (not h.cut))
            example = replace(request.example, target_inputs=(start, *labels[:-1]), labels=labels)
            forced[example] = h.logprob
    for example, scores in label_scores(model, list(forced), lambda _: None):
        assert sum(scores) == pytest.approx(forced[example], abs=1e-3)


def test_the_first_of_the_n_best_is_the_usual_translation(model):
    translator = Translator(model)
    records = translator.records(SOURCES, nbest=4, **SHORT)
    usual = [line for document in translator.translate(SOURCES, **SHORT) for line in document]
    assert [r.translation for r in records] == [texts(r)[0] for r in records] == usual
    assert [r.source for r in records] == [line for document in SOURCES for line in document]


def test_samples_follow_the_seed_and_not_the_other_documents(model):
    def drawn(documents, seed):
        records = Translator(model).records(documents, samples=4, seed=seed, **SHORT)
        return [*map(texts, records)][-len(SOURCES[-1]) :]

    assert drawn(SOURCES, 1) == drawn(SOURCES[-1:], 1) != drawn(SOURCES, 2)


def test_expected_chrf_is_the_mean_of_sacrebleus():
    pool = ["the cat sat", "a cat sat down", "the cat sat", "", "dogs bark"]
    means = [sum(sacrebleu.sentence_chrf(a, [b]).score for b in pool) / len(pool) for a in pool]
    assert expected_chrf(pool) == pytest.approx(means)


def test_mbr_reorders_the_same_samples(model):
    plain, chosen = (
        Translator(model).records(SOURCES, samples=4, temperature=1, mbr=mbr, **SHORT)
        for mbr in (False, True)
    )
    assert [r.translation for r in plain] != [r.translation for r in chosen]
    for before, after in zip(plain, chosen, strict=True):
        assert sorted(texts(before)) == sorted(texts(after))
        utilities = expected_chrf(texts(after))
        assert utilities[0] == pytest.approx(max(utilities))
        assert after.translation == texts(after)[0]


def test_the_report_has_a_line_for_each_sentence(dempt, model_folder, tmp_path):
    source, report = tmp_path / "in.md", tmp_path / "report.jsonl"
    source.write_text("# Le titre\n\nIl pleut\u2028ici. Elle *dort* bien.\n", encoding="utf-8")
    flags = "--length-ratio=0.2", "--length-margin=4", "--nbest=4", "--report", report
    assert dempt("decode", "--model", model_folder, "--input", source, *flags)[0] == 0
    lines = [json.loads(line) for line in report.read_text(encoding="utf-8").splitlines()]
    assert {line["file"] for line in lines} == {str(source)}
    assert (lines[0]["line"], lines[0]["source"]) == (1, "Le titre")
    assert (lines[-1]["line"], lines[-1]["source"]) == (3, "Elle dort bien.")
    for line in lines:
        assert len(line["candidates"]) == 4 and all(c["logprob"] < 0 for c in line["candidates"])
        assert line["candidates"][0]["translation"] == line["translation"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--nbest=2"], "Name a file in --report"),
        (["--nbest=2", "--samples=2"], "only one of them"),
        (["--temperature=0.5"], "is for sampling"),
        (["--samples=2", "--temperature=0"], "temperature"),
        (["--samples=1000"], "128"),
        (["--report={folder}/out", "--output={folder}/out"], "named for two outputs"),
        (["--report={input}"], "also an input"),
    ],
)
def test_flags_that_make_no_sense_are_refused(dempt, model_folder, corpus, tmp_path, flags, cause):
    flags = [flag.format(folder=tmp_path, input=corpus[0]) for flag in flags]
    status, _, errors = dempt("decode", "--model", model_folder, "--input", corpus[0], *flags)
    assert status == 2 and cause in errors


def test_python_refuses_them_too(model):
    with pytest.raises(DemptError, match="only one of them"):
        Translator(model).translate("Oui.", nbest=2, samples=2)
