"""Bilingual files as translation tools and frameworks leave them. All are model-written."""

import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import polib
import pytest

from dempt_jax import read_documents
from tests.support.scripted import copy_case, write_files

XLIFF, SDL = "{urn:oasis:names:tc:xliff:document:1.2}", "{http://sdl.com/FileTypes/SdlXliff/1.0}"


def targets(output):
    found = ElementTree.fromstring(output.encode()).iter(f"{XLIFF}target")
    return ["".join(target.itertext()).strip() for target in found]


def states(output):
    segments = ElementTree.fromstring(output.encode()).iter(f"{SDL}seg")
    return [(segment.get("conf"), segment.get("origin")) for segment in segments]


def test_trados(decode):
    path, draft = copy_case("bilingual/trados.sdlxliff"), ("Draft", "mt")
    output = decode(path)[1]
    assert [targets(output)[n] for n in (0, 1, -1)] == ["Le Monde", "The cat sleeps. IL RÊVE.", ""]
    assert states(output) == [("Translated", "interactive"), draft, draft, (None, None)]
    write_files({"out.sdlxliff": output})
    assert [*filter(None, read_documents("out.sdlxliff", lang="en")[0])] == ["Le Monde"]
    again = decode(path, "--retranslate")[1]
    assert (targets(again)[0], targets(again)[-1], states(again)[0]) == ("LE MONDE", "", draft)


def test_memoq(decode):
    output = decode(copy_case("bilingual/memoq.mqxliff"))[1]
    units = ElementTree.fromstring(output.encode()).iter(f"{XLIFF}trans-unit")
    statuses = [unit.get("{MQXliff}status") for unit in units]
    assert statuses == ["ManuallyConfirmed", "NotStarted", "MachineTranslated"]
    assert targets(output)[:2] == ["Le Monde", ""]


def test_phrase(decode):
    marks = 'm:confirmed="1"', 'm:locked="true"', 'm:confirmed="0" m:locked="false"'
    units = "".join(
        f"<trans-unit {m}><source>Mot</source><target>Mot</target></trans-unit>" for m in marks
    )
    write_files(
        {"a.mxliff": f'<xliff xmlns="{XLIFF[1:-1]}" xmlns:m="m"><file>{units}</file></xliff>'}
    )
    assert targets(decode("a.mxliff")[1]) == ["Mot", "Mot", "MOT"]


def test_symfonys_mark_is_no_translation(decode):
    assert targets(decode(copy_case("bilingual/symfony.xlf"))[1])[0].startswith(
        "BONJOUR %userName%"
    )
    write_files({"a.po": 'msgid "Oui"\nmsgstr "__Oui"\n'})
    assert 'msgstr "OUI"' in decode("a.po")[1]


def test_the_translation_of_a_similar_source_is_replaced(decode):
    (entry,) = polib.pofile(decode(copy_case("bilingual/stale.de.po"), pair=("en", "de"))[1])
    assert (entry.msgstr, entry.fuzzy) == ("MESSAGES ARE DELETED AFTER 7 DAYS.", True)
    target = '<target state="needs-review-translation" state-qualifier="fuzzy-match">No</target>'
    unit = f"<trans-unit><source>Oui</source>{target}</trans-unit>"
    write_files({"a.xlf": f'<xliff xmlns="{XLIFF[1:-1]}"><file>{unit}</file></xliff>'})
    assert targets(decode("a.xlf")[1]) == ["OUI"]


@pytest.mark.skipif(not shutil.which("msgmerge"), reason="needs gettext")
def test_our_own_draft_stays_until_msgmerge_gives_it_another_source(decode):
    def template(days):
        header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n'
        return f'{header}\nmsgid "Garder {days} jours."\nmsgstr ""\n\nmsgid "Fermer"\nmsgstr ""\n'

    write_files({"old.pot": template(30), "new.pot": template(7)})
    decode("old.pot", "--output=a.po")
    subprocess.run(["msgmerge", "--quiet", "--update", "a.po", "new.pot"], check=True)
    assert "GARDER 30 JOURS." in Path("a.po").read_text()
    output = decode("a.po")[1]
    assert [entry.msgstr for entry in polib.pofile(output)] == ["GARDER 7 JOURS.", "FERMER"]
    assert [record["origin"] for record in decode.records()] == ["model", "kept"]


def test_each_plural_form_has_a_number_or_the_singular(decode):
    output = decode(copy_case("bilingual/django-plural.ru.po"), pair=("fr", "ru"))[1]
    counted = ["21 fichiers", "2 fichiers", "5 fichiers"]
    assert decode.seen == [*counted * 2, "Supprimer le fichier", *["Supprimer les fichiers"] * 2]
    assert {*polib.pofile(output)[0].msgstr_plural.values()} == {"%(counter)s FICHIERS"}
