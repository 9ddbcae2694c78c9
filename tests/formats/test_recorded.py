"""Each format's output with a scripted model is as it was recorded.

After a change that is meant to alter it, run with `DEMPT_RECORD=1` and read the diff.
"""

import os
import re
import zipfile
from pathlib import Path

import pytest

from dempt_jax.formats.registry import FORMATS
from tests.support.scripted import CASES, copy_case, script_search, shouted

INPUTS = [
    path.relative_to(CASES).as_posix()
    for folder in ("formats", "markup", "bilingual")
    for path in sorted((CASES / folder).iterdir())
]
PAIRS = {"django-plural.ru.po": ("en", "ru"), "stale.de.po": ("en", "de")}
FLAGS = {"prose.text": ["--format=text"]}


def reordered(text):
    """Moves the first word to the end, and writes signs that each format must escape."""
    first, *rest = shouted(text).replace(" ET ", " & <5% *{ ").split(" ")
    return " ".join([*rest, first])


def readable(path):
    text = {".docx": b"<w:t", ".pptx": b"<a:t>", ".epub": b"<"}.get(path.suffix)
    if not text:
        return path.read_bytes().decode()
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if text in archive.read(name)]
        names = [name for name in names if not re.search("styles|Layout|Master", name)]
        return "".join(f"{archive.read(name).decode()}\n" for name in names)


@pytest.mark.parametrize("name", INPUTS)
def test_the_output_is_as_recorded(decode, monkeypatch, name):
    source, seen = copy_case(name), script_search(monkeypatch, reordered)
    output, pair = Path(f"out{source.suffix}"), PAIRS.get(source.name, ("fr", "en"))
    status, _, messages = decode(source, "--output", output, *FLAGS.get(source.name, []), pair=pair)
    assert status == 0, messages
    records = (f"{r['line']} {r['origin']} {r['flags']} {r['source']}" for r in decode.records())
    sections = {"given": "\n".join(sorted({*seen})), "report": "\n".join(records)}
    sections["output"] = readable(output)
    found = "".join(f"==== {title}\n{text}\n" for title, text in sections.items()).encode()
    recorded = CASES / "recorded" / f"{source.name}.txt"
    if os.environ.get("DEMPT_RECORD"):
        recorded.write_bytes(found)
    assert found.decode() == recorded.read_bytes().decode()


def test_every_format_that_is_translated_has_a_recording():
    suffixes = {Path(name).suffix[1:] for name in INPUTS}
    named = [format for format in FORMATS if format.suffixes and format.name != "xlsx"]
    assert all(suffixes & {*format.suffixes} for format in named)
