"""`sync` on small projects. The texts are model-written."""

import json
import shutil
import subprocess
from pathlib import Path

import docx
import polib
import pytest

from dempt_jax.translation.sync.store import open_store
from tests.support.commands import assert_refused, json_lines
from tests.support.readers import READERS
from tests.support.scripted import CASES, tree, write_files

GUIDE = """# Le jardin

La serre est **très chaude**. Elle ouvre tôt.

```
arroser --tout
```

- Un pommier
- Un poirier
"""
DOCS, STRINGS = "docs/{lang}/**/*.md", "locales/{lang}.json"


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.fixture
def synced(sync):
    sync.project(DOCS, STRINGS, langs=["en", "de"])
    strings = {"open": "Ouvrir la porte", "menu": {"quit": "Quitter le jardin"}}
    write_files({"docs/fr/guide.md": GUIDE, "locales/fr.json": json.dumps(strings, indent=2)})
    assert sync()[0] == 0
    return sync


def test_every_language_is_written_with_one_load(synced):
    expected = GUIDE.upper().replace("ARROSER --TOUT", "arroser --tout")
    assert Path("docs/en/guide.md").read_text() == Path("docs/de/guide.md").read_text() == expected
    assert json.loads(Path("locales/de.json").read_text())["menu"] == {"quit": "QUITTER LE JARDIN"}
    assert synced.loads == 1
    assert {request.languages for request in synced.asked} == {("fr", "en"), ("fr", "de")}


def test_with_nothing_to_do_no_byte_changes_and_no_model_loads(synced):
    edit("docs/en/guide.md", "UN POMMIER", "An apple tree")
    before = tree(".")
    assert synced()[0] == synced("--check")[0] == 0
    assert tree(".") == before and not synced.loads


def test_check_lists_the_work_and_changes_nothing(synced):
    edit("docs/fr/guide.md", "ouvre tôt", "ferme tard")
    Path("locales/de.json").unlink()
    before, (status, output, _) = tree("."), synced("--check")
    assert (status, synced.loads, tree(".")) == (4, 0, before)
    assert output.splitlines() == [
        "docs/de/guide.md: 1 sentence(s) to translate",
        "locales/de.json: 2 sentence(s) to translate",
        "docs/en/guide.md: 1 sentence(s) to translate",
    ]


def test_a_changed_sentence_has_its_corrected_neighbours_as_context(synced):
    edit("docs/en/guide.md", "LA SERRE EST **TRÈS CHAUDE**.", "The greenhouse is **very hot**.")
    edit("docs/fr/guide.md", "ouvre tôt", "ferme tard")
    synced()
    assert synced.sources() == ["Elle ferme tard."] * 2
    (request,) = (request for request in synced.asked if request.languages[1] == "en")
    assert request.translations[:2] == ["LE JARDIN", "The greenhouse is very hot."]
    assert (
        "The greenhouse is **very hot**. ELLE FERME TARD." in Path("docs/en/guide.md").read_text()
    )


def test_a_correction_whose_source_changes_is_an_example_and_is_reported(synced):
    edit("locales/en.json", "OUVRIR LA PORTE", "Open the gate")
    edit("locales/fr.json", "la porte", "la grande porte")
    assert "'Open the gate'" in synced("--report=report.jsonl")[2]
    examples = {r.languages[1]: [tuple(pair) for pair in r.examples] for r in synced.asked}
    assert examples == {"en": [("Ouvrir la porte", "Open the gate")], "de": []}
    records = json_lines(Path("report.jsonl").read_text())
    (gone,) = (record for record in records if record["origin"] == "superseded")
    assert [(r["file"], r["line"]) for r in records if r is not gone] == [
        ("locales/de.json", 2),
        ("locales/en.json", 2),
    ]
    assert (gone["file"], gone["translation"]) == ("locales/en.json", "Open the gate")


def test_code_and_layout_follow_the_source_without_a_model(synced):
    edit("docs/fr/guide.md", "--tout", "--rien")
    edit("docs/fr/guide.md", "# Le", "## Le")
    assert synced("--check")[0] == 4 and synced()[0] == 0 and not synced.loads
    assert Path("docs/en/guide.md").read_text().startswith("## LE JARDIN")
    assert "arroser --rien" in Path("docs/en/guide.md").read_text()


