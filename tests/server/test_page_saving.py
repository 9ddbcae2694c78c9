"""The review page loses nothing and approves nothing by accident, however a save goes."""

import pytest
from playwright.sync_api import expect

from tests.support.page import HOUSE, UNCLE, checked_tab, open_document, picture, row
from tests.support.server import until

SAVES = "**/sentences/*"
LINES = "Un chat.\nUn chien.\nUn âne.\nUn coq.\n"


def states(server, path):
    return [own["state"] for own in server.rows(path)]


def hold_saves(tab):
    """Returns a list that gets each save. None reaches the server until it is let go.

    Call it before the page opens: in an open page, the next request may slip past a new route.
    """
    held = []
    tab.route(SAVES, lambda route: held.append(route))
    return held


def wait_for(tab, condition):
    until(lambda: tab.wait_for_timeout(20) or condition())


def test_a_conflict_stands_until_save_anyway(tab, browser, server):
    path = open_document(tab, server, LINES)
    tab.fill("#editor", "Mine.")
    with checked_tab(browser) as other:
        other.goto(tab.url)
        other.fill("#editor", "Theirs.")
        other.keyboard.press("Control+Enter")
        expect(row(other, 0)).to_contain_text("Approved")
    tab.keyboard.press("Enter")
    expect(tab.locator("#refusal")).to_contain_text("and approved it: Theirs.")
    picture(tab, "conflict")
    for keys in ("Enter", "Control+Enter", "!", "Enter", "Alt+ArrowDown", "Alt+ArrowUp"):
        tab.keyboard.press(keys)
    expect(tab.locator("#next-unsaved")).to_have_text("Not saved (1)")
    assert (server.texts(path)[0], states(server, path)[0]) == ("Theirs.", "approved")
    tab.get_by_text("Save anyway").click()
    expect(row(tab, 0)).to_contain_text("Edited")
    expect(tab.locator("#editor")).to_be_focused()
    assert server.texts(path)[0] == "Mine.!"


@pytest.mark.parametrize("way", ["held key", "double click", "a slow save", "two quick presses"])
def test_one_press_approves_one_sentence(tab, server, way):
    if way == "two quick presses":
        tab.add_init_script("performance.now = () => 0")
    held, path = hold_saves(tab), open_document(tab, server, LINES)
    if way == "double click":
        tab.dblclick("#approve")
    elif way == "held key":
        tab.keyboard.down("Control")
        tab.keyboard.down("Enter")
    else:
        tab.keyboard.press("Control+Enter")
        tab.keyboard.press("Control+Enter")
    wait_for(tab, lambda: held)
    held[0].continue_()
    expect(row(tab, 0)).to_contain_text("Approved")
    if way == "held key":
        for _ in range(5):
            tab.keyboard.down("Enter")
    elif way == "double click":
        tab.dispatch_event("#approve", "click", {"detail": 2})
    elif way == "two quick presses":
        tab.keyboard.press("Control+Enter")
    tab.wait_for_timeout(200)
    assert len(held) == 1 and states(server, path).count("approved") == 1


def test_a_text_that_changed_or_is_out_of_view_is_shown_before_it_is_approved(tab, server):
    held, path = hold_saves(tab), open_document(tab, server, LINES * 8, format="lines")
    server.save(path, 0, "Theirs.")
    expect(tab.locator("#changed")).to_be_visible()
    tab.keyboard.press("Control+Enter")
    tab.evaluate("scrollTo(0, 1000)")
    tab.keyboard.press("Control+Enter")
    expect(row(tab, 0).locator("#editor")).to_be_in_viewport()
    assert not held
    tab.keyboard.press("Control+Enter")
    wait_for(tab, lambda: held)


def test_a_withdrawn_approval_or_a_trailing_space_leaves_no_trace(tab, server):
    path = open_document(tab, server, "Il vient peut-être.")
    (before,) = server.rows(path)
    tab.click("#approve")
    tab.get_by_text("Withdraw approval").click()
    expect(row(tab, 0)).to_contain_text("Low confidence")
    tab.keyboard.press("End")
    tab.keyboard.type(" \n")
    expect(row(tab, 0).locator(".badge")).to_have_count(1)
    assert server.rows(path)[0] | {"revision": 0} == before | {"revision": 0}


def test_typing_is_marked_as_unsaved_even_under_an_approval(tab, server):
    path = open_document(tab, server, "Un chat.")
    tab.click("#approve")
    expect(row(tab, 0)).to_contain_text("Approved")
    tab.fill("#editor", "A cat.")
    tab.mouse.click(5, 600)
    expect(row(tab, 0).locator(".badge")).to_have_text("Not saved yet")
    tab.click("#back")
    until(lambda: server.texts(path) == ["A cat."])
    messages = []
    tab.on("dialog", lambda dialog: (messages.append(dialog.message), dialog.dismiss()))
    expect(tab.locator("#documents")).to_contain_text("0 of 1 approved")
    tab.get_by_text("Delete", exact=True).click()
    assert "1 corrected" in messages[0]


