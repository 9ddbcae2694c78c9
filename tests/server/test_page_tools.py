"""The review page's spans, filters, terms and options."""

import io
import shutil
import subprocess

import docx
import polib
import pytest
from playwright.sync_api import expect

from tests.support.page import approve, open_document, picture, row
from tests.support.scripted import CASES
from tests.support.server import until


def select(tab, words):
    script = (
        "(box, s) => box.setSelectionRange(...[0, s.length].map(n => n + box.value.indexOf(s)))"
    )
    tab.locator("#editor").evaluate(script, words)


def choose_file(tab, name, content):
    tab.set_input_files("#file", {"name": name, "mimeType": "text/plain", "buffer": content})


def test_spans_are_seen_and_moved(tab, server):
    path = open_document(tab, server, "Ma **tante** lit [ce *bon* guide](a.md) ici.", "a.md")
    expect(row(tab, 0).locator(".source .span")).to_have_text(["tante", "ce ", "bon", " guide"])
    expect(tab.locator("#backdrop .bold")).to_have_text("aunt")
    tab.fill("#editor", "🙂 A fine manual is read by Auntie.")
    expect(tab.locator("#spans .failed")).to_have_count(3)
    for number, words in enumerate(["Auntie", "A fine manual ", "fine"]):
        select(tab, words)
        tab.locator("#spans button").nth(number).click() if number else tab.keyboard.press("Alt+s")
    select(tab, "Auntie")
    tab.keyboard.type("dear Auntie")
    select(tab, "read")
    tab.keyboard.type("being read")
    picture(tab, "spans")
    approve(tab)
    expect(row(tab, 0)).to_contain_text("Approved")
    expect(tab.locator("#backdrop .bold")).to_have_text("dear Auntie")
    expected = "🙂 [A *fine* manual](a.md) is being read by **dear Auntie**."
    assert server.http.get(f"{path}/file").text == expected


def test_a_moved_span_is_bold_in_the_word_file(tab, server, tmp_path):
    document, content = docx.Document(), io.BytesIO()
    document.add_paragraph("Ma ").add_run("tante").bold = True
    document.paragraphs[0].add_run(" dort.")
    document.save(content)
    open_document(tab, server, content.getvalue(), "a.docx")
    select(tab, "My")
    tab.get_by_role("button", name="bold: tante").click()
    with tab.expect_download() as saved:
        tab.click("#download")
    saved.value.save_as(file := tmp_path / "a.docx")
    assert [run.text for run in docx.Document(file).paragraphs[0].runs if run.bold] == ["My"]
    if not shutil.which("soffice"):
        pytest.skip("install LibreOffice, to open the file too")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    subprocess.run(["soffice", profile, "--convert-to", "html", file], cwd=tmp_path, check=True)
    assert "<b>My</b>" in (tmp_path / "a.html").read_text()


def test_filter_replace_and_undo(tab, server):
    lines = "Ma maison dort.\nIl a 3 ans.\nLa maison, ma maison.\nBien.\n"
    path = open_document(tab, server, lines, format="lines")
    before, shown = server.texts(path), tab.locator("#rows .row:visible .number")
    approve(tab)
    for name, numbers in (("Approved", "12"), ("A number differs", "2"), ("All sentences", "1234")):
        tab.select_option("#filter", name)
        expect(shown).to_have_text([*numbers])  # The row with the editor stays.
    tab.fill("#find", "house")
    tab.keyboard.press("Enter")
    expect(shown).to_have_text(["1", "3"])
    tab.fill("#replacement", "home")
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.click("#replace-all")
    expect(tab.locator(".badge.edited")).to_have_count(2)
    assert server.texts(path) == [text.replace("house", "home") for text in before]
    picture(tab, "replaced")
    for progress in ("1 of 4", "0 of 4"):
        tab.click("#undo")
        expect(tab.locator("#progress-text")).to_contain_text(progress)
        expect(tab.locator(".badge.edited")).to_have_count(0)
    assert [(r["state"], r["translation"]) for r in server.rows(path)] == [
        ("machine", text) for text in before
    ]
    expect(tab.locator("#undo")).to_be_disabled()


