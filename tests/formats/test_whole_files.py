"""Whole files change only in their text, and stay valid whatever the model writes.

`DEMPT_FILES` may name a folder of English files from real projects, which are then tested too.
"""

import os
import re
import shutil
import zipfile
from pathlib import Path

import pytest

from tests.support.readers import READERS
from tests.support.scripted import CASES, script_search

NAMES = "app.json", "app.arb", "app.yml", "strings.xml", "book.epub", "slides.pptx"
FILES = [(CASES / "formats" / name, "fr") for name in NAMES]
FILES += [(path, "en") for path in sorted(Path(os.environ.get("DEMPT_FILES", "none")).glob("*"))]
SIGNS = "@? ]]> \x04\x1b - # ' \" \\ & < > % { } | * ` : "
#: Where a file names its language.
_LANGUAGE = re.compile(
    rb"""(?m)(?: (?:xml:)?lang=["'][\w-]*["']|"@@locale": *"\w+"|^\w\w:|>[\w-]+</dc:language)"""
)


def contents(path):
    if not zipfile.is_zipfile(path):
        return _LANGUAGE.sub(b"", path.read_bytes())
    with zipfile.ZipFile(path) as archive:
        return {name: _LANGUAGE.sub(b"", archive.read(name)) for name in archive.namelist()}


def assert_valid(decode, path, lang, folder, *flags):
    source, read = Path(shutil.copy(path, folder)), READERS[path.suffix]
    output = folder / f"out{path.suffix.replace('.pot', '.po')}"
    status, _, messages = decode(source, "--output", output, *flags, pair=(lang, "ru"))
    assert status == 0, messages
    assert contents(output) != contents(source) and read(output) == read(source)


def cases(files):
    return [pytest.param(path, lang, id=path.name) for path, lang in files]


@pytest.mark.parametrize(("path", "lang"), cases(f for f in FILES if f[0].suffix != ".pot"))
def test_a_model_that_copies_changes_no_byte(decode, monkeypatch, path, lang):
    seen, output = script_search(monkeypatch, str), Path(f"out{path.suffix}")
    assert decode(path, "--output", output, pair=(lang, "de"))[0] == 0
    assert seen and contents(output) == contents(path)


@pytest.mark.parametrize(("path", "lang"), cases(FILES))
def test_a_random_models_output_passes_another_reader(decode, monkeypatch, tmp_path, path, lang):
    monkeypatch.undo()  # Gives the model its own search back.
    assert_valid(decode, path, lang, tmp_path, "--beam=1", "--length-ratio=0.1")


@pytest.mark.parametrize(("path", "lang"), cases(FILES))
def test_a_model_that_writes_every_sign_breaks_no_file(decode, monkeypatch, tmp_path, path, lang):
    script_search(monkeypatch, lambda text: SIGNS + text[::-1] + SIGNS[::-1])
    assert_valid(decode, path, lang, tmp_path)
