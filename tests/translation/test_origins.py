"""A translation from a memory or from the file is checked as the model's is."""

import os
import subprocess
import sys
from pathlib import Path

import polib
import pytest

from dempt_jax.files import cache_folder
from tests.support.commands import assert_refused
from tests.support.scripted import copy_case, script_search, write_files

EN_DE = {"pair": ("en", "de")}


def catalogue(*entries):
    """Each entry is a `msgctxt`, a `msgid` and a `msgstr`."""
    return "\n".join(str(polib.POEntry(msgctxt=c, msgid=a, msgstr=b)) for c, a, b in entries)


def test_a_match_that_lost_a_placeholder_gives_way_to_the_model(decode):
    copy_case("memory")
    flags = "--memory=memory/client.tsv", "--glossary=memory/terms.tsv"
    assert "%s" in decode("memory/client.en", *flags, **EN_DE)[1]
    (record,) = decode.records()
    assert (record["origin"], record["match"]["score"]) == ("model", 1)


@pytest.mark.parametrize("raw", [False, True])
def test_a_match_is_flagged(decode, raw):
    pairs = "en\tde\nKept for 7 days.\tBleibt 30 Tage lang.\nAdd a client.\tKunden anlegen.\n"
    write_files(
        {"m.tsv": pairs, "a.en": "Kept for 7 days.\nAdd a client.\n", "t": "client\tClient"}
    )
    flags = "--memory=m.tsv", "--glossary=t", "--strict", f"--raw={raw}"
    assert decode("a.en", *flags, **EN_DE)[0] == 3
    found = [(record["origin"], record["flags"]) for record in decode.records()]
    assert found == [("memory", ["number"]), ("memory", ["term"])]


def test_the_files_own_translation_is_flagged_but_stays(decode):
    wrong = [(None, "Après 7 jours.", "After 30 days."), (None, "Effacer %s.", "Delete it.")]
    sound = catalogue((None, "Une ligne\net une autre.\n", "One line and another.\n"))
    plural = (
        'msgid "Un fichier"\nmsgid_plural "%d fichiers"\nmsgstr[0] "%d file"\nmsgstr[1] "%d files"'
    )
    write_files({"a.po": f"{catalogue(*wrong)}\n{sound}\n{plural}\n"})
    status, output, _ = decode("a.po", "--strict")
    assert status == 3 and "After 30 days." in output and not decode.seen
    assert [r["flags"] for r in decode.records()] == [["number"], ["placeholder"], [], [], []]


def test_the_entry_with_the_same_msgctxt_wins(decode):
    copy_case("memory")
    output = decode("memory/contexts.po", "--memory=memory/approved.po")[1]
    assert [entry.msgstr for entry in polib.pofile(output)] == ["Hello all", "Close", "Many thanks"]
    write_files(
        {
            "a.po": catalogue(
                ("adjectif", "Ferme", ""),
                (None, "Début", ""),
                (None, "Ferme", ""),
                (None, "Fin", ""),
            )
        }
    )
    decode("a.po", "--memory=memory/approved.po")
    other, _, unknown, _ = decode.records()
    assert other["origin"] == "model"
    assert (unknown["translation"], unknown["flags"]) == ("Farm", ["ambiguous"])


def test_a_match_keeps_its_line_breaks_and_the_order_of_its_codes(decode):
    def xliff(target):
        source = 'De <x id="a"/> vers <x id="b"/>\nce soir.'
        unit = f'<trans-unit id="1" xml:space="preserve"><source>{source}</source>{target}'
        return f'<xliff version="1.2"><file>{unit}</trans-unit></file></xliff>'

    target = 'To <x id="b"/> from <x id="a"/>\ntonight.'
    write_files({"old.xlf": xliff(f"<target>{target}</target>"), "new.xlf": xliff("")})
    assert target in decode("new.xlf", "--memory=old.xlf")[1] and not decode.seen


def test_a_long_address_matches_whole(decode):
    address = "https://example.org/aide/installation/serveur/linux"
    write_files(
        {"a.md": f"Voir {address} ici.\n", "m.tsv": f"Voir {address} ici.\tSee {address}.\n"}
    )
    assert decode("a.md", "--memory=m.tsv")[1] == f"See {address}.\n"


def test_code_that_the_model_drops_is_put_back_and_flagged(decode, monkeypatch):
    script_search(monkeypatch, lambda text: "Type it here now." if "sudo" in text else text.upper())
    write_files({"a.md": "Tapez `sudo ls` ici.\n\nTapez `pwd` ici.\n"})
    assert "`sudo ls`" in decode("a.md")[1]
    assert [record["flags"] for record in decode.records()] == [["placeholder"], []]


@pytest.mark.parametrize("content", ["", "\ufeff\r\n", "fr\ten\n"])
@pytest.mark.parametrize("flag", ["memory", "glossary"])
def test_an_empty_memory_or_glossary_is_refused(decode, flag, content):
    write_files({"a.fr": "Oui.\n", "empty.tsv": content})
    cause = "has no" if "fr" in content else "is empty"
    assert_refused(decode("a.fr", f"--{flag}=empty.tsv"), f"{flag} empty.tsv {cause}")


def test_what_a_killed_indexer_left_is_removed(decode):
    write_files(
        {"a.fr": "Oui.\n", "killed.tsv": f"Non {os.getpid()}.\tNo.\n", "m.tsv": "Oui.\tYes.\n"}
    )
    program = (
        "import os; from dempt_jax.translation import memory; "
        "from dempt_jax.formats.common.pieces import Side; "
        "memory.Path.replace = lambda *_: os.kill(os.getpid(), 9); "
        "memory.Memory.open(['killed.tsv'], Side('source', 'fr', 'en'))"
    )
    environment = os.environ | {"DEMPT_CACHE": str(Path("cache").absolute())}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == -9
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEMPT_CACHE", "cache")
        assert [*cache_folder("memories").glob("*.partial")]
        assert decode("a.fr", "--memory=m.tsv")[1] == "Yes.\n"
        assert not [*cache_folder("memories").glob("*.partial")]
