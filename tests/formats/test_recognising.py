"""A file is read as what it is, or refused by name. All samples are model-written."""

import json
import os
from xml.etree import ElementTree

import pytest

from dempt_jax import DemptError, Document, read_documents
from dempt_jax.formats.corpus import read_parallel
from dempt_jax.formats.glossary_file import read_glossary
from dempt_jax.translation.file_job import FileJob
from tests.support.corpora import write_corpus
from tests.support.files import by_sentence, run_job, side


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write


@pytest.fixture
def decode(save, tmp_path):
    """Translates a file into capitals, and returns the output."""

    def run(name, content, **options):
        output = tmp_path / f"out-{name}"
        run_job(FileJob.plan(save(name, content), output, side(**options)), by_sentence(str.upper))
        return output.read_text()

    return run


def pairs(source, target=None):
    sides = ([s for d in own for s in d] for own in read_parallel(source, target, side()))
    return list(zip(*sides, strict=True))


def test_tabs_alone_make_no_table_for_decode(decode, save, caplog):
    text = "1.\tLe chat dort.\n2.\tIl rêve.\n"
    assert decode("a.txt", text).split() == text.upper().split()
    assert len(caplog.messages) == 1 and "--format tsv" in caplog.text
    assert [s.split()[-1] for s, _ in pairs(save("a.fr", text), save("a.en", text))] == [
        "dort.",
        "rêve.",
    ]
    table = "Oui.\tYes.\nNon.\tNo.\n"
    assert decode("b.txt", table, format="tsv") == "OUI.\nNON.\n"
    assert decode("c.txt", f"fr\ten\n{table}").splitlines()[1] == "Oui.\tYes.\tOUI."
    assert pairs(save("d.txt", table)) == [("Oui.", "Yes."), ("Non.", "No.")]


@pytest.mark.parametrize(
    "first",
    [
        ("Salut", "Hi"),
        ("en route", "on the way"),
        ("non", "no"),
        ("document", "document"),
        ("français", "French"),
    ],
)
def test_a_first_pair_is_no_header(save, first):
    path = save("a.tsv", "\t".join(first) + "\nchat\tcat\n")
    assert pairs(path) == [first, ("chat", "cat")]
    assert [*read_glossary(path, side()).entries.values()] == [first[1], "cat"]


@pytest.mark.parametrize(
    "text",
    [
        "English (US),French (France)\ncat,chat\n",
        "Anglais;Français\ncat;chat\n",
        "Englisch;Französisch\ncat;chat\n",
        "eng_Latn,fra_Latn\ncat,chat\n",
        "Source (EN),Target (FR)\ncat,chat\n",
        "title_en,title_fr\ncat,chat\n",
        "Terme anglais;Terme français\ncat;chat\n",
        "Export,2024\nen,fr\ncat,chat\n",
        "No.,en,fr\n1,cat,chat\n",
        "ID,Source term,Target term\nT1,chat,cat\n",
        "En,Fr\ncat,chat\n",
        "fr,en,\nchat,cat,relu\n",
        "Mes termes\n\nfr,en\nchat,cat\n",
        "Mes termes\nchat,cat\n",
        "Mes termes,\n,\nchat,cat\n",
        "1,chat,cat\n",
    ],
)
def test_corpora_and_glossaries_find_their_columns(save, text):
    path = save("a.csv", text)
    assert pairs(path) == [("chat", "cat")]
    assert read_glossary(path, side()).entries == {("chat",): "cat"}


@pytest.mark.parametrize("header", ["key,text", "key,value", "id,texte", "label,text"])
def test_keys_are_not_translated(decode, header):
    assert decode("a.csv", f"{header}\nok,Valider\n").endswith("ok,Valider,VALIDER\n")


def test_of_several_columns_in_a_language_the_region_decides(save):
    for header in ("fr-FR,fr-CA", "French (France),French (Canada)"):
        assert read_documents(save("a.csv", f"{header}\na,b\n"), lang="fr-CA") == [Document(["b"])]
    with pytest.raises(DemptError, match="several columns in fr"):
        read_documents(save("a.csv", "fr (notes),fr (texte)\na,b\n"), lang="fr")


def test_codes_in_every_row_are_no_header(save, caplog):
    glossary = read_glossary(save("a.csv", "chat,cat,fr,en\nchien,dog,fr,en\n"), side())
    assert [*glossary.entries.values()] == ["cat", "dog"] and "no known header" in caplog.text


def test_a_glossary_in_other_languages_is_refused(save):
    with pytest.raises(DemptError, match=r"which column is the source .* Name the two columns"):
        read_glossary(save("a.csv", "de,it\nKatze,gatto\n"), side())


def test_the_users_cells_stay(decode):
    own = "fr,hypothesis,\nIl dort.,Il veille.,relu\n"
    written = "fr,hypothesis,,dempt_hypothesis\nIl dort.,Il veille.,relu,IL DORT.\n"
    assert decode("a.csv", own) == decode("b.csv", written) == written
    assert decode("c.csv", "fr,hypothesis\nOui.,\n") == "fr,hypothesis\nOui.,OUI.\n"


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ('{"fr":"a","n":1e400}\n', '{"fr":"a","n":1e400, "hypothesis": "A"}\n'),
        ('{"hypothesis": null, "fr": "\\u00e9"}\n', '{"hypothesis": "É", "fr": "\\u00e9"}\n'),
        (
            '{"fr": "a", "hypothesis": "b"}\n',
            '{"fr": "a", "hypothesis": "b", "dempt_hypothesis": "A"}\n',
        ),
        (
            '[\n {"fr": "a"\n },\n {},{"fr": "]"}\n]',
            '[\n {"fr": "a", "hypothesis": "A"\n },\n {},{"fr": "]", "hypothesis": "]"}\n]',
        ),
    ],
)
def test_json_stays_as_it_was_written(decode, given, written):
    assert decode("a.json", given) == written


