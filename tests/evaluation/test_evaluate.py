import csv
import io
import json
import random

import pytest
import sacrebleu
from markdown_it import MarkdownIt
from sacrebleu.significance import PairedTest

from dempt_jax import Document, read_documents
from dempt_jax.config.presets import SAMPLE
from tests.support.commands import assert_refused, real_data, write_documents
from tests.support.scored import damaged, flat


@pytest.fixture
def evaluate(dempt, tmp_path):
    """Returns a function that writes references and systems to files, and runs `evaluate`."""

    def run(references, systems, *flags):
        a = [write_documents(tmp_path / f"r{n}", own) for n, own in enumerate(references)]
        b = [write_documents(tmp_path / f"s{n}", own) for n, own in enumerate(systems)]
        return dempt("evaluate", "--reference", *a, "--hypothesis", *b, *flags)

    return run


def documents(*texts):
    return [Document(text.split("|") if text else []) for text in texts]


@pytest.mark.parametrize(
    ("file", "lang", "count"),
    [(None, "en", 1), (None, "en", 2), ("fr-en/test.en", "en", 1), ("zh-en/test.zh", "zh-CN", 1)],
)
def test_scores_intervals_and_p_values_are_sacrebleus(evaluate, file, lang, count):
    truth = read_documents(real_data(f"news-commentary/{file}") if file else SAMPLE / "train.en")
    references = [truth, damaged(truth, 9)][:count]
    systems = [damaged(truth, seed) for seed in range(3)]
    found = json.loads(evaluate(references, systems, "--json", "--target-lang", lang)[1])
    sides = [*map(flat, references)]
    metrics = {
        "bleu": sacrebleu.BLEU(trg_lang=lang[:2], references=sides),
        "chrf": sacrebleu.CHRF(references=sides),
    }
    signatures = {name: str(metric.get_signature()) for name, metric in metrics.items()}
    named = [(str(n), flat(own)) for n, own in enumerate(systems)]
    _, (_, *expected) = (x.values() for x in PairedTest(named, metrics, None, "bs", 1000)())
    for name, results in zip(metrics, expected, strict=True):
        for system, result in zip(found["systems"], results, strict=True):
            low, high = system["intervals"][name]
            assert system["scores"][name] == result.score
            assert system["p_values"].get(name) == result.p_value
            assert (high - low) / 2 == pytest.approx(result.ci, abs=1e-4)
        assert max(result.p_value for result in results[1:]) > 0.01
    assert found["signatures"] == signatures


def test_identical_systems_do_not_differ(evaluate):
    truth = read_documents(SAMPLE / "valid.en")
    arguments = [truth], [damaged(truth, 0)] * 2, "--metrics=bleu,d-chrf"
    first, second = json.loads(evaluate(*arguments, "--json")[1])["systems"]
    assert first["p_values"] == {} and second["p_values"] == {"bleu": 1, "d-chrf": 1}
    assert "identical" in evaluate(*arguments)[1]


def test_one_segment_is_no_ground_for_a_test(evaluate):
    _, output, messages = evaluate([documents("a b")], [documents("a"), documents("b c")], "--json")
    assert json.loads(output)["systems"][1]["p_values"] == {} and "too few" in messages


def test_documents_as_segments_need_no_equal_sentences(evaluate):
    reference = documents("The cat sleeps here.|It is very old.", "", "We go home now.")
    system = documents("The cat sleeps here, and it is very old.", "", "We go|home now.")
    joined = [[" ".join(d) for d in side] for side in (system, reference)]
    (found,) = json.loads(evaluate([reference], [system], "--metrics=d-bleu", "--json")[1])[
        "systems"
    ]
    assert found["scores"] == {"d-bleu": sacrebleu.corpus_bleu(joined[0], joined[1:]).score}
    assert_refused(evaluate([reference], [system]), "Document 1 has 2")
    assert_refused(evaluate([reference], [system[:2]], "--metrics=d-bleu"), "3 documents")


def test_empty_hypotheses_and_documents_count(evaluate):
    reference = documents("The cat sleeps here.|It is very old.", "", "We go home now.")
    half = [Document([reference[0][0], ""]), Document([]), reference[2]]
    nothing = [Document([""] * len(d)) for d in reference]
    found = json.loads(evaluate([reference], [half, nothing], "--json")[1])["systems"]
    expected = sacrebleu.corpus_bleu(flat(half), [flat(reference)]).score
    assert [own["scores"]["bleu"] for own in found] == [expected, 0] and 0 < expected < 100
    assert_refused(evaluate([nothing], [half]), "no sentences")
    assert_refused(evaluate([reference], [reference[:1]]), "2 documents")


def test_a_hypothesis_without_marks_takes_the_references_documents(dempt, corpus, tmp_path):
    (path := tmp_path / "bare").write_text(corpus[1].read_text().replace("<d>\n", ""))
    output = dempt("evaluate", "--reference", corpus[1], "--hypothesis", path, "--json")[1]
    assert json.loads(output)["systems"][0]["scores"]["chrf"] == 100


