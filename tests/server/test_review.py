"""Documents under review: corrections, what they reach, downloads, and the store as a corpus."""

import io
import itertools
import sqlite3
from urllib.parse import unquote

import polib
import pytest
from translate.storage import tmx, xliff

from dempt_jax import DemptError, Translator, read_documents
from dempt_jax.formats.common.pieces import Side
from dempt_jax.formats.corpus import read_parallel
from dempt_jax.server import drafts
from dempt_jax.translation.matching import Query
from dempt_jax.translation.memory import Memory
from tests.support.commands import assert_refused, flags
from tests.support.server import until

UNCLE, HOUSE = "Mon oncle dort.", "Sa maison brille."


def test_sentences_appear_one_by_one_and_a_restart_goes_on(start):
    server = start()
    server.engine.gate.clear()
    path = f"/api/documents/{server.upload('a.txt', f'{UNCLE} {HOUSE} Fin.').json()['id']}"
    revision = server.http.get(path).json()["revision"]
    server.engine.allow(1)
    (row,) = until(lambda: server.http.get(f"{path}?since={revision}").json()["sentences"])
    assert row["translation"] == "My uncle DORT."
    assert server.http.get(f"{path}/file").status_code == 409
    server.listener.parts.review.drafts.stop()
    start.stop_all()
    server = start()
    assert server.texts(path) == ["My uncle DORT.", "His house BRILLE.", "FIN."]
    assert server.engine.ended == [HOUSE, "Fin."]


def test_context_reaches_across_stretches_but_not_across_documents(server, monkeypatch):
    monkeypatch.setattr(drafts, "_STRETCH", 1)
    path = server.add(f"{UNCLE}\n{HOUSE}\n<d>\n{HOUSE}\n")
    assert server.texts(path)[1:] == ["His house BRILLE.", "Her house BRILLE."]


def test_a_correction_reaches_repeats_but_no_reviewed_sentence(server):
    path = server.add("Oui. Non. Oui. Oui. Oui.")
    server.save(path, 3, "OUI.", approved=True)
    server.engine.gate.clear()
    server.save(path, 2, "Aye.")
    server.save(path, 0, "Yes.")
    rows = server.rows(path)
    assert [row["translation"] for row in rows] == ["Yes.", "NON.", "Aye.", "OUI.", "Yes."]
    assert [row["state"] for row in rows[2:]] == ["edited", "approved", "machine"]
    assert rows[4]["origin"] == "memory"


def test_an_approval_leaves_a_repeat_its_own_context(server):
    path = server.add(f"{HOUSE} {UNCLE} {HOUSE}")
    server.save(path, 0, "Her house BRILLE.", approved=True)
    assert server.texts(path)[2] == "His house BRILLE."


def test_a_search_under_way_does_not_overwrite_an_edit(server):
    server.engine.gate.clear()
    path = f"/api/documents/{server.upload('a.txt', 'Oui. Non.').json()['id']}"
    until(lambda: server.engine.pending == 2)
    server.save(path, 0, "Yes.")
    server.engine.gate.set()
    assert server.texts(path) == ["Yes.", "NON."] and "Oui." in server.engine.ended


def test_target_context_passes_a_correction_down_the_document(start):
    server = start(context={"target": True, "sentences": 1, "tokens": 60})
    sentences = [f"Ma maison {word}." for word in ["a", "b", "c", "d", "e", "f", "g", "h", "i"]]
    path = server.add("\n".join(["Le logis.", *sentences, "<d>", "Ma maison."]), format="lines")
    server.save(path, 7, "My house G.", approved=True)
    server.save(path, 0, "The home.")
    nouns = [text.split()[1].rstrip(".") for text in server.texts(path)]
    assert nouns == ["home"] * 7 + ["house"] * 4


def test_a_correction_is_an_example_for_a_later_like_sentence(start):
    server = start(context={"target": True, "sentences": 1})
    filler = " ".join(f"Rien {n} du tout." for n in range(10, 22))
    path = server.add(f"Sa maison brille fort. {filler} Sa maison brille peu.")
    server.save(path, 0, "Her home shines.")
    last = server.rows(path)[-1]
    assert "home" in last["translation"] and last["match"]["translation"] == "Her home shines."


def test_a_correction_from_another_context_is_marked(server):
    path = server.add("Oui. Sa maison. Non. Sa maison. Oui. Sa maison.")
    server.save(path, 1, "His home.", approved=True)
    assert [row["other_context"] for row in server.rows(path)[3::2]] == [True, False]
    rows = server.rows(server.add("Bien. Sa maison. Oui. Sa maison."))
    assert [row["translation"] for row in rows[1::2]] == ["His home."] * 2
    assert [row["other_context"] for row in rows] == [False, True, False, False]


