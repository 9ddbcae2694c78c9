"""No command replaces what a user would miss, or copies what is private."""

import os
import shutil
from pathlib import Path

import pytest

from dempt_jax import DemptError, Translator
from tests.support.commands import assert_refused, in_subprocess
from tests.support.scripted import copy_case, script_search, tree, write_files

STORE = Path(__file__).parents[1] / "released/v2/review.sqlite"
EN_DE = {"pair": ("en", "de")}


def test_a_folder_with_other_peoples_files_is_refused_before_any_work(decode):
    copy_case("rerun")
    before, job = tree("."), ("rerun/site", "--output", "rerun/site-de")
    assert_refused(decode(*job, **EN_DE), "guide.md", "app.po", "app.json", "--overwrite")
    assert tree(".") == before and not decode.seen
    assert decode(*job, "--overwrite", **EN_DE)[0] == 0
    assert "SETUP" in Path("rerun/site-de/guide.md").read_text()


def test_a_job_runs_again_until_an_output_is_corrected(decode):
    write_files({"in/a.md": "Un.\n", "in/b.md": "Deux.\n", "in/c.png": "1"})
    assert decode("in", "--output=out")[0] == 0
    write_files({"in/a.md": "Trois.\n", "in/c.png": "2", "out/mine.md": "Mine."})
    assert decode("in", "--output=out")[0] == 0
    assert tree("out").items() >= {"a.md": b"TROIS.\n", "c.png": b"2", "mine.md": b"Mine."}.items()
    shutil.move("out", "moved")  # Its record goes with it.
    write_files({"moved/b.md": "Two.\n"})
    result = decode("in", "--output=moved")
    assert_refused(result, "b.md")
    assert "a.md" not in result[2]


def test_a_correction_that_is_made_during_a_job_is_kept(decode, monkeypatch):
    write_files({"in/a.md": "Un.\n"})
    decode("in", "--output=out")
    script_search(monkeypatch, lambda text: write_files({"out/a.md": "One.\n"}) or text)
    assert_refused(decode("in", "--output=out"), "a.md")
    assert Path("out/a.md").read_text() == "One.\n"


def test_a_memory_or_a_report_in_the_output_folder(decode):
    write_files({"in/a.po": 'msgid "Oui"\nmsgstr "Yes"\n', "out/notes.txt": "Mine."})
    assert decode("in", "--output=out")[0] == 0
    before = tree("out")
    assert_refused(decode("in", "--output=out", "--memory=out/a.po"), "a.po: also an input")
    assert_refused(decode("in", "--output=out", "--report", "out/a.po"), "two outputs")
    assert_refused(decode("in", "--output=out", "--report", "out/notes.txt"), "notes.txt")
    assert tree("out") == before
    assert [decode("in", "--output=out", "--report", "out/report")[0] for _ in "ab"] == [0, 0]


def test_hidden_and_ignored_files_stay_behind_and_are_named(decode):
    private = ".env", ".aws/keys", "secret.pem", "notes/draft.md", "sub/local.md", "~$lock.docx"
    write_files({f"in/{name}": "Clé.\n" for name in (*private, "a.md", "keep.pem", "sub/b.md")})
    write_files({".git/HEAD": "", ".gitignore": "*.pem\n!keep.pem\nin/\n", ".secret": "Clé."})
    write_files({"in/.gitignore": "notes/\n", "in/sub/.gitignore": "/local.md\r\n"})
    write_files({"../outside.txt": "Clé.", "logo.png": "Logo"})
    for name, target in {
        "x.png": ".secret",
        "y.png": "../outside.txt",
        "z.png": "logo.png",
    }.items():
        Path("in", name).symlink_to(f"../{target}")
    status, _, messages = decode("in", "--output=out")
    visible = {name for name in tree("out") if not name.startswith(".dempt")}
    assert status == 0 and visible == {"a.md", "keep.pem", "sub/b.md", "z.png"}
    for name in (".env", ".aws/", "secret.pem", "notes/", "sub/local.md", "x.png", "y.png"):
        assert name in messages
    assert decode("in", "--output=more", "--include", ".aws/keys", "notes/")[0] == 0
    assert tree("more").keys() - tree("out").keys() == {".aws/keys", "notes/draft.md"}


def test_the_users_own_ignore_file_counts(decode, monkeypatch, tmp_path):
    settings = f"[core]\nexcludesFile = {Path('rules').absolute()}\n"
    write_files({"in/a.md": "Un.\n", "in/keys.yml": "1", "rules": "keys.*", "settings": settings})
    write_files({"in/.git/HEAD": ""})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(Path("settings").absolute()))
    assert decode("in", "--output=out")[0] == 0 and "keys.yml" not in tree("out")


