"""Tests that corpora are read as they are published and saved, and that bad ones are refused."""

import csv
import gzip
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dempt_jax import DemptError, Document, read_documents
from dempt_jax.formats import input_file as formats
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.common.stream import LONGEST_LINE
from dempt_jax.formats.corpus import read_parallel
from dempt_jax.formats.input_file import InputFile
from dempt_jax.text.documents import as_one_line
from dempt_jax.translation.file_job import FileJob
from tests.support.commands import real_data
from tests.support.corpora import CORPORA, ENGLISH, FRENCH, ROWS, write_corpus
from tests.support.files import SAVED, by_sentence, parse, rewritten, run_job, side


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", CORPORA)
def test_each_format_however_it_is_saved(tmp_path, name, saved):
    assert read_parallel(*write_corpus(tmp_path, name, SAVED[saved]), side()) == [FRENCH, ENGLISH]


@pytest.mark.parametrize("name", CORPORA)
def test_what_decode_writes_is_read_as_a_hypothesis(tmp_path, name):
    source, _ = write_corpus(tmp_path, name)
    output = tmp_path / source.replace(f"{tmp_path}/a", "a.out").replace("news-", "out-")
    job = FileJob.plan(source, output, replace(side(), retranslate=True))
    run_job(job, by_sentence({fr: en for _, fr, en in ROWS}.get))
    found = InputFile(str(output), Side("hypothesis", "fr", "en")).resolve_blank_lines().documents()
    assert [s for d in found for s in d] == [s for d in ENGLISH for s in d]
    assert found == ENGLISH or name == "wmt docs"


def test_a_folder_has_a_file_for_each_document(tmp_path):
    for lang, documents in (("fr", FRENCH), ("en", ENGLISH)):
        for name, document in zip(["2", "10"], documents, strict=True):
            (tmp_path / f"{name}.{lang}").write_text("\n".join(document), "utf-8")
    assert read_parallel(str(tmp_path), None, side()) == [FRENCH, ENGLISH]
    (tmp_path / "3.fr").write_text("Seul.")
    with pytest.raises(DemptError, match="document 3 is in"):
        read_parallel(str(tmp_path), None, side())


@pytest.mark.parametrize("other", ["fra", "deu", "zho-CN"])
def test_ntrex_as_it_is(other):
    files = (real_data(f"ntrex/newstest2019-{name}.txt") for name in ("src.eng", f"ref.{other}"))
    for documents in read_parallel(*map(str, files)):
        assert (len(documents), sum(map(len, documents))) == (123, 1997)


def test_what_is_ambiguous_names_its_flag(tmp_path, caplog):
    (path := tmp_path / "a").write_text("Été.\n\nDeux.\n", "cp1252")
    with pytest.raises(DemptError, match=r"line 1: .*--encoding"):
        read_documents(path)
    assert read_documents(path, encoding="cp1252") == [Document(["Été."]), Document(["Deux."])]
    (message,) = caplog.messages
    assert "--blank-lines sentence" in message
    found = read_documents(path, encoding="cp1252", blank_lines="sentence")
    assert found == [Document(["Été.", "", "Deux."])] and len(caplog.messages) == 1


def test_a_format_or_a_column_may_be_named(tmp_path):
    (path := tmp_path / "a").write_text("one\tun\tein\ntwo\tdeux\tzwei\n")
    with pytest.raises(DemptError, match="cannot tell which column"):
        read_documents(path)
    assert read_documents(f"{path}#2") == [Document(["un", "deux"])]
    assert read_documents(path, format="lines")[0][0] == "one\tun\tein"


@pytest.mark.parametrize("header", [[], [["fr", "en"]]])
@pytest.mark.parametrize("cell", ["Un\nchat", "Un\r\nchat", "Un\tchat", 'Un "gros"\n\nchat'])
@pytest.mark.parametrize("column", [0, 1])
def test_a_tsv_as_a_spreadsheet_writes_it(tmp_path, header, cell, column):
    rows = [["Oui.", "Yes."], ["Non.", "No."], ["Bon.", "Good."]]
    rows[1][column] = cell
    with (path := tmp_path / "a.tsv").open("w", newline="") as file:
        csv.writer(file, "excel-tab").writerows(header + rows)
    sides = read_parallel(str(path), None, side())
    assert [[s.split() for s in d] for (d,) in sides] == [
        [row[n].split() for row in rows] for n in (0, 1)
    ]