def test_approvals_and_not_edits_serve_other_documents(server):
    path = server.add("Oui. Non.")
    server.save(path, 0, "Yes.", approved=True)
    server.save(path, 1, "No.")
    assert server.texts(server.add("Non. Oui.")) == ["NON.", "Yes."]
    assert server.translate("Oui.").json()["translation"] == "OUI."
    assert server.http.delete(path).status_code == 204
    assert server.http.get(path).status_code == 404
    assert server.texts(server.add("Oui.")) == ["OUI."]


def test_edits_that_would_lose_something_are_refused(server):
    path = server.add("Voir <b>%s</b> sur %d.\n", format="lines")
    for text, words in [
        ("See <b>%s</b>.", "Missing: %d."),
        ("See <b>%s</b> on %d {x}.", "Not in the source: {x}."),
        ("See <b>%d</b> on %s.", "order"),
        ("See </b>%s<b> on %d.", "in pairs"),
        (" ", "empty"),
    ]:
        response = server.save(path, 0, text)
        assert response.status_code == 422 and words in response.json()["error"]
    (row,) = server.rows(path)
    assert row["state"] == "machine" and row["items"] == ["<b>", "%s", "</b>", "%d"]
    saved = server.save(path, 0, "See\n<b>%s</b>.", force=True, revision=row["revision"]).json()
    assert (saved["translation"], saved["flags"]) == ("See <b>%s</b>.", ["placeholder"])
    late = server.save(path, 0, "On <b>%s</b>, %d.", revision=row["revision"])
    assert late.status_code == 409 and "See <b>%s</b>." in late.json()["error"]


def test_candidates_and_what_context_changed(server):
    path = server.add(f"{UNCLE} {HOUSE}")
    assert server.http.post(f"{path}/sentences/1/candidates").json() == [
        f"{opening}His house BRILLE." for opening in ("", "Well, ", "So, ")
    ]
    assert server.http.post(f"{path}/sentences/1/context").json() == {
        "has_context": True,
        "with": [["His", True], [" house BRILLE.", False]],
        "without": [["Her", True], [" house BRILLE.", False]],
    }
    assert not server.http.post(f"{path}/sentences/0/context").json()["has_context"]


def test_markup_goes_around_the_corrected_words(server):
    path = server.add("Sa [maison](a.md) brille.\n", "a.md")
    assert server.texts(path) == ["Her house BRILLE."]
    server.save(path, 0, "Bright is her house, *truly*.")
    assert server.http.get(f"{path}/file").text == "Bright is her [house](a.md), \\*truly\\*.\n"


def test_approved_units_are_no_longer_marked_as_a_machines(server):
    def reviewed(name, content):
        path = server.add(content, name)
        assert server.save(path, 0, "One & all", approved=True).status_code == 200
        return path, server.http.get(f"{path}/file").content

    entries = 'msgid "un"\nmsgstr ""\n\nmsgid "deux"\nmsgstr ""\n\nmsgid "trois"\nmsgstr "three"\n'
    path, written = reviewed("a.po", entries)
    found = [(entry.msgstr, entry.fuzzy) for entry in polib.pofile(written.decode())]
    assert found == [("One & all", False), ("DEUX", True), ("three", False)]
    assert server.save(path, 2, "3").status_code == 409  # The file would not take it.

    units = "".join(f'<trans-unit id="{x}"><source>{x}</source></trans-unit>' for x in "ab")
    _, written = reviewed(
        "a.xlf",
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2"><file original="a" '
        f'source-language="fr" datatype="plaintext"><body>{units}</body></file></xliff>',
    )
    found = [(unit.target, unit.isreview()) for unit in xliff.xlifffile(io.BytesIO(written)).units]
    assert found == [("One & all", False), ("B", True)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "a.xlf",
            '<xliff version="2.0" srcLang="fr" trgLang="en"><file id="f">{}</file></xliff>'
            '|<unit id="{0}"><segment><source>{0}</source></segment></unit>',
        ),
        (
            "a.tmx",
            '<tmx><header srclang="fr"/><body>{}</body></tmx>'
            '|<tu><tuv xml:lang="fr"><seg>{0}</seg></tuv></tu>',
        ),
    ],
)
def test_a_downloaded_file_gives_only_its_approved_units_as_a_corpus(
    server, tmp_path, name, content
):
    frame, unit = content.split("|")
    path = server.add(frame.format(unit.format("un") + unit.format("deux")), name)
    server.save(path, 0, "one", approved=True)
    (tmp_path / name).write_bytes(server.http.get(f"{path}/file").content)
    _, targets = read_parallel(str(tmp_path / name), None, Side("source", "fr", "en"))
    assert [list(document) for document in targets] == [["one", ""]]


