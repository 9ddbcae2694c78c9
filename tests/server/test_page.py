"""The review page in headless Chromium."""

from playwright.sync_api import expect

from dempt_jax.server.settings import Access, Limits
from dempt_jax.server.store import Sentence
from dempt_jax.server.uploads import Upload
from dempt_jax.text.glossary import Glossary
from tests.support.page import HOUSE, UNCLE, approve, open_document, picture, row
from tests.support.server import until


def test_upload_edit_restart_and_download(tab, start):
    server = start()
    server.engine.gate.clear()
    tab.goto(server.url)
    expect(tab.locator("#no-documents")).to_be_visible()
    picture(tab, "empty")
    content = f"# {UNCLE}\n\nSa [maison](a.md) brille. Oui.\n\n- Oui.\n".encode()
    tab.set_input_files("#file", {"name": "é.md", "mimeType": "text/plain", "buffer": content})
    expect(tab.locator("#progress-text")).to_contain_text("0 of 4")
    server.engine.allow(2)
    expect(tab.locator(".waiting")).to_have_count(2)
    expect(tab.locator("#download")).to_be_disabled()
    expect(tab.locator(".doubtful")).to_have_count(0)
    picture(tab, "waiting")
    server.engine.gate.set()
    expect(tab.locator("#download")).to_be_enabled()

    approve(tab)
    expect(row(tab, 0)).to_contain_text("Approved")
    tab.keyboard.press("Alt+ArrowDown")
    expect(tab.locator("#editor")).to_have_value("OUI.")
    tab.fill("#editor", "Yes.")
    tab.keyboard.press("Enter")
    expect(row(tab, 3)).to_contain_text("From memory")
    expect(tab.locator("#editor")).to_have_value("Yes.")

    start.stop_all()
    expect(tab.locator("#connection")).to_contain_text("does not answer")
    tab.fill("#editor", "Indeed.")
    approve(tab)
    expect(tab.locator("#refusal")).to_contain_text("Not saved")
    picture(tab, "offline")
    start(port=server.port)
    expect(tab.locator("#connection")).to_be_hidden()
    tab.get_by_text("Try again", exact=True).click()
    expect(row(tab, 3)).to_contain_text("Approved")

    tab.goto(server.url)
    expect(tab.locator("#documents")).to_contain_text("2 of 4 approved")
    tab.get_by_role("link", name="é.md").click()
    with tab.expect_download() as saved:
        tab.click("#download")
    assert saved.value.suggested_filename == "é.en.md"
    expected = "# My uncle DORT.\n\nHis [house](a.md) BRILLE. Yes.\n\n- Indeed.\n"
    assert saved.value.path().read_text() == expected


def test_doubts_candidates_context_and_placeholders_by_keyboard(tab, start):
    server = start(glossary=Glossary.of({"maison": "house"}))
    lines = [UNCLE, HOUSE, "Il a 3 ans.", "Bien.", "Il vient peut-être.", "Voir %(name)s ici."]
    path = open_document(tab, server, "\n".join(lines), format="lines")
    editor = tab.locator("#editor")
    for number, badge in ((2, "A number differs"), (4, "Low confidence"), (2, "A number")):
        tab.keyboard.press("Alt+n")
        expect(row(tab, number).locator("#editor")).to_be_focused()
        expect(row(tab, number)).to_contain_text(badge)

    tab.keyboard.press("Alt+ArrowUp")
    expect(row(tab, 1)).to_contain_text("Term: house")
    expect(editor).to_have_value("His house BRILLE.")
    tab.keyboard.press("Alt+x")
    expect(tab.locator("#panel mark")).to_have_text(["His", "Her"])
    picture(tab, "context")
    tab.keyboard.press("Alt+c")
    expect(tab.locator("#panel .choice")).to_have_count(3)
    tab.keyboard.press("Alt+2")
    expect(editor).to_have_value("Well, His house BRILLE.")
    picture(tab, "candidates")

    row(tab, 5).click()
    expect(editor).to_have_value("VOIR %(name)s ICI.")
    editor.fill("See ")
    approve(tab)
    expect(tab.locator("#refusal")).to_contain_text("Missing: %(name)s")
    tab.keyboard.press("Alt+p")
    approve(tab)
    expect(row(tab, 5)).to_contain_text("Approved")
    assert server.texts(path)[1::4] == ["Well, His house BRILLE.", "See %(name)s"]


def test_a_translation_that_arrives_does_not_replace_what_is_typed(tab, server):
    server.engine.gate.clear()
    tab.goto(server.url)
    tab.fill("#text", "Oui. Non.")
    tab.keyboard.press("Control+Enter")
    tab.fill("#editor", "Ye")
    server.engine.gate.set()
    expect(tab.locator("#download")).to_be_enabled()
    expect(tab.locator("#editor")).to_have_value("Ye")
    tab.keyboard.press("Escape")
    expect(tab.locator("#editor")).to_have_value("OUI.")