def test_keys_during_a_slow_save_are_kept(tab, server):
    held, path = hold_saves(tab), open_document(tab, server, LINES)
    tab.fill("#editor", "A cat.")
    tab.keyboard.type("\n More")
    expect(row(tab, 0)).to_contain_text("Saving")
    tab.keyboard.press("Alt+ArrowUp")
    tab.keyboard.type(" Again.\n")
    wait_for(tab, lambda: len(held) == 3)
    for route in reversed(held):  # The first save arrives last.
        route.fulfill(response=route.fetch())
    expect(tab.locator(".badge.edited")).to_have_count(2)
    assert server.texts(path)[:2] == ["A cat. Again.", "UN CHIEN. More"]
    expect(row(tab, 0).locator(".target")).to_have_text("A cat. Again.")


def test_a_save_that_hangs_can_be_tried_again(tab, server):
    tab.add_init_script("const own = AbortSignal.timeout; AbortSignal.timeout = () => own(1500);")
    hold_saves(tab)
    path = open_document(tab, server, LINES)
    tab.fill("#editor", "A cat.")
    tab.keyboard.press("Control+Enter")
    expect(row(tab, 0).locator("#refusal")).to_contain_text("does not answer")
    tab.unroute_all(behavior="ignoreErrors")
    tab.keyboard.press("Enter")
    expect(row(tab, 0)).to_contain_text("Approved")
    assert server.texts(path)[0] == "A cat."


@pytest.mark.parametrize("more", ["", " More."])
def test_a_save_whose_answer_is_lost_is_no_conflict(tab, server, more):
    tab.route(SAVES, lambda route: (route.fetch(), route.abort()), times=1)
    path = open_document(tab, server, "Un chat.")
    tab.route("**/documents/*?since=*", lambda route: route.abort())
    tab.fill("#editor", "A cat.")
    tab.keyboard.press("Enter")
    expect(tab.locator("#force")).to_have_text("Try again")
    tab.keyboard.type(f"{more}\n")
    expect(row(tab, 0)).to_contain_text("Edited")
    assert server.texts(path) == [f"A cat.{more}"]


def test_a_refused_edit_outlasts_going_back(tab, server):
    tab.goto(server.url)
    open_document(tab, server, "Voir %s ici.")
    tab.fill("#editor", "See here.")
    tab.keyboard.press("Enter")
    expect(tab.locator("#refusal")).to_contain_text("Missing: %s")
    tab.go_back()
    expect(tab.locator("#documents")).to_contain_text("1 not saved")
    tab.go_forward()
    expect(tab.locator("#editor")).to_have_value("See here.")
    tab.click("#download")
    expect(tab.locator("#problem")).to_contain_text("not saved")


def test_escape_closes_the_candidates_first_and_can_be_undone(tab, server):
    open_document(tab, server, "Un chat.")
    editor = tab.locator("#editor")
    editor.fill("A cat.")
    tab.keyboard.press("Alt+c")
    expect(tab.locator("#panel .choice")).to_have_count(3)
    for keys, text in (("Escape", "A cat."), ("Escape", "UN CHAT."), ("Control+z", "A cat.")):
        tab.keyboard.press(keys)
        expect(editor).to_have_value(text)
    expect(tab.locator("#panel .choice")).to_have_count(0)


def test_a_repeat_takes_the_correction_with_its_own_neighbour(tab, server):
    lines = [UNCLE, HOUSE, "Ma tante dort.", HOUSE, UNCLE, HOUSE]
    open_document(tab, server, "\n".join(lines), format="lines")
    for number, text in ((1, "His house shines."), (3, "Her house shines.")):
        row(tab, number).locator(".source").click()
        expect(row(tab, number).locator("#editor")).to_be_focused()
        tab.fill("#editor", text)
        tab.keyboard.press("Enter")
        expect(row(tab, number)).to_contain_text("Edited")
    tab.reload()
    expect(row(tab, 5).locator(".target")).to_have_text("His house shines.")


def test_a_model_that_reads_target_context_follows_a_correction(tab, start):
    server = start(context={"target": True})
    open_document(tab, server, "Ma maison dort.\nLa maison brille.\n", format="lines")
    expect(row(tab, 1).locator(".target")).to_contain_text("house")
    tab.fill("#editor", "My home sleeps.")
    tab.keyboard.press("Enter")
    expect(row(tab, 1).locator("#editor")).to_have_value("LA home BRILLE.")
    tab.keyboard.press("Alt+z")
    expect(row(tab, 1).locator(".target")).to_have_text("LA house BRILLE.")