def test_quotation_marks_in_a_published_tsv_join_no_rows():
    found = parse('"Un chat.\tA cat.\nTitre\nIl dort."\tIt sleeps.\n', "tsv")
    assert found == [Document(['"Un chat.', "Titre", 'Il dort."'])]


@pytest.mark.parametrize("declared", ["UTF-8", "ISO-8859-2"])
def test_xml_is_as_it_declares_unless_an_encoding_is_named(tmp_path, declared):
    word, written = ("Été", "cp1252") if declared == "UTF-8" else ("Čaj", declared)
    (path := tmp_path / "a.xml").write_text(
        f'<?xml version="1.0" encoding="{declared}"?>{_DOC.format(word)}', written
    )
    assert read_documents(path, encoding="cp1252" if declared == "UTF-8" else None) == [
        Document([word])
    ]


def test_equal_totals_in_unequal_documents_are_refused(tmp_path):
    (tmp_path / "a").write_text("a\n<d>\nb\nc\n<d>\nd\n")
    (tmp_path / "b").write_text("a\n<d>\nb\n<d>\nc\nd\n")
    with pytest.raises(DemptError, match=r"Document 2 has 2 sentences .*line 3"):
        read_parallel(str(tmp_path / "a"), str(tmp_path / "b"))


_DOC = '<dataset><doc><src><seg id="1">{}</seg></src></doc></dataset>'


@pytest.mark.parametrize(
    ("format", "content", "message"),
    [
        ("wmt-xml", '<!DOCTYPE d [<!ENTITY a "x">]>' + _DOC.format("&a;"), "never expanded"),
        ("wmt-xml", '<!DOCTYPE d [<!ENTITY a SYSTEM "a">]>' + _DOC.format("&a;"), "never expanded"),
        ("wmt-xml", '<!DOCTYPE d SYSTEM "a.dtd">' + _DOC.format("&a;"), "never expanded"),
        ("wmt-xml", _DOC.format("<i>" * 200), "nested over 100"),
        ("wmt-xml", _DOC.format("a")[:-9], "not well-formed"),
        ("wmt-xml", _DOC.format("a\n" * LONGEST_LINE), "limit"),
        ("sgml", "<doc><seg>a</seg>", "never ends"),
        ("lines", "a\n" + "b" * (LONGEST_LINE + 1), "line 2: .* limit"),
        ("lines", gzip.compress(b"a\n" * 99, mtime=0)[:-9], "cut short"),
        ("csv", 'fr,en\na,"b\n', "line 2: this row is not CSV"),
        ("tsv", "fr\ten\na\tb\tc\n", "line 2: the row has 3 cells"),
        ("jsonl", '{"fr": "a"}\n{"fr": 1}\n', "line 2: 'fr' must be"),
        ("jsonl", "[" * 100_000, "not JSON Lines"),
        ("srt", "Bonjour.\n", "no cue times"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(format, content, message):
    with pytest.raises(DemptError, match=message):
        parse(content, format)


def test_the_limit_of_a_document(monkeypatch):
    monkeypatch.setattr(formats, "LONGEST_DOCUMENT", 2)
    assert len(parse("a\nb\n<d>\nc\nd\n")) == 2
    with pytest.raises(DemptError, match=r"line 3: .* --format sentences"):
        parse("a\nb\nc\n")


_ANY = st.text(st.characters(codec="utf-8", exclude_characters="\0\n"))


@given(st.lists(_ANY | st.just("<d>"), min_size=1), st.text())
def test_any_text_keeps_its_lines_and_documents(lines, translation):
    text = "".join(f"{line}\n" for line in lines)
    result = rewritten(text, "lines", lambda _: as_one_line(translation))
    assert result.count("\n") == len(lines)
    assert [*map(len, parse(result))] == [*map(len, parse(text))]


@pytest.mark.parametrize("format", ["tsv", "csv", "jsonl", "wmt-xml", "sgml", "iwslt-xml", "tmx"])
@given(translation=_ANY | st.sampled_from(["=1+1", '"', "</seg>", "a\tb", "&amp;", "<d>"]))
def test_no_translation_breaks_a_corpus(format, translation):
    result = rewritten(
        next(iter(CORPORA[format].values())),
        format,
        lambda _: as_one_line(translation),
        retranslate=True,
    )
    hypothesis = Side("hypothesis", "fr", "en", side(format=format).options)
    assert [*map(len, InputFile("x", hypothesis, result.encode()).documents())] == [2, 1]
    assert ",=" not in result[-8:] and "\t=" not in result[-8:]