def test_existing_translations_are_adopted(sync):
    sync.project(DOCS, STRINGS)
    english = '{"b": "Two",\n   "gone": "Old"}'
    write_files({"locales/fr.json": '{"a": "Un chat", "b": "Deux"}', "locales/en.json": english})
    write_files({"docs/fr/a.md": "# Titre\n\nUn. Deux.\n", "docs/en/a.md": "Title\n===\n\nBoth.\n"})
    assert "'Old'" in sync()[2] and sync.sources() == ["Un chat"]
    assert Path("locales/en.json").read_text() == '{"a": "UN CHAT", "b": "Two"}'
    assert Path("docs/en/a.md").read_text() == "Title\n===\n\nBoth.\n"
    edit("docs/fr/a.md", "Titre", "Autre titre")
    sync()
    assert Path("docs/en/a.md").read_text() == "# AUTRE TITRE\n\nBoth.\n"


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("docs/en/guide.md", "- UN POMMIER\n", "- UN POMMIER\n- A note of mine\n"),
        ("docs/en/guide.md", "- UN POMMIER\n- UN POIRIER", "- UN POIRIER\n- UN POMMIER"),
        ("locales/en.json", "{", "{,"),
    ],
)
def test_an_output_that_cannot_be_matched_is_left_alone_and_named(synced, path, old, new):
    edit(path, old, new)
    edit("docs/fr/guide.md", "ouvre tôt", "ferme tard")
    before = Path(path).read_bytes()
    assert f"{path} is left alone" in synced()[2] and Path(path).read_bytes() == before
    assert "FERME TARD" in Path("docs/de/guide.md").read_text()
    assert synced("--check")[1].startswith(f"{path}: cannot be matched")


def test_a_renamed_source_takes_its_corrections_along(synced):
    edit("docs/en/guide.md", "UN POMMIER", "An apple tree")
    Path("docs/fr/more").mkdir()
    Path("docs/fr/guide.md").rename("docs/fr/more/garden.md")
    assert synced()[0] == 0 and not synced.loads and not Path("docs/en/guide.md").exists()
    assert "- An apple tree\n" in Path("docs/en/more/garden.md").read_text()


def test_an_output_goes_with_its_source_unless_it_has_corrections(synced):
    edit("docs/en/guide.md", "UN POMMIER", "An apple tree")
    write_files({"docs/fr/other.md": ""})
    Path("docs/fr/guide.md").unlink()
    assert "docs/en/guide.md has no source any more" in synced()[2]
    assert [name for name in tree("docs") if "guide" in name] == ["en/guide.md"] and synced(
        "--check"
    )[0] == 0


def test_an_output_that_is_saved_during_a_run_is_not_replaced(synced):
    def model(text):
        edit("locales/en.json", "JARDIN", "JARDIN, meanwhile")
        return text.upper()

    edit("locales/fr.json", "la porte", "la grille")
    synced.model = model
    assert "changed meanwhile" in synced()[2]
    synced.model = str.upper
    synced()
    assert {"meanwhile", "GRILLE"} <= {
        *Path("locales/en.json").read_text().replace('"', " ").split()
    }


def test_folder_names_are_mapped(sync):
    android = '{ source = "res/values/strings.xml", target = "res/values-{lang}/strings.xml", '
    android += 'names = { pt-BR = "pt-rBR" } }'
    sync.project(android, STRINGS, langs=["pt-BR", "zh-Hans"], rest='[names]\nzh-Hans = "zh_CN"')
    write_files({"res/values/strings.xml": (CASES / "formats/strings.xml").read_bytes()})
    write_files({"locales/fr.json": '{"a": "Un chat"}'})
    assert sync()[0] == 0
    assert {*tree("res")} == {f"values{name}/strings.xml" for name in ("", "-pt-rBR", "-zh_CN")}
    assert {*tree("locales")} == {"fr.json", "pt-BR.json", "zh_CN.json"}


