import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dempt_jax import DemptError, Document, read_documents
from dempt_jax.text.documents import align, as_one_line, format_documents
from tests.support.files import parse

TEXT = "Été.\n\nDeux.\n<d>\nTrois.\n"


@pytest.mark.parametrize(
    "content",
    [
        *(TEXT.encode(e) for e in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        b"\xfe\xff" + TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", " \t\n").encode(),
        TEXT.replace("É", "E\u0301").encode(),
        TEXT.replace("Trois", "\ufeffTrois").encode(),
        TEXT.rstrip().encode(),
        f"{TEXT}<d>\n".encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    expected = [Document(["Été.", "", "Deux."]), Document(["Trois."])]
    assert read_documents(tmp_path / "file") == expected


@pytest.mark.parametrize("character", ["\r", "\u2028", "\x85", "\f", "\v"])
def test_only_a_line_feed_ends_a_line(character):
    assert parse(f"a{character}b\nc\n") == [Document([f"a{character}b", "c"])]


@pytest.mark.parametrize(
    ("content", "message"),
    [("a\nb\né\n".encode("latin-1"), "line 3: .* not UTF-8"), (b"a\nb\0", "line 2: a NUL")],
)
def test_what_is_not_text_is_refused_with_its_line(content, message):
    with pytest.raises(DemptError, match=f"file, {message}"):
        parse(content)


@given(st.lists(st.sampled_from(["a", "b c", "", "<d>"])))
def test_layout_survives_a_round_trip(lines):
    text = "".join(f"{line}\n" for line in lines)
    assert format_documents(parse(text)) == text


@given(st.lists(st.sampled_from(["<d>", "a", " ", "\n", "\r", "\0", "\ufeff", "\u2028"])))
def test_any_translation_is_one_sentence(pieces):
    assert [len(d) for d in parse(as_one_line("".join(pieces)) + "\n")] == [1]


def test_equal_totals_in_unequal_documents_are_refused():
    first, second = parse("a\n<d>\nb\nc\n<d>\nd\n"), parse("a\n<d>\nb\n<d>\nc\nd\n")
    with pytest.raises(DemptError, match=r"Document 2 has 2 .* x \(from line 3\) but 1 in y"):
        align(first, second, "x", "y")
    with pytest.raises(DemptError, match="document 2 is only in x"):
        align(first, first[:1], "x", "y")


@pytest.mark.parametrize("tail", ["", "\n\n", "<d>\n", "<d>\n\n"])
def test_the_end_of_a_file_does_not_misalign_it(tail):
    sides = align(parse(f"a\nb\n{tail}"), parse("c\n\n"), "x", "y")
    assert sides == ([Document(["a", "b"])], [Document(["c", ""])])


def test_a_string_is_no_document():
    with pytest.raises(TypeError):
        Document("Bonjour.")


def test_reading_and_packing_need_no_jax():
    program = "import sys, dempt_jax.data.corpora; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
