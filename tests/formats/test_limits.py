"""What cannot be translated is refused at once with its cause, or is counted in a warning."""

import io
import subprocess
import sys
import zipfile
from pathlib import Path

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from tests.support.commands import assert_refused
from tests.support.scripted import copy_case, write_files


def word_file(document):
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def paragraph_of(*runs):
    document = docx.Document()
    paragraph = document.add_paragraph()
    for text in runs:
        paragraph.add_run(text)
    return word_file(document)


def unit_of(source):
    return f"<xliff><file><trans-unit><source>{source}</source></trans-unit></file></xliff>"


HALF = "Un mot. " * 65_000
OVERLONG = {
    "a.xlf": lambda: unit_of(HALF * 2),
    "b.xlf": lambda: unit_of(f"{HALF}<x/>{HALF}"),
    "a.docx": lambda: paragraph_of(HALF * 2),
    "b.docx": lambda: paragraph_of(HALF, HALF),
    "a.po": lambda: f'msgid ""\n"{HALF}"\n"{HALF}"\nmsgstr ""\n',
    "a.html": lambda: f"<p>{HALF}<b>Un</b>{HALF}</p>",
}


@pytest.fixture
def plan(decode, monkeypatch):
    """Runs `decode` up to where the model would load."""
    monkeypatch.setattr(
        "dempt_jax.cli.backend_flags.in_job", lambda: pytest.fail("Translation starts.")
    )
    return decode


@pytest.mark.parametrize("name", OVERLONG)
def test_a_unit_over_the_limit(plan, name):
    write_files({name: OVERLONG[name]()})
    assert_refused(plan(name), name, "1,000,000 characters")


def test_too_many_links_in_a_sentence(plan):
    write_files({"a.md": "Voir " + "[la page](a) et " * 2001})
    assert_refused(plan("a.md"), "a.md, line 1", "2,000 links")


@pytest.mark.parametrize("name", ["a.docx", "a.po", "a.xlf", "a.tmx"])
def test_an_empty_file(plan, name):
    write_files({name: ""})
    assert_refused(plan(name), f"{name} is empty")


def test_an_embedded_file_is_copied(decode):
    header = f"<header><internal-file>{'QUJD' * 400_000}</internal-file></header>"
    text = copy_case("bilingual/trados.sdlxliff").read_text().replace("<body>", f"{header}<body>")
    write_files({"a.sdlxliff": text})
    output = decode("a.sdlxliff")[1]
    assert header in output and "IL RÊVE." in output


def test_a_word_file_whose_parts_have_other_names(decode):
    document = docx.Document()
    document.add_paragraph("Le corps.")
    document.sections[0].header.paragraphs[0].text = "En haut."

    def renamed(content):
        return content.replace(b"document.xml", b"corps.xml").replace(b"header1.xml", b"haut.xml")

    with (
        zipfile.ZipFile(io.BytesIO(word_file(document))) as old,
        zipfile.ZipFile("a.docx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(renamed(name.encode()).decode(), renamed(old.read(name)))
    assert decode("a.docx", "--output=b.docx")[0] == 0
    result = docx.Document("b.docx")
    found = result.paragraphs[0].text, result.sections[0].header.paragraphs[0].text
    assert found == ("LE CORPS.", "EN HAUT.")


def test_what_stays_untranslated_in_word_is_counted(decode):
    document = docx.Document()
    paragraph = document.add_paragraph("Visible. ")
    paragraph.add_run("Caché.").font.hidden = True
    for text in ("À revoir.", "Pourquoi ?"):
        document.add_comment(paragraph.runs[0], text=text)
    picture = f'<w:r {nsdecls("w", "wp")}><w:drawing><wp:docPr descr="Un chat"/></w:drawing></w:r>'
    paragraph._p.append(parse_xml(picture))
    chart = docx.opc.part.Part(docx.opc.packuri.PackURI("/word/charts/c.xml"), "text/xml", b"<c/>")
    document.part.relate_to(chart, docx.opc.constants.RELATIONSHIP_TYPE.CHART)
    write_files({"a.docx": word_file(document), "plain.docx": paragraph_of("Visible.")})
    counts = "2 comment(s), 1 hidden run(s), 1 picture description(s), 1 chart(s)"
    assert decode("a.docx", "--output=b.docx")[2].count(counts) == 1
    assert "source language" not in decode("plain.docx", "--output=b.docx")[2]


@pytest.mark.parametrize("name", ["a.rst", "a.adoc", "a.toml", "a.tex", "a.py"])
def test_a_refusal_does_not_advise_translating_code(plan, name):
    write_files({name: "<resources>Titre</resources>\n"})
    assert_refused(result := plan(name), name)
    assert "--format lines" not in result[2]


def test_the_detour_for_a_resource_file_works(decode):
    write_files({"fr.properties": "menu.save=Enregistrer\n"})
    assert_refused(decode("fr.properties"), "prop2po", "--fuzzy")
    programs = Path(sys.executable).parent
    subprocess.run([programs / "prop2po", "--progress=none", "fr.properties", "a.po"], check=True)
    decode("a.po", "--output=b.po")
    back = "--progress=none", "--fuzzy", "-t", "fr.properties", "b.po", "en.properties"
    subprocess.run([programs / "po2prop", *back], check=True)
    assert Path("en.properties").read_text() == "menu.save=ENREGISTRER\n"


def test_markdown_between_untranslated_tags_stays(decode):
    kept = '<div translate="no">\nUn.\n\n<div>Deux.</div>\n\n# Trois\n\n</div>'
    example = '```\n<div translate="no">\n```'
    write_files({"a.md": f"{example}\n\navant.\n\n{kept}\naprès.\n\nfin.\n"})
    assert decode("a.md")[1] == f"{example}\n\nAVANT.\n\n{kept}\nAPRÈS.\n\nFIN.\n"


def test_myst_admonitions_are_translated_and_other_prose_is_named(decode):
    text = (
        "````{{admonition}} {}\n:class: tip\n\n{}\n\n```{{note}}\n{}\n```\n\n```\ncode\n```\n"
        "````\n\n```{{figure}} a.png\nUne légende.\n```\n\n```{{toctree}}\nintro\n```\n"
    )
    words = "Un titre", "Du *texte*.", "Une note."
    write_files({"a.md": text.format(*words)})
    _, output, messages = decode("a.md")
    assert output == text.format(*map(str.upper, words))
    assert "line 15: " in messages and "{figure}" in messages and "toctree" not in messages