@pytest.mark.parametrize(
    "name",
    [
        *("app.json", "app.arb", "app.yml", "strings.xml", "book.epub", "slides.pptx", "film.srt"),
        *("letter.docx", "page.html", "page.mdx", "guide.md", "messages.po", "units.xlf"),
        *("version-2.xlf", "lines.fr"),
    ],
)
@pytest.mark.parametrize("lang", ["en", "ru"])
def test_each_format_is_written_as_decode_writes_it_and_then_stays(sync, dempt, name, lang):
    sync.project("{lang}/*", langs=[lang])
    source, output = Path("fr", name), Path(lang, name)
    write_files({source: (CASES / "formats" / name).read_bytes()})
    assert sync()[0] == 0 and sync.asked
    if source.suffix not in (".po", ".xlf"):  # `decode` keeps the translations that those have.
        pair = "--source-lang=fr", f"--target-lang={lang}"
        assert dempt("decode", "--input", source, "--output", name, *pair)[0] == 0
        assert output.read_bytes() == Path(name).read_bytes()
    before = tree(".")
    assert sync()[0] == sync("--check")[0] == 0 and tree(".") == before
    Path("dempt.lock").unlink()
    assert sync()[0] == 0 and not sync.loads and output.read_bytes() == before[output.as_posix()]
    if read := READERS.get(source.suffix):
        assert read(output.resolve()) == read(source.resolve())


def test_a_catalogue_keeps_what_translators_did(sync):
    def template(*messages):
        catalogue = polib.POFile()
        catalogue.metadata = {"Content-Type": "text/plain; charset=UTF-8"}
        catalogue += [polib.POEntry(msgid=text) for text in messages]
        catalogue.save("app.pot")

    sync.project('{ source = "app.pot", target = "po/{lang}.po" }')
    template("Un chat", "Un chien", "Un cheval")
    sync()
    catalogue = polib.pofile("po/en.po")
    catalogue[0].msgstr, catalogue[0].flags, catalogue[0].tcomment = "A cat", [], "Checked."
    catalogue.save()
    template("Un âne", "Un chat", "Un chien")
    sync()
    assert sync.sources() == ["Un âne"]
    found = [(e.msgstr, e.fuzzy, e.tcomment == "Checked.") for e in polib.pofile("po/en.po")]
    assert found == [("UN ÂNE", True, False), ("A cat", False, True), ("UN CHIEN", True, False)]


def test_a_word_file_keeps_a_corrected_paragraph(sync):
    def save(*texts):
        document = docx.Document()
        for text in texts:
            document.add_paragraph(text)
        document.save("a.fr.docx")

    sync.project("a.{lang}.docx")
    save("Un chat dort.", "Un chien court.")
    sync()
    document = docx.Document("a.en.docx")
    document.paragraphs[0].text = "A cat "
    document.paragraphs[0].add_run("sleeps.").bold = True
    document.save("a.en.docx")
    save("Un âne mange.", "Un chat dort.", "Un chien court.")
    sync()
    paragraphs = docx.Document("a.en.docx").paragraphs
    assert [p.text for p in paragraphs] == ["UN ÂNE MANGE.", "A cat sleeps.", "UN CHIEN COURT."]
    assert paragraphs[1].runs[-1].bold and sync.sources() == ["Un âne mange."]


def test_two_branches_merge_in_git(synced):
    def git(*arguments):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.org"
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)

    git("init", "--initial-branch=main")
    git("add", ".")
    git("commit", "-m", "start")
    for branch, old, new in (("one", "Le jardin", "Le parc"), ("two", "ouvre tôt", "ferme tard")):
        git("checkout", "-b", branch, "main")
        edit("docs/fr/guide.md", old, new)
        synced()
        git("commit", "-am", branch)
    git("merge", "one")
    assert synced("--check")[0] == 0
    assert {"PARC", "TARD."} <= {*Path("docs/en/guide.md").read_text().split()}


def test_decodes_options_apply_for_each_language(sync):
    sync.project(STRINGS, langs=["en", "de"], rest='[decode]\nmemory = ["memory.{lang}.tsv"]')
    write_files({"locales/fr.json": '{"a": "Un chat"}'})
    write_files({"memory.en.tsv": "Un chat\tA cat\n", "memory.de.tsv": "Un chat\tEine Katze\n"})
    assert sync()[0] == 0
    assert json.loads(Path("locales/de.json").read_text()) == {"a": "Eine Katze"}


