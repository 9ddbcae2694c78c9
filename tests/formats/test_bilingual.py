"""XLIFF, PO and TMX, against independent readers. All samples are model-written."""

import gettext
import io
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import polib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from translate.storage import tmx, xliff

from dempt_jax import DemptError, Translator, read_documents
from dempt_jax.formats.corpus import read_parallel
from dempt_jax.text.documents import as_one_line
from dempt_jax.translation.file_job import FileJob
from tests.support.commands import json_lines
from tests.support.files import SAVED, by_sentence, parse, rewritten, run_job, side
from tests.support.systems import tiny_model

XLIFF_1 = """<?xml version="1.0" encoding="utf-8"?>
<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2"><!-- note -->
<file source-language="fr-FR" datatype='html' original="a"><body>
  <trans-unit id="1">
    <source>Lisez <g id="a">la page</g> &amp; <x id="b" equiv-text="{nom}"/> ici.</source>
    <note>Une note</note>
  </trans-unit>
  <trans-unit id="2" approved="yes">
    <source>Oui.</source><target state="final">Aye.</target></trans-unit>
  <trans-unit id="3"><source>Non.</source><target state="new">Non.</target></trans-unit>
  <group translate="no"><trans-unit id="4"><source>Marque</source></trans-unit></group>
  <trans-unit id="5"><source>Un. Deux.</source>
    <seg-source><mrk mtype="seg" mid="1">Un.</mrk> <mrk mtype="seg" mid="2">Deux.</mrk></seg-source>
    <target><mrk mtype="seg" mid="1">One.</mrk> <mrk mtype="seg" mid="2"/></target>
  </trans-unit>
</body></file></xliff>
"""
XLIFF_2 = """<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.1" srcLang="fr">
<file id="f"><unit id="1"><originalData><data id="d">%s</data></originalData>
<segment><source>Voir <pc id="1">la page</pc> de <ph id="2" dataRef="d"/> ici.</source></segment>
<ignorable><source> </source></ignorable>
<segment state="reviewed"><source>Oui.</source><target>Aye.</target></segment></unit>
<unit id="2"><segment><source xml:space="preserve">Un <sc id="1"/>mot<ec startRef="1"/> de
<mrk id="m" translate="no">Marque</mrk> là</source></segment></unit></file></xliff>"""
TMX = """<?xml version="1.0" encoding="UTF-16"?>
<tmx version="1.4"><header srclang="fr-FR" creationtool="a"><note>n</note></header><body>
<tu tuid="a"><tuv xml:lang="fr-FR"><seg>Oui.</seg></tuv>
  <tuv xml:lang="en-GB"><seg>Aye.</seg></tuv></tu>
<tu tuid="b"><prop type="x-a">b</prop>
  <tuv xml:lang="de"><seg>Hallo</seg></tuv>
  <tuv xml:lang="fr-FR"><seg>Salut <ph>{a}</ph>,
    <bpt i="1">&lt;b></bpt>merci<ept i="1">&lt;/b></ept> !</seg></tuv>
</tu></body></tmx>"""
PO = r"""# Un commentaire
msgid ""
msgstr ""
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

#. Pour le traducteur
#: a.c:1
#, c-format
msgctxt "menu"
msgid "\nSalut %s.\nLisez \"ceci\".\n"
msgstr ""

msgid "Oui."
msgstr "Aye."

#, c-format
msgid "Un fichier"
msgid_plural "%d fichiers"
msgstr[0] ""
msgstr[1] ""

#~ msgid "Vieux"
#~ msgstr "Old"
"""
SAMPLES = {"xliff": XLIFF_1, "xliff 2": XLIFF_2, "tmx": TMX, "po": PO}


def upper(text):
    """Capitals, but for what is protected."""
    return re.sub(r"(%\w|\{\w+\}|<br/>)|.", lambda found: found[1] or found[0].upper(), text)


def test_xliff_1():
    machine = 'state="needs-review-translation" state-qualifier="mt-suggestion"'
    target = 'LISEZ <g id="a">LA PAGE</g> &amp; <x id="b" equiv-text="{nom}"/> ICI.'
    expected = (
        XLIFF_1.replace('original="a"', 'original="a" target-language="en"')
        .replace("ici.</source>", f"ici.</source>\n    <target {machine}>{target}</target>")
        .replace('state="new">Non.', f"{machine}>NON.")
        .replace("<target><mrk", f"<target {machine}><mrk")
        .replace('mid="2"/>', 'mid="2">DEUX.</mrk>')
    )
    assert rewritten(XLIFF_1, "xliff", upper) == expected
    again = xliff.xlifffile.parsestring(
        rewritten(XLIFF_1, "xliff", upper, retranslate=True).encode()
    )
    assert (again.units[1].target, again.units[1].isapproved()) == ("OUI.", False)