def test_uploads_that_cannot_be_read_are_refused_and_not_stored(server):
    for name, content, words in [
        ("a.pdf", b"%PDF-1.4", "is a PDF"),
        ("a.txt", "Été.".encode("cp1252"), "not UTF-8"),
        ("a.txt", b"", "no text"),
        ("a.docx", b"PK\x03\x04", "damaged"),
        ("a.sqlite", server.store.path.read_bytes(), "is not translated"),
    ]:
        response = server.upload(name, content)
        assert response.status_code == 400 and words in response.json()["error"]
    assert server.http.get("/api/documents").json() == []
    assert server.texts(server.add("Été.".encode("cp1252"), encoding="cp1252")) == ["ÉTÉ."]


def test_a_files_name_stays_a_name(server, tmp_path):
    (tmp_path / "b.txt").write_text("Secret.")
    names = {
        str(tmp_path / "b.txt"): "b.en.txt",
        "..\\é; '<i>#1.txt": "é; '<i>#1.en.txt",
        "-": "-.en",
    }
    for name, expected in names.items():
        response = server.http.get(f"{server.add('Un.', name)}/file")
        given = response.headers["Content-Disposition"].removeprefix(
            "attachment; filename*=UTF-8''"
        )
        assert (unquote(given), response.text.strip()) == (expected, "UN.")


@pytest.fixture
def approvals(server):
    """The path of a store that is in use. Its approvals are two runs, with an edit between."""
    path = server.add(
        "Le chat dort.\n42\nIl rêve.\nElle court.\nIl a <faim> & soif.\n", format="lines"
    )
    texts = {0: "The cat sleeps.", 2: "It dreams.", 3: "It runs.", 4: "It is <faim> & dry."}
    for position, text in texts.items():
        server.save(path, position, text, approved=position != 3)
    return server.store.path


def test_the_store_is_a_corpus_and_a_memory(approvals, model):
    assert [list(d) for d in read_documents(approvals, lang="en")] == [
        ["The cat sleeps.", "", "It dreams.", "", "It is <faim> & dry."]
    ]
    assert Translator(model).translate(["Il rêve."], memory=approvals) == ["It dreams."]
    backwards = Memory.open([str(approvals)], Side("source", "en", "fr"))
    assert backwards.exact(Query("It dreams.")).translation == "Il rêve."
    with pytest.raises(DemptError, match="no approvals in de and en, only fr to en"):
        Memory.open([str(approvals)], Side("source", "de", "en"))


def test_only_approved_sentences_are_scored(approvals, dempt, tmp_path):
    (output := tmp_path / "a.en").write_text(
        "The cat sleeps.\n42\nIt dreams.\nNo.\nIt is <faim> & dry."
    )
    texts = "--reference", approvals, "--hypothesis", output, "--target-lang=en"
    status, table, messages = dempt("evaluate", *texts, "--metrics=chrf")
    assert status == 0 and "100.0" in table, messages


def test_a_memory_follows_the_store_from_its_empty_start(server):
    def found():
        return Memory.open([str(server.store.path)], Side("source", "fr", "en")).exact(
            Query("Oui.")
        )

    assert found() is None
    server.save(server.add("Oui."), 0, "Yes.", approved=True)
    assert found().translation == "Yes."


def test_train_reads_the_store(approvals, dempt, keys, tmp_path):
    own = {"data.train.source": approvals, "data.train.target": None, "train.steps": 0}
    status, _, messages = dempt("train", *flags(keys | own), "--workdir", tmp_path / "work")
    assert status == 0 and "3 examples" in messages, messages


def test_the_store_exports_as_tmx(approvals, server, dempt, tmp_path):
    output = tmp_path / "a.tmx"
    assert_refused(dempt("export", "--store", approvals, "--output", tmp_path / "a.xlsx"), ".tmx")
    assert dempt("export", "--store", approvals, "--output", output)[0] == 0
    assert output.read_bytes() == server.http.get("/api/approved.tmx").content
    assert [(u.source, u.target) for u in tmx.tmxfile(io.BytesIO(output.read_bytes())).units] == [
        ("Le chat dort.", "The cat sleeps."),
        ("Il rêve.", "It dreams."),
        ("Il a <faim> & soif.", "It is <faim> & dry."),
    ]
    side = Side("source", "fr", "en")

    def pairs(path):
        sides = (itertools.chain(*own) for own in read_parallel(str(path), None, side))
        return [pair for pair in zip(*sides, strict=True) if pair[1]]

    assert pairs(output) == pairs(approvals)


def test_a_later_format_is_refused(approvals, dempt, model_folder, tmp_path):
    later = tmp_path / "later.sqlite"
    later.write_bytes(approvals.read_bytes())
    sqlite3.connect(later).execute("PRAGMA user_version = 4").connection.close()
    assert_refused(dempt("export", "--store", later, "--output", tmp_path / "a.tmx"), "version 4")
    assert_refused(dempt("serve", "--model", model_folder, "--port=0", "--store", later), "Upgrade")
