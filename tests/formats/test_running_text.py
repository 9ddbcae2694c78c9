"""Tests that translating prose, Markdown and subtitles changes nothing but their words."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dempt_jax.text.documents import as_one_line
from tests.support.files import SAVED, parse, rewritten

# These samples are model-written.
MARKDOWN = """---
title: Le guide
---
# Le guide

Lisez [la page](https://example.org/a_b "titre") et lancez `make all`. Elle est **très
courte**. M. Dupont le dit.

- Un point
  1. Un autre

> Une citation.

| Nom | Prix |
| --- | ---: |
| Un thé | 3 |

```python
print("Bonjour.")
```
"""
PROSE = """Le titre

M. Dupont est arrivé hier soir dans la ville de son enfance, après un
long été. Il pleuvait.  Voyez https://example.org/a.

  - Un point.
"""
SRT = """1
00:00:01,000 --> 00:00:02,000
Quand il est arrivé,

2
00:00:02,100 --> 00:00:04,000
il pleuvait sur la ville.

3
00:00:05,000 --> 00:00:06,000
- <i>Qui est là ?</i>
- Personne.
"""
VTT = "WEBVTT\n\nNOTE Pas ceci.\n\n" + re.sub(r",(\d)", r".\1", SRT)
SAMPLES = {"markdown": MARKDOWN, "text": PROSE, "srt": SRT, "vtt": VTT}

_CUES = ["Quand il est arrivé, il pleuvait sur la ville.", "Qui est là ?", "Personne."]
SENTENCES = {
    "markdown": [
        "Le guide",
        "Le guide",
        "Lisez la page et lancez make all.",
        "Elle est très courte.",
        "M. Dupont le dit.",
        "Un point",
        "Un autre",
        "Une citation.",
        "Nom",
        "Prix",
        "Un thé",
    ],
    "text": [
        "Le titre",
        "M. Dupont est arrivé hier soir dans la ville de son enfance, après un long été.",
        "Il pleuvait.",
        "Voyez https://example.org/a.",
        "Un point.",
    ],
    "srt": _CUES,
    "vtt": _CUES,
}
_WORDS = ["Le chat dort. ", "il court", "Été", "猫。", "?"]
_SPACES = [" ", "  ", "\t", "\n", "\n\n", "\r\n", "\r", "\u2028", "\ufeff"]
_INLINE = ["*", "**", "_", "`", "[", "](a)", "![", "]", "<i>", "</i>", "<br>", "&amp;", "\\"]
_EXTENSIONS = ["$a$", "http://a.b/c", "a@b.fr", ":ab:"]
_BLOCKS = ["```", "# ", "- ", "1. ", "> ", "|", "|-|-|", "==="]
_CUE_TIMES = "\n\n7\n00:00:01,000 --> 00:00:02,000\n"
_BITS = [*_WORDS, *_SPACES, *_INLINE, *_EXTENSIONS, *_BLOCKS, _CUE_TIMES]
_TEXTS = st.lists(
    st.sampled_from(_BITS) | st.text(st.characters(codec="utf-8", min_codepoint=1), max_size=3),
    max_size=30,
)


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("format", SAMPLES)
def test_the_model_sees_whole_sentences_and_no_markup(format, saved):
    (document,) = parse(SAVED[saved](SAMPLES[format]), format)
    assert list(document) == SENTENCES[format]


@pytest.mark.parametrize("format", SAMPLES)
@settings(max_examples=200)
@given(bits=_TEXTS)
def test_a_translator_that_returns_its_input_changes_nothing(format, bits):
    text = SAMPLES[format] + "".join(bits)
    assert rewritten(text, format) == text


@pytest.mark.parametrize(
    ("source", "gloss", "expected"),
    [
        ("Cochez **Mise en route** ici.", "Route", "Here, tick **Get Started**."),
        ("Le **tableau de bord** est prêt.", "Table of Contents", "The **dashboard** is ready."),
        ("Il y a **30 000** lignes en tout.", "", "In all there are **30,000** rows."),
        ("Ouvrez **Live Agent**, puis fermez.", "Agent", "Open **Live Agent**, and then close."),
    ],
)
def test_a_span_finds_its_words_despite_a_poor_gloss(source, gloss, expected):
    def translate(text):
        return expected.replace("*", "") if text.endswith(".") else gloss

    assert rewritten(source, "markdown", translate) == expected


def test_markup_follows_its_words():
    translations = {
        "Lisez la page et lancez make all.": "Run make all once you have read the page.",
        "la page": "The page.",
        "Elle est très courte.": "Very short it is.",
        "très courte": "very short",
    }
    result = rewritten(MARKDOWN, "markdown", lambda s: translations.get(s, s))
    assert (
        'Run `make all` once you have read [the page](https://example.org/a_b "titre").' in result
    )
    assert "**Very\nshort** it is. M. Dupont" in result


@pytest.mark.parametrize(
    "expected",
    [
        "`pip` IS RUN BY jean_d@example.org TODAY.",
        'PRESS <kbd>the key</kbd> OR <a href="b"><img src="c">GO HOME</a> NOW.',
        "SEE [https://a.b/c](https://a.b/c) OR [THE PAGE www.d.fr](e) AND MORE.",
        "GOOD DAY {{ name }} AND :smile: TO YOU.",
        '!!! note "TITLE"\n    READ THIS.',
    ],
)
def test_what_is_no_text_stays_once_and_in_place(expected):
    assert rewritten(expected.lower(), "markdown", str.upper) == expected


@pytest.mark.parametrize(
    ("cues", "count"),
    [
        (["Je pense que", "Marie est partie."], 1),
        (["Dix ans après", "Qui va là ?"], 2),
        (["Chapitre premier", "Il pleut."], 2),
    ],
)
def test_a_sentence_may_go_on_with_a_capital(cues, count):
    (document,) = parse("".join(f"1\n0:01,0 --> 0:02,0\n{cue}\n\n" for cue in cues), "srt")
    assert len(document) == count


def test_a_sentence_is_spread_over_its_cues():
    english = dict(
        zip(_CUES, ["When he came, it was raining there.", "Who?", "Nobody."], strict=True)
    )
    expected = SRT.replace("Quand il est arrivé", "When he came").replace("Personne", "Nobody")
    expected = expected.replace("il pleuvait sur la ville", "it was raining there")
    assert rewritten(SRT, "srt", english.get) == expected.replace("Qui est là ?", "Who?")


def _structure(markdown):
    blocks = MarkdownIt("commonmark").enable("table").parse(markdown)
    links = [t.attrs for b in blocks for t in b.children or () if t.type in ("link_open", "image")]
    return [(b.type, b.content * (b.type == "fence")) for b in blocks], links


@settings(max_examples=200)
@given(_TEXTS)
def test_no_translation_changes_the_structure(bits):
    def translate(_):
        return as_one_line("".join(bits))

    assert _structure(rewritten(MARKDOWN, "markdown", translate)) == _structure(MARKDOWN)
    for format in ("srt", "vtt"):
        cues = re.compile(r"(?:^|\n\n)(\d\n[\d:,.]+ --> [\d:,.]+)\n.")
        result = rewritten(SAMPLES[format], format, translate)
        assert cues.findall(result) == cues.findall(SAMPLES[format]) and result.count("-->") == 3
