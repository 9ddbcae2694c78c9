"""HTML, against a WHATWG parser. All samples are model-written."""

import html5lib
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dempt_jax import read_documents
from dempt_jax.text.documents import as_one_line
from tests.support.files import parse, rewritten

#: What must be translated is in capitals.
PAGE = """<!doctype html>
<html lang="en"><head><meta charset=utf-8><title>MON COMPTE &amp; MOI</title>
<meta name=description content="UNE PAGE."><meta name="robots" content="index">
<style>p > a { color: red }</style><script>if (a<b) x = "<p>un</p>";</script></head>
<body><nav><a href="/">ACCUEIL</a> <a href='/b'>CONTACT</a></nav><!-- un mot -->
<p>CLIQUEZ SUR <a href="/c" title="LE COMPTE">VOTRE <b>COMPTE</b></a> ET
   LANCEZ <code>make <i>all</i></code> ICI.<br>UNE <img src=a.png alt="IMAGE &quot;A&quot;"> LÀ.
<p translate=no>la marque <span translate="yes">ET CECI</span>
<p>IL DIT <q lang="de">guten tag</q> À <span class="notranslate">jean</span> ICI.
<ul><li translate="no">un<li>DEUX</ul><pre>a
  b</pre><input type=submit value="ENVOYER"><input value="code" placeholder="NOM">
</body></html>
"""
SOURCE = PAGE.lower().replace('lang="en"', 'lang="fr"')


def structure(page):
    return sorted((str(e.tag), sorted(e.attrib)) for e in html5lib.parse(page).iter())


def test_only_what_people_read_changes():
    assert rewritten(SOURCE, "html", str.upper) == PAGE
    assert rewritten(SOURCE, "html", target_lang="fr") == SOURCE


def test_the_model_sees_whole_sentences():
    (sentences,) = parse(SOURCE, "html")
    assert {"accueil", "cliquez sur votre compte et lancez make all ici."} <= {*sentences}


@pytest.mark.parametrize(
    ("page", "languages", "expected"),
    [
        ("<html>", ("fr", "ar"), '<html lang="ar" dir="rtl">'),
        (
            "<html dir=rtl><p dir='rtl' lang=he>",
            ("he", "en"),
            '<html dir="ltr" lang="en"><p dir="ltr" lang="en">',
        ),
    ],
)
def test_language_and_direction(page, languages, expected):
    assert rewritten(page, "html", source_lang=languages[0], target_lang=languages[1]) == expected


def test_a_page_states_its_encoding(tmp_path):
    page = '<html lang="en"><meta charset="windows-1252"><p>Été'
    (tmp_path / "a").write_text(page, "cp1252")
    assert list(read_documents(tmp_path / "a")[0]) == ["Été"]
    assert rewritten(page.encode("cp1252"), "html") == page.replace("windows-1252", "utf-8")


@given(st.lists(st.sampled_from(["<script>", "</p>", '"', "'", "&lt", " ", "<!--", "a", "=", ">"])))
def test_model_output_is_text(bits):
    written = rewritten(SOURCE, "html", lambda _: as_one_line("".join(["a", *bits])))
    assert structure(written) == structure(SOURCE)


@given(
    st.lists(
        st.sampled_from(["<p>", "<b>", "</b>", "<", "&", "a b", "\n", "<!", "<code>", "</p>", "\r"])
    )
)
def test_any_page_comes_back_as_it_was(bits):
    assert rewritten("".join(bits), "html") == "".join(bits)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_any_line_ending_is_a_space(ending):
    assert list(parse(f"<p>Le chat{ending}dort.</p>", "html")[0]) == ["Le chat dort."]