def test_an_included_folder_keeps_its_hidden_files_back_and_earlier_copies_are_named(decode):
    write_files({"in/a.md": "Un.\n", "in/empty.po": "", "in/.well/b": "1", "in/.well/.env": "2"})
    assert decode("in", "--output=out", "--include", ".well/")[0] == 0
    assert {".well/b", "empty.po"} <= tree("out").keys() and ".well/.env" not in tree("out")
    assert "from an earlier job: .well/b." in decode("in", "--output=out")[2]
    assert decode("in", "--output=out", "--include", ".well/.env")[0] == 0
    assert ".well/.env" in tree("out")


def test_a_folder_in_two_encodings_is_refused(decode):
    write_files({"in/a.md": "Déjà vu.\n", "in/c.md": "Oui.\n"})
    Path("in/b.md").write_text("Déjà vu.\n", "cp1252")
    assert_refused(decode("in", "--output=out", "--encoding=cp1252"), "a.md", "UTF-8")
    Path("in/a.md").unlink()
    assert decode("in", "--output=out", "--encoding=cp1252")[0] == 0
    assert tree("out")["b.md"].decode() == "DÉJÀ VU.\n"


def test_a_link_that_becomes_a_folder_is_replaced_and_not_followed(decode):
    write_files({"in/v1/a.md": "Un.\n"})
    Path("in/latest").symlink_to("v1")
    decode("in", "--output=out")
    os.remove("in/latest")
    write_files({"in/latest/a.md": "Deux.\n"})
    assert decode("in", "--output=out")[0] == 0
    assert [tree("out")[f"{name}/a.md"] for name in ("v1", "latest")] == [b"UN.\n", b"DEUX.\n"]


def test_a_store_or_a_model_is_no_output(decode, dempt):
    write_files({"a.fr": "Oui.\n", "store": STORE.read_bytes(), "old.en": "Old.\n"})
    before = tree("."), (decode.model / "model.safetensors").read_bytes()
    for flag in ("--output", "--report"):
        assert_refused(decode("a.fr", flag, "store"), "store: a review store", "--overwrite")
        assert_refused(decode("a.fr", flag, decode.model / "model.safetensors"), "also an input")
        files = "--reference=a.fr", "--hypothesis=a.fr"
        assert_refused(dempt("evaluate", *files, flag, "store"), "a review store")
    assert (tree("."), (decode.model / "model.safetensors").read_bytes()) == before
    assert decode("a.fr", "--output=old.en")[0] == 0
    assert decode("a.fr", "--output=a.fr", "--overwrite")[0] == 0
    assert tree(".")["old.en"] == tree(".")["a.fr"] == b"OUI.\n"


def test_python_has_the_same_guard(decode):
    write_files({"in/a.md": "Un.\n", "in/.htaccess": "x", "out/a.md": "One.\n"})
    translator = Translator.load(decode.model)
    with pytest.raises(DemptError, match=r"a\.md"):
        translator.translate_file("in", "out")
    translator.translate_file("in", "out", overwrite=True, include=[".htaccess"])
    assert tree("out").items() >= {"a.md": b"UN.\n", ".htaccess": b"x"}.items()


def test_an_empty_store_does_not_empty_a_memory(decode, dempt):
    from dempt_jax.server.store import Store

    Store(Path("empty")).close()
    write_files({"real.tmx": "<tmx>Years of work</tmx>"})
    export = "export", "--store=empty", "--output"
    assert_refused(dempt(*export, "real.tmx"), "no approved sentences", "--overwrite")
    assert "Years" in Path("real.tmx").read_text()
    assert [dempt(*export, "new.tmx")[0] for _ in "ab"] == [0, 0]
    assert dempt(*export, "real.tmx", "--overwrite")[0] == 0


def corpus_flags(command, word):
    """Writes a corpus, and returns the flags with which the command reads it."""
    for lang in ("fr", "en"):
        write_files({f"a.{lang}": "".join(f"{word} {n}.\n<d>\n" for n in range(60))})
    files = "--source=a.fr", "--target=a.en", "--output=out"
    return "--pair=fr-en", *files, *["--encoder=none"] * (command == "align")


@pytest.mark.parametrize(("command", "name"), [("prepare", "train.en"), ("align", "corpus.en")])
def test_a_corpus_that_was_corrected_is_kept(decode, dempt, command, name):
    flags = corpus_flags(command, "Phrase")
    assert [dempt(command, *flags)[0] for _ in "ab"] == [0, 0]
    write_files({f"out/{name}": "Corrected.\n"})
    before = tree("out")
    assert_refused(dempt(command, *flags), name, "--overwrite")
    assert tree("out") == before
    assert dempt(command, *flags, "--overwrite")[0] == 0 and tree("out") != before


@pytest.mark.parametrize("command", ["prepare", "align"])
def test_a_corpus_is_written_whole_or_not_at_all(decode, dempt, command):
    dempt(command, *corpus_flags(command, "Old"))
    before = tree("out")
    flags = corpus_flags(command, "Nouvelle " * 10)
    write_files({"a.en": "".join(f"{'Newer ' * 9}{n}.\n<d>\n" for n in range(60))})
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    result = in_subprocess(command, *flags, prelude=limit)
    assert result.returncode == 2 and "File too large" in result.stderr
    assert tree("out") == before
