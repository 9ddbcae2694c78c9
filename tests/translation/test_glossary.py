import itertools
import logging

import pytest

from dempt_jax import DemptError, Translator
from dempt_jax.formats.glossary_file import read_glossary
from dempt_jax.text.glossary import Glossary
from tests.support.files import SAVED, side
from tests.support.marks import slow_but
from tests.support.systems import SYSTEMS, tiny_model
from tests.support.tiny import SOURCES

TERMS = {"chat": "kitchen table", "souris grise": "book", "souris": "mouse", "Marie": "Hello"}
REQUIRED = {0: ["kitchen table"], 1: ["book"], 3: ["kitchen table"], 6: ["Hello"]}


@pytest.mark.parametrize("system", slow_but(SYSTEMS, "dempt", "concat", "target context"))
def test_terms_hold_and_other_sentences_stay(system, llama, keys, caplog):
    translator = Translator(tiny_model(system, llama, keys))
    options = {"beam": 1 if system in ("mt_pt", "transformer") else 3, "batch_size": 4}
    with caplog.at_level(logging.INFO, "dempt_jax"):
        guided = [*itertools.chain(*translator.translate(SOURCES, glossary=TERMS, **options))]
    assert "held for 4 of 4" in caplog.text
    free = [*itertools.chain(*translator.translate(SOURCES, **options))]
    for n, (own, plain) in enumerate(zip(guided, free, strict=True)):
        assert all(term.lower() in own.lower() for term in REQUIRED.get(n, ()))
        assert n in REQUIRED or own == plain or system == "target context"


def test_a_term_is_written_as_often_as_the_source_has_it(model):
    found = Translator(model).translate("Le chat, le chat et Marie", glossary=TERMS, batch_size=4)
    assert found.lower().count("kitchen table") >= 2 and "Hello" in found


def test_matching():
    glossary = Glossary.of(TERMS | {"l'été": "summer", "猫": "cat"})
    found = glossary.required("Chat, chats, achat, marie, L’été, une souris grise, 小猫在")
    assert found == {"kitchen table": 1, "summer": 1, "book": 1, "cat": 1}
    assert [glossary.missing("souris grise", t) for t in ("Books.", "notebook", "booking")] == [
        0,
        1,
        1,
    ]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("text", ["été\tsummer\n\nchat\tcat\n", "en\tfr\nsummer\tété\ncat\tchat\n"])
def test_its_file(tmp_path, text, saved):
    (path := tmp_path / "terms.tsv").write_bytes(SAVED[saved](text))
    assert read_glossary(str(path), side()).entries == {("été",): "summer", ("chat",): "cat"}


@pytest.mark.parametrize("text", ["a\tb\nc\n", "a\tb\na\tc\n"])
def test_a_bad_file(tmp_path, text):
    (path := tmp_path / "terms.tsv").write_text(text)
    with pytest.raises(DemptError, match="line 2"):
        read_glossary(str(path), side())


def test_a_mark_is_part_of_its_word():
    glossary = Glossary.of({"कर": "tax", "job": "नौकरी", "tax": "कर"})
    assert glossary.required("नौकरी") == {} and glossary.required("यह कर है") == {"tax": 1}
    assert [glossary.missing(term, "नौकरी") for term in ("job", "tax")] == [0, 1]


def test_an_inflected_term_is_not_missing():
    french = Glossary.of({"hard disks": "disque dur", "horses": "cheval"}, "fr")
    assert not french.missing("Two hard disks and horses.", "Deux disques durs et des chevaux.")
    assert french.missing("Two hard disks.", "Deux disquettes dures.") == 1
    german = Glossary.of({"houses": "Haus"}, "de-CH")
    assert not german.missing("The houses.", "Die Häuser.")
    assert german.missing("The houses.", "Die Haushalte.") == 1
