"""The translation memory. All sentences are model-written."""

import random
from unittest import mock

import pytest
from rapidfuzz import fuzz

from dempt_jax import Translator
from dempt_jax.translation import memory as memories
from dempt_jax.translation.matching import CLOSE, Query
from dempt_jax.translation.memory import Memory
from tests.support.commands import json_lines
from tests.support.files import side


@pytest.fixture
def write(tmp_path):
    def as_file(*rows):
        (tmp_path / "a.tsv").write_text(
            "".join("\t".join(row) + "\n" for row in [("fr", "en"), *rows])
        )
        return str(tmp_path / "a.tsv")

    return as_file


def test_an_exact_match_prefers_the_same_neighbours_and_then_the_latest(write):
    rows = [
        ("Paul.", "Paul."),
        ("Sa clé.", "His key."),
        ("Anne.", "Anne."),
        ("Sa clé.", "Her key."),
    ]
    memory = Memory.open(
        [write(*rows, ("Non.", ""), (), ("Sa clé.", "Its key."), ("Fin.", "End."))], side()
    )
    found = [
        memory.exact(Query("Sa  clé.", *around))
        for around in (("Paul.", "x"), ("x", "Non."), ("x", "y"))
    ]
    assert [exact.translation for exact in found] == ["His key.", "Her key.", "Its key."]
    assert [exact.ambiguous for exact in found] == [False, False, True]
    assert memory.exact(Query("sa clé.")) is None and memory.exact(Query("Non.")) is None


def test_the_closest_match_is_that_of_a_full_comparison(write):
    rng = random.Random(0)
    words = ["".join(rng.choices('abcdeé"*', k=5)) for _ in range(200)] + ["AND", "NOT", "猫がいる"]
    sources = [f"Le {' '.join(rng.choices(words, k=8))}" for _ in range(300)]
    memory = Memory.open([write(*((source, f"t{n}") for n, source in enumerate(sources)))], side())
    for source in sources[:40]:
        query = " ".join(rng.choice(words) if rng.random() < 0.2 else w for w in source.split())
        best = max(fuzz.ratio(query, other) for other in sources) / 100
        assert best < CLOSE or memory.closest(query).score == pytest.approx(best, abs=1e-3)
    assert memory.closest("Tout autre chose.") is None and memory.closest("") is None


def test_it_is_indexed_once_and_again_when_it_changes(write):
    with mock.patch.object(memories, "_build", wraps=memories._build) as build:
        found = [
            Memory.open([write(("Une fois.", text))], side()).exact(Query("Une fois.")).translation
            for text in "aab"
        ]
    assert found == ["a", "a", "b"] and build.call_count == 2


def test_decode_reports_each_origin_and_match(dempt, model_folder, write, tmp_path):
    memory = write(("Le chat dort.", "The cat sleeps."), ("Il a faim.", "It is hungry."))
    (tmp_path / "in").write_text(
        "Le chat dort.\nLe chat dort ici.\nIl a faim. Le chat dort.\nOui.\n"
    )
    files = "--input", tmp_path / "in", "--report", tmp_path / "report", "--memory", memory
    status, output, _ = dempt("decode", "--model", model_folder, "--raw=False", "--beam=1", *files)
    exact, close, both, none = json_lines((tmp_path / "report").read_text())
    assert status == 0 and output.startswith("The cat sleeps.\n")
    assert (exact["origin"], exact["match"]["score"]) == ("memory", 1)
    assert (close["origin"], close["match"]["translation"]) == ("model", "The cat sleeps.")
    assert both["translation"] == "It is hungry. The cat sleeps." and none["match"] is None


def test_a_close_match_is_one_more_shot(llama, write):
    pair, options = ("Le chat dort.", "The cat sleeps."), {"beam": 1, "raw": True}
    bare, shown = (Translator.prompted(llama, "fr", "en", examples=shots) for shots in ([], [pair]))
    options |= {"length_ratio": 0, "length_margin": 6}
    (found,) = bare.records("Le chat dort ici.", memory=write(pair), **options)
    (expected,) = shown.records("Le chat dort ici.", **options)
    assert found.translation == expected.translation
    assert found.confidence == pytest.approx(expected.confidence, rel=1e-3)
