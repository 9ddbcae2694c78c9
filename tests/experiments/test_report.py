"""Tests the HTML report in headless Chromium."""

import pytest

from dempt_jax import Document
from dempt_jax.evaluation.compared_texts import ComparedTexts
from dempt_jax.evaluation.comparison import Comparison
from dempt_jax.experiments.report.page import Plot, browsable, page
from dempt_jax.text.example_rows import AnswerKey, OwnContext

MARKUP = '</script><img src=x onerror="document.title=1"><!-- $title &amp;'
NAMES = ["plain", MARKUP]
FILLER = Document(["Same."] * 120)
TEXTS = ComparedTexts(
    [Document([MARKUP, "Il dort.", "Elle lit."]), FILLER],
    [[Document([MARKUP, "He sleeps.", "She reads a book."]), FILLER]],
    [
        [Document([MARKUP, "He sleeps.", "It reads a 😀 book."]), FILLER],
        [Document([MARKUP, "It runs.", "She reads a book."]), FILLER],
    ],
)
TOKENS = [["She", 2.0], [" reads", 0.01], [" a", -1.0], [" book.", 0.0], ["", 3.0]]
PLOTS = [
    Plot("curves", "Loss", "epoch", {MARKUP: [(0.5, 3.0), (1.0, 2.0)]}),
    Plot("sweeps", MARKUP, "key", {"a": [("x", 1.0), ("y", 1.0)], "b": [("y", 1.0)]}),
]


@pytest.fixture
def opened(browser, tmp_path):
    """Yields a function that opens HTML, then checks that the page had no errors or requests."""
    tab, events = browser.new_page(), []
    for name in ("pageerror", "console", "request"):
        tab.on(name, lambda event: events.append(getattr(event, "url", event)))

    def show(html):
        (tmp_path / "a.html").write_bytes(html.encode())
        tab.goto((tmp_path / "a.html").as_uri())
        return tab

    yield show
    assert events == [(tmp_path / "a.html").as_uri()]


@pytest.fixture
def report(opened):
    shades = [[], [{"document": 0, "sentence": 2, "tokens": TOKENS}]]
    pairs = [browsable(pair, TEXTS, NAMES, shades) for pair in ("fr-en", MARKUP)]
    return opened(page(MARKUP, Comparison(["chrf"]).run(TEXTS, NAMES), pairs, PLOTS))


def texts(tab, selector):
    return tab.locator(selector).all_text_contents()


def test_text_stays_text(report):
    assert report.title() == MARKUP and not report.locator("img").count()
    assert texts(report, "#sentences tr:nth-child(2) td") == ["1:1", *[MARKUP] * 4, "0.0"]
    assert texts(report, "#results td:first-child") == NAMES
    assert texts(report, "figcaption") == ["Loss", MARKUP]


def test_differences_and_shades(report):
    row = "#sentences tr:nth-child(4)"
    assert texts(report, f"{row} td:nth-child(4) mark") == ["It", "😀"]
    assert texts(report, f"{row} td:nth-child(5) mark") == ["She"]
    assert (texts(report, f"{row} .more"), texts(report, f"{row} .less")) == (["She"], ["a"])


def test_what_was_mended_and_broken(opened):
    sources = [Document(["It."], context=OwnContext((text,), ("",))) for text in (MARKUP, "b", "c")]
    sides = [[Document([word]) for word in side.split()] for side in ("a a a", "b a a", "a b a")]
    rows = ComparedTexts(sources, sides[:1], sides[1:], [AnswerKey(("a",), (), "")] * 3)
    results = Comparison(["accuracy"]).run(rows, NAMES)
    tab = opened(page("", results, [browsable("", rows, NAMES)]))
    for change, cells in (("mended", [MARKUP, "✗ b", "✓ a"]), ("broken", ["b", "✓ a", "✗ b"])):
        tab.select_option("#change", change)
        assert texts(tab, "#sentences td:is(:nth-child(2), :nth-child(6), :nth-child(7))") == cells


def test_sorting_filtering_and_paging(report):
    places = "#sentences td:first-child"
    assert len(texts(report, places)) == 100
    report.click("#further")
    assert len(texts(report, places)) == 123
    for order, first in (("gain", "1:3"), ("loss", "1:2")):
        report.select_option("#order", order)
        assert texts(report, places)[0] == first
    report.select_option("#document", "1")
    assert texts(report, places) == ["1:2", "1:1", "1:3"]
    report.fill("#find", "DORT")
    assert texts(report, places) == ["1:2"]


def test_plots_put_their_points_in_order(report):
    a, b = (point.bounding_box() for point in report.locator("#curves circle").all())
    assert a["x"] < b["x"] and a["y"] < b["y"] and report.locator("#sweeps circle").count() == 3


def test_the_report_of_evaluate(dempt, opened, corpus, tmp_path):
    dempt(
        "evaluate", "--reference", corpus[1], "--hypothesis", corpus[0], "--report", tmp_path / "r"
    )
    tab = opened((tmp_path / "r").read_text())
    assert texts(tab, "#sentences tr:nth-child(2) td")[1:3] == ["The cat sleeps.", "Le chat dort."]
    assert tab.is_hidden("#curves")