def test_markup_in_a_text_or_a_name_stays_text(tab, server):
    markup = '<img src=x onerror="document.body.remove()"> un & <script>deux</script>'
    open_document(tab, server, markup, "<u>a.txt", format="lines")
    expect(tab.locator(".source")).to_have_text(markup)
    expect(tab.locator("#title")).to_have_text("<u>a.txt")
    tab.click(".brand")
    expect(tab.locator("#documents a")).to_have_text("<u>a.txt")
    assert tab.locator("img, u, main script").count() == 0


def test_the_languages_are_chosen_or_detected(tab, start):
    server = start(languages=[("fr", "en"), ("fr", "de"), ("de", "en")])
    tab.goto(server.url)
    expect(tab.locator("#target-lang option")).to_have_text(["English", "German"])
    tab.select_option("#source-lang", "de")
    expect(tab.locator("#target-lang option")).to_have_text(["English"])
    tab.select_option("#source-lang", label="Detect the language")
    tab.fill("#text", "Die Datei wurde leider nicht gefunden.")
    tab.click("#submit")
    (document,) = until(lambda: server.http.get("/api/documents").json())
    assert (document["source_lang"], document["target_lang"]) == ("de", "en")


def test_a_key_is_asked_for_and_bad_files_are_explained(tab, start):
    server = start(access=Access("secret"), limits=Limits(max_upload=1))
    tab.goto(server.url)
    for key, problem in (("wrong", ""), ("secret", "The API key is wrong.")):
        expect(tab.locator("#login-problem")).to_have_text(problem)
        tab.fill("#key", key)
        tab.keyboard.press("Enter")
    expect(tab.locator("#source-lang")).to_have_text("French")
    for name, content, words in (("a.pdf", "%PDF-", "is a PDF"), ("a.txt", "a" * 2000, "1 KiB")):
        script = """([name, content]) => {
            const data = new DataTransfer();
            data.items.add(new File([content], name));
            return data;
        }"""
        tab.dispatch_event(
            "#text", "drop", {"dataTransfer": tab.evaluate_handle(script, [name, content])}
        )
        expect(tab.locator("#problem")).to_contain_text(words)
    picture(tab, "error")
    with tab.expect_popup() as opened:
        tab.evaluate("open('.', '_blank', 'noopener')")
    expect(opened.value.locator("#source-lang")).to_have_text("French")


def test_right_to_left_text_in_a_narrow_window(tab, start):
    server = start([("fr", "ar")])
    tab.set_viewport_size({"width": 360, "height": 700})
    path = open_document(tab, server, f"Bonjour %s.\n{HOUSE}\n{'très' * 40}\n", format="lines")
    server.save(path, 0, "مرحبًا يا %s.", approved=True)
    server.save(path, 1, "بيته يلمع.")
    expect(row(tab, 1)).to_contain_text("Edited")
    for selector, direction in (("#editor", "rtl"), (".target", "rtl"), (".source", "ltr")):
        expect(tab.locator(selector).first).to_have_css("direction", direction)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    picture(tab, "narrow")


def test_a_long_document_is_laid_out_only_near_the_window(tab, server):
    rows = [
        Sentence(n, 0, n + 1, f"Phrase {n}.", f"Sentence {n}.", pending=False) for n in range(5000)
    ]
    rows[-1].details["flags"] = ["number"]
    document = server.store.add(Upload("a.txt", b""), ("fr", "en"), [], rows)
    tab.goto(f"{server.url}/#{document}")
    expect(tab.locator("#editor")).to_be_focused()
    tab.keyboard.press("Alt+n")
    expect(tab.locator("#editor")).to_have_value("Sentence 4999.")
    expect(tab.locator("#editor")).to_be_in_viewport()
    assert not row(tab, 2500).evaluate("row => row.checkVisibility({contentVisibilityAuto: true})")


def test_a_page_of_another_origin_can_neither_read_nor_change(tab, start):
    server, other = start(), start(store="other.sqlite")
    tab.goto(f"{other.url}/health")  # Another port is another origin.
    script = """async (url) => {
        const body = new FormData();
        body.append("file", new File(["Oui."], "a.txt"));
        await fetch(url, {method: "POST", body, mode: "no-cors"}).catch(() => {});
        return fetch(url).then(() => "read", () => "refused");
    }"""
    assert tab.evaluate(script, f"{server.url}/api/documents") == "refused"
    assert server.http.get("/api/documents").json() == []
    assert 'status="403"} 2.0' in server.http.get("/metrics").text