def test_xliff_2():
    machine = '<segment state="translated" subState="dempt:mt-suggestion">'
    first = '<target>VOIR <pc id="1">LA PAGE</pc> DE <ph id="2" dataRef="d"/> ICI.</target>'
    last = 'UN <sc id="1"/>MOT<ec startRef="1"/> DE\n<mrk id="m" translate="no">Marque</mrk> LÀ'
    expected = (
        XLIFF_2.replace('srcLang="fr"', 'srcLang="fr" trgLang="en"')
        .replace("<segment>", machine)
        .replace("ici.</source>", f"ici.</source>{first}")
        .replace("là</source>", f'là</source><target xml:space="preserve">{last}</target>')
    )
    assert rewritten(XLIFF_2, "xliff", upper) == expected


def test_tmx_keeps_all_of_its_input():
    seg = 'SALUT <ph>{a}</ph>, <bpt i="1">&lt;b></bpt>MERCI<ept i="1">&lt;/b></ept> !'
    new = f'\n  <tuv xml:lang="en" creationid="dempt"><seg>{seg}</seg></tuv>\n</tu>'
    assert rewritten(TMX, "tmx", upper) == TMX.replace("UTF-16", "UTF-8").replace("\n</tu>", new)


def test_po():
    before, after = polib.pofile(PO), polib.pofile(rewritten(PO, "po", upper))
    assert [(e.msgstr or e.msgstr_plural, e.flags) for e in after] == [
        ('\nSALUT %s.\nLISEZ "CECI".\n', ["fuzzy", "c-format"]),
        ("Aye.", []),
        ({0: "UN FICHIER", 1: "%d FICHIERS"}, ["fuzzy", "c-format"]),
        ("Old", []),
    ]
    for old, new in zip(before, after, strict=True):
        kept = "msgid", "msgctxt", "comment", "occurrences", "obsolete"
        assert [getattr(old, name) for name in kept] == [getattr(new, name) for name in kept]
    assert (after.header, after.metadata["Language"]) == (before.header, "en")


def test_each_plural_form_is_translated_with_a_number_that_takes_it():
    russian = {"21 fichiers": "21 файл", "2 fichiers": "2 файла", "5 fichiers": "5 файлов"}
    catalogue = polib.pofile(rewritten(PO, "po", lambda s: russian.get(s, s), target_lang="ru"))
    catalogue[2].flags = []
    loaded = gettext.GNUTranslations(io.BytesIO(catalogue.to_binary()))
    found = [loaded.ngettext("Un fichier", "", n) % n for n in (1, 3, 11, 31)]
    assert found == ["1 файл", "3 файла", "11 файлов", "31 файл"]


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", SAMPLES)
def test_however_it_is_saved(name, saved):
    format = name.split()[0]
    assert parse(SAVED[saved](SAMPLES[name]), format) == parse(SAMPLES[name], format)


def test_a_catalogue_states_its_encoding(tmp_path):
    (tmp_path / "a.po").write_text(PO.replace("UTF-8", "latin-1").replace("Oui", "Été"), "latin-1")
    assert "Été." in read_documents(tmp_path / "a.po")[0]


@pytest.mark.parametrize("name", SAMPLES)
def test_as_a_corpus_it_has_what_people_translated(tmp_path, name):
    (path := tmp_path / "a").write_text(rewritten(SAMPLES[name], name.split()[0], upper))
    (sources,), (targets,) = read_parallel(str(path), None, side())
    assert [pair for pair in zip(sources, targets, strict=True) if pair[1]] == [("Oui.", "Aye.")]


@pytest.mark.parametrize("name", ["xliff", "xliff 2", "tmx"])
@given(st.text(st.sampled_from('a <>&"\x01]/g') | st.characters(codec="utf-8")))
def test_model_output_is_text(name, text):
    def tags(function):
        written = rewritten(SAMPLES[name], name.split()[0], function)
        return sorted(element.tag for element in ElementTree.fromstring(written.encode()).iter())

    assert tags(lambda _: as_one_line(f"a {text}")) == tags(str)


def test_other_languages_are_refused_or_in_a_folder_copied(tmp_path):
    german = PO.replace('"Content', '"Language: de\\n"\n"Content')
    with pytest.raises(DemptError, match="has the language de, not en"):
        rewritten(german, "po")
    with pytest.raises(DemptError, match="has the source language it, not fr"):
        rewritten(XLIFF_2.replace('"fr"', '"it"'), "xliff")
    (tmp_path / "in").mkdir()
    for name, text in {"de.po": german, "en.po": PO, "a.xlf": XLIFF_1}.items():
        (tmp_path / "in" / name).write_text(text)
    run_job(FileJob.plan(str(tmp_path / "in"), tmp_path / "out", side()), by_sentence(upper))
    found = {path.name: path.read_text() for path in (tmp_path / "out").iterdir()}
    assert found["de.po"] == german and "SALUT" in found["en.po"] and "LISEZ" in found["a.xlf"]


