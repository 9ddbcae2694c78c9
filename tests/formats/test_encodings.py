"""A file is read in the encoding that is stated for it, and else as UTF-8."""

import pytest

from dempt_jax import Translator
from tests.support.commands import assert_refused
from tests.support.scripted import copy_case, write_files


def test_a_page_is_read_as_a_browser_shows_it(decode):
    output = decode(copy_case("markup/latin-1.html"))[1]
    assert "L’ÉTÉ À 5 €." in output and "l’œuvre 5 €" in output
    page = '<!-- <meta charset="koi8-r"> --><meta charset=latin1><p>Cœur</p>'
    for name, flags in (("a.html", ()), ("b", ("--format=html",))):
        write_files({name: page[page.index("<meta", 9) * bool(flags) :].encode("cp1252")})
        assert "CŒUR" in decode(name, *flags)[1]


def test_a_declaration_that_is_only_quoted_does_not_count(decode):
    header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=latin-1\\n"'
    write_files({"a.md": f'<p>Été</p>\n\n```\n<meta charset="latin1">\n{header}\n```\n'})
    assert "ÉTÉ" in decode("a.md")[1]
    page = '<meta charset="latin1"><p>Été</p>'
    assert "ÉTÉ" in Translator.load(decode.model).translate(page, format="html")


def test_the_flag_is_for_the_input_and_means_what_it_says(decode):
    write_files({"a.fr": "Ã© thé\n".encode("cp1252"), "b.fr": "Ã©\n".encode("cp1252")})
    write_files({"m.tsv": "Ã© thé\tTea é\n", "old.tsv": "Ã© thé\tTea é\n".encode("cp1252")})
    assert decode("b.fr", "--encoding=cp1252")[1] == "Ã©\n"  # These bytes are valid UTF-8 too.
    for memory in ("m.tsv", "old.tsv#encoding=cp1252"):
        assert decode("a.fr", "--encoding=cp1252", "--memory", memory)[1] == "Tea é\n"
    assert_refused(decode("a.fr", "--encoding=cp1252", "--memory=old.tsv"), "old.tsv#encoding=")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_missing_byte_order_mark_is_named(decode, encoding):
    write_files({"a.fr": "Été\n".encode(f"{encoding}-le")})
    assert_refused(decode("a.fr", "--encoding", encoding), f"--encoding {encoding}-le")
    assert decode("a.fr", "--encoding", f"{encoding}-le")[1] == "ÉTÉ\n"


@pytest.mark.parametrize("encoding", ["unicode_escape", "punycode", "idna", "rot13", "undefined"])
def test_a_codec_that_is_not_for_files_is_refused(decode, encoding):
    write_files({"a.fr": "\\ud800\n"})
    assert_refused(decode("a.fr", "--encoding", encoding), "no text encoding")
