"""Every approved pair leaves the store as its document has it."""

import io
from pathlib import Path
from xml.etree import ElementTree

import polib
import pytest
from translate.storage import tmx

from dempt_jax import DemptError, read_documents
from dempt_jax.server.store import Store
from tests.support.scripted import CASES, write_files

ADDRESS = "https://example.org/aide/installation/serveur/linux?version=longue"
UNIT = '<trans-unit id="1"><source>Bonjour <x id="nom"/> et merci</source></trans-unit>'
#: Each file, and the approved translation of its sentence. `{}` is its address, as it is shown.
FILES = {
    "price.fr": ("12,50 €\n", "€12.50"),
    "guide.md": (f"Voir {ADDRESS} ici.\n", "See {} here."),
    "app.po": ('msgid "Ligne un.\\nLigne deux."\nmsgstr ""\n', "Line one.<br/>Line two."),
    "app.xlf": (f'<xliff version="1.2"><file>{UNIT}</file></xliff>', "Hello {{1}} and thanks"),
}
AS_IN_DOCUMENTS = [
    ("12,50 €", "€12.50"),
    (f"Voir {ADDRESS} ici.", f"See {ADDRESS} here."),
    ("Ligne un.\nLigne deux.", "Line one.\nLine two."),
    ('Bonjour <x id="nom"/> et merci', 'Hello <x id="nom"/> and thanks'),
]


@pytest.fixture
def store(server):
    for name, (content, translation) in FILES.items():
        (row,) = server.rows(path := server.add(content, name))
        saved = server.save(path, 0, translation.format(*row["items"]), approved=True)
        assert saved.status_code == 200
    return server.store.path


def test_as_tmx(store, server):
    content = server.http.get("/api/approved.tmx").content
    segments = ["".join(seg.itertext()) for seg in ElementTree.fromstring(content).iter("seg")]
    assert segments == [text for pair in AS_IN_DOCUMENTS for text in pair]
    assert len(tmx.tmxfile(io.BytesIO(content)).units) == 4 and content.count(b"<ph ") == 2


def test_as_a_corpus(store):
    sides = ([s for d in read_documents(store, lang=lang) for s in d] for lang in ("fr", "en"))
    expected = [tuple(text.replace("\n", " ") for text in pair) for pair in AS_IN_DOCUMENTS]
    assert list(zip(*sides, strict=True)) == expected


@pytest.mark.parametrize("exported", [False, True])
def test_as_a_memory(store, server, decode, exported):
    write_files({"approved.tmx": server.http.get("/api/approved.tmx").content})
    write_files({name: content for name, (content, _) in FILES.items()})
    for name, (_, translation) in zip(FILES, AS_IN_DOCUMENTS, strict=True):
        output = decode(name, "--memory", "approved.tmx" if exported else store)[1]
        assert translation in (polib.pofile(output)[0].msgstr if name == "app.po" else output)
        assert [(r["origin"], r["flags"]) for r in decode.records()] == [("memory", [])]


def test_corrections_and_the_memory_choose_alike(server, decode):
    def catalogue(*contexts):
        return "".join(f'msgctxt "{context}"\nmsgid "Ferme"\nmsgstr ""\n\n' for context in contexts)

    path = server.add(catalogue("verbe", "lieu"), "a.po")
    server.save(path, 0, "Close", approved=True)
    assert server.texts(path) == ["Close", "FERME"]
    server.save(path, 1, "Farm", approved=True)
    path = server.add("Mon oncle.\nSa clé.\nFin.\nMa tante.\nSa clé.\n", "a.fr")
    server.save(path, 1, "His key.", approved=True)
    server.save(path, 4, "Her key.", approved=True)
    write_files({"b.po": catalogue("lieu", "adjectif", "verbe"), "b.fr": "Mon oncle.\nSa clé.\n"})
    for name, wanted in {"b.po": ["Farm", "FERME", "Close"], "b.fr": ["His key."]}.items():
        decode(name, "--memory", server.store.path)
        assert [r["translation"] for r in decode.records()][-len(wanted) :] == wanted
        assert server.texts(server.add(Path(name).read_text(), name))[-len(wanted) :] == wanted


def test_a_files_own_translation_is_checked_on_the_page(server):
    (row,) = server.rows(server.add('msgid "Dans 7 jours"\nmsgstr "In 30 days"\n', "a.po"))
    assert (row["state"], row["flags"]) == ("kept", ["number"])


def test_an_approval_is_confirmed_in_the_tools_way(server):
    path = server.add((CASES / "bilingual/trados.sdlxliff").read_bytes(), "a.sdlxliff")
    server.save(path, 2, "It dreams.", approved=True)
    assert '<sdl:seg id="3" conf="Translated"' in server.http.get(f"{path}/file").text


def test_a_second_server_is_refused_the_store(server, tmp_path):
    (tmp_path / "link").symlink_to(server.store.path)
    for path in (server.store.path, tmp_path / "link"):
        with pytest.raises(DemptError, match="Another server is using"):
            Store(path)


def test_uploads_that_would_be_misread_get_400(server):
    for response in (
        server.upload("a.txt", b"\\ud800 \\x", encoding="unicode_escape"),
        server.upload("a.txt", "Été".encode("utf-16-le"), encoding="utf-16"),
        server.upload("a.csv", (CASES / "tables/products.csv").read_bytes()),
    ):
        assert response.status_code == 400
