"""Drives the review page in headless Chromium. DEMPT_SCREENSHOTS names a folder for pictures."""

import contextlib
import os
from pathlib import Path

from playwright.sync_api import expect

UNCLE, HOUSE = "Mon oncle dort.", "Sa maison brille."
expect.set_options(timeout=30_000)


@contextlib.contextmanager
def checked_tab(browser):
    """A tab, which must have no script error and ask no other host."""
    page, errors = browser.new_page(viewport={"width": 1100, "height": 700}), []
    page.on("pageerror", lambda error: errors.append(error))
    own = "http://127.0.0.1:", "blob:", "data:"
    page.on("request", lambda r: r.url.startswith(own) or errors.append(r.url))
    yield page
    page.context.close()
    assert errors == []


def picture(tab, name):
    if folder := os.environ.get("DEMPT_SCREENSHOTS"):
        tab.screenshot(path=Path(folder, f"{name}.png"))


def open_document(tab, server, content, name="a.txt", **fields):
    path = server.add(content, name, **fields)
    tab.goto(f"{server.url}/#{path.rpartition('/')[2]}")
    expect(tab.locator("#editor")).to_be_focused()
    return path


def approve(tab):
    """Takes the time to read, as the page ignores an approval right after another."""
    tab.wait_for_timeout(450)
    tab.keyboard.press("Control+Enter")


def row(tab, number):
    return tab.locator("#rows .row").nth(number)