def test_a_tiny_model_writes_valid_files(dempt, model_folder, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name, text in {"a.po": PO, "a.xlf": XLIFF_1}.items():
        (folder / name).write_text(text)
    decode = "decode", "--model", model_folder, "--raw=False", "--beam=1", "--length-margin=4"
    files = "--input", folder, "--output", tmp_path / "out", "--report", tmp_path / "report"
    status, _, messages = dempt(*decode, *files)
    assert status == 0 and "3 unit(s) keep their translations" in messages
    kept = [
        r["translation"]
        for r in json_lines((tmp_path / "report").read_text())
        if r["origin"] == "kept"
    ]
    assert kept == ["Aye.", "Aye.", "One."]
    units = xliff.xlifffile.parsefile(str(tmp_path / "out/a.xlf")).units
    assert [bool(unit.target) for unit in units] == [True, True, True, False, True]
    if not shutil.which("msgfmt"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install gettext, for msgfmt")
    check = (
        "msgfmt",
        "--check-format",
        "--use-fuzzy",
        "-o",
        tmp_path / "a.mo",
        tmp_path / "out/a.po",
    )
    assert subprocess.run(check, check=False).returncode == 0


def test_a_model_with_target_context_sees_what_is_kept(llama, keys):
    translator = Translator(tiny_model("target context", llama, keys))

    def second(first):
        units = (
            f'<tuv xml:lang="fr"><seg>Oui.</seg></tuv><tuv xml:lang="en"><seg>{first}</seg></tuv>'
        )
        text = f'<tmx><tu>{units}</tu><tu><tuv xml:lang="fr"><seg>Non.</seg></tuv></tu></tmx>'
        return translator.records(text, format="tmx", beam=1)

    (kept, one), (_, other) = second("Aye."), second("Yes.")
    assert (kept.origin, one.origin) == ("kept", "model") and one.confidence != other.confidence


def test_a_memory_without_documents_can_be_prepared(dempt, tmp_path):
    memory = tmx.tmxfile()
    for n in range(100):
        memory.addtranslation(f"Phrase {n}.", "fr", f"Sentence {n}.", "en")
    (tmp_path / "a.tmx").write_bytes(bytes(memory))
    files = "--source", tmp_path / "a.tmx", "--output", tmp_path / "data"
    assert dempt("prepare", "--pair=fr-en", *files)[0] == 0
    for document in read_documents(tmp_path / "data/train.en"):
        numbers = [int(sentence[9:-1]) for sentence in document]
        assert numbers == list(range(numbers[0], numbers[0] + 20))


def one_unit(source, rest="", attributes=""):
    unit = f'<trans-unit id="1"{attributes}><source>{source}</source>{rest}</trans-unit>'
    return f'<xliff version="1.2"><file>{unit}</file></xliff>'


@pytest.mark.parametrize(
    "text",
    [
        one_unit("Le Journal", "<target>Le Journal</target>", ' approved="yes"'),
        one_unit("Oui", '<target state="final"/>'),
        one_unit(
            "a",
            '<seg-source><mrk mtype="seg" mid="1">a</mrk></seg-source>'
            '<sdl:seg id="1" locked="true"/>',
        ),
    ],
)
def test_what_is_approved_stays_even_if_it_is_a_copy_or_empty(text):
    assert rewritten(text, "xliff", upper) == text


def test_the_model_sees_what_a_code_stands_for():
    codes = '<x id="START_LINK"/>Nom<x id="CLOSE_LINK"/><x ctype="lb"/>de <x equiv-text="nom"/> ici'
    seen = []
    rewritten(one_unit(codes), "xliff", lambda text: seen.append(text) or text)
    assert seen == ["Nom<br/>de {2} ici", "Nom"]


def test_a_catalogues_escapes_and_placeholders_stay():
    message = r"\033[1mOui\033[0m \\a %zu %<PRIu64> %.*s"
    written = rewritten(
        f'#TODO\n#, c-format\nmsgid "{message}"\nmsgstr ""\n',
        "po",
        lambda s: s.replace("Oui", "Yes"),
    )
    assert (
        f'msgid "{message}"' in written
        and "Yes" in written
        and '%zu %<PRIu64> %.*s"\n' in written[-30:]
    )
    numbered = rewritten(
        '#, c-format\nmsgid "%s a %d chats"\nmsgstr ""', "po", lambda _: "%2$d, 5% of %1$s"
    )
    assert 'msgstr "%2$d, 5%% of %1$s"' in numbered


def test_another_script_is_another_language():
    written = rewritten(TMX.replace("en-GB", "zh-TW"), "tmx", upper, target_lang="zh-CN")
    assert "Aye." in written and written.count("zh-CN") == 2
