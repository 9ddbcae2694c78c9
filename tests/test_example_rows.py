"""Rows with their own context, and other sentences that are context but no example."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from dempt_jax import Document, Translator, read_documents
from dempt_jax.config.schema import ContextConfig, ParallelFiles
from dempt_jax.data.builder import ExampleBuilder
from dempt_jax.data.corpora import StoredPair
from dempt_jax.data.examples import measure
from dempt_jax.data.token_text import TokenText
from dempt_jax.text.example_rows import AnswerKey
from dempt_jax.text.framing import Framing
from tests.support.commands import assert_refused, flags, json_lines, write_documents
from tests.support.endpoint import stand_in
from tests.support.systems import tiny_model
from tests.support.tiny import PAIRS, SOURCES, TARGETS

#: Each document's last sentence, with the others as its context.
ROWS = [
    {
        "context": [source for source, _ in pairs[:-1]],
        "target_context": [target for _, target in pairs[:-1]],
        "source": pairs[-1][0],
        "reference": pairs[-1][1],
    }
    for pairs in PAIRS
]
FRAMING = Framing(0, 1, context_before=(2,), source_before=(3,), source_after=(4,), separator=5)


def write_rows(path, rows=ROWS):
    Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return str(path)


def seen(example):
    return example.context, example.source, example.labels


@given(st.lists(st.tuples(*[st.lists(st.lists(st.integers(0, 9)).map(tuple))] * 2)))
def test_joining_token_texts_is_joining_their_documents(pairs):
    earlier, own = (TokenText.of([pair[side] for pair in pairs]) for side in (0, 1))
    expected = TokenText.of([first + second for first, second in pairs])
    assert [x.tolist() for x in own.after(earlier)] == [x.tolist() for x in expected]


@pytest.mark.parametrize(
    ("grouping", "keys"),
    [
        ("context", {}),
        ("context", {"target": True}),
        ("windows", {"many_to_many": True}),
        ("windows", {}),
        ("chunks", {"many_to_many": True}),
        ("resolutions", {}),
    ],
)
def test_a_row_trains_as_the_last_sentence_of_its_document(model, corpus, tmp_path, grouping, keys):
    builder = ExampleBuilder(ContextConfig(90, **keys), FRAMING, grouping=grouping)
    whole, rows = (
        StoredPair.read("data", files).examples(model.tokenizer, builder, 64)
        for files in (ParallelFiles(*map(str, corpus)), ParallelFiles(write_rows(tmp_path / "a")))
    )
    expected = [seen(e) for e in whole if e.sentence == len(SOURCES[e.document]) - 1]
    assert [*map(seen, rows)] == expected and len(expected) >= len(ROWS)
    assert (rows.sizes().slots == measure(list(rows)).slots).all()


@pytest.mark.parametrize(
    ("grouping", "keys"), [("context", {}), ("context", {"target": True}), ("windows", {})]
)
def test_an_untranslated_sentence_is_context_and_no_example(model, tmp_path, grouping, keys):
    sides = {"a.fr": ["Le chat.", "Marie lit.", "Il dort."], "a.en": ["The cat.", "", "It sleeps."]}
    paths = [str(write_documents(tmp_path / n, [Document(side)])) for n, side in sides.items()]
    builder = ExampleBuilder(ContextConfig(90, **keys), FRAMING, grouping=grouping)
    examples = StoredPair.read("data", ParallelFiles(*paths)).examples(model.tokenizer, builder, 64)
    assert [e.sentence for e in examples] == [0, 2]
    words = [token for token in (*examples[1].context, *examples[1].source) if token > 5]
    translation = "The cat. " * bool(keys)
    assert model.tokenizer.decode(words).strip() == f"Le chat. {translation}Marie lit. Il dort."
    assert (examples.sizes().slots == measure(list(examples)).slots).all()


@pytest.mark.parametrize("system", ["dempt", "target context", "cmt_lora", "g_transformer"])
def test_a_row_scores_and_translates_as_that_sentence(llama, keys, tmp_path, system):
    translator, path = Translator(tiny_model(system, llama, keys)), write_rows(tmp_path / "a")
    sources, targets = read_documents(path), read_documents(f"{path}#reference")
    whole = {s.document: s.logprob for s in translator.score(SOURCES, TARGETS)}
    scores = translator.score(sources, targets)
    assert [(s.document, s.sentence) for s in scores] == [(0, 0), (1, 0), (2, 0)]
    assert [s.logprob for s in scores] == pytest.approx(list(whole.values()), abs=1e-3)

    pairs = zip(SOURCES, TARGETS, strict=True)
    documents = [Document(s.sentences, kept=[*t.sentences[:-1], None]) for s, t in pairs]
    expected = [document[-1] for document in translator.translate(documents, beam=1)]
    translator.translate_file(path, tmp_path / "out.jsonl", beam=1)
    rows = zip(ROWS, expected, strict=True)
    written = json_lines((tmp_path / "out.jsonl").read_text())
    assert written == [row | {"hypothesis": text} for row, text in rows]


def test_a_context_is_not_translated_and_does_not_reach_the_next_row(dempt, tmp_path):
    rows = [
        {"context": "Marie lit.", "source": "Elle dort."},
        {"context": "Le chat.", "target_context": "The cat.", "source": "Il dort."},
        {"context": None, "source": "Bonjour."},
    ]
    with stand_in(lambda chat: "Yes.") as server:
        flags = "--endpoint", server.url, "--endpoint-model=m", "--context=target", "--raw"
        languages = "--source-lang=fr", "--target-lang=en"
        assert (
            dempt("decode", *flags, *languages, "--input", write_rows(tmp_path / "a", rows))[0] == 0
        )
    asked = {chat.source: json.dumps(chat.body["messages"][:-1]) for chat in server.chats}
    found = {k: [w for w in ("Marie", "chat.", "The cat") if w in v] for k, v in asked.items()}
    assert found == {"Elle dort.": ["Marie"], "Il dort.": ["chat.", "The cat"], "Bonjour.": []}


def test_a_run_validates_on_rows_and_knows_when_a_context_changes(dempt, keys, tmp_path):
    path = write_rows(
        tmp_path / "a.jsonl", [*ROWS, {"context": "Non.", "source": "Oui."} | {"reference": None}]
    )
    own = {"data.train.source": path, "data.train.target": None, "data.valid.source": path}
    own |= {"train.steps": 1, "decode.length_margin": 2, "decode.beam": 1}
    arguments = "train", *flags(keys | own), "--workdir", tmp_path / "work"
    status, output, messages = dempt(*arguments)
    assert status == 0 and "3 examples in" in messages and "1 sentence(s) of data.train" in messages
    assert "2 sentences)" in output and "Oui." not in output
    write_rows(
        path,
        [
            ROWS[0] | {"context": "Oui.", "target_context": None},
            *ROWS[1:],
            {"context": "Non.", "source": "Oui.", "reference": None},
        ],
    )
    assert_refused(dempt(*arguments), "data.train.source was")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"context": 3}, "'context' must be a text"),
        ({"target_context": "One."}, "has 4 text(s), but 'target_context' has 1"),
        ({"source": ["Un.", "Deux."]}, "must be one sentence"),
        ({"expected": [1]}, "'expected' must be a text"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(decode, changes, words):
    assert_refused(decode(write_rows("a.jsonl", [ROWS[1], ROWS[0] | changes])), "line 2", words)


@pytest.mark.parametrize(
    ("translation", "right"),
    [
        ("ELLE dort.", True),
        ("Où est-elle ?", True),
        ("Elles dorment.", False),
        ("Elle sait qu'il dort.", False),
        ("Une e\u0301crivaine célèbre.", True),
        ("Une écrivaine.", False),
        ("", False),
    ],
)
def test_a_translation_needs_an_expected_word_and_no_wrong_one(translation, right):
    key = AnswerKey(("elle", "écrivaine célèbre"), ("il",), "")
    assert key.accepts(translation) == right


def test_accuracy_is_measured_by_kind_and_tested_in_pairs(dempt, tmp_path):
    kinds, first, second = "aaaaaabbbb", "1100001000", "1011111110"
    row = {"context": "La clé.", "source": "It.", "reference": "Elle.", "expected": ["elle"]}
    rows = [row | {"kind": kind, "wrong": ["il"]} for kind in kinds] + [row | {"expected": []}]
    words = {"1": "Elle.", "0": "Il, elle."}
    (tmp_path / "first.txt").write_text("".join(f"{words[bit]}\n" for bit in f"{first}1"))
    hypotheses = zip(rows, f"{second}0", strict=True)
    output = write_rows(tmp_path / "b.jsonl", [r | {"hypothesis": words[b]} for r, b in hypotheses])
    reference = "--reference", write_rows(tmp_path / "a.jsonl", rows)
    arguments = "evaluate", "--metrics=accuracy", "--hypothesis", tmp_path / "first.txt", output
    one, other = json.loads(dempt(*arguments, *reference, "--json")[1])["systems"]
    assert one["scores"] == pytest.approx(
        {"accuracy": 30, "Accuracy, a": 100 / 3, "Accuracy, b": 25}
    )
    assert other["scores"]["accuracy"] == 80 and other["more"] == {"Mended": 6, "Broken": 1}
    assert other["p_values"]["accuracy"] == binomtest(6, 7).pvalue
    assert other["p_values"]["Accuracy, b"] == binomtest(2, 2).pvalue
    assert "80.00" in dempt("evaluate", "--metrics=accuracy", "--hypothesis", output)[1]
    refused = dempt(*arguments[:-1], "--reference", tmp_path / "first.txt")
    assert_refused(refused, "Accuracy needs JSON Lines")
    assert "leaves out 1 of 11 rows" in dempt(*arguments, *reference)[2]


def test_a_tiny_p_is_not_shown_as_zero(dempt, tmp_path):
    row = {"context": "La clé.", "source": "It.", "expected": ["elle"]}
    paths = [
        write_rows(tmp_path / f"{w}.jsonl", [row | {"hypothesis": w}] * 12) for w in ("il", "elle")
    ]
    assert "< 0.001" in dempt("evaluate", "--metrics=accuracy", "--hypothesis", *paths)[1]


TRANSLATED = [row | {"hypothesis": "Yes."} for row in ROWS]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (TRANSLATED[::-1], ["Line 1 of", "different sources"]),
        (TRANSLATED[1:], ["has 3 sentence(s) but", "has 2."]),
        (ROWS, ["has references but no 'hypothesis'"]),
    ],
)
def test_rows_that_do_not_translate_the_references_are_refused(dempt, tmp_path, rows, words):
    reference, other = write_rows(tmp_path / "a.jsonl"), write_rows(tmp_path / "b.jsonl", rows)
    assert_refused(dempt("evaluate", "--reference", reference, "--hypothesis", other), *words)