@pytest.mark.parametrize(
    ("files", "rest", "words"),
    [
        (["docs/*.md"], "", "needs {lang}"),
        (["docs/{lang}/**"], "", "write **/*"),
        (['{ source = "doc/*.md", target = "docs/{lang}/*.md" }'], "", "no file matches"),
        (['{ source = "locales/fr.json", target = "{lang}.yml" }'], "", "needs the suffix"),
        (["../{lang}/*.md"], "", "within the project"),
        (['{ source = "docs/fr/*.md", target = "{lang}.md" }'], "", "same wildcards"),
        ([STRINGS], '[names]\nen = "fr"', "is also a source"),
        ([STRINGS], "[decode]\nbeem = 1", "beem"),
        ([STRINGS], "[decode]\nbeam = 0", "beam"),
        ([STRINGS], "languages = 1", "languages is no key"),
        ([STRINGS], "files = [", "dempt.toml"),
    ],
)
def test_a_bad_project_is_refused_before_any_change(synced, files, rest, words):
    synced.project(*files, rest=rest)
    before = tree(".")
    assert_refused(synced(), words)
    assert tree(".") == before


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (": 1}", ": 2}", "Upgrade"),
        ("\n\n", "\n<<<<<<< HEAD\n", "merge conflict"),
        ('"}', "", "line"),
    ],
)
def test_a_bad_lock_is_refused(synced, old, new, words):
    edit("dempt.lock", old, new)
    assert_refused(synced(), "dempt.lock", words)


def test_a_second_run_at_once_is_refused(synced):
    with open_store():
        assert_refused(synced(), "Another")


def test_a_checkout_with_other_line_endings_has_nothing_to_do(synced, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(".", tmp_path.with_name(f"{tmp_path.name}-copy")))
    write_files({name: content.replace(b"\n", b"\r\n") for name, content in tree(".").items()})
    assert synced("--check")[:2] == (0, "")


@pytest.mark.parametrize("content", [b"", b"# Le jardin\n", GUIDE.encode("latin-1")])
def test_check_notices_a_broken_output_of_an_unchanged_source(synced, content):
    write_files({"docs/en/guide.md": content})
    assert synced("--check")[0] == 4


def test_what_changed_on_both_sides_can_be_accepted(synced):
    for lang, line in (("fr", "- Un figuier\n"), ("en", "- A fig tree\n")):
        write_files({f"docs/{lang}/guide.md": Path(f"docs/{lang}/guide.md").read_text() + line})
    edit("locales/fr.json", "Ouvrir", "Fermer")
    edit("locales/en.json", "OUVRIR LA PORTE", "Close the door")
    assert "of open goes, as its source has changed or gone: 'Close" in synced("--check")[1]
    english = tree("docs/en"), Path("locales/en.json").read_text()
    assert_refused(synced("--accept", "locales/fr.json"), "no output")
    assert synced("--accept", "docs/en/guide.md", "./locales/en.json")[0] == 0
    assert (tree("docs/en"), Path("locales/en.json").read_text()) == english
    assert {request.languages[1] for request in synced.asked} == {"de"} and not synced("--check")[1]


def test_an_emptied_source_empties_no_corrected_output(synced):
    edit("locales/en.json", "OUVRIR LA PORTE", "Open the gate")
    write_files({"locales/fr.json": "{}"})
    assert "has no text" in synced()[2] and "gate" in Path("locales/en.json").read_text()


def test_translators_comments_and_plural_forms_stay(sync):
    sync.project("{lang}.yml")
    source = "fr:\n  # Une note\n  a: Un chat\n  n:\n    one: Un\n    other: Des\n"
    english = "# By the team\nen:\n  a: 'A # cat'  # Never: puss\n  n:\n    zero: 'No'\n"
    write_files({"fr.yml": source, "en.yml": f"{english}    one: One\n    other: Some\n# The end"})
    for note in ("Une note", "Une autre note"):
        write_files({"fr.yml": source.replace("Une note", note) + "  b: Un chien\n"})
        sync()
        assert Path("en.yml").read_text() == (
            f'# By the team\nen:\n  # {note}\n  # Never: puss\n  a: "A # cat"\n  n:\n'
            '    zero: "No"\n    one: One\n    other: Some\n  b: UN CHIEN\n# The end\n'
        )
    assert sync("--check")[0] == 0


def test_a_comment_in_android_strings_stays(sync):
    sync.project("{lang}.xml")
    write_files({"fr.xml": (CASES / "formats/strings.xml").read_bytes()})
    sync()
    edit("en.xml", '    <string name="hello"', '    <!-- Checked -->\n    <string name="hello"')
    edit("en.xml", "<resources", "<!-- By the team -->\n<resources")
    before = Path("en.xml").read_text()
    edit("fr.xml", "Le matin", "Le midi")
    sync()
    assert Path("en.xml").read_text() == before.replace("MATIN", "MIDI")
