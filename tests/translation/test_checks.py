"""Flags, the second search that they lead to, and how users learn of them."""

import logging
import math

import numpy as np
import pytest

from dempt_jax import Translator
from dempt_jax.config.schema import DecodeConfig
from dempt_jax.decoding.beam import Hypothesis
from dempt_jax.decoding.engine import Engine
from dempt_jax.text.glossary import Glossary
from dempt_jax.translation.checks import Checks
from tests.support.commands import json_lines
from tests.support.engine import script_engine
from tests.support.tiny import SOURCES

SOURCE = "Le chat de {0} a mangé 3 souris grises dans la cuisine, voir www.chat.example."
RIGHT = "The cat of {0} ate 3 grey mice in the kitchen, see www.chat.example."


@pytest.mark.parametrize(
    ("translation", "flags"),
    [
        (RIGHT, []),
        (RIGHT.replace("3", "three"), []),
        (RIGHT.replace("3", "4"), ["number"]),
        (RIGHT.replace("{0}", "{1}"), ["placeholder"]),
        (RIGHT.replace("chat", "cat"), ["address"]),
        (RIGHT.replace("kitchen", "galley"), ["term"]),
        (RIGHT.replace("in the kitchen", "in the kitchen in the kitchen"), ["loop"]),
        ("{0}: 3, kitchen, www.chat.example.", ["length"]),
        (" ", ["empty"]),
        (SOURCE, ["term", "untranslated"]),
    ],
)
def test_each_fault_gets_its_own_flag(translation, flags):
    checks = Checks("fr", "en", Glossary.of({"cuisine": "kitchen"}))
    assert checks.flags(SOURCE, translation) == flags


@pytest.mark.parametrize(
    ("source", "translation"),
    [("Non, non, non !", "No, no, no!"), ("Jean Paul Marie Dupont", "Jean Paul Marie Dupont")],
)
def test_what_the_source_explains_gets_no_flag(source, translation):
    assert Checks("fr", "en").flags(source, translation) == []


def scripted(model, monkeypatch, *searches):
    """Makes each search in turn find these texts, best first."""
    remaining = list(searches)

    def write(_):
        found = model.tokenizer.encode_sentences(remaining.pop(0))
        return [Hypothesis(np.array(t), len(t), model.tokenizer.eos, -1.0, False) for t in found]

    script_engine(monkeypatch, write)
    return remaining


@pytest.mark.parametrize(
    ("searches", "translation", "flags"),
    [
        ([["He is 12."]], "He is 12.", ()),
        ([["He is 10."], ["He is 11.", "He is 12.", "It is 12."]], "He is 12.", ()),
        ([["He is 10."], ["He is 11.", "He is 13."]], "He is 10.", ("number",)),
    ],
)
def test_only_a_failed_check_leads_to_a_second_search_whose_best_sound_hypothesis_wins(
    model, monkeypatch, caplog, searches, translation, flags
):
    remaining = scripted(model, monkeypatch, *searches)
    with caplog.at_level(logging.WARNING, "dempt_jax"):
        (record,) = Translator(model).records("Il a 12 ans.", raw=False)
    assert (record.translation, record.flags, remaining) == (translation, flags, [])
    assert len(caplog.records) == len(flags)


def test_raw_output_is_flagged_but_not_changed(model, monkeypatch):
    scripted(model, monkeypatch, ["Hello there. Come in."])
    (record,) = Translator(model).records(["Bonjour {0}. Entrez."], raw=True)
    assert (record.translation, record.flags) == ("Hello there. Come in.", ("placeholder",))


def test_the_second_search_writes_a_lost_placeholder_itself(model):
    (record,) = Translator(model).records("Le chat {0} dort.", raw=False, beam=1)
    assert record.translation.count("{0}") == 1 and "placeholder" not in record.flags


def test_second_searches_do_not_wait_for_the_end_of_the_input(model):
    engine = Engine(model, DecodeConfig(batch_size=2, length_ratio=0.2))
    (example,) = model.example_builder.from_documents([model.tokenizer.encode_sentences(["Oui."])])
    again = [engine.submit(example, again=True) for _ in range(4)]
    for _ in range(20):
        engine.submit(example)
    order = [request for request, _ in engine.results()]
    assert len(order) == 24 and {*order[:10]} & {*again}


def test_confidence_is_the_geometric_mean_of_the_tokens_probabilities(model, monkeypatch):
    scripted(model, monkeypatch, ["The cat sleeps."])
    (record,) = Translator(model).records("Le chat dort.")
    (tokens,) = model.tokenizer.encode_sentences(["The cat sleeps."])
    assert record.confidence == pytest.approx(math.exp(-1.0 / (len(tokens) + 1)))


@pytest.mark.parametrize(("text", "status"), [(f"7\n{SOURCES[0][1]} 12\n", 3), ("7\n", 0)])
def test_strict_writes_everything_and_then_fails(dempt, model_folder, tmp_path, text, status):
    (tmp_path / "a").write_text(text)
    files = "--input", tmp_path / "a", "--report", tmp_path / "report"
    result, output, messages = dempt(
        "decode", "--model", model_folder, *files, "--raw=false", "--strict"
    )
    records = json_lines((tmp_path / "report").read_text())
    assert result == status and output.splitlines() == [r["translation"] for r in records]
    assert records[0] | {"origin": "copied", "translation": "7", "flags": []} == records[0]
    assert all("number" in r["flags"] and 0 < r["confidence"] < 1 for r in records[1:])
    assert messages.count("failed a check") == bool(status)
