"""A review store of format 1 opens whole. `make_store.py` says what is in it."""

import io
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest

from dempt_jax import read_documents
from dempt_jax.formats.review import migration

RELEASED = Path(__file__).parent / "v2/review.sqlite"
ADDRESS = "https://example.org/aide/installation/serveur/linux?version=longue"
#: Texts that each document's download must have.
DOWNLOADS = {
    "letter.txt": ["He sleeps. Lit. FIN."],
    "prices.fr": ["Price\n€12.50\n42\nThanks\n"],
    "guide.md": [f"See {ADDRESS} and ", "](a.md)"],
    "app.po": ['"Line one.\\n"\n"Line two."', '"Close"', '"Farm"', '"Top\\n"'],
    "codes.xlf": ['Hello <x id="nom"/> and thanks'],
    "utf-8.txt": ["Indian summer."],
    "cp1252.txt": ["Seen before."],
    "keys.json": ['{"ok": "Confirm", "non": "ANNULER"}'],
    "partly.csv": ["a,Oui,Yes\nb,Non,No\n"],
    "django-plural.ru.po": [
        'msgstr[0] "%(counter)s файл"',
        '"%d файл"',
        'msgstr[0] "Удалить файл"',
    ],
    "fuzzy.po": ["FERMER LA FENÊTRE", "Exit now"],
    "symfony.xlf": ["Hello %userName%, order %id%"],
    "trados.sdlxliff": ["The World", "The cat sleeps.", "It dreams."],
    "memoq.mqxliff": [">Le Monde</target>", "></target>"],
    "latin-1.html": ["Summer at €5.", "l’œuvre"],
    "products.csv": ["Chaise,Elle est très solide.,Chair"],
}


@pytest.fixture
def store(tmp_path):
    return Path(shutil.copy(RELEASED, tmp_path))


def reviewed(path):
    query = "SELECT document, state, revision FROM sentences WHERE state IN ('edited', 'approved')"
    with closing(sqlite3.connect(path)) as database:
        return sorted(database.execute(query))


def test_a_server_migrates_it_with_every_edit_and_approval(store, model):
    from dataclasses import replace

    import docx

    from tests.support.server import ScriptedEngine, serving

    before = reviewed(store)
    settings = [replace(model.settings, target_lang=lang) for lang in ("en", "ru")]
    with serving([ScriptedEngine(replace(model, settings=s)) for s in settings], store) as server:
        files = {}
        for document in server.http.get("/api/documents").json():
            server.rows(path := f"/api/documents/{document['id']}")
            files[document["name"]] = server.http.get(f"{path}/file").raise_for_status().content
            is_noted = any("not in the download" in note for note in document["notes"])
            assert is_noted or document["name"] != "memoq.mqxliff"
    assert reviewed(store) == before
    paragraphs = docx.Document(io.BytesIO(files.pop("note.docx"))).paragraphs
    assert [paragraph.text for paragraph in paragraphs] == ["His house", f"Read {ADDRESS} tonight."]
    assert files.keys() == DOWNLOADS.keys()
    for name, texts in DOWNLOADS.items():
        assert all(text in files[name].decode() for text in texts), files[name].decode()


def test_reading_gives_its_approvals_and_leaves_it_as_it_is(dempt, store, tmp_path):
    assert dempt("export", "--store", store, "--output", tmp_path / "a.tmx")[0] == 0
    exported = (tmp_path / "a.tmx").read_text()
    assert exported.count("<tu ") == sum(state == "approved" for _, state, _ in reviewed(store))
    for text in (f"See {ADDRESS} and", "€12.50", "one.\nLine", "Hello <ph", "%d файл", ">verbe<"):
        assert text in exported
    assert "Été indien." in [s for d in read_documents(tmp_path / "a.tmx", lang="fr") for s in d]
    assert store.read_bytes() == RELEASED.read_bytes()


def test_a_migration_that_is_interrupted_changes_nothing(store):
    from dempt_jax.server.store import Store

    stop = mock.patch.object(migration, "write_rows", side_effect=[None, KeyboardInterrupt])
    with stop, pytest.raises(KeyboardInterrupt):
        Store(store)
    assert store.read_bytes() == RELEASED.read_bytes()
