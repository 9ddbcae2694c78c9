"""The syntaxes that real messages have, and plurals. `test_recorded.py` has more of them."""

import json
import re
import subprocess
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import polib
import pyicumessageformat
import pytest
import ruamel.yaml

from dempt_jax.text.glossary import Glossary
from tests.support.commands import assert_refused
from tests.support.scripted import CASES, copy_case, script_search, write_files

RUSSIAN = ["one", "few", "many", "other"]


def catalogue_with(text, *flags):
    catalogue = polib.POFile()
    catalogue.metadata = {"Content-Type": "text/plain; charset=UTF-8"}
    catalogue.append(polib.POEntry(msgid=text, flags=list(flags)))
    catalogue.save("a.po")
    return "a.po"


@pytest.mark.parametrize(
    ("text", "flags", "kept"),
    [
        ("Copier %1 vers %2", ["qt-format"], ["%1", "%2"]),
        ("Il reste %dh et %lu octets", ["c-format"], ["%d", "%lu"]),
        (
            "Voir :class:`Chat`, ``make`` et |version|.",
            [],
            [":class:`Chat`", "``make``", "|version|"],
        ),
        ("Lisez :ref:`le guide <guide>` ici.", [], [":ref:`", " <guide>`"]),
        ("  -f, --force     ne rien demander", [], ["  -f", "--force", "     "]),
        ("Bonjour :name, voici %id%", [], [":name", "%id%"]),
        ("Une pomme|Des pommes", [], ["|"]),
        ("&copy; Tous droits réservés", [], ["&copy;"]),
        (
            '<!-- wp:a -->[note id="1"]Un mot[/note]',
            [],
            ["<!-- wp:a -->", '[note id="1"]', "[/note]"],
        ),
    ],
)
def test_a_model_that_drops_all_syntax_loses_none(decode, monkeypatch, text, flags, kept):
    script_search(monkeypatch, lambda _: "Some other words")
    decode(catalogue_with(text, *flags), "--output=b.po")
    (entry,) = polib.pofile("b.po")
    assert "words" in entry.msgstr and [part for part in kept if part not in entry.msgstr] == []
    subprocess.run(["msgfmt", "--check-format", "--use-fuzzy", "-o", "b.mo", "b.po"], check=True)


@pytest.mark.parametrize(
    ("translation", "expected"),
    [("Save under", "Save &under"), ("Keep & go", "&Keep && go"), ("另存为…", "另存为(&U)…")],
)
def test_the_model_gets_whole_words_and_one_key_comes_back(
    decode, monkeypatch, translation, expected
):
    seen = script_search(monkeypatch, lambda _: translation)
    decode(catalogue_with("Enregistrer so&us"), "--output=b.po")
    assert (seen, polib.pofile("b.po")[0].msgstr) == (["Enregistrer sous"], expected)


@pytest.mark.parametrize(
    ("code", "is_flagged"), [("@@nom@@", False), ("the name", True), ("@@nom@@ %name", True)]
)
def test_lost_code_that_no_syntax_knows_is_flagged(decode, monkeypatch, code, is_flagged):
    script_search(monkeypatch, lambda _: f"Welcome back, {code} and friends")
    decode(catalogue_with("Bon retour, @@nom@@ et ses amis"), "--output=b.po")
    assert ("placeholder" in decode.records()[0]["flags"]) == is_flagged


@pytest.mark.parametrize(("translation", "flags"), [("Save", []), ("Save it all now", ["length"])])
def test_a_translation_over_its_units_width_is_flagged(decode, monkeypatch, translation, flags):
    script_search(monkeypatch, lambda _: translation)
    decode(copy_case("markup/max-width.xlf"), "--output=b.xlf")
    assert decode.records()[0]["flags"] == flags


def test_an_icu_plural_gets_the_targets_forms(decode):
    for line in decode(copy_case("markup/icu-plural.en"), pair=("en", "ru"))[1].splitlines():
        (plural,) = (
            part for part in pyicumessageformat.Parser({}).parse(line) if "options" in part
        )
        assert [name for name in plural["options"] if name[0] != "="] == RUSSIAN


@pytest.mark.parametrize(("lang", "forms"), [("ru", RUSSIAN), ("ja", ["other"])])
def test_plurals_of_app_strings_get_the_targets_forms(decode, lang, forms):
    def translated(name):
        return decode(CASES / "formats" / name, pair=("fr", lang))[1]

    keys = (key.partition("_")[2] for key in json.loads(translated("app.json")))
    assert [*filter(None, keys)] == forms
    assert list(ruamel.yaml.YAML().load(translated("app.yml"))[lang]["plants"]) == forms
    plurals = ElementTree.fromstring(translated("strings.xml")).find("plurals")
    assert [item.get("quantity") for item in plurals] == forms
    assert all("%d" in item.text for item in plurals)
    assert ("5 fichiers sont prêts" in decode.seen) == (lang == "ru")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{\n"a": "Un chat", // Une note\n}', "no comments"),
        ("a.arb", '["Un chat"]', "one JSON object"),
        ("a.yml", "a: b: c\n", "not valid YAML"),
        ("a.yml", "[" * 200 + "]" * 200, "nested over 100"),
        ("a.epub", "Un chat", "EPUB"),
        ("a.pptx", "Un chat", "PowerPoint"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(decode, name, content, cause):
    write_files({name: content})
    assert_refused(decode(name, f"--output=b{Path(name).suffix}"), name, cause)


def test_a_word_file_turns_from_right_to_left(decode):
    decode(copy_case("markup/right-to-left.docx"), "--output=b.docx", pair=("fr", "ar"))
    with zipfile.ZipFile("b.docx") as archive:
        xml = archive.read("word/document.xml").decode()
    assert xml.count("<w:bidi/>") == xml.count("<w:p>") and xml.count("<w:rtl/>") == xml.count(
        "<w:t "
    )


def test_links_to_headings_still_work(decode):
    write_files(
        {"site/a.md": "Voir [la suite](b.md#le-début).\n", "site/b.md": "# Le début\n\n# Fin\n"}
    )
    write_files({"site/guide.md": (CASES / "rerun/site/guide.md").read_bytes()})
    decode("site", "--output=out")
    assert Path("out/b.md").read_text() == '# <a id="le-début"></a>LE DÉBUT\n\n# FIN\n'
    guide = Path("out/guide.md").read_text()
    assert "title: INSTALL THE SERVER" in guide and re.search('## <a id="setup"></a>SETUP', guide)


@pytest.mark.parametrize(
    ("lang", "term", "sentence", "other"),
    [
        ("ko", "학교", "나는 학교에 간다.", "나는 학교장이다."),
        ("ar", "كتاب", "قرأت الكتاب أمس.", "قرأت الكتابة أمس."),
        ("de", "Festplatte", "Beide Festplatten sind voll.", "Das Festplattengehäuse ist leer."),
        ("en", "file", "Two files are here.", "She filed it."),
    ],
)
def test_an_inflected_term_is_found(lang, term, sentence, other):
    glossary = Glossary.of({term: "terme"}, "fr", lang)
    assert glossary.required(sentence) == {"terme": 1} and not glossary.required(other)