@pytest.mark.parametrize("text", ['[{"fr": "a"}', '[{"fr": "a"} {"fr": "b"}]', '[{"fr": "a"}, 1]'])
def test_a_broken_array_is_refused(decode, text):
    with pytest.raises(DemptError, match="line 1: this is not an object of a JSON array"):
        decode("a.json", text)


def test_a_row_in_another_language_is_refused(decode):
    rows = [{"source_lang": lang, "source": "Oui."} for lang in ("fr-CA", "de")]
    texts = {
        "a.jsonl": "\n" + "\n".join(map(json.dumps, rows)),
        "a.csv": "source_lang,source\nfr-CA,Oui.\nde,Ja.\n",
    }
    for name, text in texts.items():
        with pytest.raises(DemptError, match="line 3: source_lang is de, not fr"):
            decode(name, text)


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.ini", "a=Bonjour.", "a resource file"),
        ("a", "\ufeff{\\rtf1 Bonjour.}", "a word processor's document"),
        ("a.py", "print(1)\n", "source code or a program's data"),
        ("a", b"%PDF-1.4\n\xe2\xe3", "a PDF"),
        ("a.ods", b"PK\x03\x04\0\xff", "a workbook"),
    ],
)
def test_other_kinds_are_refused_by_name(decode, name, content, kind):
    with pytest.raises(DemptError, match=f"is {kind}, which is not read"):
        decode(name, content)


def test_a_languages_code_is_no_kind_of_file(save):
    assert read_documents(save("a.ts", "Avuxeni.\n"), lang="ts") == [Document(["Avuxeni."])]


def test_an_encoding_may_be_stated_outright(save):
    japanese = save("a.txt", "猫が寝る。\n".encode("iso-2022-jp"))
    assert read_documents(japanese, encoding="iso-2022-jp") == [Document(["猫が寝る。"])]
    units = '<tuv xml:lang="fr"><seg>Кот</seg></tuv><tuv xml:lang="en"><seg>Пёс</seg></tuv>'
    wrong = f'<?xml version="1.0" encoding="latin-1"?><tmx><tu>{units}</tu></tmx>'
    path = save("a.tmx", wrong.encode("cp1251"))
    assert pairs(f"{path}#encoding=cp1251") == [("Кот", "Пёс")]
    assert read_documents(f"{path}#en#encoding=cp1251") == [Document(["Пёс"])]
    with pytest.raises(DemptError, match="no text encoding 'x'"):
        read_documents(f"{path}#encoding=x")


def test_a_name_or_a_flag_that_the_file_belies_is_refused(tmp_path):
    source, _ = write_corpus(tmp_path, "tmx")
    with pytest.raises(DemptError, match="written back as tmx"):
        FileJob.plan(source, tmp_path / "o.csv", side())
    with pytest.raises(DemptError, match="--format sentences is for plain lines"):
        read_documents(source, format="sentences")


@pytest.mark.parametrize(
    "name", ["sources/fr-en.txt", "references/fr-en.refA.txt", "system-outputs/fr-en/Mine.txt"]
)
def test_the_folders_of_wmt24(save, name):
    save("documents/fr-en.docs", "news\ta\nnews\ta\nsocial\tb\n")
    assert [*map(len, read_documents(save(name, "Un.\nDeux.\nTrois.\n")))] == [2, 1]


def test_wmt_collections_stay(decode):
    doc = '<doc id="{}"><src lang="fr"><p><seg id="1">Un.</seg></p></src></doc>'.format
    text = (
        f'<collection id="a">{doc(1)}{doc(2)}</collection><collection id="b">{doc(3)}</collection>'
    )
    root = ElementTree.fromstring(decode("a.xml", f"<dataset>{text}</dataset>").encode())
    assert [(c.get("id"), len(c.findall("doc/hyp"))) for c in root] == [("a", 2), ("b", 1)]


def test_all_but_a_folders_documents_arrives_as_it_was(save, tmp_path, caplog):
    others = "Makefile", "CNAME", "robots.txt", "bin/build"
    others += "a.en.md", "node_modules/a/README.md", "requirements/docs.txt"
    for name in (*others, "a.md", "README", ".git/HEAD"):
        os.chmod(save(f"in/{name}", "un\n"), 0o750)
    (tmp_path / "in/empty").mkdir()
    for name, target in {"b.md": "a.md", "latest": "bin", "lost": "nowhere"}.items():
        (tmp_path / "in" / name).symlink_to(target)
    job, out = FileJob.plan(str(tmp_path / "in"), tmp_path / "out", side()), tmp_path / "out"
    for _ in range(2):  # The second time, the output is there already.
        run_job(job, by_sentence(str.upper))
        assert {(out / name).read_text() for name in others} == {"un\n"}
        assert {(out / name).read_text() for name in ("a.md", "b.md", "README")} == {"UN\n"}
        assert {(out / name).stat().st_mode & 0o777 for name in (*others, "a.md")} == {0o750}
        assert [os.readlink(out / name) for name in ("latest", "lost")] == ["bin", "nowhere"]
        assert (out / "empty").is_dir() and not (out / ".git").exists()
    with caplog.at_level("INFO", "dempt_jax"):
        job.report()
    assert "Makefile" in caplog.text and ".md (3)" in caplog.text
