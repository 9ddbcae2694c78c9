"""Writes a release's review store, with edits and approvals. All texts are model-written."""

import io
from dataclasses import replace
from pathlib import Path

import docx

from tests.support.server import ScriptedEngine, serving
from tests.support.tiny import adapted

CASES = Path(__file__).parents[1] / "cases"
ADDRESS = "https://example.org/aide/installation/serveur/linux?version=longue"
CATALOGUE = """msgid "Ligne un.\\nLigne deux."
msgstr ""

msgctxt "verbe"
msgid "Ferme"
msgstr ""

msgctxt "lieu"
msgid "Ferme"
msgstr ""

msgid "Haut\\nBas"
msgstr "Top\\nBottom"
"""
CODES = (
    '<xliff version="1.2"><file source-language="fr"><body><trans-unit id="1">'
    '<source>Bonjour <x id="nom"/> et merci</source></trans-unit></body></file></xliff>'
)


def word_file():
    document = docx.Document()
    document.add_paragraph("Sa ").add_run("maison").bold = True
    document.add_paragraph(f"Lire {ADDRESS} ce soir.")
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def documents():
    """Yields each upload's name, content and fields, and by position its approved texts.

    A text that starts with `*` is only an edit.
    """
    shown = ADDRESS[:37]
    yield "letter.txt", "Mon oncle dort. Sa maison brille. Fin.", {}, {0: "He sleeps.", 1: "*Lit."}
    yield "prices.fr", "Le prix\n12,50 €\n42\nMerci\n", {}, {0: "Price", 1: "€12.50", 3: "Thanks"}
    yield "guide.md", f"Voir {ADDRESS} et [la page](a.md).\n", {}, {0: f"See {shown} and the page."}
    yield "note.docx", word_file(), {}, {0: "His house", 1: f"*Read {shown} tonight."}
    yield "app.po", CATALOGUE, {}, {0: "Line one.<br/>Line two.", 1: "Close", 2: "Farm"}
    yield "codes.xlf", CODES, {}, {0: "Hello {1} and thanks"}
    yield "utf-8.txt", "Été indien.", {"encoding": "cp1252"}, {0: "Indian summer."}
    yield "cp1252.txt", "Déjà vu.".encode("cp1252"), {"encoding": "cp1252"}, {0: "Seen before."}
    yield "keys.json", '{"ok": "Valider", "non": "Annuler"}\n', {}, {0: "Confirm"}
    yield "partly.csv", "key,fr,en\na,Oui,Aye\nb,Non,\n", {}, {0: "Yes", 1: "*No"}
    plurals = {0: "%(counter)s файл", 3: "21 файл", 6: "*Удалить файл"}
    for name, fields, texts in (
        ("bilingual/django-plural.ru.po", {"target_lang": "ru"}, plurals),
        ("bilingual/fuzzy.po", {}, {}),
        ("bilingual/symfony.xlf", {}, {1: "Hello %userName%, order %id%"}),
        ("bilingual/trados.sdlxliff", {}, {0: "The World", 2: "*It dreams."}),
        ("bilingual/memoq.mqxliff", {}, {1: "The cat"}),
        ("markup/latin-1.html", {}, {0: "Summer at €5."}),
        ("tables/products.csv", {}, {1: "Chair"}),
    ):
        yield Path(name).name, (CASES / name).read_bytes(), fields, texts


def make_store(path):
    model, _ = adapted(Path("backbone"))
    settings = [replace(model.settings, target_lang=lang) for lang in ("en", "ru")]
    engines = [ScriptedEngine(replace(model, settings=own)) for own in settings]
    with serving(engines, path) as server:
        for name, content, fields, texts in documents():
            document = server.add(content, name, **{"target_lang": "en"} | fields)
            for position, text in texts.items():
                saved = server.save(document, position, text.lstrip("*"), approved=text[0] != "*")
                assert saved.status_code == 200, (name, saved.text)
            server.rows(document)