def test_names_stay_text_in_every_style(evaluate, tmp_path):
    truth, name = read_documents(SAMPLE / "valid.en"), r"=a_b|*c* & <i>50%\\"
    arguments = [truth], [truth, damaged(truth, 0)], "--names", "first", name
    score = json.loads(evaluate(*arguments, "--json")[1])["systems"][1]["scores"]["bleu"]
    assert evaluate(*arguments, "--output", tmp_path / "a.csv")[1] == ""
    _, row = csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text()))
    assert (row["name"], float(row["bleu"])) == (f"'{name}", score)
    tokens = MarkdownIt().enable("table").parse(evaluate(*arguments, "--markdown")[1])
    assert name in [t.children[0].content for t in tokens if t.children]
    latex = r"=a\_b$|${*}c{*} \& $<$i$>$50\%" + 2 * r"\textbackslash{}" + rf" & {score:.2f} $\pm$"
    assert latex in evaluate(*arguments, "--latex")[1]
    assert evaluate(*arguments)[1].splitlines()[2].startswith(f"{name}  ")


def test_refusals_and_warnings(evaluate, tmp_path, monkeypatch):
    monkeypatch.setenv("DEMPT_CACHE", str(tmp_path))
    monkeypatch.setenv("PATH", "")
    sides = [documents("猫在桌子上睡觉。")] * 2
    for flags, words in [
        (["--metrics=blue"], "'blue'. Choose from: bleu"),
        (["--metrics=ltcr"], "needs --source"),
        (["--metrics=blonde"], "dempt install blonde"),
        (["--metrics=d-comet", "--source=a"], "dempt install comet"),
        (["--metrics=blonde", "--target-lang=de"], "only English"),
        (["--output", tmp_path / "s0"], "also an input"),
        (["--names", "a", "b"], "one name for each"),
    ]:
        assert_refused(evaluate(sides[:1], sides[1:], *flags), words)
    assert_refused(evaluate(sides[:1], sides[1:]), "--target-lang")


@pytest.mark.parametrize("by_glossary", [False, True])
def test_lexical_consistency_equals_a_count_with_the_true_alignment(
    evaluate, tmp_path, by_glossary
):
    rng = random.Random(0)
    words = [a + b + "word" for a in "abcde" for b in "abcdef"]
    source = [[rng.sample(words, 4) for _ in range(10)] for _ in range(20)]
    chosen = [[[(w, rng.random() < 0.2) for w in s] for s in d] for d in source]

    def text(spell):
        return [Document([" ".join(spell(*x) for x in s) for s in d]) for d in chosen]

    steady, varied = text(lambda w, _: f"x{w}"), text(lambda w, other: "xy"[other] + w)
    pairs = [
        a[1] == b[1] and not (by_glossary and a[1])
        for d in chosen
        for i, s in enumerate(d)
        for a in s
        for b in flat(d[:i])
        if a[0] == b[0]
    ]
    flags = [
        "--metrics=ltcr",
        "--json",
        "--source",
        write_documents(tmp_path / "a", text(lambda w, _: w)),
    ]
    (tmp_path / "terms").write_text("".join(f"{w}\tx{w}\n" for w in words))
    flags += ["--glossary", tmp_path / "terms"] * by_glossary
    found = json.loads(evaluate([steady], [steady, varied], *flags)[1])
    expected = [100, 100 * sum(pairs) / len(pairs)]
    assert [own["scores"]["ltcr"] for own in found["systems"]] == pytest.approx(expected, abs=1)
    assert ("glossary" in found["signatures"]["ltcr"]) == by_glossary


def test_scores_do_not_depend_on_how_many_segments_are_counted_at_once(evaluate, monkeypatch):
    monkeypatch.setattr("dempt_jax.evaluation.metrics._CHUNK", 7)
    truth = read_documents(SAMPLE / "train.en")
    system = damaged(truth, 0)
    (found,) = json.loads(evaluate([truth], [system], "--json")[1])["systems"]
    expected = sacrebleu.corpus_chrf(flat(system), [flat(truth)]).score
    assert found["scores"]["chrf"] == pytest.approx(expected)


def test_thai_bleu_counts_characters(evaluate):
    truth, system = documents("แมวนอนอยู่บนโต๊ะ"), documents("แมวนอนอยู่ใต้โต๊ะ")
    found = json.loads(evaluate([truth], [system], "--json", "--target-lang", "th")[1])
    assert found["systems"][0]["scores"]["bleu"] > 50 and "tok:char" in found["signatures"]["bleu"]


def test_degenerate_output_is_not_consistent(evaluate):
    source, truth = (read_documents(SAMPLE / f"train.{lang}") for lang in ("fr", "en"))

    def each(function):
        return [Document([*map(function, document)]) for document in truth]

    degenerate = [
        source,
        each(lambda s: "house " * len(s.split())),
        each(lambda _: "the"),
        each(lambda _: "The committee will publish its annual findings before the end of March."),
    ]
    flags = "--metrics=ltcr", "--json", "--resamples=0", "--source", SAMPLE / "train.fr"
    reference, *others = json.loads(evaluate([truth], [truth, *degenerate], *flags)[1])["systems"]
    assert all(other["scores"]["ltcr"] < reference["scores"]["ltcr"] for other in others)
    coverage = [system["more"]["LTCR coverage, %"] for system in (reference, *others)]
    assert coverage[0] == 100 and max(coverage[1:]) < 5
