"""Tables and workbooks lose no cell, and give the text that they show."""

import csv
import io
import json

import pytest

from dempt_jax import read_documents
from dempt_jax.formats.glossary_file import read_glossary
from tests.support.commands import assert_refused
from tests.support.files import side
from tests.support.scripted import copy_case, script_search, tree, write_files

EN_DE = {"pair": ("en", "de")}


def test_a_table_with_no_known_column_asks_for_one(decode):
    path = copy_case("tables/products.csv")
    assert_refused(decode(path), "which column", "products.csv#")
    row = "Chaise,Elle est très solide.,ELLE EST TRÈS SOLIDE.\n"
    assert decode(f"{path}#description")[1] == f"nom,description,hypothesis\n{row}"
    assert decode(f"{path}#2")[1] == f"nom,description,DESCRIPTION\n{row}"


@pytest.mark.parametrize("strings", [{"ok": "Valider"}, {"ok": "Valider", "cancel": "Annuler"}])
@pytest.mark.parametrize("indent", [None, 2])
def test_keys_and_strings_are_not_taken_for_a_record(decode, strings, indent):
    write_files({"a.json": json.dumps(strings, indent=indent)})
    assert json.loads(decode("a.json")[1]) == {key: text.upper() for key, text in strings.items()}


def test_a_published_corpus_comes_back_as_lines_or_whole(decode):
    write_files({"news.fr-en.tsv": "Oui.\tYes.\n\nNon.\tNo.\n"})
    assert decode("news.fr-en.tsv")[1] == "OUI.\n<d>\nNON.\n"
    decode("news.fr-en.tsv", "--output=out.tsv")
    assert tree(".")["out.tsv"] == b"fr\ten\thypothesis\nOui.\tYes.\tOUI.\n\nNon.\tNo.\tNON.\n"


def test_the_targets_empty_column_is_filled(decode):
    output = decode(copy_case("tables/ui.csv"), **EN_DE)[1]
    assert output == "key,en,de\nadd,+ Add item,+ ADD ITEM\n"
    write_files({"gaps.csv": "key,de,en\na,Ja,Yes\nb,,No\n", "test.csv": "de,en\nJa,Yes\n,No\n"})
    assert decode("gaps.csv", **EN_DE)[1] == "key,de,en\na,Ja,Yes\nb,NO,No\n"
    assert decode("gaps.csv", "--retranslate", **EN_DE)[1] == "key,de,en\na,YES,Yes\nb,NO,No\n"
    assert decode("test.csv", **EN_DE)[1] == "de,en,hypothesis\nJa,Yes,YES\n,No,NO\n"


def test_a_translation_that_newly_starts_like_a_formula_is_quoted(decode, monkeypatch):
    script_search(monkeypatch, lambda _: "=A1")
    assert decode(copy_case("tables/ui.csv"), **EN_DE)[1].endswith(",'=A1\n")


def test_line_breaks_in_a_cell_or_a_string_stay(decode):
    text = "Une ligne.\nUne autre"
    write_files({"a.csv": f'fr,id\n"{text}",1\n', "a.jsonl": json.dumps({"fr": text})})
    assert [*csv.reader(io.StringIO(decode("a.csv")[1]))][1] == [text, "1", text.upper()]
    assert json.loads(decode("a.jsonl")[1])["hypothesis"] == text.upper()


def test_a_workbook_gives_what_its_cells_show(decode, caplog):
    path = copy_case("tables/types.xlsx")
    assert read_glossary(str(path), side()).entries == {("moitié",): "50%"}
    assert "B2, B3, B5" in caplog.text
    assert [*read_documents(path, lang="en")[0]] == ["", "", "50%", ""]


@pytest.mark.parametrize("flag", ["--glossary", "--memory"])
def test_a_table_on_a_later_sheet_is_named(decode, flag):
    write_files({"a.fr": "Oui.\n"})
    assert_refused(
        decode("a.fr", flag, copy_case("tables/later-sheet.xlsx")), "'Read me'", "'Sheet'"
    )