def test_a_term_is_added_from_a_row(tab, server):
    open_document(tab, server, "Ma maison dort.\nLa maison brille.\n", format="lines")
    tab.fill("#editor", "My dwelling sleeps.")
    row(tab, 0).locator(".source").dblclick(position={"x": 55, "y": 10})
    tab.click("#add-term")
    expect(tab.locator("#term")).to_have_value("maison")
    tab.fill("#term-translation", "dwelling")
    server.engine.translate = lambda source, context: "The dwelling shines."
    tab.keyboard.press("Enter")
    expect(row(tab, 1).locator(".badge.term")).to_have_text("Term: dwelling")
    expect(row(tab, 1).locator(".target")).to_have_text("The dwelling shines.")
    expect(tab.locator("#editor")).to_have_value("My dwelling sleeps.")
    assert server.rows(server.add("Une maison."))[0]["terms"] == {"dwelling": True}


def test_a_files_drafts_are_reviewed_like_any_other(tab, server):
    first = server.add((CASES / "bilingual/fuzzy.po").read_bytes(), "a.po")
    path = open_document(tab, server, server.http.get(f"{first}/file").content, "a.po")
    expect(row(tab, 0)).to_contain_text("The file's draft")
    approve(tab)
    expect(tab.locator("#progress-text")).to_have_text("Nothing is left to approve")
    until(lambda: not polib.pofile(server.http.get(f"{path}/file").text)[0].fuzzy)
    unit = '<source>Un chat</source><target state="needs-review-translation">A dog</target>'
    xliff = f'<xliff version="1.2"><file><trans-unit id="1">{unit}</trans-unit></file></xliff>'
    path = open_document(tab, server, xliff, "a.xlf")
    expect(tab.locator("#editor")).to_have_value("A dog")
    tab.fill("#editor", "A cat")
    approve(tab)
    until(lambda: 'state="signed-off">A cat<' in server.http.get(f"{path}/file").text)


def test_the_box_grows_with_a_narrower_window_and_addresses_are_whole(tab, server):
    address = "https://example.org/aide/installation/serveur/linux?version=longue"
    path = open_document(tab, server, f"Voir {address} et {'mon très long texte ' * 8}ici.")
    tab.set_viewport_size({"width": 380, "height": 700})
    assert tab.locator("#editor").evaluate("box => box.scrollHeight <= box.clientHeight")
    tab.fill("#editor", f"See {address} now.")
    tab.keyboard.press("Enter")
    until(lambda: server.texts(path) == [f"See {address} now."])


def test_a_tables_column_is_chosen_and_options_are_reset(tab, server):
    tab.goto(server.url)
    choose_file(tab, "a.csv", b"nom,description,prix\nUn chat,Il dort,Dix euros\n")
    expect(tab.locator("#problem")).to_contain_text("the option column")
    tab.fill("#column", "description")
    tab.select_option("#format", "csv")
    tab.click("#again")
    expect(tab.locator(".source")).to_have_text("Il dort")
    expect(tab.locator("#languages")).to_have_text("French → English")
    tab.click("#back")
    choose_file(tab, "b.md", b"# Un titre, ici\n")
    expect(tab.locator(".source")).to_have_text("Un titre, ici")


def test_two_presses_add_one_document(tab, server):
    held = []
    tab.route(
        "**/documents", lambda r: held.append(r) if r.request.method == "POST" else r.continue_()
    )
    tab.goto(server.url)
    expect(tab.locator("#source-lang")).to_have_text("French")
    tab.fill("#text", "Un chat.")
    tab.keyboard.press("Control+Enter")
    tab.keyboard.press("Control+Enter")
    tab.wait_for_timeout(200)
    assert len(held) == 1


def test_a_dropped_folder_and_a_deleted_document_are_explained(tab, server):
    tab.goto(f"{server.url}/#gone")
    expect(tab.locator("#problem")).to_contain_text("no such document")
    expect(tab.locator(".loading")).to_have_count(0)
    tab.click("#back")
    expect(tab.locator("#problem")).to_be_hidden()
    drop = tab.context.new_cdp_session(tab).send
    data = {"items": [], "files": [str(CASES)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        drop("Input.dispatchDragEvent", {"type": step, "x": 500, "y": 200, "data": data})
    expect(tab.locator("#problem")).to_contain_text("is a folder")
